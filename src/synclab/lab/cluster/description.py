"""The validated contents of a cluster file, ``conf/cluster/*.yaml``.

The same keys describe a real cluster and an emulated one. The launcher, the emulator, planning and the
reports all read a ``Cluster``.
"""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from synclab._bcube import bcube_radix, bcube_switches
from synclab._checks import is_count
from synclab.lab.cluster.disturbances import LinkChange, Slowdown, Stalls
from synclab.lab.cluster.faults import Churn, Fault, check_faults
from synclab.lab.cluster.sites import Link, Site, check_sites, combined_loss
from synclab.lab.config.schema import Count, Description, Positive
from synclab.lab.errors import UsageError
from synclab.lab.units import (
    Bandwidth,
    Duration,
    Loss,
    Size,
    format_bandwidth,
    format_bytes,
    format_duration,
    format_loss,
)

MAX_WORKERS = 16_384
MAX_EMULATED_WORKERS = 64
MAX_PORTS = 6
# Two full Ethernet frames. A shaper drops a frame that is larger than its burst.
LEAST_BURST_BYTES = 3200
_MOST_BURST_BYTES = 1_000_000
# The fraction of a full Ethernet frame that is TCP payload.
PAYLOAD_SHARE = 1448 / 1514


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def _parse_time_limit(text: object) -> float:
    """Convert a limit such as "90 min" to seconds."""
    # YAML reads SLURM's own 1:30:00 as a number, which must not pass for minutes.
    match = re.fullmatch(r"([0-9]+\.?[0-9]*) ?(min|h|d)", str(text).strip())
    if match is None or float(match[1]) == 0:
        raise ValueError(f"Write a time limit like '90 min', '4 h' or '2 d', not {text!r}.")
    return float(match[1]) * {"min": 60, "h": 3600, "d": 86400}[match[2]]


class Wiring(Description):
    """How the nodes' network ports are connected.

    With ``switch``, each port is on a separate network that reaches all nodes. With ``bcube``, each port
    reaches only the nodes whose numbers differ from its node's in that port's digit.
    """

    topology: Literal["switch", "bcube"] = "switch"
    ports: Annotated[Count, Field(le=MAX_PORTS)] = 1

    def switches(self, nodes: int, port: int) -> list[list[int]]:
        """The sets of nodes that reach each other directly on ``port``."""
        return bcube_switches(nodes, self.ports, port) if self.topology == "bcube" else [list(range(nodes))]


