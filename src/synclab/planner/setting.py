"""What a prediction starts from: a model on a cluster."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from synclab.balance.solver import Floats, split
from synclab.codecs import Layout
from synclab.core.spec import Spec
from synclab.groups.sites import Speed
from synclab.planner.memory import Room


@dataclass(frozen=True)
class NodeSite:
    """Several nodes that are close to each other."""

    nodes: tuple[int, ...]
    """Places in ``Setting.devices``."""
    inside: Speed


@dataclass(frozen=True)
class Setting:
    layout: Layout
    """Of the trained parameters, in the module's order."""
    batch_size: int
    """A device's samples in an optimiser step."""
    slopes: Floats
    overheads: Floats
    """A device's forward and backward passes take slope × samples + overhead."""
    devices: tuple[int, ...]
    """How many each node has."""
    bytes_per_second: float
    """The payload that a port carries."""
    hop_seconds: float
    """For a small message between nodes, with its handshake."""
    update_seconds: float = 0.0
    """The rest of a step on a device alone: the optimiser and the loop."""
    host_speed: float = 1.0
    """At arithmetic on whole models, as a multiple of one CPU core."""
    value_bytes: int = 4
    rooms: tuple[Room, ...] = ()
    """One for each rank, or one for each node. Without any, all fits."""
    on_gpus: bool = False
    sites: tuple[NodeSite, ...] = ()
    """Where links are unequal. ``bytes_per_second`` and ``hop_seconds`` are then those between sites."""
    names: tuple[str, ...] = ()
    """Of the nodes, where they have any."""

    @property
    def workers(self) -> int:
        return len(self.slopes)

    @property
    def replicas(self) -> int:
        """Where there are several nodes, each one's devices train as one."""
        return len(self.devices) if len(self.devices) > 1 else self.workers

    @property
    def places(self) -> int:
        """How many sites there are, with each node that is in none counted as one."""
        return self.replicas - sum(len(site.nodes) - 1 for site in self.sites)

    @property
    def step_seconds(self) -> Floats:
        """Of each device alone."""
        return self.slopes * self.batch_size + self.overheads + self.update_seconds

    @cached_property
    def balanced_seconds(self) -> float:
        """Of a step whose samples are shared out by speed."""
        samples = self.batch_size * self.workers
        caps = np.full(self.workers, float(samples))
        shares = split(samples, self.slopes, self.overheads, caps, min(2, self.batch_size))
        return float((self.slopes * shares + self.overheads).max()) + self.update_seconds

    def holds(self, method: Spec) -> bool:
        return all(room.placed(method, self.workers, self.value_bytes) for room in self.rooms)

    def fastest(self, scope: Literal["node", "device"]) -> "Setting":
        sizes = self.devices if scope == "node" else (1,) * self.workers
        starts = np.cumsum(sizes) - sizes
        best = int((sizes / np.maximum.reduceat(self.step_seconds, starts)).argmax())
        ranks = slice(starts[best], starts[best] + sizes[best])
        alone = replace(self, slopes=self.slopes[ranks], overheads=self.overheads[ranks])
        if len(self.rooms) == len(self.devices):
            node = int(np.searchsorted(np.cumsum(self.devices), starts[best], side="right"))
            alone = replace(alone, rooms=(self.rooms[node],))
        if len(self.devices) > 1:
            # Beside the network, the bus inside a node counts as free.
            alone = replace(alone, bytes_per_second=math.inf, hop_seconds=0.0)
        return replace(alone, devices=(sizes[best],), sites=(), names=())

    def only(self, nodes: Sequence[int]) -> "Setting":
        """The cluster of these nodes, each with the batch that it had."""
        node_of_each_rank = np.repeat(np.arange(len(self.devices)), self.devices)
        ranks = np.isin(node_of_each_rank, nodes)
        sites = []
        for site in self.sites:
            if len(kept := [nodes.index(node) for node in site.nodes if node in nodes]) > 1:
                sites.append(NodeSite(tuple(kept), site.inside))
        smaller = replace(
            self,
            slopes=self.slopes[ranks],
            overheads=self.overheads[ranks],
            devices=tuple(self.devices[node] for node in nodes),
            sites=tuple(sites),
            names=(),
        )
        if len(sites) == 1 and smaller.places == 1:
            rate, hop = sites[0].inside
            return replace(smaller, sites=(), bytes_per_second=rate, hop_seconds=hop)
        return smaller

    def name_of(self, node: int) -> str:
        return self.names[node] if self.names else f"node {node}"
