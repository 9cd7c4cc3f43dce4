"""Partial averaging inside a site, a set of nodes with fast links to each other.

It keeps a site's replicas together between the rare exchanges that cross to the other sites.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from synclab.core.partial.blocks import Fragment
from synclab.core.partial.boost import Boost
from synclab.core.partial.budget import SLACK, Budget
from synclab.core.partial.exchange import Exchange
from synclab.core.partial.report import Report
from synclab.core.partial.schedule import Schedule
from synclab.core.partial.theta import Theta
from synclab.core.partial.weights import Weights
from synclab.groups.base import ReplicaGroup
from synclab.groups.sites import Links, Site
from synclab.routes import Route

# Mixing gets at least this share of the memory for exchanges, whatever those between sites take.
_LEAST_ROOM_SHARE = 0.25


class Mixing:
    """Moves each replica of a site to the site's weighted mean, as often as the site's own links allow.

    It is partial averaging that leaves θ alone:

        q = Q(x + r − θ),    and on arrival    x ← x + Σ w q / Σ w − q.

    That keeps the weighted mean of the replicas as it is. With ``boosts``, the site runs the whole rule with
    a θ of its own, so that the boost need not wait for the slow links. The other sites see such a boost as
    more of this site's progress.

    None of its state is saved, and it starts afresh whenever the members change. Each wait for its link is
    wrapped in ``while_waiting()``.
    """

    def __init__(
        self,
        route: Route,
        group: ReplicaGroup,
        site: Site,
        weights: Weights,
        while_waiting: Callable[[], AbstractContextManager[None]],
        *,
        boosts: bool,
    ) -> None:
        assert site.inside is not None
        budget = Budget.of_link(route, site.nodes, len(route.channels(group.device)), *site.inside)
        workers = sum(rank in site.ranks for rank in group.job_ranks) * group.copies // group.size
        self.schedule = Schedule(route, group, budget, None, bits_for(boosts=boosts), site_workers=workers)
        self.schedule.restart(weights.blocks)
        self._weights = weights
        self._while_waiting = while_waiting
        self._site = _SiteBoost(weights) if boosts else None

    def end_step(self, between_sites: Schedule) -> None:
        """Count a step, and receive what is due. ``between_sites`` tells the step time and free memory."""
        budget = self.schedule.budget
        outer = between_sites.budget
        budget.step_seconds = budget.step_seconds or list(outer.step_seconds)
        plan = between_sites.plan
        in_flight = (plan.lag + SLACK) / plan.every
        budget.room = max(outer.room - in_flight, _LEAST_ROOM_SHARE * outer.room)
        self.schedule.end_step()
        self.receive(self.schedule.steps)
        self.schedule.summaries(may_slow=False)

    def receive(self, step: float, *, early: bool = False) -> None:
        """Wait for the exchanges that are due by ``step``, and queue their corrections to the weights."""
        with self._while_waiting():
            for exchange in self.schedule.arrivals(step, early=early):
                self._weights.receive(exchange, None if self._site is None else self._site.theta)

    def follow(self, between_sites: Exchange) -> None:
        """Note the corrections of an exchange among all replicas, which are no progress of the site's own."""
        if self._site is not None:
            self._site.follow(between_sites)

    def receive_in_update(self) -> None:
        """Receive what is due, or has arrived, by the optimiser's step."""
        self.receive(self.schedule.steps + 1, early=self.schedule.may_overrun)

    def depart(self) -> Fragment | None:
        """The fragment to ``send`` after this step, if any. The weights must be corrected in between."""
        schedule = self.schedule
        fragment = schedule.depart()
        if fragment is not None:
            self.receive(schedule.step_that_frees(fragment))
        return fragment

    def send(self, fragment: Fragment, share: float) -> None:
        """Start the exchange of ``fragment``. Its report has only the times that the schedule adds."""
        zero = torch.zeros((), dtype=fragment.blocks.dtype, device=fragment.blocks.device)
        report = Report(drift_loss=zero, has_jumped=zero, overwrites=False)
        weights = self._weights
        site = self._site
        if site is None:
            self.schedule.send(fragment, weights, share, report, weights.theta, boost=None)
        else:
            is_progress = site.take_flags(fragment)
            self.schedule.send(fragment, weights, share, report, site.theta, site.boost, is_progress)

    def close(self) -> None:
        """Stop the threads, and drop the results of the exchanges in flight."""
        self.schedule.close()
        if self._site is not None:
            self._site.theta.close()


class _SiteBoost:
    """A site's own θ and boost, which are the same on all of its replicas.

    An exchange between sites corrects each replica a little differently, so the site's θ cannot follow it.
    The next mixing of those blocks finds the correction in their mean, and the boost leaves that mean out.
    """

    def __init__(self, weights: Weights) -> None:
        self.theta = Theta(weights.blocks, weights.theta.of)
        self.boost = Boost(weights.blocks)
        self._is_progress = torch.zeros(
            weights.blocks.count, 1, dtype=torch.bool, device=weights.blocks.device
        )
        """For each block: whether its distance from the site's θ comes from the site's own steps alone."""

    def follow(self, between_sites: Exchange) -> None:
        self.theta.add_boosts(between_sites.boosts)
        self._set_flags(between_sites.fragment, False)

    def take_flags(self, fragment: Fragment) -> Tensor:
        """The ``is_progress`` of a mixing that leaves now, and so brings the site's θ up to date."""
        flags = [self._is_progress[span] for _, span in fragment.spans(fragment.count)]
        taken = torch.cat([self._is_progress[:0], *flags])
        self._set_flags(fragment, True)
        return taken

    def _set_flags(self, fragment: Fragment, value: bool) -> None:
        for _, span in fragment.spans(fragment.count):
            self._is_progress[span].fill_(value)


def site_boosts(*, accelerate: bool, own_data: bool) -> bool:
    """Whether a site has a θ and a boost of its own. With own data, that would favour the site's data."""
    return accelerate and not own_data


def bits_for(*, boosts: bool) -> int:
    """The bits for each value. Without a θ of its own, a site sends far longer distances."""
    return 4 if boosts else 8


def share_of_drift_left(links: Links, age: float) -> float:
    """The share of the replicas' squared drift that mixing leaves for an exchange between sites to find.

    M replicas that move at random have M − 1 degrees of freedom. Mixing in K sites leaves K − 1 of them
    alone. Of the others it leaves about the last step's move, out of the ``age`` steps that an exchange sums
    up.
    """
    replicas = sum(site.nodes for site in links.sites)
    sites = len(links.sites)
    return (sites - 1 + (replicas - sites) / max(age, 1)) / (replicas - 1)
