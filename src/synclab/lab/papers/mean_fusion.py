"""The paper's fusion rule against synchronous training."""

import math
import statistics
from collections.abc import Iterator

from synclab.lab.papers import figures
from synclab.lab.papers.claims import Bars, Claim, Paper, times
from synclab.lab.papers.figures import BySeed, Figure, across, middle, ratios
from synclab.lab.report.races import Race
from synclab.lab.report.records import Record

PAPER = Paper(
    "Mean fusion",
    "The Asynchronous Training Algorithm Based on Sampling and Mean Fusion for Distributed RNN",
    "IEEE Access, 2020",
    "a recurrent network on two language-modelling data sets. Its sampling rule is not known to us.",
)
_WITHIN_A_PERCENT = Bars(1 / 1.01, 1 / 1.02)
_READINGS = {"mean_fusion": "at random", "mean_fusion_in_turn": "in turn"}


def claims(races: list[Race]) -> Iterator[Claim]:
    met = [race for race in races if race.named("ddp") and race.named("mean_fusion")]
    if timed := [race for race in met if race.example.spec.task.stop_at_target]:
        fewer = middle(_over(timed, "mean_fusion", figures.steps_to_target))
        steps = 1 / fewer if fewer else math.inf
        yield Claim(
            PAPER,
            "Training is much faster; our bar is 2×",
            _over(timed, "mean_fusion", figures.to_target),
            Bars.of_ours(2),
            times,
            timed[0].example.spec.timing,
            figures.setting_of(timed),
            f"The median over the settings, against DDP. Fusion needs {steps:.1f}× the steps, "
            "but sends a quantised model now and then, and waits for no other worker.",
        )
    whole = [race for race in races if not race.example.spec.task.stop_at_target and race.named("ddp")]
    for rule, reading in _READINGS.items():
        if own := [race for race in whole if race.named(rule)]:
            yield _accuracy(own, rule, reading)


def _accuracy(whole: list[Race], rule: str, reading: str) -> Claim:
    task = whole[0].example.spec.task
    each = (f"{race.example.spec.task.name} {_cost(middle(_over([race], rule, _best)))}" for race in whole)
    why = f"The best validation {task.metric} in {task.epochs} epochs, against DDP's: {', '.join(each)}."
    if middle(_over(whole, rule, _best)) < _WITHIN_A_PERCENT.holds:
        why += " Workers' old copies hold the mean back, so it needs more steps than it had."
    if rule == "mean_fusion" and (delta := _over(whole, "delta_fusion", _best)):
        why += f" Fusing deltas gives {_cost(middle(delta))}."
    return Claim(
        PAPER,
        f"It loses under 1% of accuracy on average; here as a loss in {task.metric}, sampled {reading}",
        _over(whole, rule, _best),
        _WITHIN_A_PERCENT,
        _cost,
        whole[0].example.spec.timing,
        figures.setting_of(whole),
        why,
    )


def _over(races: list[Race], rule: str, figure: Figure) -> BySeed:
    """The paper averages its losses. For times, one miss would make a mean infinite."""
    each = (ratios(ddp, fusion, figure) for _, ddp, fusion in figures.pairs(races, "ddp", rule))
    return across(each, statistics.mean if figure is _best else statistics.median)


def _best(record: Record) -> float | None:
    return figures.as_a_loss(record, record.best_value)


def _cost(gain: float) -> str:
    return f"{1 / gain - 1:+.1%}" if gain else "diverged"
