"""Keeps a scheduler on the cluster's steps, while the loop steps it after each of this rank's own."""

import copy
from typing import Any


class ClusterSchedule:
    """It does nothing without a scheduler."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._ticks_in_step = self._owed = 0

    def begin_step(self) -> None:
        if self._scheduler is None:
            return
        groups = self._scheduler.optimizer.param_groups
        self._state = copy.deepcopy(self._scheduler.state_dict())
        self._rates = [copy.deepcopy({key: each[key] for key in each if key != "params"}) for each in groups]

    def undo_turn(self) -> None:
        if self._scheduler is not None and (
            ticks := _ticks(self._scheduler.state_dict()) - _ticks(self._state)
        ):
            self._ticks_in_step = max(self._ticks_in_step, ticks)
            self._scheduler.load_state_dict(copy.deepcopy(self._state))
            for group, rates in zip(self._scheduler.optimizer.param_groups, self._rates, strict=False):
                group.update(copy.deepcopy(rates))

    def end_step(self) -> None:
        """One that the loop steps once in an epoch has never ticked in a turn, and is left alone."""
        self._owed += 1
        if self._ticks_in_step:
            for _ in range(self._owed * self._ticks_in_step):
                self._scheduler.step()
            self._owed = 0


def _ticks(state: dict[str, Any]) -> int:
    """A ChainedScheduler has no count of its own."""
    return int(state["last_epoch"]) if "last_epoch" in state else _ticks(state["_schedulers"][0])
