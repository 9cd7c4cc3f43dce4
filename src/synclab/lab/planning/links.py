"""Derives from a cluster file's network the link speeds and sites that ``Auto`` would measure on it."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from synclab.groups.sites import Speed
from synclab.lab.cluster.description import PAYLOAD_SHARE, Network
from synclab.planner.setting import NodeSite
from synclab.planner.site_probe import close_sets

# Fitted on emulated clusters: see benchmarks/planner.py.
_LATENCIES_IN_A_HOP = 2.0
_TCP_SHARE = 0.98
_SEGMENT_BYTES = 1448
# From Mathis et al., "The macroscopic behavior of the TCP congestion avoidance algorithm" (1997).
_MATHIS_CONSTANT = math.sqrt(3 / 2)


def shape_of(network: Network, nodes: int, host_seconds: float) -> tuple[Speed, tuple[NodeSite, ...]]:
    """The slowest link, and the sites of several nodes. ``host_seconds`` is the hosts' part of a hop."""
    # The nodes of one site in the file are alike, as are those in none. So two of each stand for all.
    kinds = [site.nodes for site in network.sites]
    kinds.append(sorted(set(range(nodes)).difference(*kinds)))
    samples = [(node, kind) for kind in kinds for node in kind[:2]]

    def slowest(places: Sequence[int]) -> Speed:
        pairs = combinations((samples[place][0] for place in places), 2)
        speeds = [_speed_of_path(network, source, target, host_seconds) for source, target in pairs]
        return Speed(min(rate for rate, _ in speeds), max(hop for _, hop in speeds))

    seconds = np.zeros((len(samples), len(samples)))
    for pair in combinations(range(len(samples)), 2):
        seconds[pair] = 1 / slowest(pair).bytes_per_second
    sites = []
    for places in close_sets(seconds + seconds.T):
        if len(places) > 1:
            members = {node for place in places for node in samples[place][1]}
            sites.append(NodeSite(tuple(sorted(members)), slowest(places)))
    return slowest(range(len(samples))), tuple(sites)


def _speed_of_path(network: Network, source: int, target: int, host_seconds: float) -> Speed:
    """TCP's speed between two nodes. An exchange sends as much as it receives, so the slower way counts."""
    path = network.path(source, target)
    rate = min(path.up, path.down) / 8 * PAYLOAD_SHARE * _TCP_SHARE
    if path.loss and path.latency:
        rate = min(rate, _MATHIS_CONSTANT * _SEGMENT_BYTES / (2 * path.latency) / math.sqrt(path.loss))
    return Speed(rate, _LATENCIES_IN_A_HOP * path.latency + host_seconds)
