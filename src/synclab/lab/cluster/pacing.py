"""Emulates a slower device on a CPU core, by sleeping inside a rank's forward and backward passes."""

import time

from synclab.lab.cluster.counters import queued_seconds

_SHORTEST_SLEEP = 0.001


class Pacer:
    """Stretches each step evenly, so that gradients become ready in turn, and DDP keeps its overlap.

    A gradient that took a given share of the last step's CPU time is released at that share of this
    step's duration. Emulated ranks queue for cores, which real devices do not, so the time queued
    since the last step is taken off the next. Time spent waiting for the network is never queueing.
    """

    def __init__(self) -> None:
        self.paced_seconds = 0.0
        """The sum of the steps' intended durations."""
        self.late_seconds = 0.0
        """The time by which steps overran those, because the CPU could not keep up."""
        self._shares: list[float] = []
        """For each gradient of the last step: the fraction of its CPU time after which it was ready."""
        self._cpu_times: list[float] = []
        """For each gradient of this step so far: the CPU seconds after which it was ready."""
        self._queued_before: float | None = None
        self._start = 0.0
        self._duration = 0.0
        self._cpu_start = 0.0
        self._expected_gradients = 0
        self._running = False

    def start_step(self, duration: float, gradients: int) -> None:
        """Begin a step that is to last ``duration`` seconds, and to produce that many gradients."""
        self._start = time.monotonic() - self._queued_since_last_step()
        self._duration = duration
        self._cpu_start = time.thread_time()
        self._cpu_times = []
        self._expected_gradients = gradients
        self._running = True

    def start_computing(self) -> float:
        """Return the seconds that this step has waited for other ranks, and extend the step by them."""
        worked = time.thread_time() - self._cpu_start + self._queued_since_last_step()
        waited = max(0.0, time.monotonic() - worked - self._start) if self._running else 0.0
        self._start += waited
        return waited

    def gradient_ready(self) -> None:
        """Sleep until the emulated device would have this gradient. The last one finishes the step."""
        if not self._running:
            return
        index = len(self._cpu_times)
        self._cpu_times.append(time.thread_time() - self._cpu_start)
        if index + 1 >= self._expected_gradients:
            self.finish_step()
        elif index < len(self._shares):
            # The last gradients arrive together, and need a little of the step left for them.
            early = self._start + self._duration * min(self._shares[index], 0.9) - time.monotonic()
            if early > _SHORTEST_SLEEP:
                time.sleep(early)

    def finish_step(self) -> None:
        """Sleep for the rest of the step's duration, and remember when its gradients were ready."""
        if not self._running:
            return
        self._running = False
        spent = max(time.thread_time() - self._cpu_start, 1e-9)
        self._shares = [cpu_time / spent for cpu_time in self._cpu_times]
        self._queued_before = queued_seconds()
        early = self._start + self._duration - time.monotonic()
        self.paced_seconds += self._duration
        self.late_seconds += max(0.0, -early)
        time.sleep(max(0.0, early))

    def _queued_since_last_step(self) -> float:
        return 0.0 if self._queued_before is None else queued_seconds() - self._queued_before
