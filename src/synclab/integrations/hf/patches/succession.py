"""In an elastic job: brings a new node's Trainer up to date, and lets a new leader act as process 0."""

import os
from dataclasses import asdict
from typing import Any

from synclab._checks import is_a
from synclab.core.algorithm import State
from synclab.core.records import active_run_id
from synclab.groups.base import ReplicaGroup
from synclab.net.values import plain_entries

_OF_THIS_PROCESS = "is_local_process_zero", "is_world_process_zero", "stateful_callbacks"


class Succession:
    """In a fixed job it does nothing."""

    def __init__(self, trainer: Any, group: ReplicaGroup) -> None:
        self._trainer = trainer
        self._group = group
        self._run: str | None = None
        """The leader's MLflow run, in which the next leader goes on."""
        self._knows_run = not group.admits_nodes
        if group.admits_nodes:
            group.on_leader = self._take_rank
            self._take_rank()

    def learn_run(self) -> None:
        """Before a step, on all ranks."""
        if not self._knows_run:
            self._knows_run = True
            self._run = self._group.broadcast(active_run_id(), self._group.leader)

    def progress(self) -> State:
        """For a node that joins."""
        trainer = self._trainer
        stateful = [each for each in trainer.callback_handler.callbacks if is_a(each, "ExportableState")]
        return {
            "state": {
                key: value for key, value in asdict(trainer.state).items() if key not in _OF_THIS_PROCESS
            },
            "loss": float(trainer._total_loss_scalar + trainer._tr_loss),
            "scheduler": plain_entries(trainer.lr_scheduler.state_dict()),
            "callbacks": {type(each).__name__: each.state()["attributes"] for each in stateful},
            "run": active_run_id() or self._run,
        }

    def take_up(self, progress: State) -> None:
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
        """Whatever the Trainer does on process 0 alone then happens on the leader."""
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
