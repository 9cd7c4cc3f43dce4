"""Tells when to choose: after the first steps, and when the link has changed. All ranks get one answer."""

import math
import time
from collections.abc import Callable

import numpy as np

from synclab.balance.solver import Floats
from synclab.core.partial.budget import Budget, Plan
from synclab.core.partial.observations import Observations
from synclab.groups.base import ReplicaGroup

# Measuring ends at the first of these steps by which it has taken long enough, or else at the last.
_CHANCES = (2, 3, 6, 12)
_ENOUGH_SECONDS = 0.45
_PERIOD = 8
_SLOWER = 1.25
# With no more than this share of a step for the whole model in 8 bits, exact exchanges may be cheap too.
_IDLE_SHARE = 0.15
_FIRST_PATIENCE = 32
# A figure is news once it has been this many times more or less than what was told, for this many steps.
_NEW_RHYTHM = 3.0
_HIGHER_BOUND = 1.5
_LOWER_BOUND = 3.0
_NEWS_STEPS = 16
_FIRST_BOUND_STEPS = 32


class Watch:
    def __init__(self, group: ReplicaGroup) -> None:
        self._group = group
        self._steps = 0
        self._patience = _FIRST_PATIENCE
        self._began = self._last = time.monotonic()
        self._in_flight: Callable[[], Floats] | None = None
        self._shortest = math.inf
        self.begin(first=True)

    def begin(self, *, first: bool) -> None:
        """With a new choice. A first one stands on a few steps, or on a checkpoint, and is checked once."""
        self.close()
        self._best = 0.0 if first else math.inf
        self._told: tuple[float, float, bool] | None = None
        self._idle_steps = 0
        self._unusual_steps = 0

    def restart(self) -> None:
        """For other ranks than before, all of which then count from here."""
        self._steps = 0
        self._patience = _FIRST_PATIENCE
        self._idle_steps = 0
        self._best = self._shortest = math.inf
        self._began = self._last = time.monotonic()

    def close(self) -> None:
        if self._in_flight is not None:
            self._in_flight()
        self._in_flight = None

    def count_step(self) -> None:
        before = self._last
        self._last = time.monotonic()
        self._steps, self._shortest = self._steps + 1, min(self._shortest, self._last - before)

    def has_measured(self) -> bool:
        if self._steps not in _CHANCES:
            return False
        seconds = max(self._group.gather(time.monotonic() - self._began))
        return bool(seconds >= _ENOUGH_SECONDS or self._steps == _CHANCES[-1])

    def has_slowed(self) -> bool:
        """Whether even the shortest of the last steps took clearly longer than steps used to."""
        if self._steps % _PERIOD == 0:
            self._in_flight = self._group.start_gather(np.array([self._shortest]))
            self._shortest = math.inf
        elif self._in_flight is not None:
            seconds = float(self._in_flight().max())
            self._in_flight = None
            self._best = min(self._best, seconds)
            return seconds > _SLOWER * self._best
        return False

    def has_room(self, budget: Budget, plan: Plan) -> bool:
        """Whether partial averaging has long left the link idle. Each time, it waits longer to say so."""
        idle = budget.seconds(Plan(budget.blocks, 8, every=1)) < _IDLE_SHARE * plan.lag * budget.step
        self._idle_steps = self._idle_steps + 1 if idle else 0
        if self._idle_steps < self._patience:
            return False
        self._patience *= 4
        return True

    def is_news(self, plan: Plan, seen: Observations) -> bool:
        """Whether the rhythm, the bound on the loss or the pace has long been unlike what was told."""
        if self._told is None:
            is_unusual = seen.steps >= _FIRST_BOUND_STEPS
        else:
            every, bound, was_slowed = self._told
            is_unusual = (
                not every / _NEW_RHYTHM < plan.every < every * _NEW_RHYTHM
                or not bound / _LOWER_BOUND <= seen.loss_bound <= bound * _HIGHER_BOUND
                or seen.is_slowed != was_slowed
            )
        self._unusual_steps = self._unusual_steps + 1 if is_unusual else 0
        if self._unusual_steps < _NEWS_STEPS:
            return False
        self._told = plan.every, seen.loss_bound, seen.is_slowed
        self._unusual_steps = 0
        return True