class Network(Wiring):
    """The links between the nodes: their wiring, bandwidth in bits a second, latency and loss."""

    interfaces: list[str] | None = None
    bandwidth: Bandwidth = 100e6
    slowness: Positive | None = None
    """R: an fp32 ring all-reduce's time divided by a balanced step's. It sets ``bandwidth``."""
    latency: Duration = 0.0
    loss: Loss = 0.0
    """The fraction of packets lost. Like ``latency``, it is one way, and sites' uplinks add their own."""
    burst: Size | None = None
    """The bytes that an emulated link passes at once after a pause. By default it follows the rate."""
    changes: list[LinkChange] = []  # noqa: RUF012 - pydantic copies it
    sites: list[Site] = []  # noqa: RUF012

    @field_validator("burst")
    @classmethod
    def _check_burst(cls, burst: int | None) -> int | None:
        if burst is not None and not LEAST_BURST_BYTES <= burst <= _MOST_BURST_BYTES:
            limits = f"{format_bytes(LEAST_BURST_BYTES)} (two frames) to {format_bytes(_MOST_BURST_BYTES)}"
            raise ValueError(f"Give a burst of {limits}, not {burst} B.")
        return burst

    @model_validator(mode="after")
    def _check_interfaces(self) -> Self:
        if self.interfaces is not None and len(self.interfaces) != self.ports:
            raise ValueError(f"interfaces has {len(self.interfaces)} names for ports: {self.ports}.")
        return self

    @model_validator(mode="after")
    def _check_wiring_of_sites(self) -> Self:
        if self.sites and self.topology == "bcube":
            raise ValueError("A BCube has no main switch for sites to hang on. Remove sites or topology.")
        if self.sites and self.ports > 1:
            raise ValueError("A site has one uplink, so its nodes have one port. Remove sites or ports.")
        return self

    @property
    def port_names(self) -> list[str]:
        return self.interfaces or [f"eth{port}" for port in range(self.ports)]

    @property
    def bytes_per_second(self) -> float:
        return self.bandwidth / 8

    @property
    def has_slowness(self) -> bool:
        return bool(self.slowness or any(site.slowness for site in self.sites))

    @property
    def has_loss(self) -> bool:
        return bool(self.loss or any(site.loss for site in self.sites))

    def lowest_rate(self, nodes: int) -> float:
        """The rate of the slowest direction of any link among that many nodes, in bits a second."""
        links = [*map(self.own_link, range(nodes)), *map(self.uplink, self.sites)]
        return min(min(link.up, link.down) for link in links)

    def site_of(self, node: int) -> Site | None:
        """The node's site, or None for a node on the main switch."""
        return next((site for site in self.sites if node in site.nodes), None)

    def uplink(self, site: Site) -> Link:
        """The link between a site and the main switch."""
        rate = site.bandwidth or self.bandwidth
        return Link(site.up or rate, site.down or rate, site.latency, site.loss)

    def own_link(self, node: int) -> Link:
        """The link at a node's port, without the network's latency and loss.

        A site of one node needs no switch, so there it is the uplink.
        """
        site = self.site_of(node)
        if site is not None and len(site.nodes) == 1:
            return self.uplink(site)
        return Link(self.bandwidth, self.bandwidth)

    def path(self, source: int, target: int) -> Link:
        """All links between two nodes as one, whose ``up`` is the rate from ``source`` to ``target``."""
        near = self._links_towards(source, target)
        far = self._links_towards(target, source)
        return Link(
            up=min([link.up for link in near] + [link.down for link in far]),
            down=min([link.down for link in near] + [link.up for link in far]),
            latency=self.latency + sum(link.latency for link in near + far),
            loss=combined_loss(self.loss, *(link.loss for link in near + far)),
        )

    def _links_towards(self, node: int, other: int) -> list[Link]:
        """The links from ``node`` to the first switch that it shares with ``other``."""
        links = [self.own_link(node)]
        site = self.site_of(node)
        if site is not None and len(site.nodes) > 1 and other not in site.nodes:
            links.append(self.uplink(site))
        return links


class Slurm(Description):
    """The ``slurm`` section of a cluster file.

    An account or a time limit changes no result, so neither is recorded or is part of a run's identity.
    """

    partition: str | None = None
    hosts: list[Annotated[str, Field(pattern=r"^[\w.-]+$")]] | None = None
    account: str | None = Field(default=None, exclude=True)
    time_limit: Annotated[float, BeforeValidator(_parse_time_limit)] | None = Field(
        default=None, exclude=True
    )


@dataclass(frozen=True)
class Worker:
    """One device of a cluster, and the rank that runs on it. ``speed`` is relative to the other devices."""

    rank: int
    node: int
    local_rank: int
    speed: float


