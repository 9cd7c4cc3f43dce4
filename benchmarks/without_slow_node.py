"""Whether the node behind the slow link of `one_slow_link` is worth having. Run `synclab run places` first.

python benchmarks/without_slow_node.py [SEED ...]

For each seed, the three near nodes train alone, for DDP's steps, with the batch that each had.
"""

import sys

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.spec import RunSpec
from synclab.lab.files import machine_to_ourselves
from synclab.lab.quality.trainings import Trainings, whole
from synclab.lab.runs.progress import Progress
from synclab.lab.study import Study


def without_last_node(spec: RunSpec) -> RunSpec:
    network = spec.cluster.network.model_copy(update={"sites": []})
    cluster = spec.cluster.model_copy(update={"nodes": spec.cluster.nodes - 1, "network": network})
    return spec.model_copy(update={"cluster": cluster})


def main() -> None:
    catalogue = Catalogue()
    print("| seed | four nodes, s | three nodes, s | their steps | their loss over DDP's |")
    for seed in sys.argv[1:] or ["0", "1", "2"]:
        overrides = ["task=transformer", "cluster=one_slow_link", "algorithm=auto", f"seed={seed}"]
        study = Study.plan("places", catalogue, override_axes(catalogue, overrides))
        ((name, run),) = study.runs.items()
        four = study.folder(name).read_result().quality
        steps = run.spec.task.steps
        with machine_to_ourselves():
            three = Trainings(Progress("three nodes")).result(whole(without_last_node(run.spec), steps))
        gap = three.loss - four.ddp_loss
        print(f"| {seed} | {four.seconds:.1f} | {three.curve[-1].seconds:.1f} | {steps} | {gap:+.3f} |")


if __name__ == "__main__":
    main()
