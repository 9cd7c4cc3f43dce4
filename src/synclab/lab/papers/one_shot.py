"""How much sooner one-shot averaging converges than DDP, at each ratio of transfer to compute (R)."""

import math
import statistics
from dataclasses import dataclass

from synclab.lab.papers import figures
from synclab.lab.papers.figures import BySeed, Figure, Pair, by_seed, median
from synclab.lab.report.drawing import MARKERS, Plot, canvas
from synclab.lab.report.races import Entrant, Race
from synclab.lab.report.records import Record
from synclab.lab.runs.folder import Point

PUBLISHED = {2: 17, 4: 25}
"""The paper's speed-ups over data parallelism, by the number of workers."""
_NEAR_THE_PLATEAU = 0.005


@dataclass(frozen=True)
class SpeedUp:
    """One-shot averaging's gain over DDP on one link."""

    race: Race
    """The race in which DDP's step was timed."""
    slowness: float | None
    """The link's R, if the study states it."""
    transfer: float
    """The share of DDP's step that goes to communication."""
    gains: BySeed
    """In the time to convergence, where each side has a quality of its own."""
    gains_at_target: BySeed
    """In the time to the task's target, which is the same for both."""


def convergence(record: Record) -> Point:
    """Where the score first comes within half a percent of its mean over the last quarter of training."""
    scored = [(point, point.value) for point in record.result.curve if point.value is not None]
    plateau = statistics.mean(value for _, value in scored[3 * len(scored) // 4 :])
    sign = 1 if record.spec.task.higher_is_better else -1
    slack = _NEAR_THE_PLATEAU * abs(plateau)
    return next(point for point, value in scored if sign * (plateau - value) <= slack)


def seconds_to_convergence(record: Record) -> float | None:
    if not record.is_rankable or record.result.status == "diverged":
        return figures.seconds_to_target(record)
    return convergence(record).seconds


def _steps_to_convergence(record: Record) -> float | None:
    """DDP's steps do not depend on timing, so a run with invalid times counts too."""
    if record.result.status == "ok":
        return convergence(record).step
    return math.inf if record.result.status == "diverged" else None


def speed_ups(pair: Pair, races: list[Race]) -> list[SpeedUp]:
    """The gain over DDP on the pair's own link, and on each link on which DDP was timed for a few steps."""
    gains = pair.gains(seconds_to_convergence)
    found = [_speed_up(pair.race, pair.baseline, gains, pair.gains(figures.seconds_to_target))]
    for race in races:
        if not _times_a_step_of(pair.race, race):
            continue
        for timed_ddp in race.named("ddp"):
            if by_seed(timed_ddp, figures.seconds_per_step):
                gains = _gains_with_step_of(timed_ddp, pair, _steps_to_convergence, seconds_to_convergence)
                at_target = _gains_with_step_of(
                    timed_ddp, pair, figures.steps_to_target, figures.seconds_to_target
                )
                found.append(_speed_up(race, timed_ddp, gains, at_target))
    return sorted(found, key=lambda speed_up: speed_up.slowness or 0)


def _speed_up(race: Race, ddp: Entrant, gains: BySeed, at_target: BySeed) -> SpeedUp:
    return SpeedUp(race, race.example.spec.cluster.network.slowness, _transfer_share(ddp), gains, at_target)


def _gains_with_step_of(timed_ddp: Entrant, pair: Pair, steps: Figure, seconds: Figure) -> BySeed:
    """The pair's gains, had DDP's ``steps`` each taken as long as those of ``timed_ddp``."""
    ddp_steps = by_seed(pair.baseline, steps)
    one_shot_seconds = by_seed(pair.method, seconds)
    step = median(by_seed(timed_ddp, figures.seconds_per_step))
    # On that link, the one average at the end costs one of DDP's transfers.
    average = _transfer_share(timed_ddp) * step
    seeds = ddp_steps.keys() & one_shot_seconds.keys()
    gains = {seed: ddp_steps[seed] * step / (one_shot_seconds[seed] + average) for seed in seeds}
    return {seed: gain for seed, gain in gains.items() if not math.isnan(gain)}


def _transfer_share(ddp: Entrant) -> float:
    return median(by_seed(ddp, figures.transfer_share))


def _times_a_step_of(race: Race, other: Race) -> bool:
    """Whether ``other`` is a few steps of the same training as ``race``, on a link with a stated R."""
    ours = race.example.spec
    theirs = other.example.spec
    work = {"model", "data", "step_time"}
    return (
        figures.is_cut_short(other)
        and theirs.cluster.network.slowness is not None
        and theirs.cluster.workers == ours.cluster.workers
        and theirs.timing == ours.timing
        and theirs.task.model_dump(include=work) == ours.task.model_dump(include=work)
    )


def draw(series: list[tuple[Entrant, list[SpeedUp]]]) -> Plot:
    """A line of speed-ups against R for each number of workers, beside the published figures."""
    figure, axes = canvas(3.8)
    rows: list[dict[str, object]] = []
    for index, (entrant, points) in enumerate(series):
        workers = points[0].race.workers
        timing = points[0].race.example.spec.timing
        links = [point.slowness or 0 for point in points]
        medians = [median(point.gains) for point in points]
        lowest = [min(point.gains.values()) for point in points]
        highest = [max(point.gains.values()) for point in points]
        seeds = [len(point.gains) for point in points]
        dashes = "--" if index % 2 else "-"
        marker = MARKERS[index % len(MARKERS)]
        axes.plot(links, medians, ls=dashes, marker=marker, color=entrant.colour, label=f"{workers} workers")
        axes.vlines(links, lowest, highest, color=entrant.colour, linewidth=1)
        published = f"published for {workers}, {PUBLISHED[workers]}×"
        axes.axhline(PUBLISHED[workers], color="black", linewidth=0.8, ls=dashes, label=published)
        axes.set_ylabel(f"times sooner than DDP ({timing})")
        names = ("slowness", "median", "lowest", "highest", "seeds")
        for values in zip(links, medians, lowest, highest, seeds, strict=True):
            rows.append({"workers": workers, "timing": timing, **dict(zip(names, values, strict=True))})
    axes.set_xticks(sorted({point.slowness or 0 for _, points in series for point in points}))
    axes.set(xlabel="R: an fp32 all-reduce, in steps of compute", xlim=(0, None), ylim=(0, None))
    figure.legend(loc="outside right upper")
    return Plot(figure, rows)
