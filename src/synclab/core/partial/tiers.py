"""The routes of partial averaging: one among all nodes, or one between the sites and one inside each.

A site is a set of nodes whose links to each other are far faster than those to the rest. The tiers decide
only how the rule's sum Σ w q travels.
"""

from dataclasses import dataclass

from synclab.core.partial.budget import Budget
from synclab.core.partial.quantiser import Quantiser
from synclab.groups.base import ReplicaGroup
from synclab.groups.sites import Links
from synclab.routes import Route
from synclab.routes.sites import BetweenSites, InsideSite

# The bits in which a site's first node shares the rounding error of the site's sum with the other nodes.
_RESIDUAL_BITS = 4


@dataclass(frozen=True)
class Tiers:
    """The connected routes for one arrangement of sites."""

    among_all: Route
    """Carries the exchanges that move θ, and the mean for a validation."""
    links: Links | None = None
    """The sites and their speeds, or None if all links are alike."""
    inside: Route | None = None
    """Sums over this rank's site, or None if all links are alike."""

    @classmethod
    def connect(cls, group: ReplicaGroup, route: Route, links: Links | None) -> "Tiers":
        """Connect the routes for ``links``, or ``route`` if those are alike or unknown. A collective."""
        if links is None or not links.are_unequal:
            return cls(group.connect(route))
        sites = [site.ranks for site in links.sites]
        # A node that joins starts from the job's links, which are measured again once it is in.
        sites += [(rank,) for rank in group.job_ranks if rank not in links.ranks]
        between = group.connect(BetweenSites(sites, group.job_rank, Quantiser(_RESIDUAL_BITS)))
        return cls(between, links, group.connect(InsideSite(sites, group.job_rank)))

    def budget(self, group: ReplicaGroup, link: tuple[float, float]) -> Budget:
        """A first estimate of the link under ``among_all``. ``link`` is each node's, if all are alike."""
        channels = len(self.among_all.channels(group.device))
        if self.links is None:
            return Budget.of_link(self.among_all, group.replicas, channels, *link)
        budget = Budget.of_link(self.among_all, self.senders(group), channels, *self.links.between)
        budget.between_sites = True
        # This route's receives are posted ahead, which saves the trip of the receiver's notice.
        budget.latency = self.among_all.sum_cost(1, budget.nodes).hops * self.links.between.hop_seconds
        if budget.joins_two_sites:
            # The mean of two sites' times jitters, which would pass for stalls and make the plans swing. Lost
            # packets show themselves by dragging the estimate far below what the probe has measured.
            budget.stalls_below = budget.bytes_per_second / 2
        return budget

    def senders(self, group: ReplicaGroup) -> int:
        """The number of nodes, or of sites, that exchange over the slowest links."""
        return group.replicas if self.links is None else len(self.links.sites)

    def share_in_swap(self, group: ReplicaGroup) -> float | None:
        """This rank's weight in a mean that counts two sites alike, or None unless there are exactly two.

        Two sites *swap* their sums in one trip, which changes how an exchange is timed and rounded.
        """
        if self.links is None:
            return None
        sites = [self.links.site_of(rank) for rank in group.job_ranks]
        if len(set(sites)) != 2:
            return None
        return group.size / group.copies / (2 * sites.count(sites[group.rank]))

    def gather_messages(self, group: ReplicaGroup) -> int:
        """The number of messages that cross the slowest link when every rank sends one to every other."""
        return group.replicas if self.links is None else self.links.pairs_across


class Topology:
    """Keeps the ``tiers`` in step with the sites that the group has found.

    It outlives restarts of the algorithm, since connecting distant sites takes long. Without
    ``follows_sites``, it always uses ``route``.
    """

    def __init__(self, route: Route, *, follows_sites: bool) -> None:
        self._route = route
        self.follows_sites = follows_sites
        self.tiers = Tiers(route)

    def is_outdated(self, group: ReplicaGroup) -> bool:
        """Whether the group's sites differ from those that the routes were connected for."""
        links = group.links
        found = links if self.follows_sites and links is not None and links.are_unequal else None
        return found != self.tiers.links

    def connect(self, group: ReplicaGroup) -> Tiers:
        """Bring the ``tiers`` up to date, and return them. All ranks call this."""
        if self.is_outdated(group) or self.tiers.links is None:
            self.tiers = Tiers.connect(group, self._route, group.links if self.follows_sites else None)
        return self.tiers
