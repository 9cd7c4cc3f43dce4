"""Keeps a scheduler on the cluster's steps, while the loop steps it after each of this rank's own."""

import copy
from typing import Any

from synclab.integrations.aliases import Scheduler


class ClusterSchedule:
    """Undoes the scheduler's steps in this rank's turns, and repeats them once in each of the cluster's
    steps.

    A tick is one call of the scheduler's ``step``. Without a scheduler, this does nothing.
    """

    def __init__(self, scheduler: Scheduler | None) -> None:
        self._scheduler = scheduler
        self._ticks_in_step = 0
        self._pending_steps = 0

    def begin_step(self) -> None:
        """Remember the scheduler's state and the optimiser's rates."""
        if self._scheduler is None:
            return
        groups = self._scheduler.optimizer.param_groups
        self._state = copy.deepcopy(self._scheduler.state_dict())
        self._rates = [
            copy.deepcopy({key: group[key] for key in group if key != "params"}) for group in groups
        ]

    def undo_turn(self) -> None:
        """Put back what ``begin_step`` remembered, and note how often the loop ticked."""
        if self._scheduler is None:
            return
        ticks = _ticks(self._scheduler.state_dict()) - _ticks(self._state)
        if ticks:
            self._ticks_in_step = max(self._ticks_in_step, ticks)
            self._scheduler.load_state_dict(copy.deepcopy(self._state))
            for group, rates in zip(self._scheduler.optimizer.param_groups, self._rates, strict=False):
                group.update(copy.deepcopy(rates))

    def end_step(self) -> None:
        """Tick for the cluster's step.

        A scheduler that never ticks in a turn goes by epochs, and is left alone.
        """
        self._pending_steps += 1
        if self._scheduler is not None and self._ticks_in_step:
            for _ in range(self._pending_steps * self._ticks_in_step):
                self._scheduler.step()
            self._pending_steps = 0


def _ticks(state: dict[str, Any]) -> int:
    """The ticks in a scheduler's state.

    A ``ChainedScheduler`` has no count of its own, so take its first's.
    """
    return int(state["last_epoch"]) if "last_epoch" in state else _ticks(state["_schedulers"][0])
