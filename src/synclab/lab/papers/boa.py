"""Batch orchestration against one backup worker."""

from collections.abc import Iterator

from synclab.lab.papers import figures
from synclab.lab.papers.claims import Bars, Claim, Paper, sooner
from synclab.lab.papers.figures import middle, ratios
from synclab.lab.report.races import Race

PAPER = Paper(
    "Batch orchestration",
    "An Adaptive Batch-Orchestration Algorithm for the Heterogeneous GPU Cluster Environment in "
    "Distributed Deep Learning System",
    "BigComp 2018",
    "a ResNet on eight GPUs of three types.",
)


def claims(races: list[Race]) -> Iterator[Claim]:
    for race, backup, boa in figures.pairs(races, "backup_workers", "boa"):
        spec = race.example.spec
        stragglers = "passing" if spec.cluster.stalls or spec.cluster.slowdowns else "lasting"
        step, steps = (
            middle(ratios(boa, backup, each)) for each in (figures.a_step, figures.steps_to_target)
        )
        yield Claim(
            PAPER,
            f"23% better than one backup worker; here with {stragglers} stragglers",
            ratios(backup, boa, figures.to_target),
            Bars.of_published(1 / (1 - 0.23)),
            sooner,
            spec.timing,
            figures.setting_of([race]),
            f"Its step takes {step:.2f}× as long, and it needs {steps:.2f}× the steps. A backup worker "
            "still waits for the second slowest device.",
        )
