"""Which length of training to try next, and where between two lengths the loss meets the target.

A *hit* is a length whose final loss is at or below the target, and a *miss* one whose loss is above it.
"""

import math
from collections.abc import Callable

Gaps = dict[int, float]
"""For each length, in the order tried, the final loss minus the target. Infinite after a divergence."""

# Slopes are of the loss against the logarithm of the steps. A language model's loss falls by about 0.01
# for 4% more steps. Two tries give the task's own slope.
_USUAL_SLOPE = 0.25
_FLATTEST_SLOPE = 0.03
_STEEPEST_SLOPE = 0.5
# The curve flattens, and a try should land beyond the target: above all the last one.
_OVERSHOOT = 1.15
_LAST_OVERSHOOT = 1.6
_LEAST_MOVE = 0.04
# A straight line is good enough between lengths this close, or this near to either.
_NARROW_RATIO = 1.3
_NEAR_RATIO = 1.05


def next_length(gaps: Gaps, shortest: int, longest: int, tries: int) -> int | None:
    """The length to train after those in ``gaps``, or None if the search has ended."""
    if math.inf in gaps.values():
        return None
    miss, hit = bracket(gaps)
    # To stop with no miss would overstate the time, and shorter trainings are cheap.
    if len(gaps) >= tries and (miss is not None or tries == 1):
        return None
    if miss is not None and hit is not None:
        steps = round(crossing(gaps, miss, hit))
        if hit <= _NARROW_RATIO * miss or min(steps / miss, hit / steps) <= _NEAR_RATIO:
            return None
    else:
        guess = _extrapolate(gaps, is_last_try=len(gaps) + 1 >= tries)
        steps = max(shortest, min(longest, guess))
    return None if steps in gaps else steps


def search(gap_at: Callable[[int], float], first: int, shortest: int, longest: int, tries: int) -> Gaps:
    """Run a whole search, in which ``gap_at`` trains one length."""
    gaps: Gaps = {}
    steps: int | None = first
    while steps is not None:
        gaps[steps] = gap_at(steps)
        steps = next_length(gaps, shortest, longest, tries)
    return gaps


def bracket(gaps: Gaps) -> tuple[int | None, int | None]:
    """The longest miss below the shortest hit, and that hit. Either is None if there is none."""
    hit = min((steps for steps, gap in gaps.items() if gap <= 0), default=None)
    miss = max((steps for steps in gaps if hit is None or steps < hit), default=None)
    return miss, hit


def crossing(gaps: Gaps, miss: int, hit: int) -> float:
    """The steps at which the loss meets the target, if it is straight in the logarithm of the steps."""
    if math.isinf(gaps[miss]):
        return hit
    return float(miss * (hit / miss) ** (gaps[miss] / (gaps[miss] - gaps[hit])))


def _extrapolate(gaps: Gaps, is_last_try: bool) -> int:
    """A length just across the target, when all tries so far lie on one side of it."""
    *earlier, (steps, gap) = gaps.items()
    slope = _USUAL_SLOPE
    if earlier:
        previous_steps, previous_gap = earlier[-1]
        slope = (previous_gap - gap) / math.log(steps / previous_steps)
        slope = min(max(slope, _FLATTEST_SLOPE), _STEEPEST_SLOPE)
    overshoot = _LAST_OVERSHOOT if is_last_try else _OVERSHOOT
    move = abs(gap) / slope * overshoot + _LEAST_MOVE
    if gap > 0:
        return math.ceil(steps * math.exp(min(move, 10)))
    return math.floor(steps * math.exp(-min(move, 1)))
