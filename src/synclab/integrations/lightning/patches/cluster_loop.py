"""Drives Lightning's training loop by hand, for the algorithms under which ranks take unequal steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from synclab._upstream import shadowed
from synclab.integrations.aliases import Batch
from synclab.integrations.lightning.patches import DataFetcher, callbacks_of, do_nothing

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class _OneBatch:
    """A stand-in for Lightning's data fetcher that gives one batch."""

    def __init__(self, batch: Batch, *, done: bool) -> None:
        self._batch = batch
        self.done = done

    def __next__(self) -> tuple[Any, int, int]:
        return self._batch, 0, 0


class ClusterLoop:
    """Makes Lightning count the cluster's batches, while ranks take unequal numbers of steps.

    In each of the cluster's batches, this rank may train on none, one or several. Lightning's counters stay
    the same on all ranks, and so does all that it decides from them: validation, checkpoints, schedules and
    the end.
    """

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._loop = trainer.fit_loop.epoch_loop
        self.own_steps = 0
        """By how much the last ``own_step`` would have raised ``global_step``."""

    @property
    def may_stop(self) -> bool:
        """Whether ``min_epochs`` and ``min_steps`` allow an early stop."""
        return bool(self._trainer.fit_loop._can_stop_early)

    def epoch_reductions(self) -> dict[str, Callable[[], object]]:
        """For each training log that is reduced over the ranks, a call that reduces and caches it."""
        return {
            key: metric.compute
            for key, metric in self._loop._results.valid_items()
            if metric.meta.on_epoch and (metric.meta.sync.should or not metric.is_tensor)
        }

    def log_latest(self) -> None:
        """Give the loggers the last batch's values, if this is a step at which they are due."""
        self._trainer._logger_connector.update_train_step_metrics()

    @contextmanager
    def own_step(self, rewind: int) -> Iterator[None]:
        """A context for one of this rank's own steps, which leaves counters, schedulers and checkpoints
        alone.

        ``rewind`` sets the batch counter back meanwhile, to the first of the step's accumulated batches.
        """
        loop = self._loop
        trainer = self._trainer
        optimizer = loop.automatic_optimization.optim_progress.optimizer
        manual = loop.manual_optimization.optim_step_progress
        progresses = (loop.batch_progress, optimizer.step, optimizer.zero_grad, manual)
        saved = []
        for progress in progresses:
            for part in (progress.total, progress.current):
                saved.append((part, dict(vars(part))))
        saver_ids = {id(saver) for saver in trainer.checkpoint_callbacks}
        others = [callback for callback in callbacks_of(trainer) if id(callback) not in saver_ids]
        loop.batch_progress.increment_by(-rewind)
        before = trainer.global_step
        try:
            with shadowed(trainer, callbacks=others), shadowed(loop, update_lr_schedulers=do_nothing):
                yield
            self.own_steps = trainer.global_step - before
        finally:
            for part, values in saved:
                vars(part).update(values)

    def run_batch(self, batch: Batch, *, last: bool) -> bool:
        """Train on one batch through Lightning's loop.

        False if the module asked to skip the rest of the epoch.
        """
        fetcher: DataFetcher = _OneBatch(batch, done=last)
        try:
            type(self._loop).advance(self._loop, fetcher)
        except StopIteration:
            return False
        return True

    @contextmanager
    def cluster_batch(self, *, steps: int, last: bool) -> Iterator[None]:
        """Count one of the cluster's batches, with ``steps`` optimiser steps, and step the schedulers.

        The block runs where the callbacks' ``on_train_batch_end`` would.
        """
        loop = self._loop
        progress = self._loop.batch_progress
        progress.is_last_batch = last
        progress.increment_ready()
        progress.increment_started()
        automatic = loop.automatic_optimization.optim_progress.optimizer.step
        manual = loop.manual_optimization.optim_step_progress
        counter = automatic if self._trainer.lightning_module.automatic_optimization else manual
        for _ in range(steps):
            counter.increment_ready()
            counter.increment_completed()
        progress.increment_processed()
        loop.update_lr_schedulers("step", update_plateau_schedulers=False)
        if last:
            loop.update_lr_schedulers("epoch", update_plateau_schedulers=False)
        yield
        progress.increment_completed()
