"""Tells ``Auto`` when to choose an algorithm, and when to report to the user."""

import math
import time
from collections.abc import Callable

import numpy as np

from synclab.balance.solver import Floats
from synclab.core.partial.budget import Budget, Plan
from synclab.core.partial.observations import Observations
from synclab.groups.base import ReplicaGroup

# Timing ends at the first of these steps by which _ENOUGH_SECONDS have passed, or else at the last.
_STEPS_TO_END_TIMING = (2, 3, 6, 12)
_ENOUGH_SECONDS = 0.45
# Under gradient sync, the ranks compare their step times once in this many steps.
_COMPARISON_PERIOD = 8
# Steps that take this many times as long as they used to call for a new choice.
_SLOWER = 1.25
# The link is idle if the whole model in 8 bits takes under this share of an exchange's steps.
_IDLE_SHARE = 0.15
# The idle steps in a row after which exact exchanges are considered again, and the factor on that each time.
_FIRST_IDLE_PATIENCE = 32
_PATIENCE_GROWTH = 4
# The factors by which ``every`` must change, or the bound on the loss rise or fall, to be reported again.
_NEW_EVERY = 3.0
_HIGHER_BOUND = 1.5
_LOWER_BOUND = 3.0
# A change is reported once it has lasted this many steps.
_STEPS_BEFORE_REPORT = 16
# The first report is considered after this many steps of partial averaging.
_FIRST_BOUND_STEPS = 32


class Watch:
    """Follows step times and partial averaging's plans. All ranks call it alike, and get the same answers."""

    def __init__(self, group: ReplicaGroup) -> None:
        self._group = group
        self._steps = 0
        self._idle_patience = _FIRST_IDLE_PATIENCE
        self._began = time.monotonic()
        self._last_step_end = self._began
        self._pending_gather: Callable[[], Floats] | None = None
        self.shortest_step_seconds = math.inf
        self.begin(first=True)

    def begin(self, *, first: bool) -> None:
        """Start watching a new choice.

        A ``first`` choice rests on a few steps, or on a checkpoint. So its best step time starts at 0, which
        makes ``has_slowed`` ask for one second look.
        """
        self.close()
        self._best_step_seconds = 0.0 if first else math.inf
        self._reported: tuple[float, float, bool] | None = None
        """The ``every``, the bound on the loss and ``is_slowed`` of the last report."""
        self._idle_steps = 0
        self._unusual_steps = 0

    def restart(self) -> None:
        """Reset the counters after the view has changed, so that old and new ranks count alike."""
        self._steps = 0
        self._idle_patience = _FIRST_IDLE_PATIENCE
        self._idle_steps = 0
        self._best_step_seconds = math.inf
        self.shortest_step_seconds = math.inf
        self._began = time.monotonic()
        self._last_step_end = self._began

    def close(self) -> None:
        """Wait for the gather of step times, if one is under way."""
        if self._pending_gather is not None:
            self._pending_gather()
        self._pending_gather = None

    def count_step(self) -> None:
        now = time.monotonic()
        self.shortest_step_seconds = min(self.shortest_step_seconds, now - self._last_step_end)
        self._last_step_end = now
        self._steps += 1

    def has_measured(self) -> bool:
        """Whether the first steps have been timed for long enough to make the first choice."""
        if self._steps not in _STEPS_TO_END_TIMING:
            return False
        seconds = max(self._group.gather(time.monotonic() - self._began))
        return bool(seconds >= _ENOUGH_SECONDS or self._steps == _STEPS_TO_END_TIMING[-1])

    def has_slowed(self) -> bool:
        """Whether even the shortest of the last steps took clearly longer than steps used to."""
        if self._steps % _COMPARISON_PERIOD == 0:
            self._pending_gather = self._group.start_gather(np.array([self.shortest_step_seconds]))
            self.shortest_step_seconds = math.inf
        elif self._pending_gather is not None:
            seconds = float(self._pending_gather().max())
            self._pending_gather = None
            self._best_step_seconds = min(self._best_step_seconds, seconds)
            return seconds > _SLOWER * self._best_step_seconds
        return False

    def is_link_idle(self, budget: Budget, plan: Plan) -> bool:
        """Whether partial averaging has long left the link idle. Each yes makes the next take longer."""
        idle = budget.seconds(Plan(budget.blocks, 8, every=1)) < _IDLE_SHARE * plan.lag * budget.step
        self._idle_steps = self._idle_steps + 1 if idle else 0
        if self._idle_steps < self._idle_patience:
            return False
        self._idle_patience *= _PATIENCE_GROWTH
        return True

    def should_report(self, plan: Plan, observed: Observations) -> bool:
        """Whether ``every``, the bound on the loss or the pace has long differed from the last report."""
        if self._reported is None:
            is_unusual = observed.steps >= _FIRST_BOUND_STEPS
        else:
            every, bound, was_slowed = self._reported
            is_unusual = (
                not every / _NEW_EVERY < plan.every < every * _NEW_EVERY
                or not bound / _LOWER_BOUND <= observed.loss_bound <= bound * _HIGHER_BOUND
                or observed.is_slowed != was_slowed
            )
        self._unusual_steps = self._unusual_steps + 1 if is_unusual else 0
        if self._unusual_steps < _STEPS_BEFORE_REPORT:
            return False
        self._reported = plan.every, observed.loss_bound, observed.is_slowed
        self._unusual_steps = 0
        return True
