"""Every use of a private Lightning or PyTorch name. tests/test_upstream.py fails when one changes."""

import copy
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial, wraps
from importlib import import_module
from types import FrameType
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


def end_lockstep(trainer: Any, on_sigterm: Callable[[], None] | None = None) -> None:
    """Stop the SIGTERM broadcast that Lightning makes before every batch.

    Its signal handler broadcasts too, and would now pair with the wrong collective. The replacement
    passes the signal to the launcher's children. Then it calls ``on_sigterm``, or else ``stop_for_sigterm``.
    """
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = _do_nothing
    react = on_sigterm or partial(stop_for_sigterm, trainer)
    trainer._signal_connector._sigterm_notifier_fn = partial(_note_sigterm, trainer, react)


def stop_for_sigterm(trainer: Any) -> None:
    """Make this rank stop after its current batch."""
    trainer._signal_connector.received_sigterm = True


def defer_requeue(trainer: Any, on_signal: Callable[[], None]) -> Callable[[], None]:
    """Replace the handler of SLURM's requeue signal, which would save in the middle of a step.

    Returns what it does: all ranks save a checkpoint, and rank 0 asks SLURM to requeue the job.
    """
    connector = trainer._signal_connector
    connector._slurm_sigusr_handler_fn = partial(_without_arguments, on_signal)
    signum = getattr(trainer._accelerator_connector.cluster_environment, "requeue_signal", None)
    return partial(type(connector)._slurm_sigusr_handler_fn, connector, signum, None)


def restore_signal_handling(trainer: Any) -> None:
    """After ``fit``, a signal acts on its own rank again, and at once."""
    vars(trainer._signal_connector).pop("_slurm_sigusr_handler_fn", None)
    end_lockstep(trainer)


def look_further_for_last(package: str, find: Callable[[Any], str | None]) -> None:
    """Where ``ckpt_path="last"`` finds nothing, ask ``find(trainer)``. No strategy's hook runs so early."""
    connectors = import_module(f"{package}.trainer.connectors.checkpoint_connector")
    original = inspect.unwrap(connectors._CheckpointConnector._parse_ckpt_path)

    @wraps(original)
    def parse(connector: Any, state_fn: Any, ckpt_path: Any, *args: Any, **kwargs: Any) -> Any:
        found = find(connector.trainer) if ckpt_path == "last" else None
        if found is None:
            return original(connector, state_fn, ckpt_path, *args, **kwargs)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*no last checkpoint available")
            return original(connector, state_fn, ckpt_path, *args, **kwargs) or found

    connectors._CheckpointConnector._parse_ckpt_path = parse


def current_frame(thread: int) -> FrameType | None:
    return sys._current_frames().get(thread)


def _without_arguments(call: Callable[[], None], *_: Any) -> None:
    call()


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


def _note_sigterm(trainer: Any, react: Callable[[], None], signum: int, _frame: object) -> None:
    if not trainer.received_sigterm and trainer.strategy.launcher is not None:
        trainer.strategy.launcher.kill(signum)
    react()


def detach_reducer(wrapper: DistributedDataParallel) -> None:
    """Make a DDP wrapper stop reacting to gradients, so that another can take its place."""
    wrapper._remove_autograd_hooks()


def names_ddp_ignores(module: nn.Module) -> set[str]:
    return set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))


def with_batch_sampler(loader: DataLoader[Any], batch_sampler: Iterable[list[Any]]) -> DataLoader[Any]:
    """A copy that keeps the loader's class and settings. Its own setter refuses a new batch sampler."""
    twin = copy.copy(loader)
    vars(twin).update(batch_sampler=batch_sampler, in_order=True, _iterator=None)
    return twin


def before_each_epoch(trainer: Any, call: Callable[[int], None]) -> None:
    """Call with the first batch's index, after all hooks, also where training resumes in mid-epoch."""
    loop = trainer.fit_loop.epoch_loop

    def on_run_start(fetcher: Any) -> None:
        call(loop.batch_idx + 1)
        type(loop).on_run_start(loop, fetcher)

    loop.on_run_start = on_run_start


def before_resuming(trainer: Any, choose: Callable[[Any], Any]) -> None:
    """Let ``choose`` replace the checkpoint's path. It is also called, with None, where there is none."""
    connector = trainer._checkpoint_connector
    connector.resume_start = partial(_resume_start, connector, choose)


def _resume_start(connector: Any, choose: Callable[[Any], Any], path: Any = None, **options: Any) -> None:
    type(connector).resume_start(connector, choose(path), **options)


