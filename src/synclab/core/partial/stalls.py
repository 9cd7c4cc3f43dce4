"""Estimates a link on which exchanges stall now and then, as they do while TCP resends a lost packet.

A stall lasts a round trip or more, however little was sent. Taken for a narrow link, it would make the
exchanges shrink without end. So here, as in BBR (https://doi.org/10.1145/3009824), only the quickest of
several exchanges tells the rate. The others tell how long a margin every exchange needs.
``Budget`` hands its estimate over to this while it sees stalls.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise

# The number of exchanges whose delays are remembered.
_MEMORY = 64
# The share of those that the margin is to cover, and the margin's limit as a multiple of the latency.
_COVERED = 0.95
_MOST_MARGIN = 3.0
# An exchange's two trips share the link with those of its neighbours, and so take this many times as long.
_SHARING = 1.5
# The factor by which the rate may rise in a step. Near the link's limit it is the careful one, since an
# exchange's time is known only long after it left.
_GROWTH = 1.05
_CAREFUL_GROWTH = 1.01
# The most steps of growth for one exchange.
_MOST_GROWTH_STEPS = 4
# The factor on the rate after a run of late exchanges.
_DECREASE = 0.8
# A link that looks this many times narrower has changed. Less may be the queue that a slight excess has left.
_FALL = 4.0
# One stall makes all exchanges in flight late, so it takes this many more to show a narrow link.
_FURTHER_LATE = 4
# This many exchanges in a row, each later than the one before, show that the rate has fallen. Behind a stall,
# each would be less late.
_RISES = 3
# After this many exchanges without a stall, ``Budget`` takes the estimate back.
_CALM_EXCHANGES = 200


@dataclass
class Stalls:
    """The estimate of a link that stalls, from the whole time of each exchange.

    All ranks feed it the same numbers. Checkpoints store the fields under their names.
    """

    rate: float
    """The estimated bytes a second."""
    latency: float = math.inf
    """The least time of an exchange."""
    top_rate: float = 0.0
    """The highest ``rate`` since ``latency`` was last reset."""
    delays: list[float] = field(default_factory=list)
    """The seconds that the last exchanges took beyond their latency and their time on the link."""
    late_rates: list[float] = field(default_factory=list)
    """The rates that the last exchanges showed, for as long as all were below ``rate``."""
    rising_seconds: list[float] = field(default_factory=list)
    """The times of the last exchanges, for as long as each was far longer than the one before."""
    outdated: int = 0
    """The exchanges that left before ``rate`` was lowered, and whose times are still to come."""
    since_stall: int = 0
    """The exchanges since the last stall."""

    @property
    def margin(self) -> float:
        """The seconds to allow an exchange beyond its latency and its time on the link."""
        if not self.delays:
            return 0.0
        covered = sorted(self.delays)[int(_COVERED * len(self.delays))]
        return min(covered, _MOST_MARGIN * self.latency)

    @property
    def have_ceased(self) -> bool:
        return self.since_stall > _CALM_EXCHANGES

    def note_probe(self, seconds: float) -> None:
        self.latency = min(self.latency, seconds)

    def note_exchange(self, size: int, seconds: float, period: int, step: float, in_flight: int) -> None:
        """Update the estimate from an exchange of ``size`` bytes that took ``seconds``.

        Exchanges leave every ``period`` steps of ``step`` seconds, and ``in_flight`` of them travel at once.
        """
        self.latency = min(self.latency, seconds)
        delay = max(seconds - self.latency - size / self.rate, 0.0)
        self.delays = [*self.delays, delay][-_MEMORY:]
        self.since_stall = 0 if delay > self.latency / 2 else self.since_stall + 1
        rate = _SHARING * size / max(seconds - self.latency, 1e-6)
        if self.rising_seconds and seconds < self.rising_seconds[-1] + 2 * size / self.rate:
            self.rising_seconds = []
        self.rising_seconds = [*self.rising_seconds, seconds]
        self.late_rates = [*self.late_rates, rate] if rate < self.rate else []
        if self.outdated:
            self.outdated -= 1
            self.late_rates = []
            self.rising_seconds = []
        elif len(self.rising_seconds) > _RISES:
            rise = min(later - earlier for earlier, later in pairwise(self.rising_seconds))
            self._lower_rate(size / (size / self.rate + rise), in_flight)
        elif len(self.late_rates) >= in_flight + _FURTHER_LATE:
            best = max(self.late_rates)
            self._lower_rate(2 * best if _FALL * best < self.rate else _DECREASE * self.rate, in_flight)
        # An exchange that leaves most of the link idle says nothing of what more it would carry.
        elif rate >= self.rate and size / self.rate > period * step / 2:
            growth = _GROWTH if rate > 2 * _SHARING * self.rate else _CAREFUL_GROWTH
            self.rate = min(rate, self.rate * growth ** min(period, _MOST_GROWTH_STEPS))

    def _lower_rate(self, rate: float, in_flight: int) -> None:
        self.top_rate = max(self.top_rate, self.rate)
        self.rate = rate
        self.outdated = in_flight
        if self.rate < self.top_rate / _FALL:
            # If it is the latency that has risen, no smaller exchange would ever be on time.
            self.latency = math.inf
            self.top_rate = 0.0
            self.delays = []
