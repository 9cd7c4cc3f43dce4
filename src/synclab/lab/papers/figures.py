"""Figures of runs, compared seed by seed."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator

from synclab.lab.report.races import Entrant, Race
from synclab.lab.report.records import Record

BySeed = dict[int, float]
Figure = Callable[[Record], float | None]
"""None where the run cannot give it."""


def to_target(record: Record) -> float | None:
    return record.seconds_to_target if record.counts else None


def a_step(record: Record) -> float | None:
    return record.result.curve[-1].seconds / record.result.curve[-1].step if record.counts else None


def transfer_in_a_step(record: Record) -> float | None:
    return record.result.workers[0].transfer / record.result.curve[-1].step if record.counts else None


def transfer_share(record: Record) -> float | None:
    return record.result.workers[0].transfer / record.result.curve[-1].seconds if record.counts else None


def steps_to_target(record: Record) -> float | None:
    return (record.result.target_step or math.inf) if record.counts else None


def as_a_loss(record: Record, score: float | None) -> float | None:
    """Lower is better, and a divergence is worst. A late host spoils a run's times, and not its scores."""
    if record.result.status == "diverged":
        return math.inf
    if score is None or record.result.status != "ok":
        return None
    return (1 / score if score else math.inf) if record.spec.task.higher_is_better else score


def by_seed(entrant: Entrant, figure: Figure) -> BySeed:
    values = {record.spec.seed: figure(record) for record in entrant.records}
    return {seed: value for seed, value in values.items() if value is not None}


def ratios(over: Entrant, under: Entrant, figure: Figure) -> BySeed:
    """For the seeds that both have. Two misses say nothing about each other."""
    above = by_seed(over, figure)
    below = by_seed(under, figure)
    found = {seed: above[seed] / below[seed] for seed in above.keys() & below.keys() if below[seed]}
    return {seed: ratio for seed, ratio in found.items() if not math.isnan(ratio)}


def across(settings: Iterable[BySeed], combine: Callable[[list[float]], float] = statistics.mean) -> BySeed:
    """For the seeds that every setting has."""
    each = list(settings)
    seeds = set.intersection(*map(set, each)) if each else set()
    return {seed: combine([own[seed] for own in each]) for seed in seeds}


def middle(values: BySeed) -> float:
    return statistics.median(values.values()) if values else math.nan


def pairs(races: Iterable[Race], first: str, second: str) -> Iterator[tuple[Race, Entrant, Entrant]]:
    for race in races:
        for one in race.named(first):
            for other in race.named(second):
                yield race, one, other


def is_cut_short(race: Race) -> bool:
    """Whether its runs take a few steps only, to time them."""
    return "limit_train_batches" in race.example.spec.task.trainer


def setting_of(races: Iterable[Race]) -> str:
    specs = [race.example.spec for race in races]
    tasks = " and ".join(dict.fromkeys(spec.task.name for spec in specs))
    return f"{tasks}; {', or '.join(dict.fromkeys(spec.cluster.in_words() for spec in specs))}."
