"""The planner's input: a description of one model on one cluster, measured or read from a cluster file."""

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
from synclab.planner.memory import JobFacts, Room


@dataclass(frozen=True)
class NodeSite:
    """A site: several nodes whose links to each other, ``inside``, are far faster than those to the rest."""

    nodes: tuple[int, ...]
    """Indices into ``Setting.devices``."""
    inside: Speed


@dataclass(frozen=True)
class Setting:
    """A model on a cluster. Arrays have an entry for each rank, and a node's ranks are consecutive."""

    layout: Layout
    """The trained parameters, in the module's order."""
    batch_size: int
    """A device's samples in an optimiser step."""
    slopes: Floats
    overheads: Floats
    """A device's forward and backward passes take slope × samples + overhead."""
    devices: tuple[int, ...]
    """The number of devices of each node."""
    bytes_per_second: float
    """The payload that a port carries."""
    hop_seconds: float
    """The time of a small message between nodes, with its handshake."""
    update_seconds: float = 0.0
    """The rest of a step on a device alone: the optimiser and the loop."""
    host_speed: float = 1.0
    """The speed of arithmetic on whole models, such as coding, as a multiple of one CPU core's."""
    value_bytes: int = 4
    """The size of one weight."""
    rooms: tuple[Room, ...] = ()
    """The free memory of each rank, or of each node. If it is empty, everything fits."""
    on_gpus: bool = False
    sites: tuple[NodeSite, ...] = ()
    """The sites, if links are unequal. ``bytes_per_second`` and ``hop_seconds`` then hold between them."""
    names: tuple[str, ...] = ()
    """The nodes' names for messages, if they have any."""
    own_data: bool = False

    @property
    def workers(self) -> int:
        return len(self.slopes)

    @property
    def replicas(self) -> int:
        """The models that train apart: one for each node, or for each device if there is only one node."""
        return len(self.devices) if len(self.devices) > 1 else self.workers

    @property
    def places(self) -> int:
        """How many sites there are, with each node that is in none counted as one."""
        return self.replicas - sum(len(site.nodes) - 1 for site in self.sites)

    @property
    def step_seconds(self) -> Floats:
        """The time of a step on each device alone."""
        return self.slopes * self.batch_size + self.overheads + self.update_seconds

    @cached_property
    def balanced_seconds(self) -> float:
        """The time of a step whose samples are shared out by speed, with a free network."""
        samples = self.batch_size * self.workers
        caps = np.full(self.workers, float(samples))
        shares = split(samples, self.slopes, self.overheads, caps, min(2, self.batch_size))
        return float((self.slopes * shares + self.overheads).max()) + self.update_seconds

    @property
    def job_facts(self) -> JobFacts:
        return JobFacts(self.value_bytes, in_sites=bool(self.sites), own_data=self.own_data)

    def holds(self, method: Spec) -> bool:
        """Whether ``method`` fits every rank's memory."""
        return all(room.placed(method, self.workers, self.job_facts) for room in self.rooms)

    def fastest(self, scope: Literal["node", "device"]) -> "Setting":
        """The setting that has only the fastest node, or only the fastest device."""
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
            kept = [nodes.index(node) for node in site.nodes if node in nodes]
            if len(kept) > 1:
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
