"""The claim of the batch orchestration paper, which compares its method with one backup worker."""

from collections.abc import Iterator

from synclab.lab.cluster.description import Cluster
from synclab.lab.papers import figures
from synclab.lab.papers.claims import Bars, Claim, Paper, sooner
from synclab.lab.papers.figures import median, ratios
from synclab.lab.report.races import Race

PAPER = Paper(
    "Batch orchestration",
    "An Adaptive Batch-Orchestration Algorithm for the Heterogeneous GPU Cluster Environment in "
    "Distributed Deep Learning System",
    "BigComp 2018",
    "a ResNet on eight GPUs of three types.",
)


def claims(races: list[Race]) -> Iterator[Claim]:
    """The paper's one claim, once for each race."""
    for race, backup, boa in figures.pairs(races, "backup_workers", "boa"):
        spec = race.example.spec
        step = median(ratios(boa, backup, figures.seconds_per_step))
        steps = median(ratios(boa, backup, figures.steps_to_target))
        yield Claim(
            PAPER,
            says=f"23% better than one backup worker; here with {_stragglers(spec.cluster)} stragglers",
            gains=ratios(backup, boa, figures.seconds_to_target),
            bars=Bars.of_published(1 / (1 - 0.23)),
            unit=sooner,
            basis=spec.timing,
            setting=figures.setting_of([race]),
            explanation=f"Its step takes {step:.2f}× as long, and it needs {steps:.2f}× the steps. A backup "
            "worker still waits for the second slowest device.",
            entrants=[backup, boa],
        )


def _stragglers(cluster: Cluster) -> str:
    """Whether the cluster's devices are slow for good, for a while, or both."""
    if not (cluster.stalls or cluster.slowdowns):
        return "lasting"
    has_unequal_speeds = len({worker.speed for worker in cluster.workers}) > 1
    return "lasting and passing" if has_unequal_speeds else "passing"
