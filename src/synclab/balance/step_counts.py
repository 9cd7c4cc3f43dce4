"""Step counts by speed: each batch goes to the worker that would finish it first."""

import heapq
import math
from collections.abc import Callable, Iterator

from synclab.balance.speeds import Reports

REPORT_PERIOD = 4
_LONGEST_PERIOD = 64


class StepCounts:
    """All ranks deal alike, so dealing takes no message. A cluster's step has one slot for each rank."""

    def __init__(self, rank: int, workers: int) -> None:
        self._rank = rank
        self._plans: list[tuple[int, list[float]]] = [(0, [1.0] * workers)]

    @property
    def report_period(self) -> int:
        """Cluster steps between reports: enough that the slowest worker's batch holds up no other."""
        seconds = self._plans[-1][1]
        cluster_step = len(seconds) / math.fsum(1 / each for each in seconds)
        return min(max(REPORT_PERIOD, math.ceil(2 * max(seconds) / cluster_step)), _LONGEST_PERIOD)

    def consider(self, reports: Reports, first_step: int) -> None:
        if reports.complete:
            self._plans.append((first_step, (reports.slopes + reports.overheads).tolist()))

    def turns(self, steps: range, starts_round: Callable[[int], bool]) -> Iterator[int | None]:
        """This rank's slots in each step, then None."""
        self._plans = [(0, self._plans[-1][1])]
        return self._deal(steps, starts_round)

    def _deal(self, steps: range, starts_round: Callable[[int], bool]) -> Iterator[int | None]:
        seconds = self._plans[0][1]
        clocks = list(seconds)
        # Every rank trains in every epoch, so that all have metrics to reduce at its end.
        yield from (self._rank, None)
        for step in steps[1:]:
            while len(self._plans) > 1 and self._plans[1][0] <= step:
                del self._plans[0]
                earliest = min(clocks)
                pairs = zip(self._plans[0][1], seconds, strict=True)
                clocks = [(clocks[rank] - earliest) * new / old for rank, (new, old) in enumerate(pairs)]
                seconds = self._plans[0][1]
            if starts_round(step):
                clocks = [0.0] * len(seconds)
            queue = [(clock + seconds[rank], rank) for rank, clock in enumerate(clocks)]
            heapq.heapify(queue)
            for slot in range(len(seconds)):
                finish, rank = queue[0]
                clocks[rank] = finish
                heapq.heapreplace(queue, (finish + seconds[rank], rank))
                if rank == self._rank:
                    yield slot
            yield None
