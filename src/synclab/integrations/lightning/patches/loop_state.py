"""Copies a running Trainer's progress to a node that joins an elastic job, and changes who logs and saves."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from synclab.integrations.lightning.packages import package_of
from synclab.integrations.lightning.patches import DataFetcher, callbacks_of
from synclab.net.values import plain_entries

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

# The attributes, beside its state_dict, from which a checkpoint callback decides whether to save.
_CHECKPOINT_CALLBACK_FIELDS = "dirpath", "_last_global_step_saved", "_last_checkpoint_saved"


class LoopState:
    """A running Trainer's progress, which a node that joins an elastic job takes over from the leader."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._rank = -1
        self._auto_versioned_loggers = [
            logger for logger in trainer.loggers if getattr(logger, "_version", "") is None
        ]

    def state(self) -> dict[str, Any]:
        """The counters, schedulers, callbacks and metrics, as tensors and plain values."""
        trainer = self._trainer
        return {
            "progress": [progress.state_dict() for progress in self._progresses],
            "stepped": trainer.fit_loop.epoch_loop._batches_that_stepped,
            "schedulers": [
                plain_entries(config.scheduler.state_dict()) for config in trainer.lr_scheduler_configs
            ],
            "callbacks": {
                callback.state_key: plain_entries(callback.state_dict()) for callback in callbacks_of(trainer)
            },
            "savers": [
                {key: getattr(saver, key, None) for key in _CHECKPOINT_CALLBACK_FIELDS}
                for saver in trainer.checkpoint_callbacks
            ],
            "metrics": trainer.callback_metrics,
            "runs": self.runs(),
        }

    def runs(self) -> list[str | None]:
        """Each logger's MLflow run ID, or None, so that the next leader logs to the same runs."""
        return [getattr(logger, "_run_id", None) for logger in self._trainer.loggers]

    def set_runs(self, runs: list[str | None]) -> None:
        for logger, run in zip(self._trainer.loggers, runs, strict=False):
            if run is not None:
                logger._run_id = run  # type: ignore[attr-defined]

    def move_to(self, state: dict[str, Any], fetcher: DataFetcher) -> None:
        """Take over another Trainer's ``state``, just before a step's first batch is fetched."""
        trainer = self._trainer
        loop = self._trainer.fit_loop
        epoch = self._trainer.current_epoch
        for progress, saved in zip(self._progresses, state["progress"], strict=True):
            progress.load_state_dict(saved)
        loop.epoch_loop._batches_that_stepped = state["stepped"]
        loop.restarting = False
        iter(fetcher)
        fetcher.fetched = loop.batch_idx + 1
        if trainer.current_epoch != epoch:
            call = import_module(f"{package_of(type(trainer))}.trainer.call")
            call._call_callback_hooks(trainer, "on_train_epoch_start")
            call._call_lightning_module_hook(trainer, "on_train_epoch_start")
        for config, saved in zip(trainer.lr_scheduler_configs, state["schedulers"], strict=True):
            config.scheduler.load_state_dict(config.scheduler.state_dict() | saved)
        for saver, saved in zip(trainer.checkpoint_callbacks, state["savers"], strict=True):
            vars(saver).update(saved)
        for callback in callbacks_of(trainer):
            if saved := state["callbacks"].get(callback.state_key):
                callback.load_state_dict(callback.state_dict() | saved)
        trainer.callback_metrics.update(state["metrics"])
        self.set_runs(state["runs"])

    def set_shown_rank(self, rank: int) -> None:
        """Make Lightning take this process for ``rank``. The leader is shown as 0, and so logs and saves."""
        if rank == self._rank:
            return
        if rank == 0 and self._rank > 0:
            for logger in self._auto_versioned_loggers:
                # Take a new version, since a CSV logger would delete the file of the last leader.
                logger._version = None  # type: ignore[attr-defined]
        self._rank = rank
        strategy: Any = self._trainer.strategy
        strategy.cluster_environment.global_rank = partial(int, rank)
        strategy.set_world_ranks()

    @property
    def _progresses(self) -> list[Any]:
        loop = self._trainer.fit_loop.epoch_loop
        steps = loop.automatic_optimization.optim_progress, loop.manual_optimization.optim_step_progress
        return [self._trainer.fit_loop.epoch_progress, loop.batch_progress, loop.scheduler_progress, *steps]
