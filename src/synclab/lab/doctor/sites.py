"""Turns the paths that the doctor measured into a cluster file's ``network``, and compares the two.

A site is a group of nodes behind one uplink. The grouping is the planner's, from ``close_sets``.
"""

from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np

from synclab.lab.cluster.description import Cluster, Network
from synclab.lab.cluster.sites import Link
from synclab.lab.doctor.findings import Finding
from synclab.lab.units import format_bandwidth, format_duration, format_loss
from synclab.planner.site_probe import close_sets

# Paths count as alike, and a file as right, within this factor and these noises of a measurement.
_ALIKE = 2.0
_NOISE_SECONDS = 0.002
_NOISE_LOSS = 0.005
# Nodes are grouped by the time that a message of this size takes between them.
_MESSAGE_BITS = 8e6
_LATENCIES_PER_MESSAGE = 3


class Measurement(NamedTuple):
    """One direction of the path between two nodes."""

    rate: float
    """Bits a second."""
    latency: float
    loss: float | None
    """The share of packets lost, or None if it could not be measured."""

    def in_words(self) -> str:
        loss = "loss unknown, since UDP does not pass"
        if self.loss is not None:
            loss = f"{format_loss(round(self.loss, 3))} loss"
        rate = format_bandwidth(rounded(self.rate))
        return f"{rate}, {format_duration(rounded(self.latency))} one way, {loss}"

    def is_like(self, other: "Measurement") -> bool:
        return (
            _are_alike(self.rate, other.rate, 0.0)
            and _are_alike(self.latency, other.latency, _NOISE_SECONDS)
            and (self.loss is None or other.loss is None or _are_alike(self.loss, other.loss, _NOISE_LOSS))
        )


Paths = dict[tuple[int, int], Measurement]
"""Measurements under their source and target nodes."""


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def are_alike(paths: Paths) -> bool:
    """Whether one rate, one latency and one loss describe them all."""
    return all(first.is_like(second) for first, second in combinations(paths.values(), 2))


def describe_network(paths: Paths, hosts: list[str]) -> dict[str, Any]:
    """The entries under ``network``. Sites are told apart only if every path has been measured."""
    nodes = list(range(len(hosts)))
    if are_alike(paths) or len(paths) < len(nodes) * (len(nodes) - 1):
        return _entries(_worst(list(paths.values())))
    groups = sorted(_groups(nodes, paths), key=lambda group: (-len(group), group))
    inside = [paths[pair] for group in groups for pair in permutations(group, 2)]
    fastest = max(path.rate for path in paths.values())
    common = _worst(inside) if inside else Link(fastest, fastest)
    sites: list[dict[str, Any]] = []
    for group, uplink in zip(groups, _uplinks(groups, paths, common), strict=True):
        is_narrower = min(uplink.up, uplink.down) < common.up / _ALIKE
        if is_narrower or uplink.latency > _NOISE_SECONDS or uplink.loss >= _NOISE_LOSS:
            is_named = len(group) == 1 and hosts.count(hosts[group[0]]) == 1
            name = {"name": hosts[group[0]]} if is_named else {}
            sites.append({**name, "nodes": group, **_entries(uplink)})
    if not sites:
        return _entries(_worst(list(paths.values())))
    return _entries(common) | {"sites": sorted(sites, key=lambda site: site["nodes"])}


def about_sites(network: Network, hosts: list[str]) -> list[Finding]:
    """A line for each site, and one that names the hosts behind the slowest link."""
    findings = []
    lowest_rate = network.lowest_rate(len(hosts))
    for site in network.sites:
        link = network.uplink(site)
        names = _names(site.nodes, hosts)
        findings.append(Finding("ok", "site", f"{names}: {link.in_words()}"))
        ratio = network.bandwidth / min(link.up, link.down)
        if min(link.up, link.down) == lowest_rate and ratio > _ALIKE:
            way = ""
            if link.up != link.down:
                way = " up" if link.up < link.down else " down"
            rate = format_bandwidth(lowest_rate)
            text = f"The slowest link is that of {names}: {rate}{way}, {ratio:.0f} times below the others'."
            findings.append(Finding("note", "slow link", text))
    return sorted(findings, key=lambda finding: finding.level == "note")


