"""One worker's time for a batch, learnt while it trains."""

import math
from collections import deque

# This many readings in a row beyond the gate, on one side, are a new speed. Fewer are a stall.
_RUN = 3
_GATE = 3.0
# As shares of a step's time.
_FIRST_NOISE = 0.03
_LEAST_NOISE = 0.005
_DRIFT_PER_STEP = 0.003
_FIRST_OVERHEAD = 0.1
_OVERHEAD_DOUBT = 0.25
_MOST_OVERHEAD = 0.9
_NOISE_MEMORY = 20
# Less work is tried in earnest from this share on. Times within the last share count as the same.
_EARNEST = 0.3
_SAME = 0.15
# A passing disturbance can feign a floor, so each is tried again: after this many batches, then more rarely.
_FIRST_PATIENCE = 128


class Floor:
    """Finds the work below which a batch takes no less time, as on a GPU that a small model does not fill."""

    def __init__(self) -> None:
        self.work = 0.0
        self._recent: deque[float] = deque(maxlen=_RUN)
        self._recent_work = 0.0
        self._age = 0
        self._patience = _FIRST_PATIENCE
        self._anchor = 0.0, 0.0
        """The work and the seconds from which a gain is awaited."""

    def add(self, work: float, seconds: float) -> None:
        if not (work > 0 and seconds > 0):
            return
        if work != self._recent_work:
            self._recent.clear()
        self._recent.append(seconds)
        self._recent_work, seconds = work, min(self._recent)
        earlier_work, earlier_seconds = self._anchor
        self._age = self._age + 1 if self.work else 0
        if self._age > self._patience:
            self.work, self._patience = 0.0, 4 * self._patience
        if work >= earlier_work and not self.work:
            self._anchor = work, seconds
        elif len(self._recent) == _RUN:
            cut = 1 - work / earlier_work
            saved = 1 - seconds / earlier_seconds
            if abs(saved) > _SAME or cut < -_EARNEST:
                # A gain, or a new speed.
                self._anchor = (work, seconds)
                self.work = 0.0
            elif cut >= _EARNEST and saved < _SAME * cut:
                self.work = earlier_work


class TimeModel:
    """Fits seconds = slope × work + overhead with a Kalman filter, which forgets old readings.

    One batch size cannot tell the two apart. The line then passes through the readings with a guessed
    overhead, which moves the shares the right way, and the next size settles it.
    """

    def __init__(self) -> None:
        self.slope = 0.0
        """0 until there are enough readings."""
        self.overhead = 0.0
        self.noise = _FIRST_NOISE
        self._slope_variance = self._overhead_variance = self._covariance = 0.0
        self._suspects: list[tuple[float, float]] = []
        self._too_slow = False

    def add(self, work: float, seconds: float) -> None:
        if not (work > 0 and seconds > 0):
            return
        if not self.slope:
            self._suspect(work, seconds)
            return
        expected = self.slope * work + self.overhead
        self._slope_variance += (_DRIFT_PER_STEP * expected / work) ** 2
        self._overhead_variance += (_DRIFT_PER_STEP * self.overhead) ** 2
        with_slope = self._slope_variance * work + self._covariance
        with_overhead = self._covariance * work + self._overhead_variance
        variance = with_slope * work + with_overhead + (self.noise * expected) ** 2
        error = seconds - expected
        surprise = error**2 / variance
        growth = 1 + (min(surprise, _GATE**2) - 1) / _NOISE_MEMORY
        self.noise = max(_LEAST_NOISE, self.noise * math.sqrt(growth))
        if surprise > _GATE**2:
            if self._too_slow != (error > 0):
                self._suspects = []
                self._too_slow = error > 0
            self._suspect(work, seconds)
            return

        self._suspects = []
        fitted = expected + (with_slope * work + with_overhead) / variance * error
        self._pass_through(work, fitted, self.overhead + with_overhead / variance * error)
        self._slope_variance -= with_slope**2 / variance
        self._overhead_variance -= with_overhead**2 / variance
        self._covariance -= with_slope * with_overhead / variance

    def _suspect(self, work: float, seconds: float) -> None:
        self._suspects.append((work, seconds))
        if len(self._suspects) < _RUN:
            return
        work, seconds = sorted(self._suspects, key=lambda reading: reading[1] / reading[0])[_RUN // 2]
        self._suspects = []
        overhead = min(self.overhead, seconds / 2) if self.slope else _FIRST_OVERHEAD * seconds
        self._pass_through(work, seconds, overhead)
        self._overhead_variance = (_OVERHEAD_DOUBT * seconds) ** 2
        self._covariance = -self._overhead_variance / work
        self._slope_variance = (self._overhead_variance + (self.noise * seconds) ** 2) / work**2

    def _pass_through(self, work: float, seconds: float, overhead: float) -> None:
        self.overhead = min(max(overhead, 0.0), _MOST_OVERHEAD * seconds)
        self.slope = (seconds - self.overhead) / work
