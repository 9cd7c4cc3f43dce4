"""A cluster file's ``network.sites``: groups of nodes that share one uplink to the main switch."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from synclab.lab.config.schema import Description, Positive, Whole
from synclab.lab.units import Bandwidth, Duration, Loss, format_bandwidth, format_duration, format_loss


@dataclass(frozen=True)
class Link:
    """A link's rates in bits a second, its one-way latency in seconds, and the share of packets it loses."""

    up: float
    """The rate towards the main switch, or on a path between two nodes from the first to the second."""
    down: float
    latency: float = 0.0
    loss: float = 0.0

    def in_words(self) -> str:
        words = format_bandwidth(self.up)
        if self.down != self.up:
            words += f" up and {format_bandwidth(self.down)} down"
        if self.latency:
            words += f", {format_duration(self.latency)} latency"
        if self.loss:
            words += f", {format_loss(self.loss)} loss"
        return words


def _number_as_text(name: object) -> object:
    """Accept ``name: 101``, which YAML reads as a number."""
    return str(name) if type(name) is int else name


class Site(Description):
    """Some nodes, and their uplink.

    Without a rate of its own, the uplink has the network's. Its latency and loss add to the network's.
    """

    nodes: list[Whole]
    name: Annotated[str, Field(min_length=1), BeforeValidator(_number_as_text)] | None = None
    bandwidth: Bandwidth | None = None
    up: Bandwidth | None = None
    down: Bandwidth | None = None
    slowness: Positive | None = None
    """R, an all-reduce's time over a step's if all links were like this one. It replaces ``bandwidth``."""
    latency: Duration = 0.0
    loss: Loss = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.nodes:
            raise ValueError("A site needs a node. List its nodes by number, as in nodes: [0, 1].")
        if (self.up is None) != (self.down is None):
            raise ValueError("Give both up and down, or one bandwidth for the two directions.")
        if self.up is not None and (self.bandwidth or self.slowness):
            other = "slowness" if self.slowness else "bandwidth"
            raise ValueError(f"up and down say the same as {other}. Remove one or the other.")
        return self

    @property
    def label(self) -> str:
        """The site's name, or else its nodes, as in "nodes 4-7"."""
        if self.name is not None:
            return self.name
        nodes = sorted(self.nodes)
        if len(nodes) == 1:
            return f"node {nodes[0]}"
        if nodes[-1] - nodes[0] == len(nodes) - 1:
            return f"nodes {nodes[0]}-{nodes[-1]}"
        return f"nodes {', '.join(map(str, nodes))}"


def check_sites(sites: list[Site], node_count: int) -> None:
    """Raise a ValueError unless the sites are disjoint, smaller than the cluster, and uniquely named."""
    placed: set[int] = set()
    labels: set[str] = set()
    for site in sites:
        for node in site.nodes:
            if node >= node_count:
                last = node_count - 1
                raise ValueError(f"network.sites names node {node}, but the nodes run from 0 to {last}.")
            if node in placed:
                raise ValueError(f"network.sites names node {node} twice. A node is in one site at most.")
            placed.add(node)
        if len(site.nodes) == node_count:
            raise ValueError(
                f"The site {site.label!r} holds every node, so nothing would cross its link. "
                "Remove it, and describe the links under network."
            )
        if site.label in labels:
            raise ValueError(f"Two sites are named {site.label!r}. Give each a name of its own.")
        labels.add(site.label)


def combined_loss(*losses: float) -> float:
    """The fraction of packets lost on a path whose links lose the fractions pᵢ: 1 − ∏(1 − pᵢ)."""
    total = 0.0
    for loss in losses:
        total += (1 - total) * loss
    return total
