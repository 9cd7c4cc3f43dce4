"""The planner's step times beside emulated ones, on seeded random clusters.

Its constants were fitted on the clusters from 100 up, so that those from 0 test it.
"""

import argparse
import json
import math
import random
import statistics
from pathlib import Path

from runs import WHOLE_EPOCH, run, scratch_folder, step_seconds

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.sweep import expand
from synclab.lab.planning.candidates import Candidate
from synclab.lab.planning.question import Workload, setting_of
from synclab.lab.planning.ranking import entries_of, fastest

# Each with the steps that it runs, and how many of the first are left out while balance settles.
ALGORITHMS = {
    "single_node": (24, 4),
    "ddp": (24, 4),
    "boa": (24, 10),
    "auto": (36, 20),
    "int8": (24, 4),
    "diloco": (32, 16),
}


def random_cluster(seed: int) -> list[str]:
    draw = random.Random(seed)
    nodes = draw.randint(2, 5)
    speeds = [1, *(draw.choice([1, 1, 0.8, 0.6, 0.4]) for _ in range(nodes - 1))]
    return [
        f"cluster.nodes={nodes}",
        f"cluster.speeds={speeds}",
        f"cluster.network.bandwidth={round(math.exp(draw.uniform(math.log(40), math.log(1000))))}Mbps",
        f"cluster.network.latency={draw.choice([0, 0, 1, 2])}ms",
        f"task.model.widths=[784,{draw.choice([64, 128, 256])},128,10]",
    ]


def emulated_step(overrides: list[str], algorithm: str) -> float:
    steps, skipped = ALGORITHMS[algorithm]
    for _ in range(3):
        _, result = run(*WHOLE_EPOCH, *overrides, f"algorithm={algorithm}", f"task.trainer.max_steps={steps}")
        if result.valid:
            return step_seconds(result, after=skipped)
    raise SystemExit(result.reason)


def compare(overrides: list[str], emulated: dict[str, float]) -> tuple[list[float], float]:
    """Each algorithm's relative error, and the pick's throughput as a share of the highest."""
    catalogue = Catalogue()
    runs = expand(catalogue, override_axes(catalogue, overrides) | {"algorithm": list(ALGORITHMS)})
    spec = runs[0].spec
    workload = Workload.of_task(spec.task, spec.batch_size, spec.task.step_time)
    candidates = [Candidate.of(each.spec.algorithm.name, each.spec) for each in runs]
    entries = entries_of(candidates, setting_of(workload, spec.cluster, on_gpus=False))
    errors = {
        each.candidate.label: each.prediction.seconds / emulated[each.candidate.label] - 1 for each in entries
    }
    rates = {
        each.candidate.label: each.prediction.samples / emulated[each.candidate.label] for each in entries
    }
    pick = fastest(entries, lambda each: each.prediction.throughput).candidate.label
    print(f"{spec.cluster.in_words()}; {workload.layout.count:,} parameters; picks {pick}")
    print("   ", ", ".join(f"{name} {1e3 * emulated[name]:.0f} ms ({errors[name]:+.1%})" for name in errors))
    return list(errors.values()), rates[pick] / max(rates.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--clusters", type=int, default=12)
    parser.add_argument("--keep", type=Path, help="a file that keeps the emulated times for the next call")
    arguments = parser.parse_args()
    kept = arguments.keep and arguments.keep.resolve()
    times = json.loads(kept.read_text()) if kept and kept.exists() else {}
    errors = []
    shares = []
    with scratch_folder():
        for seed in range(arguments.first, arguments.first + arguments.clusters):
            overrides = random_cluster(seed)
            if str(seed) not in times:
                times[str(seed)] = {name: emulated_step(overrides, name) for name in ALGORITHMS}
            if kept:
                kept.write_text(json.dumps(times))
            own, share = compare(overrides, times[str(seed)])
            errors = errors + list(map(abs, own))
            shares = [*shares, share]
    print(f"Error against emulated steps: median {statistics.median(errors):.1%}, worst {max(errors):.1%}")
    print(f"The pick's emulated throughput, of the highest: at worst {min(shares):.1%}")


if __name__ == "__main__":
    main()
