"""A published claim, our figure for it, and the rule that gives the verdict."""

import math
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from synclab.lab.papers.figures import BySeed

FORMAT = 1
ENOUGH_SEEDS = 3
_SHARE_THAT_HOLDS = 0.9
_SHARE_IN_PART = 0.5
RULE = (
    "A claim holds if every seed, of three or more, reaches 90% of the published effect, and holds in part "
    "if every seed reaches half of it. It does not hold if none does. It is undecided if the seeds fall on "
    "both sides of a line, or are fewer than three. The effect is the gain in speed: that of 1.6× is 0.6, "
    "and 23% sooner is 1.30×. A loss of quality under twice its bar holds in part. Where a paper gives no "
    "figure, the bar is ours, and stated."
)


@dataclass(frozen=True)
class Paper:
    name: str
    title: str
    where: str
    setting: str


@dataclass(frozen=True)
class Bars:
    """The least gains at which a claim holds, and holds in part. A gain is a ratio, and 1 is none."""

    holds: float
    in_part: float

    @classmethod
    def of_published(cls, gain: float) -> "Bars":
        return cls(1 + _SHARE_THAT_HOLDS * (gain - 1), 1 + _SHARE_IN_PART * (gain - 1))

    @classmethod
    def of_ours(cls, gain: float) -> "Bars":
        return cls(gain, 1 + _SHARE_IN_PART * (gain - 1))

    def verdict(self, gain: float) -> str:
        return "holds" if gain >= self.holds else "holds in part" if gain >= self.in_part else "does not hold"


@dataclass(frozen=True)
class Claim:
    paper: Paper
    says: str
    gains: BySeed
    bars: Bars
    unit: Callable[[float], str]
    """Puts a gain as the paper does."""
    basis: str
    """``measured``, ``emulated``, ``predicted``, or ``counted`` for what no run can vary."""
    setting: str
    explanation: str
    testable: bool = True
    """False where the setting lacks what the claim is about. The explanation says what."""

    @property
    def why(self) -> str:
        """Without the sentences whose figures the runs could not give."""
        sentences = re.split(r"(?<=\.) ", self.explanation)
        return " ".join(each for each in sentences if not re.search(r"\b(nan|inf)\b", each))

    @property
    def gain(self) -> float:
        return statistics.median(self.gains.values()) if self.gains else math.nan

    @property
    def close(self) -> bool:
        """Whether the seeds straddle a line."""
        return len(set(map(self.bars.verdict, self.gains.values()))) > 1

    @property
    def _doubt(self) -> str:
        if self.basis != "counted" and len(self.gains) < ENOUGH_SEEDS:
            return ("no usable runs", "one seed", "two seeds")[len(self.gains)]
        return "the seeds disagree" if self.close else ""

    @property
    def verdict(self) -> str:
        if not self.testable:
            return "cannot be tested"
        return "undecided" if self._doubt else self.bars.verdict(self.gain)

    @property
    def judgement(self) -> str:
        return f"undecided: {self._doubt}" if self.verdict == "undecided" else self.verdict

    @property
    def needed(self) -> str:
        return f"{self.unit(self.bars.holds)}, or {self.unit(self.bars.in_part)} in part"

    @property
    def ours(self) -> str:
        if not self.gains:
            return ""
        if self.basis == "counted":
            return f"{self.unit(self.gain)}; counted"
        if len(self.gains) == 1:
            return f"{self.unit(self.gain)}; {self.basis}, one seed"
        worst, best = (self.unit(end(self.gains.values())) for end in (min, max))
        return f"{self.unit(self.gain)} ({worst} to {best}); {self.basis}, {len(self.gains)} seeds"

    def as_row(self) -> dict[str, Any]:
        return {
            "paper": self.paper.name,
            "claim": self.says,
            "ours": self.ours,
            "verdict": self.verdict,
            "close": self.close,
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
        }


def times(gain: float) -> str:
    return "∞" if math.isinf(gain) else f"{gain:.2f}×"


def share(gain: float) -> str:
    return f"{1 / gain:.2f}" if gain else "∞"


def sooner(gain: float) -> str:
    return f"{1 - 1 / gain:.0%}" if gain else "never"
