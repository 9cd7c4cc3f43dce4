"""Routes for a cluster whose nodes stand in several sites, with slow links between the sites.

Partial averaging uses them to average often inside each site, and less often between the sites.
"""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._groups import joined_group, release
from synclab._mailbox import Tag, can_send_directly
from synclab.routes import plans
from synclab.routes.base import Carrier, Cost, Encoding, Place, Route, even_cost
from synclab.routes.native import CHANNELS
from synclab.routes.pipeline import TAGS, Pending, Pipeline, Post, Receipt
from synclab.routes.plans import Plan, Stage

_MOST_ROUTES = 1024
_SHORT_BYTES = 1 << 16
_route_numbers = count()


class SiteRoute(Route):
    """The base of routes that sum by a plan over ``sites``, each of which lists the job ranks in one place.

    Its messages have tags of their own, and so can use the job's gloo group. Connecting another group over a
    slow link would take seconds.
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
        """The plan of job rank ``rank`` for a sum among these job ``ranks``."""

    def connect(self, place: Place) -> None:
        self._carrier = place.carrier
        if place.carrier is not None:
            return
        if not can_send_directly(None):
            self._own_group = joined_group(timeout=place.timeout, backend="gloo")
        group = self._own_group or dist.group.WORLD
        assert group is not None
        # Every route gets its own range of tags: for each channel, TAGS for long and TAGS for short messages.
        first_tag = Tag.ROUTES + next(_route_numbers) % _MOST_ROUTES * CHANNELS * 2 * TAGS
        self._rank = dist.get_rank()
        teams = place.teams or [list(range(dist.get_world_size()))]
        self.workers = len(teams[0])
        self._team = next((team for team in teams if self._rank in team), [self._rank])
        node = self._team.index(self._rank)
        site = self._site_of[self._rank]
        far = {peer for peer, rank in enumerate(self._team) if self._site_of[rank] != site}
        if not can_send_directly(group):
            far.clear()
        self._pipelines = [
            _ReadyPipeline(node, self._team, group, first_tag + channel * 2 * TAGS, far)
            for channel in range(CHANNELS)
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
        """Make an encoded sum by the plan of ``route``, over this route's connections."""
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
    """Sums over all nodes, but sends only each site's sum to the other sites. ``sum_cost`` counts sites.

    What encoding loses of a site's sum is shared evenly among the residuals of its nodes. That takes a sum
    inside the site, whose encoding is at least as precise as ``fine``.
    """

    def __init__(self, sites: Sequence[Sequence[int]], rank: int, fine: Encoding) -> None:
        super().__init__(sites)
        self.sites = sites
        self._site_count = len(sites)
        self._rank = rank
        self._inside = InsideSite(sites, rank)
        self._fine = fine

    def plan(self, ranks: list[int], rank: int) -> Plan:
        return plans.through_gateways(ranks.index(rank), self._places_by_site(ranks))

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        ranks = self._team if self._carrier is None else self._carrier.ranks
        sites = sorted(self._places_by_site(ranks))
        own_site = next(number for number, site in enumerate(sites) if ranks.index(self._rank) in site)
        nodes = len(sites[own_site])
        fine = max(self._fine, encoding, key=lambda candidate: candidate.encoded_bytes(flat.numel()))
        if len(sites) > 2:
            self._sum_encoded_by(self, flat, residual, encoding)
            rounding_error = residual.clone()
            self._sum_inside(rounding_error, residual.zero_(), fine, nodes)
        else:
            self._sum_inside(flat, residual, fine, nodes)
            rounding_error = self._swap(flat, encoding, own_site, len(sites))
        residual.add_(rounding_error, alpha=1 / nodes)

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(2 * nbytes / self._site_count, self._site_count, 1 if self._site_count == 2 else 2)

    def _sum_inside(self, flat: Tensor, residual: Tensor, encoding: Encoding, nodes: int) -> None:
        if nodes > 1:
            self._sum_encoded_by(self._inside, flat, residual, encoding)
        else:
            flat.add_(residual)
            residual.zero_()

    def _swap(self, flat: Tensor, encoding: Encoding, own: int, sites: int) -> Tensor:
        """For up to two sites: replace the sum of site ``own`` with the total, and return its rounding error.

        Swapping the two sums takes one trip. Serving a shard each would send as many bytes, in two.
        """
        payloads = flat.new_empty((sites, encoding.encoded_bytes(flat.numel())), dtype=torch.uint8)
        encoding.encode(flat, payloads[own], torch.zeros_like(flat))
        # The gateway's payload takes the place of this node's, since unlike devices may round differently.
        if self._carrier is not None:
            self._carrier.fill_rows(self, payloads)
        else:
            plan = replace(self.plan(self._team, self._rank), reduce=[])
            self._pipelines[self._channel].all_gather([plan], payloads)
        encoding.decode(payloads[own], flat.neg_(), add=True)
        rounding_error = flat.neg()
        for number, payload in enumerate(payloads):
            encoding.decode(payload, flat, add=number > 0)
        return rounding_error


class _ReadyPipeline(Pipeline):
    """A pipeline that keeps a receive posted for the next short message from each of the ``far`` nodes.

    gloo sends nothing until it has heard that the receiver is ready, which would take another trip.
    """

    def __init__(self, node: int, team: list[int], group: dist.ProcessGroup, first_tag: int, far: set[int]):
        super().__init__(node, team, [group], first_tag)
        self._far = far
        self._posted: dict[tuple[int, int], tuple[Pending, Tensor]] = {}
        """The receive that is posted ahead, and its buffer, by peer and tag."""

    def _post(self, call: Post, stage: Stage, peer: int, tensor: Tensor, tag: int) -> Pending | None:
        post = partial(super()._post, call, stage, peer)
        if peer not in self._far or not 0 < tensor.nbytes <= _SHORT_BYTES:
            return post(tensor, tag)
        # Short messages have tags of their own, since a long one would not fit the buffer that is posted.
        tag += TAGS
        if call is dist.isend:
            return post(tensor, tag)

        def post_receive() -> tuple[Pending, Tensor]:
            inbox = torch.empty(_SHORT_BYTES, dtype=torch.uint8, device="cpu")
            work = post(inbox, tag)
            assert work is not None
            return work, inbox

        work, inbox = self._posted.get((peer, tag)) or post_receive()
        self._posted[peer, tag] = post_receive()

        def receive() -> None:
            work.wait()
            tensor.copy_(inbox[: tensor.nbytes].view(tensor.dtype))

        return Receipt(receive)
