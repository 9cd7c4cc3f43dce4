"""Whether the node behind the slow link of the cluster `one_slow_link` is worth having.

    python benchmarks/without_slow_node.py [SEED ...]

The four nodes, and the three near ones alone, each search for their shortest training that reaches the
quality of DDP on four nodes. A node has the same batch in both. Unlike the study `places`, this also tries
trainings that are shorter than DDP's, since a fourth node's samples can only pay by saving steps.
"""

import sys

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.spec import RunSpec
from synclab.lab.files import machine_to_ourselves
from synclab.lab.quality import lengths
from synclab.lab.quality.measure import stock_ddp
from synclab.lab.quality.trainings import Trainings, unpaced, whole
from synclab.lab.runs.folder import Result
from synclab.lab.runs.progress import Progress
from synclab.lab.study import Study

# As shares of DDP's steps.
FIRST_LENGTH = 0.85
SHORTEST_LENGTH = 0.5


def without_last_node(spec: RunSpec) -> RunSpec:
    network = spec.cluster.network.model_copy(update={"sites": []})
    cluster = spec.cluster.model_copy(update={"nodes": spec.cluster.nodes - 1, "network": network})
    return spec.model_copy(update={"cluster": cluster})


def trained(training: RunSpec) -> Result:
    with machine_to_ourselves():
        return Trainings(Progress(f"{training.cluster.nodes} nodes")).result(training)


def time_to_loss(spec: RunSpec, target: float) -> str:
    """The seconds and steps at which the final loss meets ``target``, between two trained lengths."""
    results = {}

    def gap_at(length: int) -> float:
        results[length] = trained(whole(spec, length))
        return results[length].loss - target

    search = spec.task.search
    shares = (FIRST_LENGTH, SHORTEST_LENGTH, search.longest)
    gaps = lengths.search(gap_at, *(round(share * spec.task.steps) for share in shares), search.tries)
    seconds = {length: result.curve[-1].seconds for length, result in results.items()}
    miss, hit = lengths.bracket(gaps)
    if hit is None:
        text = f"> {seconds[miss]:.1f} s, {miss} steps"
    elif miss is None:
        text = f"< {seconds[hit]:.1f} s, {hit} steps"
    else:
        needed = lengths.crossing(gaps, miss, hit)
        between = (needed - miss) / (hit - miss)
        text = f"{seconds[miss] + between * (seconds[hit] - seconds[miss]):.1f} s, {needed:.0f} steps"
    return text if all(result.valid for result in results.values()) else f"{text} (invalid)"


def main() -> None:
    catalogue = Catalogue()
    print("| seed | four nodes | the three near ones |")
    for seed in sys.argv[1:] or ["0", "1", "2"]:
        overrides = ["task=transformer", "cluster=one_slow_link", "algorithm=auto", f"seed={seed}"]
        study = Study.plan("places", catalogue, override_axes(catalogue, [*overrides, "timing=emulated"]))
        (run,) = study.runs.values()
        spec = run.spec
        ddp = trained(unpaced(stock_ddp(spec, {}), spec.task.steps))
        target = ddp.loss + spec.task.search.margin(ddp.loss)
        four = time_to_loss(spec, target)
        three = time_to_loss(without_last_node(spec), target)
        print(f"| {seed} | {four} | {three} |", flush=True)


if __name__ == "__main__":
    main()
