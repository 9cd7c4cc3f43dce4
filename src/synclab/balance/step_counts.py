"""Balancing by the number of steps: each batch goes to the worker that would finish it first.

It serves model averaging with ``balance="steps"``, and leaves the batches as they are.
"""

import heapq
import math
from collections.abc import Callable, Iterator

from synclab.balance.speeds import Reports

REPORT_PERIOD = 4
"""The fewest steps of the cluster between two reports of the speeds."""
# The most steps between two reports, however slow the slowest worker is.
_LONGEST_PERIOD = 64


class StepCounts:
    """Deals the slots of the cluster's steps, of which each step has one for each rank, to the ranks.

    Every rank simulates all ranks' clocks from the same reports, so dealing takes no message.
    """

    def __init__(self, rank: int, workers: int) -> None:
        self._rank = rank
        self._plans: list[tuple[int, list[float]]] = [(0, [1.0] * workers)]
        """Each plan's first step, and every rank's seconds for a batch."""

    @property
    def report_period(self) -> int:
        """Cluster steps between reports: enough that the slowest worker's batch holds up no other."""
        seconds = self._plans[-1][1]
        cluster_step = len(seconds) / math.fsum(1 / batch_seconds for batch_seconds in seconds)
        return min(max(REPORT_PERIOD, math.ceil(2 * max(seconds) / cluster_step)), _LONGEST_PERIOD)

    def consider(self, reports: Reports, first_step: int) -> None:
        """Deal by the speeds in ``reports`` from ``first_step`` on, if all are known."""
        if reports.complete:
            self._plans.append((first_step, (reports.slopes + reports.overheads).tolist()))

    def turns(self, steps: range, starts_round: Callable[[int], bool]) -> Iterator[int | None]:
        """Yield this rank's slots in each of an epoch's ``steps``, with None after each step.

        ``starts_round`` tells the steps before which all ranks synchronise, which resets their clocks.
        """
        self._plans = [(0, self._plans[-1][1])]
        return self._deal(steps, starts_round)

    def _deal(self, steps: range, starts_round: Callable[[int], bool]) -> Iterator[int | None]:
        seconds = self._plans[0][1]
        busy_until = list(seconds)
        # Every rank trains in every epoch, so that all have metrics to reduce at its end.
        yield from (self._rank, None)
        for step in steps[1:]:
            while len(self._plans) > 1 and self._plans[1][0] <= step:
                # New speeds: rescale how far each rank is ahead of the earliest.
                del self._plans[0]
                earliest = min(busy_until)
                pairs = zip(self._plans[0][1], seconds, strict=True)
                busy_until = [
                    (busy_until[rank] - earliest) * new / old for rank, (new, old) in enumerate(pairs)
                ]
                seconds = self._plans[0][1]
            if starts_round(step):
                busy_until = [0.0] * len(seconds)
            queue = [(clock + seconds[rank], rank) for rank, clock in enumerate(busy_until)]
            heapq.heapify(queue)
            for slot in range(len(seconds)):
                finish, rank = queue[0]
                busy_until[rank] = finish
                heapq.heapreplace(queue, (finish + seconds[rank], rank))
                if rank == self._rank:
                    yield slot
            yield None