def compare(paths: Paths, stated: Cluster, hosts: list[str]) -> list[Finding]:
    """Where the measured paths differ from those of a cluster file."""
    if stated.nodes != len(hosts):
        return [Finding("note", "compared", f"The file has {stated.nodes} nodes, and {len(hosts)} are here.")]
    findings = []
    for (source, target), measured in paths.items():
        link = stated.network.path(source, target)
        expected = Measurement(link.up, link.latency, link.loss)
        if not measured.is_like(expected):
            pair = f"{_names([source], hosts)} to {_names([target], hosts)}"
            text = f"{pair} has {measured.in_words()}. The file says {expected.in_words()}."
            findings.append(Finding("note", "compared", text))
    return findings or [Finding("ok", "compared", "the links are as the file says")]


def _are_alike(first: float, second: float, noise: float) -> bool:
    return max(first, second) <= _ALIKE * (min(first, second) + noise)


def _names(nodes: list[int], hosts: list[str]) -> str:
    return ", ".join(f"{hosts[node]} (node {node})" for node in nodes)


def _worst(paths: list[Measurement]) -> Link:
    """One link for several paths: the worst rate and latency, which pace a collective, and the mean loss."""
    rate = min(path.rate for path in paths)
    return Link(rate, rate, max(path.latency for path in paths), _mean_loss(paths))


def _mean_loss(paths: list[Measurement]) -> float:
    return float(np.mean([path.loss for path in paths if path.loss is not None] or [0.0]))


def _groups(nodes: list[int], paths: Paths) -> list[list[int]]:
    """The nodes in groups, inside each of which all paths are alike."""
    if are_alike({pair: paths[pair] for pair in permutations(nodes, 2)}):
        return [nodes]
    seconds = np.zeros((len(nodes), len(nodes)))
    for (row, source), (column, target) in permutations(enumerate(nodes), 2):
        path = paths[source, target]
        seconds[row, column] = _MESSAGE_BITS / path.rate + _LATENCIES_PER_MESSAGE * path.latency
    parts = close_sets(np.maximum(seconds, seconds.T))
    return [group for part in parts for group in _groups([nodes[place] for place in part], paths)]


def _uplinks(groups: list[list[int]], paths: Paths, common: Link) -> list[Link]:
    """The link of each group that explains the paths between them. The first group is the largest."""

    def between(sources: list[int], targets: list[int]) -> list[Measurement]:
        return [paths[source, target] for source in sources for target in targets]

    def rate(sources: list[int], targets: list[int]) -> float:
        return float(np.median([path.rate for path in between(sources, targets)]))

    # Each pair of groups gives the sum of their two latencies, and of their two losses.
    pairs = list(combinations(groups, 2))
    crossed = np.array([[group in pair for group in groups] for pair in pairs], dtype=float)
    sums = []
    for first, second in pairs:
        both_ways = between(first, second) + between(second, first)
        latency = float(np.median([path.latency for path in both_ways]))
        sums.append([latency - common.latency, _mean_loss(both_ways) - common.loss])
    if len(groups) == 2:
        # Nothing tells whose share is whose, so the larger group stands for the main switch.
        latency, loss = np.maximum(sums[0], 0).tolist()
        return [Link(common.up, common.down), Link(rate(groups[1], groups[0]), rate(*groups), latency, loss)]
    shares = np.maximum(np.linalg.lstsq(crossed, np.array(sums), rcond=None)[0], 0).tolist()
    uplinks = []
    for group, (latency, loss) in zip(groups, shares, strict=True):
        # A path is as fast as the slower of its ends, so the fastest one shows the most of this end.
        up = max(rate(group, other) for other in groups if other is not group)
        down = max(rate(other, group) for other in groups if other is not group)
        uplinks.append(Link(up, down, latency, loss))
    return uplinks


def _entries(link: Link) -> dict[str, str]:
    """A link as a cluster file writes it, with one bandwidth if both directions are about equal."""
    entries = {"up": format_bandwidth(rounded(link.up)), "down": format_bandwidth(rounded(link.down))}
    if max(link.up, link.down) < 1.2 * min(link.up, link.down):
        entries = {"bandwidth": format_bandwidth(rounded(min(link.up, link.down)))}
    entries["latency"] = format_duration(rounded(round(link.latency, 7)))
    if link.loss >= 0.001:
        entries["loss"] = format_loss(round(link.loss, 3))
    return entries
