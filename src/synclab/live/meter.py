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
    """The samples in a step, or the batches where ranks take unequal steps."""
    busy_seconds: float | None = None
    """The seconds of a step in which this rank works, and does not wait for others."""
    fixed_share: float = 0.0
    """The part of that time that a smaller batch would not save."""
    traffic: float | None = None
    """The bytes a second through its network interface, in the busier direction."""


class _Totals(NamedTuple):
    """A rank's sums since training began."""

    steps: int = 0
    seconds: float = 0.0
    work: float = 0.0
    busy_seconds: float = 0.0


class _Sample(NamedTuple):
    """The totals at one moment. A report is the difference between two of these."""

    totals: _Totals
    moment: float
    interface_bytes: tuple[int, int] | None
    """The bytes that the network interface has sent and received."""


class Meter:
    """Measures one rank's steps, and turns them into reports.

    The training thread calls ``count_step`` and ``restart``, and the reporter's thread calls ``report``.
    """

    def __init__(self, shares: Shares, node: int) -> None:
        self._shares = shares
        self._node = node
        self.totals = _Totals()
        self.last_step = time.perf_counter()
        """When the last step ended, by ``time.perf_counter``."""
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
        # Leave out validations and checkpoints, which reset the stopwatch. DDP would spend that time too.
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
            # Count loading the next batch as work. A balance that times the steps does so itself.
            stopwatch.resume()

    def restart(self) -> None:
        """Measure afresh, because the steps so far say nothing of the next ones."""
        self._untimed_steps = _UNTIMED_STEPS
        self._first = None

    def report(self, own_address: str | None, steps_in_round: float) -> Report:
        """This rank's means over the last half minute, or the last few rounds if those take longer."""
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
        return Report(
            host,
            self._node,
            step_seconds=seconds / steps,
            work=work / steps,
            busy_seconds=busy_seconds / steps,
            fixed_share=fixed_share,
            traffic=_traffic(samples[0], latest),
        )


def _interface_bytes(own_address: str | None) -> tuple[int, int] | None:
    """The bytes sent and received by the interface with this address, other programs' included."""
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
    """The bytes a second between two samples, in the busier direction, or None if not known."""
    if first.interface_bytes is None or last.interface_bytes is None or first is last:
        return None
    counts = [now - then for now, then in zip(last.interface_bytes, first.interface_bytes, strict=True)]
    # An interface that is made anew counts from zero.
    return None if min(counts) < 0 else max(counts) / (last.moment - first.moment)
