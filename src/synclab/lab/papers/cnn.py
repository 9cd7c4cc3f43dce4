"""The CUDA-cluster paper. No figures of it are known to us, so the bars are ours."""

from collections.abc import Iterator

from synclab.lab.papers import figures
from synclab.lab.papers.claims import Bars, Claim, Paper, times
from synclab.lab.papers.figures import across, middle, ratios
from synclab.lab.report.races import TIE, Entrant, Race, scalings

PAPER = Paper(
    "CNN on a CUDA cluster",
    "Efficient mapping of the training of Convolutional Neural Networks to a CUDA-based cluster",
    "2012",
    "a convolutional network on a cluster of GPUs, in batch mode and in online mode.",
)
_MODES = ("batch_mode", "online_mode")


def claims(races: list[Race]) -> Iterator[Claim]:
    if series := list(scalings(races).values()):
        fewest, *_, most = max(series, key=lambda each: each[0].example.spec.cluster.network.bandwidth)
        for mode in _MODES:
            if fewest.named(mode) and most.named(mode):
                yield _scaling(mode, fewest, most)
    kernels = [
        (race, push, pull)
        for race in races
        for mode in _MODES
        for push in _with_gradient(race, mode, "push")[:1]
        for pull in _with_gradient(race, mode, "pull")[:1]
    ]
    if kernels:
        spec = kernels[0][0].example.spec
        why = "Pulling spares the colliding writes of thousands of threads."
        if spec.cluster.accelerator != "gpu":
            why += " These runs are on a CPU, which has no such writes, so they cannot settle it for GPUs."
        yield Claim(
            PAPER,
            "The other algorithm for local gradients is more parallel; our bar is a faster step for pull",
            across(ratios(push, pull, figures.a_step) for _, push, pull in kernels),
            Bars.of_ours(1 + TIE),
            times,
            spec.timing,
            figures.setting_of(race for race, _, _ in kernels),
            why,
            testable=spec.cluster.accelerator == "gpu",
        )


def _scaling(mode: str, fewest: Race, most: Race) -> Claim:
    small = fewest.named(mode)[0]
    large = most.named(mode)[0]
    more = most.workers / fewest.workers
    step, steps = (middle(ratios(large, small, each)) for each in (figures.a_step, figures.steps_to_target))
    return Claim(
        PAPER,
        f"{mode.replace('_', ' ').capitalize()} maps efficiently to a cluster; our bar is {more / 2:g}× "
        f"sooner on {more:g}× the workers",
        ratios(small, large, figures.to_target),
        Bars.of_ours(max(more / 2, 1 + TIE)),
        times,
        most.example.spec.timing,
        figures.setting_of([most]),
        f"A step takes {step:.2f}× as long. With {more:g}× the patterns in each, it needs {steps:.2f}× the "
        f"steps, where {1 / more:.2f}× would be in proportion.",
    )


def _with_gradient(race: Race, mode: str, kind: str) -> list[Entrant]:
    specs = ((entrant, entrant.records[0].spec) for entrant in race.named(mode))
    return [entrant for entrant, spec in specs if spec.used_task.model.get("local_gradient") == kind]
