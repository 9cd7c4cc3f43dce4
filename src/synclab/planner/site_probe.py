"""Finds the sites of a cluster, by timing messages between all pairs of its nodes at once.

Each node sends two messages to each peer. On a link that is shared, the second ones queue behind all the
first ones, so even a pair that was served first looks slow. The two directions of a pair are averaged, which
cancels the difference between the moments at which they began.
"""

import statistics
import time
from itertools import combinations

import numpy as np

from synclab.balance.solver import Floats
from synclab.groups.base import ReplicaGroup
from synclab.groups.sites import Links, Site, Speed

LEAST_ADVANTAGE = 4.0
"""Links inside a site are at least this many times as fast as those between sites."""
_ROUND_SECONDS = 0.12
_LEAST_MESSAGE_BYTES = 200
_HEADER_BYTES = 175
_TICK = 1e-4
_MOST_GROWTH = 128.0
# Below this, times are those of the hosts' own work, and tell nothing of the links.
_TELLING_SECONDS = 0.04


def find_sites(group: ReplicaGroup, rate: float, most_bytes: int) -> Links | None:
    """All ranks call this, and get the same answer. It is None if the links are alike.

    Args:
        group: The ranks. Only the first of each node sends.
        rate: The bytes a second that an exchange among all nodes has shown. With 0, the messages are
            tiny, and show only sites that are very far apart.
        most_bytes: What a node may send in one round.
    """
    group.gather_by_sites(None)
    links = group.exchange(lambda: _find_sites(group, rate, most_bytes))
    group.gather_by_sites(None if links is None else [site.ranks for site in links.sites])
    return links


def close_sets(seconds: Floats) -> list[list[int]]:
    """Sets of indices whose times to each other are far below the longest in this symmetric table.

    It is average-linkage clustering, so one pair with a lucky time does not join two sets.
    """
    sets = [[index] for index in range(len(seconds))]
    limit = seconds.max() / LEAST_ADVANTAGE
    while len(sets) > 2:
        pairs = combinations(sets, 2)
        distance, first, second = min(
            (seconds[np.ix_(one, other)].mean(), one, other) for one, other in pairs
        )
        if distance > limit:
            break
        sets.remove(second)
        first.extend(second)
    return [sorted(members) for members in sets]


def _find_sites(group: ReplicaGroup, rate: float, most_bytes: int) -> Links | None:
    ranks_by_node: dict[int, list[int]] = {}
    for rank, node in enumerate(group.node_of_each_rank()):
        if rank not in group.lost:
            ranks_by_node.setdefault(node, []).append(rank)
    nodes = list(ranks_by_node.values())
    senders = [ranks[0] for ranks in nodes]

    def site(members: list[int], inside: Speed | None = None) -> Site:
        ranks = tuple(group.job_ranks[rank] for node in members for rank in nodes[node])
        return Site(ranks, len(members), inside)

    if len(nodes) < 3:
        return None
    nbytes = _message_bytes(min(rate * _ROUND_SECONDS, most_bytes), len(nodes))
    first, second = _time_pairs(group, senders, [(list(range(len(nodes))), nbytes)])
    sets = close_sets(second)
    if len(sets) == len(nodes) or second.max() < _TELLING_SECONDS:
        return None

    group.gather_by_sites([site(members).ranks for members in sets])
    between = _rate_between(sets, first, second, nbytes)
    rounds = []
    for members in sets:
        growth = second.max() / max(second[np.ix_(members, members)].max(), second.max() / _MOST_GROWTH)
        sent = 2 * (nbytes + _HEADER_BYTES) * (len(members) - 1)
        rounds.append((members, _message_bytes(min(growth * sent, most_bytes), len(members))))
    _, inner = _time_pairs(group, senders, rounds)
    sites = []
    for members, inner_bytes in rounds:
        pairs = np.ix_(members, members)
        inner_rate = 2 * inner_bytes * (len(members) - 1) / max(inner[pairs].max(), _TICK)
        if inner_rate > LEAST_ADVANTAGE * between:
            sites.append(site(members, Speed(float(inner_rate), _shortest(first[pairs]))))
        else:
            sites += [site([node]) for node in members]
    if len(sites) == len(nodes):
        return None
    began = time.perf_counter()
    group.gather(None)
    # A rank that comes late waits less than a hop, and makes the others wait longer.
    hop = statistics.fmean(group.gather(time.perf_counter() - began))
    return Links(tuple(sites), Speed(between, hop))


def _message_bytes(round_bytes: float, nodes: int) -> int:
    return max(int(round_bytes / 2 / max(nodes - 1, 1)), _LEAST_MESSAGE_BYTES)


def _time_pairs(group: ReplicaGroup, senders: list[int], rounds: list[tuple[list[int], int]]) -> Floats:
    """For the first and the second message, a symmetric table of the nodes' seconds to each other.

    Each of the ``rounds`` is some nodes, and the bytes of the messages among them.
    """
    peers: list[int] = []
    own_bytes = 0
    for members, nbytes in rounds:
        ranks = [senders[node] for node in members]
        if group.rank in ranks:
            place = ranks.index(group.rank)
            peers = ranks[place + 1 :] + ranks[:place]
            own_bytes = nbytes
    arrivals = dict(zip(peers, group.time_messages(peers, own_bytes), strict=True))
    # Whole numbers make the shortest message.
    own_row = [round(seconds / _TICK) for sender in senders for seconds in arrivals.get(sender, (0, 0))]
    rows = group.gather(own_row)
    table = _TICK * np.array([rows[sender] for sender in senders]).reshape(len(senders), len(senders), 2)
    seconds: Floats = np.maximum(table + table.transpose(1, 0, 2), 0).transpose(2, 0, 1) / 2
    return seconds


def _rate_between(sets: list[list[int]], first: Floats, second: Floats, nbytes: int) -> float:
    """From the first arrival to the last, the set with the fewest pairs has sent its messages at least."""
    nodes = len(first)
    start = min(float(first[np.ix_(one, other)].min()) for one, other in combinations(sets, 2))
    pairs = min(len(members) * (nodes - len(members)) for members in sets)
    seconds = max(second.max() - start, second.max() / LEAST_ADVANTAGE)
    return float(2 * pairs * (nbytes + _HEADER_BYTES) / seconds)


def _shortest(seconds: Floats) -> float:
    """Of a table's pairs, which leaves out its diagonal."""
    return float(seconds[np.triu_indices(len(seconds), 1)].min())
