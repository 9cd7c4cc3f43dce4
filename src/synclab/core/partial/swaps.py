"""Reads the link's time from an exchange between exactly two sites, which swap their sums in one trip.

The site that begins later waits for less than the link takes, and the other for as much more. But no wait is
shorter than none, so the mean of the two waits is too long if one site is far ahead. The true time lies
between the shorter wait and the mean, so a swap counts as late only if it was late for both sites.
"""

from synclab.core.partial.budget import SLACK, Budget, Plan

# The share by which a swap is taken to be faster than planned, if its times allow that. Otherwise a link that
# has widened would never be noticed while one site is ahead.
_OPTIMISM = 0.005


class Swaps:
    """Turns the two sites' waits for each swap into a time for ``Budget.note_exchange``.

    Every rank must feed it the same waits in the same order. ``channels`` is the number of swaps that the
    route can carry at once.
    """

    def __init__(self, channels: int) -> None:
        self._channels = channels
        self._last: tuple[Plan, float] | None = None
        """The plan of the previous swap, and the mean wait for it."""

    def seconds(self, budget: Budget, plan: Plan, shorter_wait: float, mean_wait: float) -> float:
        """The time to report for a swap that ``budget`` has planned as ``plan``."""
        last = self._last
        self._last = plan, mean_wait
        if plan.may_stall:
            return mean_wait
        expected = budget.seconds(plan)
        if not plan.blocks:
            return min(max(expected, shorter_wait), mean_wait)
        if shorter_wait <= expected:
            hoped = expected - _OPTIMISM * (expected - budget.latency)
            return budget.seconds_to_report(plan, min(hoped, mean_wait), 0.0)
        # Both sites had to wait, perhaps in a queue. The time between two arrivals leaves that out.
        steps_in_flight = plan.lag + SLACK
        if last is None or self._channels == 1:
            # On a single channel, an exchange's clock starts only when the one before it has ended.
            since_last_arrival = 0.0
        elif mean_wait < steps_in_flight * budget.step:
            last_plan, last_wait = last
            since_last_arrival = last_plan.period * budget.step + mean_wait - last_wait
        else:
            # Once training waits for the link, a swap leaves whenever one arrives.
            since_last_arrival = mean_wait * plan.period / steps_in_flight
        return budget.seconds_to_report(plan, mean_wait, since_last_arrival)
