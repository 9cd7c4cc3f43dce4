"""What one rank measures of itself: its work, its steps, and its network interface's traffic."""

import math
import socket
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from synclab.core.shared_clock import SharedClock
from synclab.core.shares import Shares
from synclab.net import address

_WINDOW_SECONDS = 30.0
# A window spans this many rounds, so that it holds its share of their exchanges.
_WINDOW_ROUNDS = 4
_MOST_SAMPLES = 1000
# The first steps pay for compiling, allocating and probing.
_UNTIMED_STEPS = 2


@dataclass(frozen=True)
class Report:
    """What a rank sends to the leader. Its figures are means over its latest steps."""

    host: str
    node: int
    step_seconds: float | None = None
    work: float | None = None
    """In a step: samples, or else batches."""
    busy_seconds: float | None = None
    """In a step, without the waiting for others."""
    fixed_share: float = 0.0
    """The part of that time that a smaller batch would not save."""
    traffic: float | None = None
    """Bytes a second, in the busier direction."""


class _Totals(NamedTuple):
    """Since training began."""

    steps: int = 0
    seconds: float = 0.0
    work: float = 0.0
    busy_seconds: float = 0.0


class _Sample(NamedTuple):
    totals: _Totals
    moment: float
    interface_bytes: tuple[int, int] | None
    """Sent and received."""


class Meter:
    """The training thread calls ``count_step`` and ``restart``, and another thread calls ``report``."""

    def __init__(self, shares: Shares, node: int) -> None:
        self._shares = shares
        self._node = node
        self.totals = _Totals()
        self.last_step = time.perf_counter()
        """When it ended."""
        self._untimed_steps = _UNTIMED_STEPS
        self._first: _Totals | None = None
        """Where the figures begin, once the untimed steps are over."""
        self._sampled_from: _Totals | None = None
        self._samples: deque[_Sample] = deque(maxlen=_MOST_SAMPLES)
        shares.stopwatch.watch()

    def count_step(self) -> None:
        """Add a step to the totals. It reads only the laps that a GPU has finished."""
        stopwatch = self._shares.stopwatch
        now = time.perf_counter()
        steps, seconds, work, busy_seconds = self.totals
        # Validations and checkpoints make the stopwatch forget, and DDP would spend that time too.
        seconds += now - max(self.last_step, stopwatch.forgot_at)
        for lap in stopwatch.watched_laps():
            work += lap.work
            busy_seconds += lap.busy
        self.totals = _Totals(steps + 1, seconds, work, busy_seconds)
        self.last_step = now
        self._untimed_steps -= 1
        if self._untimed_steps == 0:
            self._first = self.totals
        if not stopwatch.enabled and not isinstance(self._shares, SharedClock):
            # Loading the next batch is work too. Balance, where it times the steps, sees to that itself.
            stopwatch.resume()

    def restart(self) -> None:
        """The steps so far say nothing of the next ones."""
        self._untimed_steps = _UNTIMED_STEPS
        self._first = None

    def report(self, own_address: str | None, steps_in_round: float) -> Report:
        """Over the last half minute, or the last few rounds if those take longer."""
        first = self._first
        host = socket.gethostname()
        if first is None:
            return Report(host, self._node)
        if first is not self._sampled_from:
            self._sampled_from = first
            self._samples.clear()
        latest = _Sample(self.totals, time.monotonic(), _interface_bytes(own_address))
        samples = self._samples
        samples.append(latest)
        least_steps = _WINDOW_ROUNDS * (steps_in_round if math.isfinite(steps_in_round) else 1)

        def spans_window(sample: _Sample) -> bool:
            steps = latest.totals.steps - sample.totals.steps
            return latest.moment - sample.moment >= _WINDOW_SECONDS and steps >= least_steps

        while len(samples) > 1 and spans_window(samples[1]):
            samples.popleft()
        start = samples[0].totals if spans_window(samples[0]) else first
        steps, seconds, work, busy_seconds = (
            now - then for now, then in zip(latest.totals, start, strict=True)
        )
        if not steps:
            return Report(host, self._node)
        fixed_share = self._shares.speeds.fixed_share(work / steps) if self._shares.has_cut else 0.0
        means = seconds / steps, work / steps, busy_seconds / steps
        return Report(host, self._node, *means, fixed_share, _traffic(samples[0], latest))


def _interface_bytes(own_address: str | None) -> tuple[int, int] | None:
    """The kernel's count for the interface with this address, which includes other programs' traffic."""
    if own_address is None or address.is_loopback(own_address):
        return None
    # Some sandboxes hide the counters.
    with suppress(OSError):
        counters = psutil.net_io_counters(pernic=True, nowrap=False)
        for name, addresses in address.interfaces().items():
            if own_address in addresses and name in counters:
                return counters[name].bytes_sent, counters[name].bytes_recv
    return None


def _traffic(first: _Sample, last: _Sample) -> float | None:
    if first.interface_bytes is None or last.interface_bytes is None or first is last:
        return None
    counts = [now - then for now, then in zip(last.interface_bytes, first.interface_bytes, strict=True)]
    # An interface that is made anew counts from zero.
    return None if min(counts) < 0 else max(counts) / (last.moment - first.moment)
