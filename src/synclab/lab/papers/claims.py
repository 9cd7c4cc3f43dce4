"""A published claim, our figure for it, and the rule that gives the verdict."""

import math
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from synclab.lab.papers.figures import BySeed
from synclab.lab.report.races import TIE

FORMAT = 1
ENOUGH_SEEDS = 3
_SHARE_THAT_HOLDS, _SHARE_IN_PART = 0.9, 0.1
# Times differ by about this much between seeds.
_USUAL_NOISE = 0.1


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
    in_part: float = 1 + TIE
    noise: float = _USUAL_NOISE

    @classmethod
    def of_published(cls, gain: float) -> "Bars":
        return cls(1 + _SHARE_THAT_HOLDS * (gain - 1), 1 + max(_SHARE_IN_PART * (gain - 1), TIE))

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

    @property
    def why(self) -> str:
        """Without the sentences whose figures the runs could not give."""
        sentences = re.split(r"(?<=\.) ", self.explanation)
        return " ".join(each for each in sentences if not re.search(r"\b(nan|inf)\b", each))

    @property
    def gain(self) -> float:
        return statistics.median(self.gains.values()) if self.gains else math.nan

    @property
    def verdict(self) -> str:
        return self.bars.verdict(self.gain) if self.gains else "no usable runs"

    @property
    def close(self) -> bool:
        if self.basis == "counted" or not self.gains:
            return False
        nearby = [self.gain * (1 + side * self.bars.noise) for side in (-1, 1)]
        few = len(self.gains) < ENOUGH_SEEDS
        return len(set(map(self.bars.verdict, [*self.gains.values(), *(nearby if few else ())]))) > 1

    @property
    def judgement(self) -> str:
        if not self.close:
            return self.verdict
        doubt = "close: run three seeds" if len(self.gains) < ENOUGH_SEEDS else "the seeds disagree"
        return f"{self.verdict} ({doubt})"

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
