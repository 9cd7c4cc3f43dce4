"""Finds a cluster's sites: sets of nodes whose links to each other are far faster than those to the rest.

A first round times small messages between all pairs of nodes at once, and clusters the nodes by those times.
A lost packet can make nodes look far apart, so a round whose times are in doubt is repeated.
A second, larger round inside each candidate site confirms that its links are faster.

In a round, each node sends two messages to each peer. On a link that is shared, the second ones queue behind
all the first ones, so even a pair that was served first looks slow. The two directions of a pair are
averaged, which cancels the difference between the moments at which they began.
"""

import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from synclab.balance.solver import Floats
from synclab.groups.base import ReplicaGroup
from synclab.groups.sites import Links, Site, Speed

LEAST_ADVANTAGE = 4.0
"""Links inside a site are at least this many times as fast as those between sites."""
# The first round is sized to take this long, at the rate measured among all nodes.
_ROUND_SECONDS = 0.12
_LEAST_MESSAGE_BYTES = 200
# What the protocols add to each message on the wire.
_HEADER_BYTES = 175
# Times are reported as whole multiples of this.
_TICK_SECONDS = 1e-4
# In the second round, a node sends at most this many times what it sent to the same peers in the first.
_MOST_GROWTH = 128.0
# The first round is made at most this often.
_MOST_ROUNDS = 4
# The longest one-way latency that is expected between two hosts.
_LONGEST_HOP_SECONDS = 0.2
# Below this, times are those of the hosts' own work, and tell nothing of the links.
_LEAST_SIGNAL_SECONDS = 0.04


def find_sites(group: ReplicaGroup, rate: float, most_bytes: int) -> Links | None:
    """The group's sites and their speeds, or None if its links are alike. All ranks call this, and agree.

    Args:
        group: The ranks. Only the first of each node sends.
        rate: The bytes a second that an exchange among all nodes has shown. With 0, the messages are tiny,
            and show only sites that are very far apart.
        most_bytes: The most that a node may send in one round.
    """
    group.gather_by_sites(None)
    links = group.exchange(lambda: _find_sites(group, rate, most_bytes))
    group.gather_by_sites(None if links is None else [site.ranks for site in links.sites])
    return links


def least_times(time_round: Callable[[], Floats], longest: float) -> Floats:
    """Each pair's least times over as many rounds as it takes to tell sites from stalls.

    ``time_round`` returns the tables of ``_time_pairs``. A stall only ever adds time, and seldom meets the
    same pair twice. A round that takes more than ``longest`` seconds has probably met one.
    """
    tables = time_round()
    for _ in range(_MOST_ROUNDS - 1):
        if not _is_doubtful(tables[1], longest):
            break
        tables = np.minimum(tables, time_round())
    return tables


def _candidates(seconds: Floats) -> list[list[int]] | None:
    """The close sets of a round's table, or None if its times show no sites."""
    sets = close_sets(seconds)
    return None if len(sets) == len(seconds) or seconds.max() < _LEAST_SIGNAL_SECONDS else sets


def _is_doubtful(seconds: Floats, longest: float) -> bool:
    """Whether the table shows close sets that a stall may have made.

    That is so if the round took too long, or if a pair between the sets is about as quick as those inside.
    """
    sets = _candidates(seconds)
    if sets is None:
        return False
    is_inside = np.zeros(seconds.shape, dtype=bool)
    for members in sets:
        is_inside[np.ix_(members, members)] = True
    return bool(seconds.max() > longest or seconds[~is_inside].min() < 2 * seconds[is_inside].max())


def close_sets(seconds: Floats) -> list[list[int]]:
    """Cluster the indices of a symmetric table of times into sets whose members are close to each other.

    Close means far below the table's longest time. It is average-linkage clustering, so one pair with a lucky
    time does not join two sets.
    """
    sets = [[index] for index in range(len(seconds))]
    limit = seconds.max() / LEAST_ADVANTAGE
    while len(sets) > 2:
        pairs = combinations(sets, 2)
        distance, first, second = min(
            (seconds[np.ix_(some, others)].mean(), some, others) for some, others in pairs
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

    # The first round, among all nodes, gives the candidates.
    nbytes = _message_bytes(min(rate * _ROUND_SECONDS, most_bytes), len(nodes))
    time_all_pairs = partial(_time_pairs, group, senders, [(list(range(len(nodes))), nbytes)])
    # The rate among all nodes is that of the slowest link already, so it foretells this round's time.
    expected = 2 * (nbytes + _HEADER_BYTES) * (len(nodes) - 1) / rate if rate else math.inf
    longest = 2 * expected + _LONGEST_HOP_SECONDS
    first, second = least_times(time_all_pairs, longest)
    sets = _candidates(second)
    if sets is None:
        return None

    # The second round runs inside each candidate, and is larger by as much as that candidate was quicker.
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
        inner_rate = 2 * inner_bytes * (len(members) - 1) / max(inner[pairs].max(), _TICK_SECONDS)
        if inner_rate > LEAST_ADVANTAGE * between:
            sites.append(site(members, Speed(float(inner_rate), _shortest(first[pairs]))))
        else:
            sites += [site([node]) for node in members]
    if len(sites) == len(nodes):
        return None

    # An empty gather gives the latency between the sites.
    began = time.perf_counter()
    group.gather(None)
    # A rank that comes late waits less than a hop, and makes the others wait longer.
    hop = statistics.fmean(group.gather(time.perf_counter() - began))
    return Links(tuple(sites), Speed(between, hop))


def _message_bytes(round_bytes: float, nodes: int) -> int:
    """The size of each message, if a node sends ``round_bytes`` in all as two messages to each peer."""
    return max(int(round_bytes / 2 / max(nodes - 1, 1)), _LEAST_MESSAGE_BYTES)


def _time_pairs(group: ReplicaGroup, senders: list[int], rounds: list[tuple[list[int], int]]) -> Floats:
    """Run one round. Returns symmetric tables of the seconds between nodes, one for each message.

    Each entry of ``rounds`` is a set of nodes that send to each other, and the size of their messages.
    ``senders`` has the rank that sends for each node.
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
    own_row = [
        round(seconds / _TICK_SECONDS) for sender in senders for seconds in arrivals.get(sender, (0, 0))
    ]
    rows = group.gather(own_row)
    table = _TICK_SECONDS * np.array([rows[sender] for sender in senders]).reshape(
        len(senders), len(senders), 2
    )
    seconds: Floats = np.maximum(table + table.transpose(1, 0, 2), 0).transpose(2, 0, 1) / 2
    return seconds


def _rate_between(sets: list[list[int]], first: Floats, second: Floats, nbytes: int) -> float:
    """The bytes a second between the sets, from the tables of ``_time_pairs``.

    Between the first arrival and the last, at least the messages of the set with the fewest outside pairs
    have crossed.
    """
    nodes = len(first)
    start = min(float(first[np.ix_(some, others)].min()) for some, others in combinations(sets, 2))
    pairs = min(len(members) * (nodes - len(members)) for members in sets)
    seconds = max(second.max() - start, second.max() / LEAST_ADVANTAGE)
    return float(2 * pairs * (nbytes + _HEADER_BYTES) / seconds)


def _shortest(seconds: Floats) -> float:
    """The shortest time between two different nodes in a symmetric table."""
    return float(seconds[np.triu_indices(len(seconds), 1)].min())
