"""Which length of training to try next, and where between two lengths the loss meets the target."""

import math
from collections.abc import Callable

Gaps = dict[int, float]
"""For each number of steps tried, the final loss minus the target. Infinite after a divergence."""

# A language model's loss falls by about 0.01 for 4% more steps. Two tries give the task's own slope.
_USUAL_SLOPE = 0.25
_FLATTEST = 0.03
_STEEPEST = 0.5
# The curve flattens, and a try should land beyond the target: above all the last one.
_BEYOND = 1.15
_BEYOND_AT_LAST = 1.6
_LEAST_MOVE = 0.04
# A straight line is good enough between lengths this close, or this near to either.
_NARROW = 1.3
_NEAR = 1.05


def search(gap_at: Callable[[int], float], first: int, shortest: int, longest: int, tries: int) -> Gaps:
    gaps = {first: gap_at(first)}
    while math.inf not in gaps.values():
        miss, hit = bracket(gaps)
        # To stop with no miss would overstate the time, and shorter trainings are cheap.
        if len(gaps) >= tries and (miss is not None or tries == 1):
            break
        if miss is not None and hit is not None:
            steps = round(crossing(gaps, miss, hit))
            if hit <= _NARROW * miss or min(steps / miss, hit / steps) <= _NEAR:
                break
        else:
            steps = max(shortest, min(longest, _further(gaps, last=len(gaps) + 1 >= tries)))
        if steps in gaps:
            break
        gaps[steps] = gap_at(steps)
    return gaps


def bracket(gaps: Gaps) -> tuple[int | None, int | None]:
    """The longest miss below the shortest hit, and that hit."""
    hit = min((steps for steps, gap in gaps.items() if gap <= 0), default=None)
    return max((steps for steps in gaps if hit is None or steps < hit), default=None), hit


def crossing(gaps: Gaps, miss: int, hit: int) -> float:
    """Loss is taken to be straight in the logarithm of the steps."""
    if math.isinf(gaps[miss]):
        return hit
    return float(miss * (hit / miss) ** (gaps[miss] / (gaps[miss] - gaps[hit])))


def _further(gaps: Gaps, last: bool) -> int:
    """All tries so far lie on one side of the target, and each was nearer to it in length."""
    *earlier, (steps, gap) = gaps.items()
    slope = _USUAL_SLOPE
    if earlier:
        slope = (earlier[-1][1] - gap) / math.log(steps / earlier[-1][0])
        slope = min(max(slope, _FLATTEST), _STEEPEST)
    move = abs(gap) / slope * (_BEYOND_AT_LAST if last else _BEYOND) + _LEAST_MOVE
    if gap > 0:
        return math.ceil(steps * math.exp(min(move, 10)))
    return math.floor(steps * math.exp(-min(move, 1)))
