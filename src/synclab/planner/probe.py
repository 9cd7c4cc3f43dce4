"""Measures the devices' speeds, the link and the free memory of a running job, between two steps.

``Auto`` chooses from these measurements, and partial averaging starts its estimate of the link from them. A
link is a pair: the bytes a second that a node's port carries, and the seconds of one hop.
"""

import math
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache

import numpy as np
import torch

from synclab._tensors import as_real
from synclab._upstream import timeout_of_default_group
from synclab.balance.ledger import Gather
from synclab.balance.memory import spare_device_bytes, spare_host_bytes
from synclab.codecs import Int8, Layout
from synclab.core.algorithm import Replica
from synclab.groups.base import ReplicaGroup
from synclab.groups.sites import Links, Speed
from synclab.planner.direct_probe import measure_by_gathers, measure_directly
from synclab.planner.memory import Memory, Room
from synclab.planner.setting import NodeSite, Setting
from synclab.planner.site_probe import find_sites
from synclab.routes import Native, Route

# Sizes count fp32 values. An all-reduce of this many for each rank measures the latency alone.
_LATENCY_VALUES = 4
# The size of the first all-reduce that measures the rate. Each further one is four times as large.
_FIRST_VALUES = 1 << 11
# The bounds on the size of the largest probe, and on the size on which coding is timed.
_LEAST_VALUES = 1 << 16
_MOST_VALUES = 1 << 24
# A transfer that takes this long stands out from the timing noise.
_ENOUGH_SECONDS = 0.06
# A probe sends at most the model's size divided by this, or up to _SMALL_MODEL values of a small model.
_PROBED_DIVISOR = 8
_SMALL_MODEL = 1 << 17
# A GPU's coding is timed on the model's size divided by this, which takes no more memory than an exchange.
_TIMED_DIVISOR = 16
# The share of a step taken not to grow with the batch. One batch size cannot show it; balancing learns it
# later.
_FIXED_SHARE = 0.1


