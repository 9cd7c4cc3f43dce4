"""In an elastic job: brings a new node's Trainer up to date, and lets a new leader act as process 0."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import TYPE_CHECKING

from synclab._checks import is_a
from synclab.core.algorithm import State
from synclab.core.records import active_run_id
from synclab.groups.base import ReplicaGroup
from synclab.net.values import plain_entries

if TYPE_CHECKING:
    from transformers import Trainer

_PER_PROCESS_FIELDS = "is_local_process_zero", "is_world_process_zero", "stateful_callbacks"


class Succession:
    """Hands a Trainer's progress to nodes that join, and process 0's duties to a new leader.

    In a fixed job it does nothing.
    """

    def __init__(self, trainer: Trainer, group: ReplicaGroup) -> None:
        self._trainer = trainer
        self._group = group
        self._run: str | None = None
        """The leader's MLflow run, in which the next leader goes on."""
        self._knows_run = not group.admits_nodes
        if group.admits_nodes:
            group.on_leader = self._take_rank
            self._take_rank()

    def learn_run(self) -> None:
        """Learn the leader's MLflow run, once. All ranks call this before a step."""
        if not self._knows_run:
            self._knows_run = True
            self._run = self._group.broadcast(active_run_id(), self._group.leader)

    def progress(self) -> State:
        """The Trainer's state, scheduler and callbacks, for a node that joins."""
        trainer = self._trainer
        stateful = [
            callback for callback in trainer.callback_handler.callbacks if is_a(callback, "ExportableState")
        ]
        return {
            "state": {
                key: value for key, value in asdict(trainer.state).items() if key not in _PER_PROCESS_FIELDS
            },
            "loss": float(trainer._total_loss_scalar + trainer._tr_loss),
            "scheduler": plain_entries(trainer.lr_scheduler.state_dict()),
            "callbacks": {type(callback).__name__: callback.state()["attributes"] for callback in stateful},
            "run": active_run_id() or self._run,
        }

    def take_up(self, progress: State) -> None:
        """Take over another Trainer's ``progress``."""
        trainer = self._trainer
        self._run = progress["run"]
        self._knows_run = True
        vars(trainer.state).update(progress["state"])
        trainer.lr_scheduler.load_state_dict(trainer.lr_scheduler.state_dict() | progress["scheduler"])
        for callback in trainer.callback_handler.callbacks:
            vars(callback).update(progress["callbacks"].get(type(callback).__name__, {}))
        trainer._total_loss_scalar = progress["loss"]
        trainer._globalstep_last_logged = trainer.state.global_step
        trainer._tr_loss.zero_()

    def _take_rank(self) -> None:
        """Show the leader to its Trainer as process 0, so that it logs and saves."""
        trainer = self._trainer
        rank = self._group.shown_rank
        takes_over = rank == 0 and trainer.args.process_index > 0
        trainer.args.distributed_state.process_index = rank
        trainer.state.is_world_process_zero = rank == 0
        if not takes_over:
            return
        if self._run is not None:
            os.environ["MLFLOW_RUN_ID"] = self._run
        for callback in trainer.callback_handler.callbacks:
            if is_a(callback, "ProgressCallback") and callback.training_bar is None:
                callback.on_train_begin(trainer.args, trainer.state, trainer.control)
            # Most trackers set themselves up again at their next log.
            if hasattr(callback, "_initialized"):
                callback._initialized = False
