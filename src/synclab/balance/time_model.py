"""Learns, during training, how one rank's time for a batch depends on the batch's size."""

import math
from collections import deque

# A reading is an outlier if it is this many standard deviations from the line.
_GATE = 3.0
# This many outliers in a row, on one side, are a new speed. Fewer are a stall.
_RUN = 3

# The next six are shares of a batch's time.
# The standard deviation of a reading: at first, and at least.
_FIRST_NOISE = 0.03
_LEAST_NOISE = 0.005
# The filter's process noise: by how much the true time may drift from one batch to the next.
_DRIFT_PER_STEP = 0.003
# The overhead: its first guess, that guess's standard deviation, and its upper limit.
_FIRST_OVERHEAD = 0.1
_OVERHEAD_DEVIATION = 0.25
_MOST_OVERHEAD = 0.9

# The number of readings over which the noise is estimated.
_NOISE_MEMORY = 20
# Only a batch that is smaller by this share or more can show a floor.
_LEAST_CUT = 0.3
# Times that differ by less than this share count as the same.
_SAME_TIME = 0.15
# A passing disturbance can look like a floor. So one is dropped after this many batches, and then four times
# as many.
_FIRST_PATIENCE = 128


class Floor:
    """Finds the work below which a batch takes no less time, as on a GPU that a small model does not fill."""

    def __init__(self) -> None:
        self.work = 0.0
        """The floor, or 0 if none is known."""
        self._recent: deque[float] = deque(maxlen=_RUN)
        self._recent_work = 0.0
        self._age = 0
        self._patience = _FIRST_PATIENCE
        self._anchor = 0.0, 0.0
        """The work and the seconds with which smaller batches are compared."""

    def add(self, work: float, seconds: float) -> None:
        if not (work > 0 and seconds > 0):
            return
        if work != self._recent_work:
            self._recent.clear()
        self._recent.append(seconds)
        self._recent_work = work
        seconds = min(self._recent)
        earlier_work, earlier_seconds = self._anchor
        self._age = self._age + 1 if self.work else 0
        if self._age > self._patience:
            self.work = 0.0
            self._patience *= 4
        if work >= earlier_work and not self.work:
            self._anchor = work, seconds
        elif len(self._recent) == _RUN:
            cut = 1 - work / earlier_work
            saved = 1 - seconds / earlier_seconds
            if abs(saved) > _SAME_TIME or cut < -_LEAST_CUT:
                # The smaller batch did save time, or the speed has changed.
                self._anchor = (work, seconds)
                self.work = 0.0
            elif cut >= _LEAST_CUT and saved < _SAME_TIME * cut:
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
        """The standard deviation of a reading, as a share of its time."""
        self._slope_variance = 0.0
        self._overhead_variance = 0.0
        self._covariance = 0.0
        self._outliers: list[tuple[float, float]] = []
        self._too_slow = False

    def add(self, work: float, seconds: float) -> None:
        """Update the line with a batch of ``work`` that took ``seconds``."""
        if not (work > 0 and seconds > 0):
            return
        if not self.slope:
            self._add_outlier(work, seconds)
            return

        # Predict: the line stays, and becomes less certain.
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
                self._outliers = []
                self._too_slow = error > 0
            self._add_outlier(work, seconds)
            return

        # Correct: with_slope / variance and with_overhead / variance are the Kalman gains.
        self._outliers = []
        fitted = expected + (with_slope * work + with_overhead) / variance * error
        self._pass_through(work, fitted, self.overhead + with_overhead / variance * error)
        self._slope_variance -= with_slope**2 / variance
        self._overhead_variance -= with_overhead**2 / variance
        self._covariance -= with_slope * with_overhead / variance

    def _add_outlier(self, work: float, seconds: float) -> None:
        """Collect a reading that fits no line. After ``_RUN`` of them, restart from their median."""
        self._outliers.append((work, seconds))
        if len(self._outliers) < _RUN:
            return
        work, seconds = sorted(self._outliers, key=lambda reading: reading[1] / reading[0])[_RUN // 2]
        self._outliers = []
        overhead = min(self.overhead, seconds / 2) if self.slope else _FIRST_OVERHEAD * seconds
        self._pass_through(work, seconds, overhead)
        self._overhead_variance = (_OVERHEAD_DEVIATION * seconds) ** 2
        self._covariance = -self._overhead_variance / work
        self._slope_variance = (self._overhead_variance + (self.noise * seconds) ** 2) / work**2

    def _pass_through(self, work: float, seconds: float, overhead: float) -> None:
        """Set the line to go through (``work``, ``seconds``), with ``overhead`` clipped to its limits."""
        self.overhead = min(max(overhead, 0.0), _MOST_OVERHEAD * seconds)
        self.slope = (seconds - self.overhead) / work
