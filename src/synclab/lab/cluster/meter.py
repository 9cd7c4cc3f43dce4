"""Counts the payload that a rank hands to ``torch.distributed`` or the interaction node's sockets."""

import inspect
import socket
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch.distributed as dist
from torch import Tensor

from synclab.lab.cluster.rank_context import RankContext
from synclab.routes.point_to_point import PointToPoint
from synclab.server import messages

# For each call: the argument that is sent; then, given the group's size, the multiple of it that a
# rank sends, and the messages that follow one another.
_CALLS: dict[str, tuple[str, Callable[[int], tuple[float, int]]]] = {
    "all_reduce": ("tensor", lambda size: (2 * (size - 1) / size, 2 * (size - 1))),
    "all_gather": ("tensor", lambda size: (size - 1, size - 1)),
    "all_to_all_single": ("input", lambda size: ((size - 1) / size, 1)),
    "isend": ("tensor", lambda size: (1, 0)),
    "reduce": ("tensor", lambda size: ((size - 1) / size, size - 1)),
    "broadcast": ("tensor", lambda size: ((size - 1) / size, 1)),
}


class Meter:
    """Counts nothing until ``install`` is called."""

    def __init__(self, context: RankContext) -> None:
        self.bytes = 0.0
        self.hops = 0
        self.messages = 0
        self.ports = 1
        """How many ports share the bytes."""
        self.broadcast_seconds = 0.0
        """Lightning and DDP broadcast before every batch, which is where some ranks do their waiting."""
        self._context = context
        self._counted: dict[dist.ProcessGroup | None, bool] = {None: True}
        self._lock = threading.Lock()

    def install(self) -> None:
        """Wrap the collectives, for the rest of this process's life."""
        self._counted[self._context.control] = False
        for name in _CALLS:
            setattr(dist, name, self._counting(name, getattr(dist, name)))
        messages.send = partial(self._send, messages.send)

    def count(self, call: str, nbytes: int, group: dist.ProcessGroup | None = None) -> None:
        size = dist.get_world_size(group)
        if size > 1:
            multiple, hops = _CALLS[call][1](size)
            with self._lock:
                self.bytes += multiple * nbytes
                self.hops += hops
                self.messages += max(hops, 1)

    def watch(self, route: PointToPoint) -> None:
        """Single messages do not show which of them wait for one another, so the route's cost says."""
        self.ports, nodes = len(route.interfaces), self._context.cluster.nodes

        def with_hops(original: Callable[..., None], hops: int, *arguments: Any) -> None:
            self.hops += hops
            original(*arguments)

        costs = {"sum": route.sum_cost, "sum_encoded": route.sum_cost, "all_gather": route.gather_cost}
        for name, cost in costs.items():
            setattr(route, name, partial(with_hops, getattr(route, name), cost(0, nodes).hops))

    def _send(
        self, original: Callable[..., None], connection: socket.socket, message: messages.Message
    ) -> None:
        if self._context.cluster.nodes == 1 or connection.getpeername()[:1] != connection.getsockname()[:1]:
            with self._lock:
                self.bytes += message.payload.numel()
                self.messages += 1
        original(connection, message)

    def _counts(self, group: dist.ProcessGroup | None) -> bool:
        """In a cluster of several nodes, a group inside one uses no link."""
        if group not in self._counted:
            cluster = self._context.cluster
            nodes = {cluster.workers[rank].node for rank in dist.get_process_group_ranks(group)}
            self._counted[group] = len(nodes) > 1 or cluster.nodes == 1
        return self._counted[group]

    def _counting(self, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        parameters = list(inspect.signature(original).parameters)

        def counted(*args: Any, **kwargs: Any) -> Any:
            given = {**dict(zip(parameters, args, strict=False)), **kwargs}
            if not self._counts(given.get("group")):
                return original(*args, **kwargs)
            sent: Tensor = given[_CALLS[name][0]]
            self.count(name, sent.numel() * sent.element_size(), given.get("group"))
            start = time.monotonic()
            result = original(*args, **kwargs)
            if name == "broadcast":
                self.broadcast_seconds += time.monotonic() - start
            return result

        return counted
