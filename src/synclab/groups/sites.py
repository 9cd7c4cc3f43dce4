"""The measured shape of the network: which nodes form a site, and how fast the links are.

The planner fills it in, and partial averaging uses it to send less between sites than inside them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Speed(NamedTuple):
    """The bandwidth and one-way latency of a link."""

    bytes_per_second: float
    hop_seconds: float


@dataclass(frozen=True)
class Site:
    """Nodes whose links to each other are far faster than those to the rest."""

    ranks: tuple[int, ...]
    """The job ranks of all devices in the site."""
    nodes: int
    inside: Speed | None
    """The speed of a node's link to the others in the site. None for a site of one node."""


@dataclass(frozen=True)
class Links:
    """The sites of a job and the speed between them. Where all links are alike, each node is a site."""

    sites: tuple[Site, ...]
    between: Speed
    """The speed of the slowest link out of a site."""

    @property
    def are_unequal(self) -> bool:
        """Whether some nodes are much closer to each other than to the rest."""
        return any(site.nodes > 1 for site in self.sites)

    @property
    def ranks(self) -> set[int]:
        return {rank for site in self.sites for rank in site.ranks}

    @property
    def pairs_across(self) -> int:
        """The most pairs of ranks whose messages share one link out of a site."""
        return max(len(site.ranks) * (len(self.ranks) - len(site.ranks)) for site in self.sites)

    def site_of(self, rank: int) -> Site:
        """The site of a job rank. A rank that was not measured is a site of its own."""
        return next((site for site in self.sites if rank in site.ranks), Site((rank,), 1, None))

    def speed_of(self, rank: int) -> Speed:
        """The speed of the link from a job rank to its nearest neighbours."""
        return self.site_of(rank).inside or self.between

    def state_dict(self) -> dict[str, Any]:
        sites = [
            (list(site.ranks), site.nodes, None if site.inside is None else list(site.inside))
            for site in self.sites
        ]
        return {"sites": sites, "between": list(self.between)}

    @classmethod
    def alike(cls, ranks_by_node: Iterable[Sequence[int]], speed: Speed) -> "Links":
        """A network in which all links have the same ``speed``."""
        return cls(tuple(Site(tuple(ranks), 1, None) for ranks in ranks_by_node), speed)

    @classmethod
    def load(cls, state: dict[str, Any]) -> "Links":
        """The inverse of ``state_dict``."""
        sites = [
            Site(tuple(ranks), nodes, None if inside is None else Speed(*inside))
            for ranks, nodes, inside in state["sites"]
        ]
        return cls(tuple(sites), Speed(*state["between"]))
