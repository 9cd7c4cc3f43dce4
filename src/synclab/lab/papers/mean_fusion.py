"""The claims of the mean fusion paper, which compares its asynchronous rule with synchronous training."""

import math
import statistics
from collections.abc import Iterator

from synclab.lab.papers import figures
from synclab.lab.papers.claims import Bars, Claim, Paper, times
from synclab.lab.papers.figures import BySeed, Pair, across, median, over_seeds
from synclab.lab.papers.interval import is_miss
from synclab.lab.report.races import Race
from synclab.lab.report.records import Record

PAPER = Paper(
    "Mean fusion",
    "The Asynchronous Training Algorithm Based on Sampling and Mean Fusion for Distributed RNN",
    "IEEE Access, 2020",
    "a recurrent network on two language-modelling data sets. Its sampling rule is not known to us.",
)
_WITHIN_A_PERCENT = Bars(1 / 1.01, 1 / 1.02)
_SAMPLING = {"mean_fusion": "at random", "mean_fusion_in_turn": "in turn"}
"""Our two readings of how the paper samples its workers, by the algorithm's name."""


def claims(races: list[Race]) -> Iterator[Claim]:
    to_target = [race for race in races if race.example.spec.task.stop_at_target]
    to_the_end = [race for race in races if not race.example.spec.task.stop_at_target]
    if pairs := list(figures.pairs(to_target, "ddp", "mean_fusion")):
        yield _speed(pairs)
    for algorithm in _SAMPLING:
        if pairs := list(_pairs_for_quality(to_the_end, algorithm)):
            yield _accuracy(pairs, algorithm)


def _pairs_for_quality(races: list[Race], algorithm: str) -> Iterator[Pair]:
    """Each run of ``algorithm`` beside DDP on the same task and as many workers.

    DDP's scores depend on no link or timing, so a race without it borrows it from another.
    """
    for race in races:
        same_task = [other for other in races if other.example.spec.task == race.example.spec.task]
        alike = [other for other in same_task if other.workers == race.workers]
        baselines = [entrant for other in (race, *alike) for entrant in other.named("ddp")]
        if baselines:
            yield from (Pair(race, baselines[0], method) for method in race.named(algorithm))


def _speed(pairs: list[Pair]) -> Claim:
    gains = across((pair.gains(figures.seconds_to_target) for pair in pairs), _median_of_settings)
    gain_in_steps = median(across((pair.gains(figures.steps_to_target) for pair in pairs), statistics.median))
    more_steps = 1 / gain_in_steps if gain_in_steps else math.inf
    return Claim(
        PAPER,
        says="Training is much faster; our bar is 2×",
        gains=gains,
        bars=Bars.of_ours(2),
        unit=times,
        basis=pairs[0].race.example.spec.timing,
        setting=figures.setting_of(pair.race for pair in pairs),
        explanation=f"The median over the settings, against DDP. Fusion needs {more_steps:.1f}× the steps, "
        "but sends a quantised model now and then, and waits for no other worker.",
        entrants=figures.entrants_of(pairs),
    )


def _median_of_settings(gains: list[float]) -> float:
    """The median gain. A miss is never averaged with a hit, which would hide it."""
    return statistics.median_low(gains) if any(map(is_miss, gains)) else statistics.median(gains)


def _accuracy(pairs: list[Pair], algorithm: str) -> Claim:
    races = [pair.race for pair in pairs]
    spec = races[0].example.spec
    metric = spec.task.metric
    gains = _quality_gains(pairs)
    by_task = ", ".join(
        f"{pair.race.example.spec.task.name} {_as_cost(over_seeds(_quality_gains([pair]), gains))}"
        for pair in pairs
    )
    why = f"The best validation {metric} in {spec.task.epochs} epochs, against DDP's: {by_task}."
    if over_seeds(gains, gains) < _WITHIN_A_PERCENT.holds:
        why += " Workers' old copies hold the mean back, so it needs more steps than it had."
    with_deltas = _quality_gains(list(figures.pairs(races, "ddp", "delta_fusion")))
    if algorithm == "mean_fusion" and with_deltas:
        why += f" Fusing deltas gives {_as_cost(median(with_deltas))}."
    return Claim(
        PAPER,
        says=f"It loses under 1% of accuracy on average; here as a loss in {metric}, "
        f"sampled {_SAMPLING[algorithm]}",
        gains=gains,
        bars=_WITHIN_A_PERCENT,
        unit=_as_cost,
        basis=spec.timing,
        setting=figures.setting_of(races),
        explanation=why,
        entrants=figures.entrants_of(pairs),
    )


def _quality_gains(pairs: list[Pair]) -> BySeed:
    """DDP's best loss over fusion's, averaged over the settings, as the paper averages its own."""
    return across(pair.gains(_best_loss) for pair in pairs)


def _best_loss(record: Record) -> float | None:
    return figures.as_a_loss(record, record.best_value)


def _as_cost(gain: float) -> str:
    """A gain in quality as the rise of the loss: 0.98 is "+2.0%"."""
    return f"{1 / gain - 1:+.1%}" if gain else "diverged"
