"""The shape of the network: which nodes are close to each other, and how fast their links are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Speed(NamedTuple):
    """Of a link."""

    bytes_per_second: float
    hop_seconds: float


@dataclass(frozen=True)
class Site:
    """Nodes whose links to each other are far faster than those to the rest."""

    ranks: tuple[int, ...]
    """Of the job: all the devices of its nodes."""
    nodes: int
    inside: Speed | None
    """Of a node's link to the others in the site. None for a site of one node."""


@dataclass(frozen=True)
class Links:
    """What all ranks know of the network. Where all links are alike, each node is a site of its own."""

    sites: tuple[Site, ...]
    between: Speed
    """Of the slowest link out of a site."""

    @property
    def are_unequal(self) -> bool:
        return any(site.nodes > 1 for site in self.sites)

    @property
    def ranks(self) -> set[int]:
        return {rank for site in self.sites for rank in site.ranks}

    @property
    def pairs_across(self) -> int:
        """The most pairs of ranks whose messages share one link out of a site."""
        return max(len(site.ranks) * (len(self.ranks) - len(site.ranks)) for site in self.sites)

    def site_of(self, rank: int) -> Site:
        return next((site for site in self.sites if rank in site.ranks), Site((rank,), 1, None))

    def speed_of(self, rank: int) -> Speed:
        """Of that rank's link to its nearest neighbours."""
        return self.site_of(rank).inside or self.between

    def state_dict(self) -> dict[str, Any]:
        sites = [(list(site.ranks), site.nodes, site.inside and list(site.inside)) for site in self.sites]
        return {"sites": sites, "between": list(self.between)}

    @classmethod
    def alike(cls, ranks_by_node: Iterable[Sequence[int]], speed: Speed) -> "Links":
        return cls(tuple(Site(tuple(ranks), 1, None) for ranks in ranks_by_node), speed)

    @classmethod
    def load(cls, state: dict[str, Any]) -> "Links":
        sites = [
            Site(tuple(ranks), nodes, inside and Speed(*inside)) for ranks, nodes, inside in state["sites"]
        ]
        return cls(tuple(sites), Speed(*state["between"]))