def measure(
    replica: Replica,
    route: Route,
    gather: Gather,
    step_seconds: float,
    batch_size: int,
    link: tuple[float, float] | None = None,
) -> Setting:
    """Describe the running job for the planner. All ranks call this, and get the same answer.

    Args:
        replica: This rank's model and group.
        route: The route on which to probe the link.
        gather: Gathers one value from every rank.
        step_seconds: The time of this rank's forward and backward passes in one step.
        batch_size: The samples in one of its batches.
        link: An earlier measurement of the link. With None, the link and the sites are probed anew.
    """
    group = replica.group
    trained = replica.parameters()
    layout = Layout.of(trained)
    on_gpu = group.device.type == "cuda"
    if on_gpu:
        speed = coding_speed(group.device, layout.count // _TIMED_DIVISOR)
    else:
        speed = math.sqrt(torch.get_num_threads())
    reports = gather((group.node, step_seconds, speed, socket.gethostname()))
    nodes, seconds, speeds, hosts = map(np.array, zip(*reports, strict=True))
    _, first_ranks, devices = np.unique(nodes, return_index=True, return_counts=True)
    bytes_per_second, hop_seconds = link or measure_link(group, group.connect(route), layout.count)
    if link is None:
        group.links = None
    links = learn_sites(group, (bytes_per_second, hop_seconds), layout.count)
    if links.are_unequal:
        bytes_per_second, hop_seconds = links.between
    return Setting(
        layout,
        batch_size,
        slopes=(1 - _FIXED_SHARE) * seconds / batch_size,
        overheads=_FIXED_SHARE * seconds,
        devices=tuple(devices.tolist()),
        bytes_per_second=bytes_per_second,
        hop_seconds=hop_seconds,
        host_speed=float(speeds.min()),
        value_bytes=value_bytes_of(replica),
        on_gpus=on_gpu,
        names=tuple(f"{hosts[rank]} (rank {group.job_ranks[rank]})" for rank in first_ranks),
        sites=_sites_by_node(group, links),
        own_data=replica.shares.own_data,
    )


def _sites_by_node(group: ReplicaGroup, links: Links) -> tuple[NodeSite, ...]:
    """The sites that have several nodes, with the nodes numbered as in a ``Setting``."""
    _, node_numbers = np.unique(group.node_of_each_rank(), return_inverse=True)
    node_of = dict(zip(group.job_ranks, node_numbers.tolist(), strict=True))
    sites = []
    for site in links.sites:
        nodes = {node_of[rank] for rank in site.ranks if rank in node_of}
        if site.inside is not None and len(nodes) > 1:
            sites.append(NodeSite(tuple(sorted(nodes)), site.inside))
    return tuple(sites)


@cache
def coding_speed(device: torch.device, count: int = _MOST_VALUES) -> float:
    """How fast ``device`` encodes and decodes ``count`` values, relative to the CPU core of codecs' costs."""
    count = min(max(count, _LEAST_VALUES), _MOST_VALUES)
    codec = Int8()
    best = math.inf
    values, error = torch.ones(2, count, device=device)
    payload = values.new_empty(codec.encoded_bytes(count), dtype=torch.uint8)
    for _ in range(3):
        start = time.perf_counter()
        codec.encode_with_error(values, payload, error)
        codec.decode(payload, values)
        values[0].item()
        best = min(best, time.perf_counter() - start)
    return codec.seconds_per_value * count / best


def measure_link(group: ReplicaGroup, route: Route, model_values: int) -> tuple[float, float]:
    """The bytes a second and seconds a hop of a connected route. All ranks call this, and agree.

    Where the model is sharded, the rate is what one shard gets of its node's link.
    """
    if group.is_elastic and type(route.given) is Native:
        return group.exchange(lambda: measure_by_gathers(group, 4 * _largest_probe(model_values)))
    if not group.sharded:
        return group.exchange(lambda: _measure_route(group, route, model_values))
    link: tuple[float, float] = group.broadcast(_measure_route(group, route, model_values))
    return link


def _measure_route(group: ReplicaGroup, route: Route, model_values: int) -> tuple[float, float]:
    """Measure with direct messages where those use the route's links, and else with growing all-reduces."""
    mailbox = group.mailbox
    device = group.device
    # Other routes, subclasses too, and those among some ranks may use other links than the default group.
    if type(route) is Native and mailbox is not None and 0 < len(mailbox.peers) == route.workers - 1:
        return measure_directly(mailbox, 4 * _largest_probe(model_values), timeout_of_default_group(device))
    count = _LATENCY_VALUES * route.workers
    limit = _largest_probe(model_values)
    latency = _time_sum(route, device, count, repeats=3)
    seconds = latency
    hop_seconds = latency / max(route.sum_cost(4 * count, route.workers).hops, 1)
    while count < limit and seconds < latency + max(_ENOUGH_SECONDS, latency):
        count = min(max(4 * count, _FIRST_VALUES), limit)
        seconds = _time_sum(route, device, count, repeats=1 if seconds > _ENOUGH_SECONDS / 2 else 2)
    port_bytes = route.sum_cost(4 * count, route.workers).port_bytes
    # On a very fast link the difference drowns in noise.
    return port_bytes / max(seconds - latency, 0.1 * seconds), hop_seconds


def connect_and_measure(group: ReplicaGroup, route: Route, model_values: int) -> tuple[float, float]:
    """Connect ``route`` and measure its link, with the handshakes and the probe overlapping where they can.

    Between distant sites both would take long. So for the native route it first looks for such sites. If it
    finds some, it sets ``group.links``, returns the link between them, and leaves the route unconnected.
    """
    if type(route) is Native:
        links = find_sites(group, 0, 4 * _largest_probe(model_values))
        if links:
            group.links = links
            return links.between
    mailbox = group.mailbox
    if type(route) is not Native or mailbox is None or not mailbox.peers or group.nodes is not None:
        return measure_link(group, group.connect(route), model_values)
    connected: Future[Route] = Future()

    def connect() -> None:
        try:
            connected.set_result(group.connect(route))
        except BaseException as error:
            connected.set_exception(error)

    # A daemon, so that a rank that is told of a lost one can leave while this still waits for it.
    threading.Thread(target=connect, name="synclab-connect", daemon=True).start()
    link = measure_directly(mailbox, 4 * _largest_probe(model_values), timeout_of_default_group(group.device))
    connected.result()
    return link


def learn_sites(group: ReplicaGroup, link: tuple[float, float], model_values: int) -> Links:
    """Look for sites and set ``group.links``, unless those cover all ranks already. All ranks call this.

    ``link`` is the result of ``measure_link``.
    """
    if group.links is None or not group.links.ranks.issuperset(group.job_ranks):
        nodes: dict[int, list[int]] = {}
        for node, rank in zip(group.node_of_each_rank(), group.job_ranks, strict=True):
            nodes.setdefault(node, []).append(rank)
        sites = find_sites(group, link[0], 4 * _largest_probe(model_values))
        group.links = sites or Links.alike(nodes.values(), Speed(*link))
    return group.links


def _largest_probe(model_values: int) -> int:
    """The most fp32 values that one round of a probe may send, for a model of this size."""
    wanted = max(model_values // _PROBED_DIVISOR, min(model_values, _SMALL_MODEL), _LEAST_VALUES)
    return min(wanted, _MOST_VALUES)


def speed_up(other: Route, route: Route, device: torch.device, values: int, bytes_per_second: float) -> float:
    """How many times faster ``other`` all-reduces than ``route``, on up to ``values`` values.

    The size is cut to what the link carries in a short time.
    """
    count = max(1, min(values, _MOST_VALUES, int(_ENOUGH_SECONDS * bytes_per_second / 4)))
    return _time_sum(route, device, count, repeats=3) / _time_sum(other, device, count, repeats=3)


def _time_sum(route: Route, device: torch.device, count: int, repeats: int) -> float:
    """The seconds of an all-reduce of ``count`` values: the ranks' mean of their best of ``repeats``."""
    flat = torch.zeros(count, device=device)
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        route.sum(flat)
        flat[0].item()
        best = min(best, time.perf_counter() - start)
    total = torch.tensor([best], device=device)
    route.sum(total)
    return total.item() / route.workers


def start_measuring_rooms(replica: Replica, in_use: Memory) -> Callable[[], tuple[Room, ...]]:
    """Start gathering each rank's free memory. Returns a function that waits for the result.

    ``in_use`` counts as free, since a change of algorithm would release it. If negative, it is set aside.
    """
    group = replica.group
    device = group.device
    copy_bytes = 4 * max(Layout.of(replica.parameters()).count, 1)
    host = spare_host_bytes(group.node_of_each_rank().count(group.node)) / copy_bytes
    room = Room(spare_device_bytes(device) / copy_bytes, host) if device.type == "cuda" else Room(host)
    room = room.with_more(in_use).at_least_ddps(value_bytes_of(replica))
    # Only numbers travel, so NaN stands for a CPU's None.
    table = group.start_gather(np.array([room.device, math.nan if room.host is None else room.host]))

    def wait() -> tuple[Room, ...]:
        return tuple(Room(row[0], None if math.isnan(row[1]) else row[1]) for row in table().tolist())

    return wait


def value_bytes_of(replica: Replica) -> int:
    """The bytes of one weight in the largest trained tensor. Sharded ones count whole, so ranks agree."""
    trained = [parameter for parameter in replica.named_parameters().values() if parameter.requires_grad]
    return as_real(max(trained, key=lambda parameter: parameter.numel())).element_size() if trained else 4