def checkpoint_interval(saver: Any) -> timedelta | None:
    interval: timedelta | None = saver._train_time_interval
    return interval


def averaged_model(callback: Any) -> nn.Module | None:
    """What a WeightAveraging or StochasticWeightAveraging callback has gathered so far."""
    model: nn.Module | None = callback._average_model
    return model


class _OneBatch:
    """Stands in for Lightning's data fetcher."""

    def __init__(self, batch: Any, *, done: bool) -> None:
        self._batch, self.done = batch, done

    def __next__(self) -> tuple[Any, int, int]:
        return self._batch, 0, 0


class _NoBatch(Exception):
    """Stands in for the fetcher to learn whether Lightning would fetch."""

    def __next__(self) -> None:
        raise self


class ClusterLoop:
    """Makes Lightning's loop count the cluster's batches, in each of which this rank runs any number.

    Lightning's counters are then the same on all ranks, and so is all that it decides from them:
    validation, checkpoints, schedules and the end.
    """

    def __init__(self, trainer: Any, begin_epoch: Callable[[int], None], advance: Callable[[int], None]):
        self._trainer, self._loop = trainer, trainer.fit_loop.epoch_loop
        self._begin_epoch, self._advance = begin_epoch, advance
        self._loop.on_run_start, self._loop.advance = self._on_run_start, self._on_advance
        self.fetcher: Any = None
        """Lightning's iterator over the training loaders. ``iter`` restarts it."""

    @property
    def may_stop(self) -> bool:
        return bool(self._trainer.fit_loop._can_stop_early)

    def after_each_epoch(self, call: Callable[[], None]) -> None:
        """Call after all the hooks of an epoch's end."""
        loop = self._trainer.fit_loop

        def on_advance_end() -> None:
            type(loop).on_advance_end(loop)
            call()

        loop.on_advance_end = on_advance_end

    def epoch_reductions(self) -> dict[str, Callable[[], object]]:
        """What was logged in training to be reduced over the ranks. Each keeps its result once called."""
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
        """Batches run in here leave no trace in the counters, the schedulers or the checkpoints."""
        loop, trainer = self._loop, self._trainer
        optimizer = loop.automatic_optimization.optim_progress.optimizer
        manual = loop.manual_optimization.optim_step_progress
        progresses = (loop.batch_progress, optimizer.step, optimizer.zero_grad, manual)
        saved = [(part, dict(vars(part))) for each in progresses for part in (each.total, each.current)]
        callbacks, savers = trainer.callbacks, trainer.checkpoint_callbacks
        trainer.callbacks = [each for each in callbacks if all(each is not saver for saver in savers)]
        loop.update_lr_schedulers = _do_nothing
        loop.batch_progress.increment_by(-rewind)
        try:
            yield
        finally:
            del loop.update_lr_schedulers
            trainer.callbacks = callbacks
            for part, values in saved:
                vars(part).update(values)

    def run_batch(self, batch: Any, *, last: bool) -> bool:
        """False if the module asked to skip the rest of the epoch."""
        try:
            type(self._loop).advance(self._loop, _OneBatch(batch, done=last))
        except StopIteration:
            return False
        return True

    @contextmanager
    def cluster_batch(self, *, stepped: bool, last: bool) -> Iterator[None]:
        """Count one batch. The block runs where the callbacks' ``on_train_batch_end`` would."""
        loop, progress = self._loop, self._loop.batch_progress
        progress.is_last_batch = last
        progress.increment_ready()
        progress.increment_started()
        if stepped:
            automatic = loop.automatic_optimization.optim_progress.optimizer.step
            manual = loop.manual_optimization.optim_step_progress
            steps = automatic if self._trainer.lightning_module.automatic_optimization else manual
            steps.increment_ready()
            steps.increment_completed()
        progress.increment_processed()
        loop.update_lr_schedulers("step", update_plateau_schedulers=False)
        if last:
            loop.update_lr_schedulers("epoch", update_plateau_schedulers=False)
        yield
        progress.increment_completed()

    def _on_run_start(self, fetcher: Any) -> None:
        self.fetcher = fetcher
        self._begin_epoch(self._loop.batch_idx + 1)

    def _on_advance(self, _fetcher: Any) -> None:
        if self._loop.restarting:
            try:
                # After a restart Lightning may have a validation to finish before the next batch.
                type(self._loop).advance(self._loop, _NoBatch())
                return
            except _NoBatch:
                self._loop.restarting = False
        self._advance(self._loop.batch_idx + 1)
