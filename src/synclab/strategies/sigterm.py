"""Passes rank 0's SIGTERM to the others without making any batch wait for it."""

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from synclab._upstream import end_lockstep, stop_for_sigterm

_BATCHES_OF_GRACE = 4


class SigtermRelay:
    """Lightning's own broadcast blocks before every batch, and reads its flag back from the GPU.

    This one travels in host memory during a batch, and is read in the next. All ranks stop after that.
    A rank that was signalled without rank 0 stops alone, a few batches later.
    """

    def __init__(self, trainer: Any, timeout: timedelta | None) -> None:
        self._trainer = trainer
        self._group = dist.new_group(timeout=timeout, backend="gloo")
        self._flag = torch.zeros(1, dtype=torch.int64)
        self._in_flight: dist.Work | None = None
        self._received, self._batches_since = False, 0
        end_lockstep(trainer, on_sigterm=lambda: setattr(self, "_received", True))

    def poll(self) -> None:
        self.finish()
        self._batches_since += self._received
        if self._flag.item() or self._batches_since > _BATCHES_OF_GRACE:
            stop_for_sigterm(self._trainer)
        self._in_flight = dist.broadcast(self._flag.fill_(self._received), 0, self._group, async_op=True)

    def finish(self) -> None:
        if self._in_flight is not None:
            self._in_flight.wait()
        self._in_flight = None

    def close(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group(self._group)
