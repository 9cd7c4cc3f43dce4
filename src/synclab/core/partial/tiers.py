"""The routes of partial averaging: one among all nodes, or one between the sites and one inside each."""

from dataclasses import dataclass

from synclab.core.partial.budget import Budget
from synclab.core.partial.quantiser import Quantiser
from synclab.groups.base import ReplicaGroup
from synclab.groups.sites import Links
from synclab.routes import Route
from synclab.routes.sites import BetweenSites, InsideSite

# Enough to share a rounding error out, at a cost that the links inside a site hardly notice.
_RESIDUAL_BITS = 4


@dataclass(frozen=True)
class Tiers:
    among_all: Route
    """Carries the exchanges that move θ, and the mean."""
    links: Links | None = None
    inside: Route | None = None
    """Both are None where all links are alike."""

    @classmethod
    def connect(cls, group: ReplicaGroup, route: Route, links: Links | None) -> "Tiers":
        """All ranks call this. ``route`` serves where the ``links`` are alike or unknown."""
        if links is None or not links.are_unequal:
            return cls(group.connect(route))
        sites = [site.ranks for site in links.sites]
        # A node that joins starts from the job's links, which are measured again once it is in.
        sites += [(rank,) for rank in group.job_ranks if rank not in links.ranks]
        between = group.connect(BetweenSites(sites, group.job_rank, Quantiser(_RESIDUAL_BITS)))
        return cls(between, links, group.connect(InsideSite(sites, group.job_rank)))

    def budget(self, group: ReplicaGroup, link: tuple[float, float]) -> Budget:
        """For the exchanges among all. ``link`` is what each node has where all are alike."""
        channels = len(self.among_all.channels(group.device))
        if self.links is None:
            return Budget.of_link(self.among_all, group.replicas, channels, *link)
        budget = Budget.of_link(self.among_all, self.senders(group), channels, *self.links.between)
        # Its receives are posted ahead, which saves the trip of the receiver's notice.
        budget.latency = self.among_all.sum_cost(1, budget.nodes).hops * self.links.between.hop_seconds
        # The mean of two sites' times jitters, which would pass for stalls and make the rhythm swing.
        budget.looks_for_stalls = budget.nodes > 2
        return budget

    def senders(self, group: ReplicaGroup) -> int:
        """How many nodes or sites meet over the slowest links."""
        return group.replicas if self.links is None else len(self.links.sites)

    def share_in_swap(self, group: ReplicaGroup) -> float | None:
        """Where just two sites are present, this rank's share in a mean that counts both alike."""
        if self.links is None:
            return None
        sites = [self.links.site_of(rank) for rank in group.job_ranks]
        if len(set(sites)) != 2:
            return None
        return group.size / group.copies / (2 * sites.count(sites[group.rank]))

    def gather_messages(self, group: ReplicaGroup) -> int:
        """How many cross the slowest link when every rank sends one to every other."""
        return group.replicas if self.links is None else self.links.pairs_across
