"""Keeps the replicas of one site together, between the rare exchanges that cross to the other sites."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch

from synclab.core.partial.blocks import Fragment
from synclab.core.partial.budget import SLACK, Budget
from synclab.core.partial.report import Report
from synclab.core.partial.schedule import Schedule
from synclab.core.partial.weights import Weights
from synclab.groups.base import ReplicaGroup
from synclab.groups.sites import Links, Site
from synclab.routes import Route

BITS = 8
"""What is rounded is the distance from θ, which is many times the drift that is to be removed."""
_LEAST_ROOM_SHARE = 0.25


class Mixing:
    """Moves each replica of a site to the site's weighted mean, as often as the site's own links allow.

    It is partial averaging that leaves θ alone:

        q = Q(x + r − θ),    and on arrival    x ← x + Σ w q / Σ w − q.

    That keeps the weighted mean of the replicas as it is. So it has no state to save, and may start afresh
    whenever the members change. It waits for its link inside ``waiting``.
    """

    def __init__(
        self,
        route: Route,
        group: ReplicaGroup,
        site: Site,
        weights: Weights,
        waiting: Callable[[], AbstractContextManager[None]],
    ) -> None:
        assert site.inside is not None
        budget = Budget.of_link(route, site.nodes, len(route.channels(group.device)), *site.inside)
        workers = sum(rank in site.ranks for rank in group.job_ranks) * group.copies // group.size
        self.schedule = Schedule(route, group, budget, None, BITS, site_workers=workers)
        self.schedule.restart(weights.blocks)
        self._weights = weights
        self._waiting = waiting

    def end_step(self, between_sites: Schedule) -> None:
        """Take up what is due. The exchanges ``between_sites`` tell a step's time, and the memory left."""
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
        """Take up what is due by that step of the ``schedule``, for the weights' next ``correct``."""
        with self._waiting():
            for exchange in self.schedule.arrivals(step, early=early):
                assert exchange.shift is not None
                self._weights.waiting += exchange.fragment.changes(exchange.shift)

    def receive_in_update(self) -> None:
        """Take up what has arrived by the optimiser's step."""
        self.receive(self.schedule.steps + 1, early=self.schedule.is_patient)

    def depart(self) -> Fragment | None:
        """The fragment to ``send`` after this step, if any. The weights must be corrected in between."""
        schedule = self.schedule
        if (fragment := schedule.depart()) is not None:
            self.receive(schedule.last_in_the_way(fragment) + schedule.is_patient * SLACK)
        return fragment

    def send(self, fragment: Fragment, weight: float) -> None:
        """Of its report only the times count, which the schedule adds."""
        zero = torch.zeros((), dtype=fragment.blocks.dtype, device=fragment.blocks.device)
        report = Report(drift_loss=zero, has_jumped=zero, overwrites=False)
        self.schedule.send(fragment, self._weights, weight, report)

    def close(self) -> None:
        """What is on its way is dropped."""
        self.schedule.settle()
        self.schedule.close()


def share_of_drift_left(links: Links, age: float) -> float:
    """Of the squared drift that an exchange between sites would find, the share that mixing has left.

    Of M replicas that move at random in K sites, mixing leaves K − 1 of the M − 1 parts of their variance.
    Of the other parts it leaves about the last step's, in the ``age`` steps that an exchange sums up.
    """
    replicas = sum(site.nodes for site in links.sites)
    sites = len(links.sites)
    return (sites - 1 + (replicas - sites) / max(age, 1)) / (replicas - 1)
