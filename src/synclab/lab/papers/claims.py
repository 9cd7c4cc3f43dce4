"""A paper's claim, our figure for it, and the rule that gives the verdict."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from synclab.lab.papers.figures import BySeed
from synclab.lab.papers.interval import Interval, interval_of, is_miss
from synclab.lab.report.races import Entrant

FORMAT = 2
"""Of claims.csv. In format 1, ``gain`` was the median, and verdicts went by the worst and the best seed."""
FEWEST_SEEDS = 3
MOST_SEEDS = 10
_SHARE_THAT_HOLDS = 0.9
_SHARE_IN_PART = 0.5
RULE = (
    "A figure is the geometric mean of the seeds' ratios, with its 90% interval by Student's t. If a run "
    "missed its target, it is the median, with the sign test's interval. A claim holds if the whole interval "
    "reaches 90% of the published effect, holds in part if it lies between half and 90%, and does not hold "
    "if it stays below half. It is undecided with fewer than three seeds, or while the interval crosses a "
    "line, and open if it still does with ten. The effect is the gain in speed: that of 1.6× is 0.6, and 23% "
    "sooner is 1.30×. A loss of quality under twice its bar holds in part. Where a paper gives no figure, "
    "the bar is ours, and stated."
)


@dataclass(frozen=True)
class Paper:
    """How the report cites a paper."""

    name: str
    title: str
    where: str
    """The venue and the year."""
    setting: str
    """What the authors trained, and on which hardware."""


@dataclass(frozen=True)
class Bars:
    """The least gains at which a claim holds, and holds in part. A gain is a ratio, and 1 is none."""

    holds: float
    in_part: float

    @classmethod
    def of_published(cls, gain: float) -> "Bars":
        """The bars for a gain that the paper states: 90% of its effect, and half of it."""
        return cls(1 + _SHARE_THAT_HOLDS * (gain - 1), 1 + _SHARE_IN_PART * (gain - 1))

    @classmethod
    def of_ours(cls, gain: float) -> "Bars":
        """The bars for a gain that we chose, since the paper states none: all of its effect, and half."""
        return cls(gain, 1 + _SHARE_IN_PART * (gain - 1))

    def verdict(self, gain: float) -> str:
        """The verdict if this gain were known exactly."""
        if gain >= self.holds:
            return "holds"
        if gain >= self.in_part:
            return "holds in part"
        return "does not hold"


@dataclass(frozen=True)
class Claim:
    """One statement of a paper, with the gain that each of our seeds showed."""

    paper: Paper
    says: str
    gains: BySeed
    bars: Bars
    unit: Callable[[float], str]
    """Formats a gain as the paper does."""
    basis: str
    """``measured``, ``emulated``, ``predicted``, or ``counted`` for what no run can vary."""
    setting: str
    explanation: str
    entrants: Sequence[Entrant] = ()
    """The runs that a further seed of this claim would have to repeat."""
    testable: bool = True
    """False where the setting lacks what the claim is about. The explanation says what."""

    @cached_property
    def interval(self) -> Interval:
        if self.basis == "counted":
            (gain,) = self.gains.values()
            return Interval(gain, gain, gain)
        return interval_of(self.gains.values())

    @property
    def gain(self) -> float:
        return self.interval.estimate

    @property
    def crosses_a_bar(self) -> bool:
        return self.bars.verdict(self.interval.low) != self.bars.verdict(self.interval.high)

    @property
    def verdict(self) -> str:
        """One of the bars' three verdicts, or ``undecided`` (lacks runs), ``open``, ``cannot be tested``."""
        if not self.testable:
            return "cannot be tested"
        has_enough_seeds = self.basis == "counted" or len(self.gains) >= FEWEST_SEEDS
        if has_enough_seeds and not self.crosses_a_bar:
            return self.bars.verdict(self.gain)
        return "undecided" if self._seeds_tried < MOST_SEEDS else "open"

    @property
    def _seeds_tried(self) -> int:
        """The seeds with a gain, and those with none because both sides missed their target."""
        trained = min((len(entrant.counted) for entrant in self.entrants), default=0)
        return max(trained, len(self.gains))

    @property
    def judgement(self) -> str:
        """The verdict, with what is lacking or what is still possible."""
        if self.verdict == "open":
            worst = self.bars.verdict(self.interval.low)
            best = self.bars.verdict(self.interval.high)
            return f"open: from “{worst}” to “{best}”"
        if self.verdict != "undecided":
            return self.verdict
        lacking = {0: "no usable runs", 1: "one seed", 2: "two seeds"}
        return f"undecided: {lacking.get(len(self.gains), 'needs more seeds')}"

    @property
    def why(self) -> str:
        """The explanation, without sentences whose figures are missing, and with why the claim is open."""
        sentences = re.split(r"(?<=\.) ", self.explanation)
        kept = [sentence for sentence in sentences if not re.search(r"\b(nan|inf)\b", sentence)]
        if self.verdict == "open":
            kept.insert(0, self._open_reason())
        return " ".join(kept)

    def _open_reason(self) -> str:
        gains = self.gains.values()
        misses = sum(map(is_miss, gains)) + self._seeds_tried - len(gains)
        if misses:
            return f"A run missed its target with {misses} of {self._seeds_tried} seeds."
        nearest = min(self.bars.holds, self.bars.in_part, key=lambda bar: abs(math.log(bar / self.gain)))
        return (
            f"The seeds range from {self.unit(min(gains))} to {self.unit(max(gains))}, too widely to tell "
            f"their mean from the line at {self.unit(nearest)}."
        )

    @property
    def needed(self) -> str:
        """Both bars, in the paper's unit."""
        return f"{self.unit(self.bars.holds)}, or {self.unit(self.bars.in_part)} in part"

    @property
    def ours(self) -> str:
        """Our figure in the paper's unit, with its interval from the worse end to the better."""
        if not self.gains:
            return ""
        figure = self.unit(self.gain)
        if self.basis == "counted":
            return f"{figure}; counted"
        if len(self.gains) == 1:
            return f"{figure}; {self.basis}, one seed"
        limits = f"{self.unit(self.interval.low)} to {self.unit(self.interval.high)}"
        if self.interval.low == 0 and math.isinf(self.interval.high):
            limits = "no interval"
        return f"{figure} ({limits}); {self.basis}, {len(self.gains)} seeds"

    def as_row(self) -> dict[str, object]:
        """This claim's row of claims.csv."""
        return {
            "paper": self.paper.name,
            "claim": self.says,
            "ours": self.ours,
            "verdict": self.verdict,
            "close": self.crosses_a_bar,
            "basis": self.basis,
            "seeds": len(self.gains),
            "gain": self.gain,
            "least_gain": min(self.gains.values(), default=None),
            "most_gain": max(self.gains.values(), default=None),
            "gain_that_holds": self.bars.holds,
            "gain_that_holds_in_part": self.bars.in_part,
            "published_setting": self.paper.setting,
            "our_setting": self.setting,
            "why": self.why,
            "format": FORMAT,
            "interval_low": self.interval.low,
            "interval_high": self.interval.high,
        }


def times(gain: float) -> str:
    """A gain as a speed-up: 2 is "2.00×"."""
    return "∞" if math.isinf(gain) else f"{gain:.2f}×"


def share(gain: float) -> str:
    """A gain as a share of the baseline's cost: 2 is "0.50"."""
    return f"{1 / gain:.2f}" if gain else "∞"


def sooner(gain: float) -> str:
    """A gain as the share of the time that is saved: 2 is "50%"."""
    return f"{1 - 1 / gain:.0%}" if gain else "never"
