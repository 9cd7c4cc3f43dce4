"""Measures the devices and the link, in a moment between two steps."""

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

_SMALL_VALUES = 4
_FIRST_VALUES = 1 << 11
_LEAST_LIMIT = 1 << 16
_MOST_VALUES = 1 << 24
_ENOUGH_SECONDS = 0.06
# Of a large model, the share that is worth sending to learn the link's rate.
_PROBED_SHARE = 8
_SMALL_MODEL = 1 << 17
# Timing a GPU's coding on this share of the model takes no more memory than an exchange does.
_TIMED_SHARE = 16
# One batch size cannot tell the fixed part of a step from the rest. Balance learns the real share later.
_FIXED_SHARE = 0.1


def measure(
    replica: Replica,
    route: Route,
    gather: Gather,
    step_seconds: float,
    batch_size: int,
    link: tuple[float, float] | None = None,
) -> Setting:
    """All ranks call this, each with the time of its own step. ``link`` is what ``measure_link`` found."""
    group = replica.group
    trained = replica.parameters()
    layout = Layout.of(trained)
    on_gpu = group.device.type == "cuda"
    speed = (
        coding_speed(group.device, layout.count // _TIMED_SHARE)
        if on_gpu
        else math.sqrt(torch.get_num_threads())
    )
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
    )


def _sites_by_node(group: ReplicaGroup, links: Links) -> tuple[NodeSite, ...]:
    """Those with several nodes, in the numbers that a ``Setting`` gives its nodes."""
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
    """Of a device on so many values, as a multiple of the CPU core for which codecs state their times."""
    count = min(max(count, _LEAST_LIMIT), _MOST_VALUES)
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
    """Bytes a second, and seconds a hop. All ranks call this, and get the same answer.

    Where the model is sharded, the rate is what one shard gets of its node's link.
    """
    if group.is_elastic and type(route.given) is Native:
        return group.exchange(lambda: measure_by_gathers(group, 4 * _most_probed(model_values)))
    if not group.sharded:
        return group.exchange(lambda: _measure_route(group, route, model_values))
    link: tuple[float, float] = group.broadcast(_measure_route(group, route, model_values))
    return link


def _measure_route(group: ReplicaGroup, route: Route, model_values: int) -> tuple[float, float]:
    mailbox = group.mailbox
    device = group.device
    # Other routes, subclasses too, and those among some ranks may use other links than the default group.
    if type(route) is Native and mailbox is not None and 0 < len(mailbox.peers) == route.workers - 1:
        return measure_directly(mailbox, 4 * _most_probed(model_values), timeout_of_default_group(device))
    count = _SMALL_VALUES * route.workers
    limit = _most_probed(model_values)
    small = seconds = _time_sum(route, device, count, repeats=3)
    hop_seconds = small / max(route.sum_cost(4 * count, route.workers).hops, 1)
    while count < limit and seconds < small + max(_ENOUGH_SECONDS, small):
        count = min(max(4 * count, _FIRST_VALUES), limit)
        seconds = _time_sum(route, device, count, repeats=1 if seconds > _ENOUGH_SECONDS / 2 else 2)
    port_bytes = route.sum_cost(4 * count, route.workers).port_bytes
    # On a very fast link the difference drowns in noise.
    return port_bytes / max(seconds - small, 0.1 * seconds), hop_seconds


def connect_and_measure(group: ReplicaGroup, route: Route, model_values: int) -> tuple[float, float]:
    """``measure_link`` of a route that is yet to be connected. Its handshakes pass while the probe runs.

    Between sites that are far apart both would take long, so for the native route it looks for those first.
    If there are some, it sets ``group.links``, and leaves the route as it is.
    """
    if type(route) is Native and (links := find_sites(group, 0, 4 * _most_probed(model_values))):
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
    link = measure_directly(mailbox, 4 * _most_probed(model_values), timeout_of_default_group(group.device))
    connected.result()
    return link


def learn_sites(group: ReplicaGroup, link: tuple[float, float], model_values: int) -> Links:
    """Set ``group.links``, unless those cover all ranks. All call this, with ``measure_link``'s result."""
    if group.links is None or not group.links.ranks.issuperset(group.job_ranks):
        nodes: dict[int, list[int]] = {}
        for node, rank in zip(group.node_of_each_rank(), group.job_ranks, strict=True):
            nodes.setdefault(node, []).append(rank)
        sites = find_sites(group, link[0], 4 * _most_probed(model_values))
        group.links = sites or Links.alike(nodes.values(), Speed(*link))
    return group.links


def _most_probed(model_values: int) -> int:
    wanted = max(model_values // _PROBED_SHARE, min(model_values, _SMALL_MODEL), _LEAST_LIMIT)
    return min(wanted, _MOST_VALUES)


def speed_up(other: Route, route: Route, device: torch.device, values: int, bytes_per_second: float) -> float:
    """How many times faster ``other`` sums, on as much of the model as travels in a moment."""
    count = max(1, min(values, _MOST_VALUES, int(_ENOUGH_SECONDS * bytes_per_second / 4)))
    return _time_sum(route, device, count, repeats=3) / _time_sum(other, device, count, repeats=3)


def _time_sum(route: Route, device: torch.device, count: int, repeats: int) -> float:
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


def start_measuring_rooms(replica: Replica, held: Memory) -> Callable[[], tuple[Room, ...]]:
    """What it returns waits for each rank's room. ``held`` is in use now, and would be given back."""
    group = replica.group
    device = group.device
    copy_bytes = 4 * max(Layout.of(replica.parameters()).count, 1)
    host = spare_host_bytes(group.node_of_each_rank().count(group.node)) / copy_bytes
    room = Room(spare_device_bytes(device) / copy_bytes, host) if device.type == "cuda" else Room(host)
    room = room.with_more(held).at_least_ddps(value_bytes_of(replica))
    table = group.start_gather(np.array([room.device, math.nan if room.host is None else room.host]))
    return lambda: tuple(Room(own, None if math.isnan(host) else host) for own, host in table().tolist())


def value_bytes_of(replica: Replica) -> int:
    """The size of a weight in the largest trained tensor. A sharded one counts whole, so all ranks agree."""
    trained = [each for each in replica.named_parameters().values() if each.requires_grad]
    return as_real(max(trained, key=lambda each: each.numel())).element_size() if trained else 4
