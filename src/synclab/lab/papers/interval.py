"""The 90% confidence interval of a gain, from the gains of several seeds.

A gain is a ratio, such as the baseline's time over the method's. Ratios are averaged on the log scale, where
twice as fast and half as fast cancel, and where swapping the two sides only inverts the interval.

A run that misses its target has an infinite time, so its gain is 0 or infinite, and there is no mean. Any
finite stand-in would be made up, and leaving the seed out would hide the miss. So with a miss, the interval
is the sign test's for the median, which needs only the order of the gains.
"""

import math
import statistics
from collections.abc import Collection
from dataclasses import dataclass

from scipy import stats

CONFIDENCE = 0.9
_TAIL = (1 - CONFIDENCE) / 2


@dataclass(frozen=True)
class Interval:
    """An estimate of a gain, and its confidence limits. Limits of 0 and infinity mean that any gain fits."""

    estimate: float
    low: float
    high: float


def is_miss(gain: float) -> bool:
    """Whether one side of the comparison never reached its target."""
    return gain == 0 or math.isinf(gain)


def interval_of(gains: Collection[float]) -> Interval:
    """Student's t interval of the geometric mean, or the sign test's of the median if a gain is a miss."""
    if not gains:
        return Interval(math.nan, 0.0, math.inf)
    if len(gains) == 1:
        (gain,) = gains
        return Interval(gain, 0.0, math.inf)
    if len(set(gains)) == 1:
        # Without any spread, as when the method misses with every seed, the interval is a point.
        gain = min(gains)
        return Interval(gain, gain, gain)
    if any(map(is_miss, gains)):
        return _of_the_median(sorted(gains))
    return _of_the_geometric_mean(gains)


def _of_the_geometric_mean(gains: Collection[float]) -> Interval:
    logs = [math.log(gain) for gain in gains]
    mean = statistics.mean(logs)
    standard_error = statistics.stdev(logs) / math.sqrt(len(logs))
    margin = float(stats.t.ppf(1 - _TAIL, len(logs) - 1)) * standard_error
    return Interval(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def _of_the_median(ordered: list[float]) -> Interval:
    median = statistics.median_low(ordered)
    # The true median lies below the k-th smallest gain only if fewer than k gains fall below that median.
    k = int(stats.binom.ppf(_TAIL, len(ordered), 0.5))
    if k == 0:
        return Interval(median, 0.0, math.inf)
    return Interval(median, ordered[k - 1], ordered[-k])
