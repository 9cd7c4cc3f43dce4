"""Routes for a cluster whose nodes stand in several places, with slow links between those."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from itertools import count

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._groups import joined_group, release
from synclab._mailbox import Tag, can_send_directly
from synclab.routes import plans
from synclab.routes.base import Carrier, Cost, Encoding, Place, Route, even_cost
from synclab.routes.native import CHANNELS
from synclab.routes.pipeline import TAGS, Pipeline
from synclab.routes.plans import Plan

_MOST_ROUTES = 1024
_route_numbers = count()


class SiteRoute(Route):
    """Sums by a plan that follows the ``sites``, each of which is the job's ranks in one place.

    Its messages have tags of their own, and so can go over the job's gloo group: connecting another one
    over a slow link takes seconds.
    """

    takes_teams = True

    def __init__(self, sites: Sequence[Sequence[int]]) -> None:
        self._site_of = {rank: number for number, site in enumerate(sites) for rank in site}
        self._carrier: Carrier | None = None
        self._own_group: dist.ProcessGroup | None = None
        self._pipelines: list[Pipeline] = []
        self._channel = 0

    @abstractmethod
    def plan(self, ranks: list[int], rank: int) -> Plan:
        """The part of ``rank`` in a sum among these ``ranks`` of the job."""

    def connect(self, place: Place) -> None:
        self._carrier = place.carrier
        if place.carrier is not None:
            return
        if not can_send_directly(None):
            self._own_group = joined_group(timeout=place.timeout, backend="gloo")
        group = self._own_group or dist.group.WORLD
        assert group is not None
        first_tag = Tag.ROUTES + next(_route_numbers) % _MOST_ROUTES * CHANNELS * TAGS
        self._rank = dist.get_rank()
        teams = place.teams or [list(range(dist.get_world_size()))]
        self.workers = len(teams[0])
        self._team = next((team for team in teams if self._rank in team), [self._rank])
        node = self._team.index(self._rank)
        self._pipelines = [
            Pipeline(node, self._team, [group], first_tag + channel * TAGS) for channel in range(CHANNELS)
        ]

    def close(self) -> None:
        release(self._own_group)
        self._own_group = None
        self._pipelines = []
        self._carrier = None

    def channels(self, device: torch.device) -> list[Route]:
        if device.type != "cpu":
            return [self]
        channels = [copy.copy(self) for _ in range(CHANNELS)]
        for number, channel in enumerate(channels):
            channel._channel = number
        return list(channels)

    def sum(self, flat: Tensor) -> None:
        if self._carrier is not None:
            self._carrier.sum(self, flat)
            return
        whole = flat.contiguous().view(-1)
        self._pipelines[self._channel].sum([self.plan(self._team, self._rank)], whole)
        flat.copy_(whole.view_as(flat))

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        self._sum_encoded_by(self, flat, residual, encoding)

    def all_gather(self, flat: Tensor, gathered: Tensor) -> None:
        raise TypeError(f"{type(self).__name__} only sums.")

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        raise TypeError(f"{type(self).__name__} only sums.")

    def _sum_encoded_by(self, route: "SiteRoute", flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        """By the plan of ``route``, over this one's connections."""
        if self._carrier is not None:
            self._carrier.sum_encoded(route, flat, residual, encoding)
            return
        lanes = [route.plan(self._team, self._rank)]
        self._pipelines[self._channel].sum_encoded(lanes, flat, residual, encoding)

    def _places_by_site(self, ranks: list[int]) -> list[list[int]]:
        """Indices into ``ranks``, for each site that has some of them."""
        sites: dict[int, list[int]] = {}
        for place, rank in enumerate(ranks):
            sites.setdefault(self._site_of[rank], []).append(place)
        return list(sites.values())


class InsideSite(SiteRoute):
    """Sums among the nodes of each site, with no message to another site."""

    def __init__(self, sites: Sequence[Sequence[int]], rank: int) -> None:
        super().__init__(sites)
        self.ranks = next(site for site in sites if rank in site)
        self.sites = [self.ranks]

    def plan(self, ranks: list[int], rank: int) -> Plan:
        node = ranks.index(rank)
        return plans.among(node, next(site for site in self._places_by_site(ranks) if node in site))

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(2 * nbytes / workers, workers, 2)


class BetweenSites(SiteRoute):
    """Sums over all nodes. Only each site's sum crosses to the others, so ``sum_cost`` counts sites.

    Rounding a site's sum leaves its whole residual on the site's first node. A coded sum therefore ends by
    sharing the residuals out evenly inside each site, in the ``fine`` encoding.
    """

    def __init__(self, sites: Sequence[Sequence[int]], rank: int, fine: Encoding) -> None:
        super().__init__(sites)
        self.sites = sites
        self._site_count = len(sites)
        self._inside = InsideSite(sites, rank)
        self._fine = fine

    def plan(self, ranks: list[int], rank: int) -> Plan:
        return plans.through_gateways(ranks.index(rank), self._places_by_site(ranks))

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        self._sum_encoded_by(self, flat, residual, encoding)
        team = self._team if self._carrier is None else self._carrier.ranks
        nodes = sum(rank in self._inside.ranks for rank in team)
        if nodes > 1:
            total = residual.clone()
            self._sum_encoded_by(self._inside, total, residual.zero_(), self._fine)
            residual.add_(total, alpha=1 / nodes)

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(2 * nbytes / self._site_count, self._site_count, 2)
