"""The base class of the routes that send their own messages over gloo: rings, servers and BML."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch.distributed as dist
from torch import Tensor

from synclab._groups import is_nccl, joined_group, release
from synclab.routes import ports
from synclab.routes.base import Carrier, Encoding, Place, Route
from synclab.routes.pipeline import Pipeline
from synclab.routes.plans import Plan


class PointToPoint(Route):
    """A route that follows plans (``plans.py``). A subclass gives its ``lanes`` and its costs.

    A node's devices first reduce to its first rank, the node's *leader*, and only leaders use the network. In
    ``sum_cost`` and ``gather_cost``, workers are therefore nodes.
    """

    takes_teams = True
    interfaces: Sequence[str | None] = (None,)
    """The network interface of each port. None leaves the choice to gloo."""

    def __init__(self) -> None:
        self._groups: list[dist.ProcessGroup] = []
        """On a leader, the group of its switch on each port."""
        self._inside: dist.ProcessGroup | None = None
        """The group of this node's ranks, if it has several."""
        self._pipeline: Pipeline | None = None
        """Set only on a leader, and only if there are several nodes."""
        self._queues = False
        """Whether calls only queue work on a CUDA stream, as NCCL's do."""
        self._carrier: Carrier | None = None

    @abstractmethod
    def lanes(self, node: int, nodes: int) -> list[Plan]:
        """This node's plans for a sum. They run at once, each on an equal share of the tensor."""

    def gather_lanes(self, node: int, nodes: int) -> list[Plan]:
        """This node's plans for an all-gather. By default they are the second half of those for a sum."""
        return [replace(plan, reduce=[]) for plan in self.lanes(node, nodes)]

    def switches(self, port: int, nodes: int) -> list[list[int]]:
        """The nodes on each switch of ``port``. Raises ValueError for a node count that cannot work."""
        return [list(range(nodes))]

    def connect(self, place: Place) -> None:
        self._carrier = place.carrier
        if place.carrier is not None:
            self._queues = False
            return
        rank = dist.get_rank()
        reports: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(reports, (place.node, ports.unknown_interface(self.interfaces)))
        node_numbers = sorted({node for node, _ in reports})
        problems = [f"On rank {other}: {problem}" for other, (_, problem) in enumerate(reports) if problem]
        if problems and len(node_numbers) > 1:
            raise ValueError(problems[0])
        if problems and rank == 0:
            warnings.warn(f"{problems[0]} A job on one node uses no interface, and goes on.", stacklevel=2)
        for team in place.teams or [list(range(len(reports)))]:
            by_node = [[member for member in team if reports[member][0] == node] for node in node_numbers]
            self._connect_team(place, by_node)

    def _connect_team(self, place: Place, team: list[list[int]]) -> None:
        """Create the groups of a team, given as its ranks on each node. All ranks call this for each."""
        rank = dist.get_rank()
        nodes = len(team)
        leaders = [members[0] for members in team]
        wiring = [self.switches(port, nodes) for port in range(len(self.interfaces))]
        self.workers = sum(map(len, team))
        # On one node nothing passes through the host. As under the native route, the job's group serves.
        self._queues = place.in_order and nodes == 1 and self.workers == dist.get_world_size() and is_nccl()
        if self._queues:
            self._members = team
            self._node = 0
            self._inside = dist.group.WORLD
            return
        for node, members in enumerate(team):
            group = joined_group(members, timeout=place.timeout, backend="gloo") if len(members) > 1 else None
            if rank in members:
                self._members = team
                self._node = node
                self._inside = group
        if nodes == 1:
            return
        for interface, switches in zip(self.interfaces, wiring, strict=True):
            for switch in switches:
                ranks = [leaders[node] for node in switch]
                group = ports.gloo_group(ranks, interface, place.timeout)
                if rank in ranks:
                    self._groups.append(group)
        if rank in leaders:
            self._pipeline = Pipeline(self._node, leaders, self._groups)
            self._lanes = self.lanes(self._node, nodes)
            self._gather_lanes = self.gather_lanes(self._node, nodes)

    def close(self) -> None:
        release(*self._groups, self._inside)
        self._groups = []
        self._inside = None
        self._pipeline = None
        self._carrier = None

    @property
    def blocks_host(self) -> bool:
        return not self._queues

    def sum(self, flat: Tensor) -> None:
        if self._carrier is not None:
            self._carrier.sum(self, flat)
            return
        whole = flat.contiguous()
        self._in_and_across(whole, lambda pipeline: pipeline.sum(self._lanes, whole))
        if whole is not flat:
            flat.copy_(whole)

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        if self._carrier is not None:
            self._carrier.sum_encoded(self, flat, residual, encoding)
            return
        if self._pipeline is None:
            # This rank encodes nothing, so its whole residual goes into the exact sum inside the node.
            flat.add_(residual)
            residual.zero_()
        self._in_and_across(
            flat, lambda pipeline: pipeline.sum_encoded(self._lanes, flat, residual, encoding)
        )

    def all_gather(self, flat: Tensor, gathered: Tensor) -> None:
        if self._carrier is not None:
            self._carrier.all_gather(self, flat, gathered)
            return
        most_devices = max(map(len, self._members))
        ranks = sorted(rank for members in self._members for rank in members)
        rows_by_node = [list(map(ranks.index, members)) for members in self._members]
        in_place = [row for of_node in rows_by_node for row in of_node] == list(
            range(len(rows_by_node) * most_devices)
        )
        # If nodes are unequal or their ranks are scattered, gather into padded rows and reorder afterwards.
        rows = gathered if in_place else flat.new_zeros(len(self._members) * most_devices, flat.numel())
        own = rows[self._node * most_devices :][: len(self._members[self._node])]
        if self._inside is None:
            own[0] = flat
        elif flat.numel():
            dist.all_gather(list(own), flat.contiguous(), group=self._inside)
        if self._pipeline is not None:
            self._pipeline.all_gather(
                self._gather_lanes, rows.view(len(self._members), most_devices * flat.numel())
            )
        self._share(rows)
        if not in_place:
            for node, members in enumerate(rows_by_node):
                gathered[members] = rows[node * most_devices :][: len(members)]

    def _in_and_across(self, flat: Tensor, cross: Callable[[Pipeline], None]) -> None:
        """Reduce to the node's leader, have it run ``cross`` between the nodes, and share the result."""
        if self._inside is not None and flat.numel():
            dist.reduce(flat, self._members[self._node][0], group=self._inside)
        if self._pipeline is not None:
            cross(self._pipeline)
        self._share(flat)

    def _share(self, tensor: Tensor) -> None:
        """Broadcast from the node's leader to its other ranks."""
        if self._inside is not None and tensor.numel():
            dist.broadcast(tensor, self._members[self._node][0], group=self._inside)
