"""Passes rank 0's SIGTERM to the others without making any batch wait for it."""

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from synclab._upstream import end_lockstep, stop_for_sigterm


class SigtermRelay:
    """Lightning's own broadcast blocks before every batch, and reads its flag back from the GPU.

    This one travels in host memory during a batch, and is read in the next. All ranks stop after that.
    """

    def __init__(self, trainer: Any, timeout: timedelta | None) -> None:
        self._trainer = trainer
        self._group = dist.new_group(timeout=timeout, backend="gloo")
        self._flag = torch.zeros(1, dtype=torch.int64)
        self._in_flight: dist.Work | None = None
        self._received = False
        end_lockstep(trainer, on_sigterm=lambda: setattr(self, "_received", True))

    def poll(self) -> None:
        self.finish()
        if self._flag.item():
            stop_for_sigterm(self._trainer)
        self._in_flight = dist.broadcast(self._flag.fill_(self._received), 0, self._group, async_op=True)

    def finish(self) -> None:
        if self._in_flight is not None:
            self._in_flight.wait()
        self._in_flight = None

    def close(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group(self._group)