class Cluster(Description):
    """A cluster's nodes, devices and network, how its ranks are started, and what disturbs them."""

    name: str = "cluster"
    launcher: Literal["emulated", "local", "torchrun", "slurm"] = "emulated"
    nodes: Annotated[Count, Field(le=MAX_WORKERS)]
    devices_per_node: int | list[int] | Literal["auto"] = 1
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    speeds: list[Positive] | None = None
    network: Network = Network()
    slowdowns: list[Slowdown] = []  # noqa: RUF012 - pydantic copies it
    stalls: Stalls | None = None
    faults: list[Fault] = []  # noqa: RUF012
    churn: Churn | None = None
    coordinator: bool = False
    """Whether the emulator runs ``synclab coordinator``, on a host that no fault strikes."""
    interaction_node: Literal["shared", "dedicated"] = "shared"
    """Whether the server of ``MeanFusion`` and ``BackupWorkers`` shares a training node or has its own."""
    slurm: Slurm | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_slurm_defaults(cls, given: object) -> object:
        if not isinstance(given, dict) or str(given.get("launcher")).lower() != "slurm":
            return given
        # A login node has no GPU by which to choose.
        is_auto = str(given.get("accelerator", "auto")).lower() == "auto"
        accelerator = "gpu" if is_auto else given["accelerator"]
        return {**given, "accelerator": accelerator, "slurm": given.get("slurm") or {}}

    @field_validator("devices_per_node", mode="before")
    @classmethod
    def _check_devices(cls, given: object) -> object:
        if str(given).lower() == "auto":
            return "auto"
        if is_count(given) or (isinstance(given, list) and all(map(is_count, given))):
            return given
        raise ValueError(f"Give a whole number of 1 or more, one for each node, or 'auto', not {given!r}.")

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.network.topology == "bcube":
            bcube_radix(self.nodes, self.network.ports)
        if self.launcher == "emulated" and self.network.interfaces is not None:
            raise ValueError("Emulated ports are named eth0, eth1 and so on. Remove network.interfaces.")
        if self.launcher == "local" and self.nodes != 1:
            raise ValueError("launcher: local is one machine. Set nodes: 1, or use launcher: torchrun.")
        if self.launcher == "emulated" and self.accelerator == "gpu":
            raise ValueError("Emulated devices run on the CPU. For real GPUs, use launcher: local.")
        if self.launcher != "emulated" and (self.slowdowns or self.stalls):
            raise ValueError("Only emulated devices can be slowed down. Remove slowdowns and stalls.")
        if self.launcher != "emulated" and (self.network.slowness or self.network.changes):
            raise ValueError("Only emulated links can be set. Remove network.slowness and network.changes.")
        if self.launcher != "emulated" and self.network.burst:
            raise ValueError("Only emulated links can be set. Remove network.burst.")
        if self.interaction_node == "dedicated" and self.network.topology == "bcube":
            raise ValueError("A BCube has no room for one more node. Remove interaction_node.")
        hosts = self.slurm.hosts if self.slurm else None
        if self.launcher == "slurm" and hosts is not None and not len(hosts) == len(set(hosts)) == self.nodes:
            raise ValueError(f"slurm.hosts must name {self.nodes} different nodes, not {hosts}.")
        if self.devices_per_node == "auto":
            if self.launcher != "local" or self.speeds is not None:
                raise ValueError("devices_per_node: auto needs launcher: local and no speeds. Give a number.")
            return self
        per_node = self.devices_per_node
        if isinstance(per_node, list) and len(per_node) != self.nodes:
            raise ValueError(f"devices_per_node has {len(per_node)} entries for {self.nodes} nodes.")
        size = sum(per_node) if isinstance(per_node, list) else per_node * self.nodes
        if self.launcher == "emulated" and size > MAX_EMULATED_WORKERS:
            raise ValueError(f"At most {MAX_EMULATED_WORKERS} devices can be emulated, not {size}.")
        if size > MAX_WORKERS:
            raise ValueError(f"A cluster has at most {MAX_WORKERS:,} devices, not {size:,}.")
        if self.speeds is not None and len(self.speeds) != size:
            raise ValueError(f"speeds has {len(self.speeds)} entries for {size} devices. Give one for each.")
        for slowdown in self.slowdowns:
            if slowdown.device >= size:
                raise ValueError(
                    f"slowdowns names device {slowdown.device}, but they run from 0 to {size - 1}."
                )
        return self

    @model_validator(mode="after")
    def _check_sites(self) -> Self:
        check_sites(self.network.sites, self.nodes)
        if self.launcher != "emulated" and any(site.slowness for site in self.network.sites):
            raise ValueError("Only emulated links can be set. Give each site its bandwidth, not a slowness.")
        return self

    @model_validator(mode="after")
    def _check_faults(self) -> Self:
        if self.launcher != "emulated" and (self.has_faults or self.coordinator):
            raise ValueError("Only the emulator has faults, churn and a coordinator of its own. Remove them.")
        if self.coordinator and self.network.topology == "bcube":
            raise ValueError("A BCube has no room for one more host. Remove coordinator.")
        check_faults(self.faults, self.churn, self.nodes)
        return self

    @property
    def has_faults(self) -> bool:
        return bool(self.faults or self.churn)

    def faults_in_turn(self, seed: int = 0) -> Iterator[Fault]:
        """The listed faults and those of the churn, by start time. A seed gives every algorithm the same."""
        drawn = self.churn.faults(self.nodes, seed) if self.churn else ()
        listed = sorted(self.faults, key=lambda fault: fault.start)
        return iter(heapq.merge(listed, drawn, key=lambda fault: fault.start))

    @property
    def devices(self) -> list[int]:
        """The number of devices on each node."""
        per_node = self.devices_per_node
        assert per_node != "auto", "resolved when a run is planned"
        return per_node if isinstance(per_node, list) else [per_node] * self.nodes

    def require_plain_links(self) -> None:
        """Raise if a link is defined relative to training steps. For commands that train nothing."""
        for number, site in enumerate(self.network.sites):
            if site.slowness:
                raise UsageError(
                    f"The site {site.label!r} of {self.name!r} has a slowness, which needs a task's steps. "
                    f"Give cluster.network.sites.{number}.bandwidth."
                )
        if self.network.slowness or self.network.changes:
            raise UsageError(
                f"The links of {self.name!r} have a slowness or changes, which need a task's steps. "
                "Give cluster.network.bandwidth and 'cluster.network.changes=[]'."
            )

    @property
    def spans_hosts(self) -> bool:
        """Whether the nodes are real hosts, on each of which torchrun or srun starts a process."""
        return self.launcher in ("torchrun", "slurm")

    @property
    def workers(self) -> list[Worker]:
        """All devices, in the order of their ranks."""
        places = [(node, local) for node, count in enumerate(self.devices) for local in range(count)]
        speeds = self.speeds or [1.0] * len(places)
        return [Worker(rank, node, local, speeds[rank]) for rank, (node, local) in enumerate(places)]

    def fastest(self, scope: str) -> list[Worker]:
        """The workers of the whole cluster, or only of its fastest node or device."""
        groups: dict[int, list[Worker]] = {}
        for worker in self.workers:
            key = {"cluster": 0, "node": worker.node, "device": worker.rank}[scope]
            groups.setdefault(key, []).append(worker)
        return max(groups.values(), key=lambda group: sum(worker.speed for worker in group))

    def restricted(self, scope: str) -> "Cluster":
        """A cluster of only the workers ``fastest(scope)``, for baselines that use one node or device."""
        if scope == "cluster":
            return self
        speeds = [worker.speed for worker in self.fastest(scope)]
        launcher = "emulated" if self.launcher == "emulated" else "local"
        alone = {"launcher": launcher, "nodes": 1, "devices_per_node": len(speeds), "speeds": speeds}
        return self.model_copy(update={**alone, "network": Network()})

    def with_node_in_front(self) -> "Cluster":
        """The cluster with one more node, for a dedicated server. It is node 0, on the main switch."""
        sites = [
            site.model_copy(update={"nodes": [node + 1 for node in site.nodes]})
            for site in self.network.sites
        ]
        network = self.network.model_copy(update={"sites": sites})
        speeds = [1.0, *(worker.speed for worker in self.workers)]
        grown = {"nodes": self.nodes + 1, "devices_per_node": [1, *self.devices], "speeds": speeds}
        return self.model_copy(update={**grown, "network": network})

    def rewired(self, wiring: Wiring | None) -> "Cluster":
        """The cluster with another wiring. One that is real, or has several ports or sites, is unchanged."""
        if wiring is None or self.launcher != "emulated" or self.network.ports > 1 or self.network.sites:
            return self
        return self.model_copy(update={"network": self.network.model_copy(update=wiring.model_dump())})

    def wiring_in_words(self) -> str:
        ports = self.network.ports
        if self.network.topology == "bcube":
            return f"BCube({bcube_radix(self.nodes, ports)},{ports})"
        return _counted(ports, "full network")

    def in_words(self) -> str:
        """A one-line description of the cluster, for messages and reports."""
        kind = "GPU" if self.accelerator == "gpu" else "device"
        size = len(self.workers)
        words = f"{_counted(size, kind)} on {_counted(self.nodes, 'node')}"
        if self.speeds is not None and set(self.speeds) != {1}:
            words += f" at speeds {', '.join(f'{speed:g}' for speed in self.speeds)}"
        if changes := [name for name in ("slowdowns", "stalls") if getattr(self, name)]:
            words += f", with {' and '.join(changes)}"
        if self.launcher == "emulated" and self.nodes > 1:
            words += f", {format_bandwidth(self.network.bandwidth)} links"
            if self.network.ports > 1:
                words += f", {self.wiring_in_words()}"
            if self.network.latency:
                words += f", {format_duration(self.network.latency)} latency"
            if self.network.loss:
                words += f", {format_loss(self.network.loss)} loss"
            if self.network.burst:
                words += f", bursts of {format_bytes(self.network.burst)}"
            for change in self.network.changes:
                words += f", at {change.factor:g}× from {change.start:.0%} to {change.end:.0%} of the steps"
        for site in self.network.sites:
            words += f", {site.label} behind a link ({self.network.uplink(site).in_words()})"
        if self.faults:
            words += f", {_counted(len(self.faults), 'listed fault')}"
        if self.churn:
            words += f", a {self.churn.kind} every {self.churn.every:g} s for {self.churn.lasting:g} s"
        if self.interaction_node == "dedicated":
            words += ", a node of its own for the interaction node"
        return words
