"""Times a rank's own work, without its waits for others, and without making the host wait for a GPU."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

_Mark = Any
"""A point in time: a CUDA event on a GPU, and else a reading of ``time.perf_counter``."""


class _RecordedLap(NamedTuple):
    """A lap whose marks a GPU may not have passed yet."""

    work: float
    start: _Mark
    """The end of the lap before it."""
    marks: list[_Mark]
    """The moments at which the stopwatch was resumed and paused, in turn."""


@dataclass(frozen=True)
class Lap:
    """One timed batch or step: its size, the seconds of work in it, and the seconds of waiting."""

    work: float
    busy: float
    idle: float


class Stopwatch:
    """Adds up the time between ``resume`` and ``pause``, in laps.

    On a GPU its marks are events in the stream, and a lap can be read once the stream has passed them.
    """

    def __init__(self, device: torch.device, *, enabled: bool = True) -> None:
        self._device = device
        self.enabled = enabled
        self._marks: list[_Mark] = []
        """The current lap's marks. Their number is odd while the stopwatch runs."""
        self._last_end: _Mark = None
        self._is_extended = False
        self.has_ended_lap = True
        """Whether the last call of ``lap`` ended a lap, and did not extend it."""
        self._laps: deque[_RecordedLap] = deque()
        self._watched: deque[_RecordedLap] | None = None
        self.forgot_at = 0.0
        """When ``forget`` was last called, by ``time.perf_counter``."""

    def watch(self) -> None:
        """From now on ``watched_laps`` gives every lap too, even while it is not ``enabled``."""
        self._watched = deque()

    def resume(self) -> None:
        if (self.enabled or self._watched is not None) and len(self._marks) % 2 == 0:
            self._marks.append(self._now())

    def pause(self) -> None:
        if len(self._marks) % 2 == 1:
            self._marks.append(self._now())

    @contextmanager
    def paused(self) -> Iterator[None]:
        running = len(self._marks) % 2 == 1
        self.pause()
        yield
        if running:
            self.resume()

    @contextmanager
    def running(self) -> Iterator[None]:
        self.resume()
        yield
        self.pause()

    def extend_lap(self) -> None:
        """Make the next call of ``lap`` only pause, since the lap's work is not complete."""
        self._is_extended = True

    def lap(self, work: float) -> None:
        """Pause, and end a lap in which ``work`` was done."""
        self.pause()
        self.has_ended_lap = not self._is_extended
        self._is_extended = False
        if self._marks and self.has_ended_lap:
            lap = _RecordedLap(work, self._last_end or self._marks[0], self._marks)
            if self.enabled:
                self._laps.append(lap)
            if self._watched is not None:
                self._watched.append(lap)
            self._last_end = self._marks[-1]
            self._marks = []

    def forget(self) -> None:
        """Discard the time since the last lap, which was neither work nor waiting."""
        self._last_end = None
        self._marks = []
        self.forgot_at = time.perf_counter()

    def await_device(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.current_stream(self._device).synchronize()

    def busy_seconds(self) -> float:
        """Consume the unread laps, and return their seconds of work. It waits until a GPU has passed them."""
        if self._laps and self._device.type == "cuda":
            self._laps[-1].marks[-1].synchronize()
        return sum(lap.busy for lap in self.finished_laps())

    def finished_laps(self) -> Iterator[Lap]:
        """Yield the unread laps that the device has passed. Each is yielded once."""
        return self._finished(self._laps)

    def watched_laps(self) -> Iterator[Lap]:
        """As ``finished_laps``, from the separate queue that ``watch`` started."""
        return self._finished(self._watched or deque())

    def _finished(self, laps: deque[_RecordedLap]) -> Iterator[Lap]:
        while laps and (self._device.type != "cuda" or laps[0].marks[-1].query()):
            work, start, marks = laps.popleft()
            busy = sum(map(self._between, marks[::2], marks[1::2]))
            yield Lap(work, busy, max(0.0, self._between(start, marks[-1]) - busy))

    def _now(self) -> _Mark:
        if self._device.type == "cuda":
            return torch.cuda.current_stream(self._device).record_event(torch.cuda.Event(enable_timing=True))
        return time.perf_counter()

    def _between(self, start: _Mark, end: _Mark) -> float:
        return float(start.elapsed_time(end) / 1e3 if self._device.type == "cuda" else end - start)
