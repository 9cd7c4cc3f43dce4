"""Times a worker's own work, without making the host wait for a GPU."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

_Laps = deque[tuple[float, Any, list[Any]]]
"""Each has its work, the mark at which the one before it ended, and its own marks."""


@dataclass(frozen=True)
class Lap:
    work: float
    busy: float
    idle: float


class Stopwatch:
    """On a GPU its marks are events in the stream, and a lap is read once the stream has passed them."""

    def __init__(self, device: torch.device, *, enabled: bool = True) -> None:
        self._device = device
        self.enabled = enabled
        self._marks: list[Any] = []
        self._last_end: Any = None
        self._is_extended = False
        self.has_ended_lap = True
        """In the last call of ``lap``."""
        self._laps: _Laps = deque()
        self._watched: _Laps | None = None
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
        """The next ``lap`` ends none, since the work in it is not complete."""
        self._is_extended = True

    def lap(self, work: float) -> None:
        self.pause()
        self.has_ended_lap = not self._is_extended
        self._is_extended = False
        if self._marks and self.has_ended_lap:
            lap = work, self._last_end or self._marks[0], self._marks
            if self.enabled:
                self._laps.append(lap)
            if self._watched is not None:
                self._watched.append(lap)
            self._last_end = self._marks[-1]
            self._marks = []

    def forget(self) -> None:
        """What happened since the last lap was neither work nor waiting."""
        self._last_end = None
        self._marks = []
        self.forgot_at = time.perf_counter()

    def await_device(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.current_stream(self._device).synchronize()

    def busy_seconds(self) -> float:
        """Of the laps so far. It waits until the device has passed them, and no longer."""
        if self._laps and self._device.type == "cuda":
            self._laps[-1][2][-1].synchronize()
        return sum(lap.busy for lap in self.finished_laps())

    def finished_laps(self) -> Iterator[Lap]:
        return self._finished(self._laps)

    def watched_laps(self) -> Iterator[Lap]:
        return self._finished(self._watched or deque())

    def _finished(self, laps: _Laps) -> Iterator[Lap]:
        while laps and (self._device.type != "cuda" or laps[0][2][-1].query()):
            work, start, marks = laps.popleft()
            busy = sum(map(self._between, marks[::2], marks[1::2]))
            yield Lap(work, busy, max(0.0, self._between(start, marks[-1]) - busy))

    def _now(self) -> Any:
        if self._device.type == "cuda":
            return torch.cuda.current_stream(self._device).record_event(torch.cuda.Event(enable_timing=True))
        return time.perf_counter()

    def _between(self, start: Any, end: Any) -> float:
        return float(start.elapsed_time(end) / 1e3 if self._device.type == "cuda" else end - start)
