"""Times within a rank's steps. On a GPU they are events, read after training so that nothing waits."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

Moment = Any
"""Seconds on a CPU. On a GPU, an event with the seconds that the clock had been stopped. None if unknown."""


@dataclass
class Moments:
    """When each phase of one batch was reached."""

    start: Moment = None
    last_gradient: Moment = None
    backward_done: Moment = None
    optimizer_start: Moment = None
    optimizer_done: Moment = None
    end: Moment = None


class StepClock:
    """Keeps the moments of a rank's batches and steps, and turns them into seconds after the training."""

    def __init__(self, *, on_gpu: bool) -> None:
        self._on_gpu = on_gpu
        self._stopped_seconds = 0.0
        self.start: Moment = None
        self.batch = Moments()
        self._batches: list[Moments] = []
        self._steps: list[tuple[list[Moments], Moment]] = []

    def now(self) -> Moment:
        if self._on_gpu and torch.cuda.is_current_stream_capturing():
            # An event inside a CUDA graph has no time.
            return None
        if self._on_gpu:
            return torch.cuda.current_stream().record_event(torch.cuda.Event(True)), self._stopped_seconds
        return time.monotonic() - self._stopped_seconds

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Leave the block's time out of all later moments."""
        if self._on_gpu:
            # Work that is still queued is on the clock.
            torch.cuda.synchronize()
        began = time.monotonic()
        yield
        self._stopped_seconds += time.monotonic() - began

    def begin_batch(self) -> None:
        self.batch = Moments(self.now())
        self._batches.append(self.batch)

    def end_batch(self) -> None:
        self.batch.end = self.now()
        # A worker that catches up steps its optimiser outside any batch.
        self.batch = Moments()

    def end_step(self) -> None:
        self._steps.append((self._batches, self.now()))
        self._batches = []

    def since_start(self, moment: Moment) -> float:
        if self._on_gpu:
            torch.cuda.synchronize()
        return self._between(self.start, moment)

    def read_steps(self, *, one_batch_each: bool) -> list[tuple[float, float]]:
        """Each step's end, and its seconds in synchronisation."""
        readings = []
        before = 0.0
        for batches, finished in self._steps:
            end = self.since_start(finished)
            if one_batch_each:
                (batch,) = batches
                blocked = self._between(batch.last_gradient, batch.backward_done)
                blocked += self._between(batch.optimizer_done, batch.end)
            else:
                blocked = end - before - sum(self._between(batch.start, batch.end) for batch in batches)
                blocked += sum(self._between(batch.backward_done, batch.optimizer_start) for batch in batches)
            readings.append((end, blocked))
            before = end
        return readings

    def _between(self, start: Moment, end: Moment) -> float:
        if start is None or end is None:
            return 0.0
        if not self._on_gpu:
            return float(end - start)
        first, stopped_before = start
        last, stopped_after = end
        return float(first.elapsed_time(last) / 1e3 - (stopped_after - stopped_before))
