"""Counts the payload that a rank hands to ``torch.distributed``, on any backend and platform."""

import inspect
import threading
import time
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch import Tensor

# For each call: the argument that is sent; then, given the group's size, the multiple of it that a
# rank sends, and the messages that follow one another.
_CALLS: dict[str, tuple[str, Callable[[int], tuple[float, int]]]] = {
    "all_reduce": ("tensor", lambda size: (2 * (size - 1) / size, 2 * (size - 1))),
    "all_gather": ("tensor", lambda size: (size - 1, size - 1)),
    "all_to_all_single": ("input", lambda size: ((size - 1) / size, 1)),
    "broadcast": ("tensor", lambda size: ((size - 1) / size, 1)),
}


class Meter:
    """Wraps the collectives for the rest of this process's life."""

    def __init__(self, ignored: dist.ProcessGroup) -> None:
        self.bytes = 0.0
        self.hops = 0
        self.broadcast_seconds = 0.0
        """Lightning broadcasts before every batch, which is where some ranks do their waiting."""
        self._ignored = ignored
        self._lock = threading.Lock()
        for name in _CALLS:
            setattr(dist, name, self._counting(name, getattr(dist, name)))

    def count(self, call: str, nbytes: int, group: dist.ProcessGroup | None = None) -> None:
        size = dist.get_world_size(group)
        if size > 1:
            multiple, hops = _CALLS[call][1](size)
            with self._lock:
                self.bytes += multiple * nbytes
                self.hops += hops

    def _counting(self, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        parameters = list(inspect.signature(original).parameters)

        def counted(*args: Any, **kwargs: Any) -> Any:
            given = {**dict(zip(parameters, args, strict=False)), **kwargs}
            if given.get("group") is self._ignored:
                return original(*args, **kwargs)
            sent: Tensor = given[_CALLS[name][0]]
            self.count(name, sent.numel() * sent.element_size(), given.get("group"))
            start = time.monotonic()
            result = original(*args, **kwargs)
            if name == "broadcast":
                self.broadcast_seconds += time.monotonic() - start
            return result

        return counted
