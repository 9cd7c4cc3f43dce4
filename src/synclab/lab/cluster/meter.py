"""Counts the payload that a rank hands to ``torch.distributed`` or sends to the interaction node.

The laboratory records these counts with a run. They are computed from the calls' arguments, so unlike the
kernel's counters they need no emulated network.
"""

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

# For each collective: the name of the argument that is sent, and a function of the group's size. That gives
# the bytes that a rank sends, as a multiple of the argument's, and the number of hops.
_CALLS: dict[str, tuple[str, Callable[[int], tuple[float, int]]]] = {
    "all_reduce": ("tensor", lambda size: (2 * (size - 1) / size, 2 * (size - 1))),
    "all_gather": ("tensor", lambda size: (size - 1, size - 1)),
    "all_to_all_single": ("input", lambda size: ((size - 1) / size, 1)),
    "isend": ("tensor", lambda size: (1, 0)),
    "reduce": ("tensor", lambda size: ((size - 1) / size, size - 1)),
    "broadcast": ("tensor", lambda size: ((size - 1) / size, 1)),
}


class Meter:
    """One rank's totals of bytes, messages and hops. It counts nothing until ``install`` is called.

    Hops are messages that must wait for one another, so each costs one latency.
    """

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
            setattr(dist, name, self._with_counting(name, getattr(dist, name)))
        messages.send = partial(self._send, messages.send)

    def count(self, call: str, nbytes: int, group: dist.ProcessGroup | None = None) -> None:
        """Add one collective named ``call``, on a tensor of ``nbytes``, to the totals."""
        size = dist.get_world_size(group)
        if size > 1:
            multiple, hops = _CALLS[call][1](size)
            with self._lock:
                self.bytes += multiple * nbytes
                self.hops += hops
                self.messages += max(hops, 1)

    def watch(self, route: PointToPoint) -> None:
        """Count the hops of ``route`` from its stated cost, since single messages do not reveal them."""
        self.ports = len(route.interfaces)
        nodes = self._context.cluster.nodes

        def with_hops(original: Callable[..., None], hops: int, *arguments: object) -> None:
            self.hops += hops
            original(*arguments)

        costs = {"sum": route.sum_cost, "sum_encoded": route.sum_cost, "all_gather": route.gather_cost}
        for name, cost in costs.items():
            setattr(route, name, partial(with_hops, getattr(route, name), cost(0, nodes).hops))

    def _send(
        self, original: Callable[..., None], connection: socket.socket, message: messages.Message
    ) -> None:
        """Send a message to or from the interaction node. Traffic inside one of several nodes is free."""
        if self._context.cluster.nodes == 1 or connection.getpeername()[:1] != connection.getsockname()[:1]:
            with self._lock:
                self.bytes += message.payload.numel()
                self.messages += 1
        original(connection, message)

    def _is_counted(self, group: dist.ProcessGroup | None) -> bool:
        """Whether a group's traffic counts. With several nodes, a group inside one node uses no link."""
        if group not in self._counted:
            cluster = self._context.cluster
            nodes = {cluster.workers[rank].node for rank in dist.get_process_group_ranks(group)}
            self._counted[group] = len(nodes) > 1 or cluster.nodes == 1
        return self._counted[group]

    def _with_counting(self, name: str, original: Callable[..., object]) -> Callable[..., object]:
        parameters = list(inspect.signature(original).parameters)

        def counted(*args: Any, **kwargs: Any) -> object:
            given = {**dict(zip(parameters, args, strict=False)), **kwargs}
            if not self._is_counted(given.get("group")):
                return original(*args, **kwargs)
            sent: Tensor = given[_CALLS[name][0]]
            self.count(name, sent.numel() * sent.element_size(), given.get("group"))
            start = time.monotonic()
            result = original(*args, **kwargs)
            if name == "broadcast":
                self.broadcast_seconds += time.monotonic() - start
            return result

        return counted
