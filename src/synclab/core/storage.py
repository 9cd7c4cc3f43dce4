"""Stores an algorithm's large tensors, optionally in host memory, and copies them to the device on use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor


class Storage:
    """Allocates tensors on the device, or with ``offload`` in host memory, which is pinned for a GPU.

    With ``queues``, copies are queued on the GPU's current stream and the host does not wait for them. It
    must then call ``await_copies`` before it touches a stored tensor itself.
    """

    def __init__(self, device: torch.device, *, offload: bool, queues: bool = False) -> None:
        self.device = device
        self._home = "cpu" if offload else device
        self._is_pinned = offload and device.type == "cuda"
        self._queues = queues and self._is_pinned

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self._home, pin_memory=self._is_pinned)

    def keep(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """A stored copy of ``tensor``."""
        stored = self.empty(tensor.shape, dtype or tensor.dtype)
        self.store(stored, tensor)
        return stored

    def store(self, stored: Tensor, tensor: Tensor) -> None:
        """Copy ``tensor`` into ``stored``."""
        stored.copy_(tensor, non_blocking=self._queues)

    def fetch(self, stored: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """The stored tensor on the device, for reading only, since it may not be a copy."""
        return stored.to(self.device, non_blocking=self._queues).to(dtype or stored.dtype)

    @contextmanager
    def changing(self, stored: Tensor, dtype: torch.dtype | None = None) -> Iterator[Tensor]:
        """Context that yields the stored tensor on the device, and writes changes to it back."""
        tensor = self.fetch(stored, dtype)
        yield tensor
        if tensor is not stored:
            self.store(stored, tensor)

    def await_copies(self) -> None:
        if self._queues:
            torch.cuda.synchronize(self.device)
