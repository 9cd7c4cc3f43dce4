"""How much sooner one average converges than data parallelism, at each ratio of transfer to compute."""

import math
import statistics
from dataclasses import dataclass

from synclab.lab.papers import figures
from synclab.lab.papers.figures import BySeed, by_seed, middle
from synclab.lab.report.drawing import MARKERS, Plot, canvas
from synclab.lab.report.races import Entrant, Race
from synclab.lab.report.records import Record
from synclab.lab.runs.folder import Point

PUBLISHED = {2: 17, 4: 25}
"""By the number of workers."""
_NEAR_THE_PLATEAU = 0.005


@dataclass(frozen=True)
class SpeedUp:
    race: Race
    """The one that timed DDP's step."""
    slowness: float | None
    transfer: float
    """As a share of that step."""
    gains: BySeed


def convergence(record: Record) -> Point:
    """Where the score first comes within half a percent of its mean over the last quarter of training."""
    curve = [(point, point.value) for point in record.result.curve if point.value is not None]
    plateau = statistics.mean(value for _, value in curve[3 * len(curve) // 4 :])
    sign = 1 if record.spec.task.higher_is_better else -1
    return next(at for at, value in curve if sign * (plateau - value) <= _NEAR_THE_PLATEAU * abs(plateau))


def to_convergence(record: Record) -> float | None:
    if not record.counts or record.result.status == "diverged":
        return figures.to_target(record)
    return convergence(record).seconds


def _steps_to_convergence(record: Record) -> float | None:
    """DDP's steps do not depend on timing, so an invalid run's count too."""
    status = record.result.status
    return convergence(record).step if status == "ok" else math.inf if status == "diverged" else None


def speed_ups(race: Race, once: Entrant, ddp: Entrant, races: list[Race]) -> list[SpeedUp]:
    """On the race's own link, then on each slower one on which DDP was only timed for a few steps."""
    own = figures.ratios(ddp, once, to_convergence)
    found = [SpeedUp(race, race.example.spec.cluster.network.slowness, _transfer(ddp), own)]
    steps = by_seed(ddp, _steps_to_convergence)
    alone = by_seed(once, to_convergence)
    for other in filter(lambda each: _times_a_step_of(race, each), races):
        for timed in (each for each in other.named("ddp") if by_seed(each, figures.a_step)):
            step = middle(by_seed(timed, figures.a_step))
            transfer = _transfer(timed)
            # The one average costs one such transfer more.
            gains = {
                seed: steps[seed] * step / (alone[seed] + transfer * step) for seed in steps.keys() & alone
            }
            gains = {seed: gain for seed, gain in gains.items() if not math.isnan(gain)}
            found.append(SpeedUp(other, other.example.spec.cluster.network.slowness, transfer, gains))
    return sorted(found, key=lambda each: each.slowness or 0)


def _transfer(ddp: Entrant) -> float:
    return middle(by_seed(ddp, figures.transfer_share))


def _times_a_step_of(race: Race, other: Race) -> bool:
    ours = race.example.spec
    theirs = other.example.spec
    work = {"model", "data", "step_time"}
    return (
        figures.is_cut_short(other)
        and theirs.cluster.network.slowness is not None
        and (theirs.cluster.workers, theirs.timing) == (ours.cluster.workers, ours.timing)
        and theirs.task.model_dump(include=work) == ours.task.model_dump(include=work)
    )


def draw(series: list[tuple[Entrant, list[SpeedUp]]]) -> Plot:
    figure, axes = canvas(3.8)
    rows: list[dict[str, object]] = []
    for index, (once, points) in enumerate(series):
        workers = points[0].race.workers
        timing = points[0].race.example.spec.timing
        ratios = [each.slowness or 0 for each in points]
        gains = [each.gains.values() for each in points]
        medians = [statistics.median(each) for each in gains]
        lowest = [min(each) for each in gains]
        highest = [max(each) for each in gains]
        dashes = ("-", "--")[index % 2]
        marker = MARKERS[index % len(MARKERS)]
        axes.plot(ratios, medians, ls=dashes, marker=marker, color=once.colour, label=f"{workers} workers")
        axes.vlines(ratios, lowest, highest, color=once.colour, linewidth=1)
        published = f"published for {workers}, {PUBLISHED[workers]}×"
        axes.axhline(PUBLISHED[workers], color="black", linewidth=0.8, ls=dashes, label=published)
        axes.set_ylabel(f"times sooner than DDP ({timing})")
        columns = zip(ratios, medians, lowest, highest, map(len, gains), strict=True)
        names = ("slowness", "median", "lowest", "highest", "seeds")
        rows += [
            {"workers": workers, "timing": timing, **dict(zip(names, row, strict=True))} for row in columns
        ]
    axes.set_xticks(sorted({each.slowness or 0 for _, points in series for each in points}))
    axes.set(xlabel="R: an fp32 all-reduce, in steps of compute", xlim=(0, None), ylim=(0, None))
    figure.legend(loc="outside right upper")
    return Plot(figure, rows)
