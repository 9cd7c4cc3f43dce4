"""Prepares a rank that the launcher has forked: its network namespace, device and process groups.

The job's function then runs with a ``RankContext``.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from synclab._groups import joined_group
from synclab.lab.cluster import namespaces
from synclab.lab.cluster.description import Cluster, Worker
from synclab.lab.cluster.host import cores
from synclab.lab.cluster.rendezvous import RendezvousClient
from synclab.net.address import interface_for_gloo

if sys.platform == "linux":
    from synclab.lab.cluster import network, scripts

LOOPBACK = "lo" if sys.platform == "linux" else "lo0"


@dataclass(frozen=True)
class RankContext:
    """A rank's place in its job. The default process group is ready, unless the job is elastic."""

    cluster: Cluster
    worker: Worker
    control_group: dist.ProcessGroup | None
    """None in an elastic job, since a process group would not outlive a killed rank."""
    set_bandwidth: Callable[[float], None] | None = None
    """Asks for a new bandwidth on all links, without waiting. For emulated networks with ``changes``."""
    main: tuple[str, int] = ("127.0.0.1", 0)
    """Rank 0's address, and in an elastic job the port on which it may be the coordinator."""
    coordinator: str | None = None
    """The host and port of an elastic job's coordinator, if the cluster has one of its own."""
    switches: int | None = None
    """The namespace of an emulated cluster's switches."""

    def uplink_bytes(self) -> dict[str, dict[str, int]]:
        """The kernel's count of the bytes from and to each emulated site, by its label."""
        if self.switches is None or not self.cluster.network.sites:
            return {}
        return network.uplink_bytes(self.cluster.network, self.switches)

    @property
    def control(self) -> dist.ProcessGroup:
        """A gloo group for the laboratory's own messages, off the shaped links."""
        assert self.control_group is not None, "an elastic job has no process group"
        return self.control_group

    @property
    def device(self) -> torch.device:
        on_gpu = self.cluster.accelerator == "gpu"
        return torch.device("cuda", self.worker.local_rank) if on_gpu else torch.device("cpu")


def run_rank(
    cluster: Cluster,
    worker: Worker,
    work: Callable[[RankContext], object],
    host: int | None,
    rendezvous: Path,
    tolerant: bool,
    set_bandwidth: Callable[[float], None] | None = None,
) -> object:
    """Join the job's process groups, and return ``work(context)``.

    ``host`` is the node's network namespace, or None without shaped links. On one machine the ranks find each
    other through the file ``rendezvous``. Between hosts, its name is their prefix in the store.
    """
    emulated = cluster.launcher == "emulated"
    switches = None if host is None else namespaces.current_network()
    torch.set_num_threads(1 if emulated else max(1, cores() // cluster.devices[worker.node]))
    gpu = torch.device("cuda", worker.local_rank) if cluster.accelerator == "gpu" else None
    if gpu:
        torch.cuda.set_device(gpu)
    # With device_id, as Lightning starts it, so that a study runs as a user's training would.
    arguments = {"rank": worker.rank, "world_size": len(cluster.workers), "device_id": gpu}
    start: Any = partial(dist.init_process_group, "nccl" if gpu else "gloo", **arguments)  # type: ignore[arg-type]
    if cluster.spans_hosts:
        client = RendezvousClient(rendezvous.name, dist.default_pg_timeout.total_seconds())
        if interface := interface_for_gloo(client.address(cluster.nodes)):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        start(store=client.store)
        control = joined_group(timeout=None, backend="gloo")
    else:
        if host is not None:
            namespaces.enter_network(host)
        # gloo reads the interface when a group is made, and takes it from nowhere else.
        data_port = LOOPBACK if host is None else network.DATA_PORT
        control_port = LOOPBACK if host is None else network.CONTROL_PORT
        os.environ["GLOO_SOCKET_IFNAME"] = data_port
        start(store=dist.FileStore(str(rendezvous), len(cluster.workers)))
        os.environ["GLOO_SOCKET_IFNAME"] = control_port
        control = joined_group(timeout=None, backend="gloo")
        os.environ["GLOO_SOCKET_IFNAME"] = data_port
    value = work(RankContext(cluster, worker, control, set_bandwidth, switches=switches))
    # A rank that left early would reset the connections of those still receiving.
    if not tolerant:
        dist.barrier(group=control)
    return value


def run_elastic_rank(
    cluster: Cluster,
    worker: Worker,
    work: Callable[[RankContext], object],
    variables: dict[str, str],
    switches: int,
) -> object:
    """Do the work of a rank that may start at any time, and is in its node's network already.

    Returns None if the job has finished without this rank. ``variables`` are those of the coordinator.
    """
    torch.set_num_threads(1)
    os.environ.update(variables, GLOO_SOCKET_IFNAME=network.DATA_PORT)
    main = network.node_address(0, cluster.nodes, cluster.network), scripts.MAIN_PORT
    coordinator = variables.get("SYNCLAB_COORDINATOR")
    try:
        return work(RankContext(cluster, worker, None, main=main, coordinator=coordinator, switches=switches))
    except SystemExit as ending:
        if ending.code:
            raise
        return None
