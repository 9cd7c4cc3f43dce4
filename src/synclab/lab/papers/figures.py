"""The figures that the papers' claims take from runs, and how two algorithms are compared seed by seed."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from synclab.lab.papers.interval import interval_of
from synclab.lab.report.races import Entrant, Race
from synclab.lab.report.records import Record

BySeed = dict[int, float]
Figure = Callable[[Record], float | None]
"""Takes one number from a run, or None if the run cannot give it."""


class Pair(NamedTuple):
    """A paper's method and its baseline, in one race."""

    race: Race
    baseline: Entrant
    method: Entrant

    def gains(self, cost: Figure) -> BySeed:
        """The baseline's cost over the method's, for each seed that both have."""
        return ratios(self.baseline, self.method, cost)


def seconds_to_target(record: Record) -> float | None:
    """Infinite for a miss."""
    return record.seconds_to_target if record.is_rankable else None


def steps_to_target(record: Record) -> float | None:
    """Infinite for a miss."""
    if not record.is_rankable:
        return None
    return record.result.target_step or math.inf


def seconds_per_step(record: Record) -> float | None:
    if not record.is_rankable:
        return None
    end = record.result.curve[-1]
    return end.seconds / end.step


def transfer_per_step(record: Record) -> float | None:
    """The seconds of a step that rank 0 spends on communication."""
    if not record.is_rankable:
        return None
    return record.result.workers[0].transfer / record.result.curve[-1].step


def transfer_share(record: Record) -> float | None:
    """The share of the run that rank 0 spends on communication."""
    if not record.is_rankable:
        return None
    return record.result.workers[0].transfer / record.result.curve[-1].seconds


def as_a_loss(record: Record, score: float | None) -> float | None:
    """A run's score, turned so that lower is better. A divergence is infinite.

    A run with invalid times counts here, since a late host does not spoil its scores.
    """
    if record.result.status == "diverged":
        return math.inf
    if score is None or record.result.status != "ok":
        return None
    if not record.spec.task.higher_is_better:
        return score
    return 1 / score if score else math.inf


def by_seed(entrant: Entrant, figure: Figure) -> BySeed:
    """The figure of each of the entrant's runs that can give it."""
    values = {record.spec.seed: figure(record) for record in entrant.records}
    return {seed: value for seed, value in values.items() if value is not None}


def ratios(over: Entrant, under: Entrant, figure: Figure) -> BySeed:
    """One entrant's figure over another's, for the seeds that both have. Two misses give no ratio."""
    above = by_seed(over, figure)
    below = by_seed(under, figure)
    found = {seed: above[seed] / below[seed] for seed in above.keys() & below.keys() if below[seed]}
    return {seed: ratio for seed, ratio in found.items() if not math.isnan(ratio)}


def across(settings: Iterable[BySeed], combine: Callable[[list[float]], float] = statistics.mean) -> BySeed:
    """Combine the figures of several settings into one, for each seed that all of them have."""
    figures = list(settings)
    if not figures:
        return {}
    seeds = set.intersection(*map(set, figures))
    return {seed: combine([setting[seed] for setting in figures]) for seed in seeds}


def median(values: BySeed) -> float:
    """The median over the seeds, or NaN if there are none."""
    return statistics.median(values.values()) if values else math.nan


def over_seeds(values: BySeed, seeds: Iterable[int]) -> float:
    """The geometric mean of the values of those ``seeds``, as a claim's own figure is taken."""
    return interval_of([values[seed] for seed in seeds if seed in values]).estimate


def pairs(races: Iterable[Race], baseline: str, method: str) -> Iterator[Pair]:
    """Every pairing of the two named algorithms within a race."""
    for race in races:
        for baseline_entrant in race.named(baseline):
            for method_entrant in race.named(method):
                yield Pair(race, baseline_entrant, method_entrant)


def entrants_of(compared: Iterable[Pair]) -> list[Entrant]:
    return [entrant for pair in compared for entrant in (pair.baseline, pair.method)]


def is_cut_short(race: Race) -> bool:
    """Whether the race's runs take only a few steps, to time them."""
    return "limit_train_batches" in race.example.spec.task.trainer


def setting_of(races: Iterable[Race]) -> str:
    """The races' tasks and clusters, as a sentence."""
    specs = [race.example.spec for race in races]
    tasks = " and ".join(dict.fromkeys(spec.task.name for spec in specs))
    clusters = ", or ".join(dict.fromkeys(spec.cluster.in_words() for spec in specs))
    return f"{tasks}; {clusters}."
