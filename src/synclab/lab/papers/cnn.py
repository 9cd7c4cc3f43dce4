"""The claims of the paper on training a CNN on a CUDA cluster.

None of its figures is known to us, so the bars are ours.
"""

from collections.abc import Iterator, Sequence

from synclab.lab.papers import figures
from synclab.lab.papers.claims import Bars, Claim, Paper, times
from synclab.lab.papers.figures import BySeed, Pair, across, median, ratios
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
        on_fastest_link = max(series, key=lambda sizes: sizes[0].example.spec.cluster.network.bandwidth)
        fewest, *_, most = on_fastest_link
        for mode in _MODES:
            if fewest.named(mode) and most.named(mode):
                yield _scaling(mode, fewest, most)
    if kernels := list(_push_and_pull(races)):
        spec = kernels[0].race.example.spec
        yield local_gradients(
            across(pair.gains(figures.seconds_per_step) for pair in kernels),
            figures.setting_of(pair.race for pair in kernels),
            basis=spec.timing,
            on_gpu=spec.cluster.accelerator == "gpu",
            entrants=figures.entrants_of(kernels),
        )


def local_gradients(
    gains: BySeed, setting: str, *, basis: str, on_gpu: bool, entrants: Sequence[Entrant] = ()
) -> Claim:
    """The claim that pulling local gradients beats pushing them. A gain is push's step over pull's."""
    why = "Pulling spares the colliding writes of many threads, which gains only where those slow a step."
    if not on_gpu:
        why += " These runs are on a CPU, which has no such writes, so they cannot settle it for GPUs."
    return Claim(
        PAPER,
        says="The other algorithm for local gradients is more parallel; "
        f"our bar is a step {TIE:.0%} faster with pull",
        gains=gains,
        bars=Bars.of_ours(1 + TIE),
        unit=times,
        basis=basis,
        setting=setting,
        explanation=why,
        entrants=entrants,
        testable=on_gpu,
    )


def _scaling(mode: str, fewest: Race, most: Race) -> Claim:
    """The claim that a mode scales, from the races with the fewest and the most workers."""
    small = fewest.named(mode)[0]
    large = most.named(mode)[0]
    more = most.workers / fewest.workers
    step = median(ratios(large, small, figures.seconds_per_step))
    steps = median(ratios(large, small, figures.steps_to_target))
    return Claim(
        PAPER,
        says=f"{mode.replace('_', ' ').capitalize()} maps efficiently to a cluster; our bar is {more / 2:g}× "
        f"sooner on {more:g}× the workers",
        gains=ratios(small, large, figures.seconds_to_target),
        bars=Bars.of_ours(max(more / 2, 1 + TIE)),
        unit=times,
        basis=most.example.spec.timing,
        setting=figures.setting_of([most]),
        explanation=f"A step takes {step:.2f}× as long. With {more:g}× the patterns in each, it needs "
        f"{steps:.2f}× the steps, where {1 / more:.2f}× would be in proportion.",
        entrants=[small, large],
    )


def _push_and_pull(races: list[Race]) -> Iterator[Pair]:
    for race in races:
        for mode in _MODES:
            push = _with_local_gradient(race, mode, "push")
            pull = _with_local_gradient(race, mode, "pull")
            if push is not None and pull is not None:
                yield Pair(race, baseline=push, method=pull)


def _with_local_gradient(race: Race, mode: str, kind: str) -> Entrant | None:
    for entrant in race.named(mode):
        if entrant.records[0].spec.used_task.model.get("local_gradient") == kind:
            return entrant
    return None
