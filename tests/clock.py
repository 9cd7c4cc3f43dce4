"""Devices whose speeds a test sets, whatever else the machine is doing."""

import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

from synclab.algorithms import Auto
from synclab.balance import stopwatch

# Between two readings of the stopwatch, so that no lap is empty.
TICK = 1e-5
_sleep = time.sleep


def compute_for(seconds):
    """A device's work. It takes real time, unless the rank runs within ``simulated_devices``."""
    _sleep(seconds)


class Clock:
    def __init__(self):
        self.seconds = 0.0
        self._thread = threading.current_thread()

    def advance(self, seconds):
        self.seconds += seconds

    def read(self):
        # An exchange in the background is no work of the device.
        if threading.current_thread() is not self._thread:
            return time.perf_counter()
        self.advance(TICK)
        return self.seconds


def on_a_free_link(setting):
    """What ``Auto`` has measured, but for the link. On a busy machine, even loopback counts as slow."""
    return replace(setting, bytes_per_second=1e11, hop_seconds=1e-7)


@contextmanager
def simulated_devices():
    """The stopwatch sees only ``compute_for``, which returns at once, and ``Auto`` finds a free link.

    It also serves as a decorator of a rank's function. Waiting for another rank takes no time on this
    clock, so each integration needs one test on the real one, to show that a wait is not taken for work.
    """
    clock = Clock()
    monotonic = time.monotonic
    measure = Auto.measure

    with (
        patch(f"{__name__}._sleep", clock.advance),
        patch.object(stopwatch, "time", SimpleNamespace(perf_counter=clock.read)),
        # Whatever waits until enough time has passed must find that it has.
        patch.object(time, "monotonic", lambda: monotonic() + clock.seconds),
        patch.object(Auto, "measure", lambda auto: on_a_free_link(measure(auto))),
    ):
        yield
