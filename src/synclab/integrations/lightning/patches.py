"""Every change to Lightning's behaviour, and every use of its private names.

Each acts on one Trainer that has a synclab strategy. tests/test_upstream.py fails when a name changes.
"""

import math
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from fractions import Fraction
from functools import partial
from importlib import import_module
from typing import Any

import torch.distributed as dist
from torch import nn

from synclab._upstream import shadowed
from synclab.integrations.lightning.packages import package_of
from synclab.net.values import plain_entries

TESTED_VERSIONS = ("2.6",)
REFUSAL_OF_NONE = "Skipping the `training_step` by returning None"
# What a checkpoint callback decides from, beside its state_dict.
_OF_SAVERS = "dirpath", "_last_global_step_saved", "_last_checkpoint_saved"


def warn_if_untested(package: str) -> None:
    version = import_module(package).__version__
    if ".".join(version.split(".")[:2]) not in TESTED_VERSIONS:
        warnings.warn(
            f"synclab is tested with {package} {' to '.join(f'{each}.x' for each in TESTED_VERSIONS)}, and "
            f"this is {version}. It relies on Lightning's internals: if it fails, install that one.",
            stacklevel=3,
        )


class Patches(ExitStack):
    """Those of one ``fit``. Closing it undoes them."""

    def __init__(self, trainer: Any) -> None:
        super().__init__()
        self._trainer = trainer
        self._loop = trainer.fit_loop.epoch_loop

    def set(self, owner: Any, **attributes: Any) -> None:
        self.enter_context(shadowed(owner, **attributes))

    def end_lockstep(self, on_sigterm: Callable[[], None]) -> None:
        """Stop the SIGTERM broadcast before every batch, and that of the signal's handler."""
        trainer = self._trainer

        def handler(signum: int, _frame: object) -> None:
            if not trainer.received_sigterm and trainer.strategy.launcher is not None:
                trainer.strategy.launcher.kill(signum)
            on_sigterm()

        self.set(self._loop, _broadcast_sigterm_tensor=_do_nothing)
        self.set(trainer._signal_connector, _sigterm_notifier_fn=handler)

    def defer_requeue(self, on_signal: Callable[[], None]) -> Callable[[], None]:
        """Replace the handler of SLURM's requeue signal, which would save in the middle of a step.

        Returns what it does: all ranks save a checkpoint, and rank 0 asks SLURM to requeue the job.
        """
        connector = self._trainer._signal_connector
        signum = getattr(self._trainer._accelerator_connector.cluster_environment, "requeue_signal", None)
        requeue = partial(connector._slurm_sigusr_handler_fn, signum, None)
        self.set(connector, _slurm_sigusr_handler_fn=lambda *_: on_signal())
        return requeue

    def before_each_epoch(self, call: Callable[[Any], None], *, instead: bool) -> None:
        """Call with the data fetcher, after all hooks, also where training resumes in mid-epoch."""
        self.set(self._loop, on_run_start=call if instead else _both(call, self._loop.on_run_start))

    def allow_skipped_batches(self, is_allowed: Callable[[], bool]) -> None:
        """Let ``training_step`` return None, which Lightning refuses because DDP would wait for ever."""
        loop = self._loop.automatic_optimization
        own = loop._training_step

        def training_step(keywords: Any) -> Any:
            try:
                return own(keywords)
            except RuntimeError as error:
                if not (str(error).startswith(REFUSAL_OF_NONE) and is_allowed()):
                    raise
                return loop.output_result_cls.from_training_step_output(None)

        self.set(loop, _training_step=training_step)

    def before_each_fetch(self, call: Callable[[Any], None]) -> None:
        """Call with the data fetcher, before Lightning takes a training batch from it."""
        loop = self._loop
        own = loop.advance

        def advance(fetcher: Any) -> None:
            # After a restart Lightning may have a validation to finish first.
            may_validate = loop.restarting and loop._should_check_val_fx(fetcher)
            if may_validate and (loop.val_loop.restarted_mid_evaluation or loop.restarted_on_last):
                own(fetcher)
                return
            if may_validate:
                # It meets the other ranks, so it must come before any of them joins.
                loop.val_loop.increment_progress_to_evaluation_end()
                loop.restarting = False
            call(fetcher)
            own(fetcher)

        self.set(loop, advance=advance)

    def reduce_all_validation_logs(self, gather: Callable[[Any], list[Any]]) -> None:
        """As with ``sync_dist=True``, so that every rank's schedulers and callbacks see the same scores."""
        trainer = self._trainer
        own = trainer._logger_connector.on_epoch_end

        def reduce_logs() -> None:
            unsynced = {
                key: each
                for key, each in trainer._results.items()
                if each.is_tensor and each.meta.on_epoch and not each.has_reset and not each.meta.sync.should
            }
            for key in sorted(set.intersection(*gather(set(unsynced)))):
                result = unsynced[key]
                result.meta.sync.should = True
                result._computed = None
                result.compute()
                result.meta.sync.should = False

        def on_epoch_end() -> None:
            if trainer.validating:
                reduce_logs()
            own()

        self.set(trainer._logger_connector, on_epoch_end=on_epoch_end)

    def after_each_batch(self, call: Callable[[], None]) -> None:
        self.set(self._loop, on_advance_end=_both(self._loop.on_advance_end, lambda _fetcher: call()))

    def after_each_epoch(self, call: Callable[[], None]) -> None:
        self.set(self._trainer.fit_loop, on_advance_end=_both(self._trainer.fit_loop.on_advance_end, call))

    def instead_of_each_batch(self, call: Callable[[], None]) -> None:
        loop = self._loop

        def advance(_fetcher: Any) -> None:
            if loop.restarting:
                try:
                    # After a restart Lightning may have a validation to finish before the next batch.
                    type(loop).advance(loop, _NoBatch())
                    return
                except _NoBatch:
                    loop.restarting = False
            call()

        self.set(loop, advance=advance)


def stop_for_sigterm(trainer: Any) -> None:
    """Make this rank stop after its current batch."""
    trainer._signal_connector.received_sigterm = True


def look_further_for_last(launcher: Any, find: Callable[[Any], str | None]) -> None:
    """Where ``ckpt_path="last"`` finds nothing, ask ``find(trainer)``. Only the launcher runs so early."""
    launcher.launch = partial(_launch, launcher, find)


def _launch(launcher: Any, find: Any, *arguments: Any, trainer: Any, **keywords: Any) -> Any:
    connector = trainer._checkpoint_connector
    with shadowed(connector, _parse_ckpt_path=partial(_parse_ckpt_path, connector, find)):
        return type(launcher).launch(launcher, *arguments, trainer=trainer, **keywords)


def _parse_ckpt_path(connector: Any, find: Any, state_fn: Any, path: Any, **keywords: Any) -> Any:
    found = find(connector.trainer) if path == "last" else None
    with warnings.catch_warnings():
        if found:
            warnings.filterwarnings("ignore", ".*no last checkpoint available")
        return type(connector)._parse_ckpt_path(connector, state_fn, path, **keywords) or found


def before_resuming(trainer: Any, choose: Callable[[Any], Any]) -> None:
    """Let ``choose`` replace the checkpoint's path. It is also called, with None, where there is none."""
    connector = trainer._checkpoint_connector
    connector.resume_start = partial(_resume_start, connector, choose)


def _resume_start(connector: Any, choose: Callable[[Any], Any], path: Any = None, **options: Any) -> None:
    type(connector).resume_start(connector, choose(path), **options)


def while_data_is_prepared(trainer: Any, waiting: Callable[[], Any]) -> None:
    """Lightning would make a process group just to wait for ``prepare_data``. ``waiting`` is a context."""
    connector = trainer._data_connector
    connector.prepare_data = partial(_prepare_data, connector, waiting)


def _prepare_data(connector: Any, waiting: Callable[[], Any]) -> None:
    with shadowed(import_module(type(connector).__module__), _InfiniteBarrier=waiting):
        type(connector).prepare_data(connector)


def starting_on(store: dist.Store | None) -> Any:
    """Lightning has no argument for the store on which its process group starts."""
    return shadowed(dist, init_process_group=partial(dist.init_process_group, store=store))


def accept_unequal_nodes(environment: Any) -> None:
    environment.validate_settings = _do_nothing


def wrap_in_ddp(strategy: Any, module: nn.Module) -> Any:
    with shadowed(strategy, _ddp_kwargs=strategy._ddp_kwargs | {"init_sync": False}):
        return strategy._setup_model(module)


def instead_of_broadcasting(package: str, call: Callable[[nn.Module], None]) -> Any:
    """Before ``validate``, ``test`` and ``predict``, Lightning sends the whole model from rank 0."""
    return shadowed(import_module(f"{package}.strategies.ddp"), _sync_module_states=call)


def prepared(trainer: Any, batch: Any) -> Any:
    """A batch as it was loaded, as ``training_step`` would get it."""
    batch = trainer.precision_plugin.convert_input(batch)
    batch = trainer.lightning_module._on_before_batch_transfer(batch, dataloader_idx=0)
    return trainer.strategy.batch_to_device(batch, dataloader_idx=0)


def run_training_step(trainer: Any, batch: Any, others: tuple[Any, ...]) -> Any:
    batch = prepared(trainer, batch)
    with shadowed(trainer.lightning_module, _current_fx_name="training_step"):
        return trainer.strategy.training_step(batch, *others)


def loss_aside(trainer: Any, batch: Any) -> Any:
    """Of the module's ``training_step``, with no logging, no callback and no DDP."""
    module = trainer.lightning_module
    loop = trainer.fit_loop.epoch_loop
    arguments = loop._build_kwargs(OrderedDict(), prepared(trainer, batch), loop.batch_idx)
    with (
        shadowed(module, log=_do_nothing, log_dict=_do_nothing),
        trainer.precision_plugin.train_step_context(),
    ):
        output = module.training_step(*arguments.values())
    return output["loss"] if isinstance(output, Mapping) else output


def rescale_place_in_epoch(trainer: Any, factor: Fraction) -> None:
    """Before a resumed epoch goes on, with ``factor`` batches for each that the checkpoint has behind it."""
    progress = trainer.fit_loop.epoch_loop.batch_progress
    accumulate = trainer.accumulate_grad_batches
    if factor == 1 or not (done := progress.current.processed):
        return
    # Rounded down, so that a few samples come twice and none is left out.
    wanted = min(math.floor(done * factor) // accumulate * accumulate, trainer.num_training_batches - 1)
    if progress.is_last_batch and math.isfinite(trainer.num_training_batches):
        wanted = trainer.num_training_batches
    for name, count in vars(progress.current).items():
        setattr(progress.current, name, count + wanted - done)


def deal_validation_anew(trainer: Any) -> None:
    """Lightning then makes its validation loaders again, for the ranks that are there."""
    trainer.fit_loop.epoch_loop.val_loop._combined_loader = None


def shares_buffers(strategy: Any) -> bool:
    return bool(strategy._ddp_kwargs.get("broadcast_buffers", True))


def accumulates(trainer: Any) -> bool:
    """Whether this batch will end without an optimiser step."""
    return bool(trainer.lightning_module.automatic_optimization and trainer.fit_loop._should_accumulate())


def count_manual_step(trainer: Any) -> None:
    """Raise ``global_step`` by one, as an optimiser's step does under manual optimisation."""
    progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
    progress.increment_ready()
    progress.increment_completed()


def checkpoint_interval(saver: Any) -> timedelta | None:
    interval: timedelta | None = saver._train_time_interval
    return interval


def averaged_model(callback: Any) -> nn.Module | None:
    """What a WeightAveraging or StochasticWeightAveraging callback has gathered so far."""
    model: nn.Module | None = callback._average_model
    return model


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


def _both(first: Callable[..., None], second: Callable[..., None]) -> Callable[..., None]:
    def both(*arguments: Any) -> None:
        first(*arguments)
        second(*arguments)

    return both


class _OneBatch:
    """Stands in for Lightning's data fetcher."""

    def __init__(self, batch: Any, *, done: bool) -> None:
        self._batch = batch
        self.done = done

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

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._loop = trainer.fit_loop.epoch_loop
        self.own_steps = 0
        """By which the last ``own_step`` would have raised ``global_step``: one for each optimiser's step."""

    @property
    def may_stop(self) -> bool:
        return bool(self._trainer.fit_loop._can_stop_early)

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
        loop = self._loop
        trainer = self._trainer
        optimizer = loop.automatic_optimization.optim_progress.optimizer
        manual = loop.manual_optimization.optim_step_progress
        progresses = (loop.batch_progress, optimizer.step, optimizer.zero_grad, manual)
        saved = [(part, dict(vars(part))) for each in progresses for part in (each.total, each.current)]
        savers = trainer.checkpoint_callbacks
        others = [each for each in trainer.callbacks if all(each is not saver for saver in savers)]
        loop.batch_progress.increment_by(-rewind)
        before = trainer.global_step
        try:
            with shadowed(trainer, callbacks=others), shadowed(loop, update_lr_schedulers=_do_nothing):
                yield
            self.own_steps = trainer.global_step - before
        finally:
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
    def cluster_batch(self, *, steps: int, last: bool) -> Iterator[None]:
        """Count one batch. The block runs where the callbacks' ``on_train_batch_end`` would."""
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


class LoopState:
    """Moves a running Trainer to where another's is, before it fetches a step's first batch."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._rank = -1
        self._numbered = [each for each in trainer.loggers if getattr(each, "_version", "") is None]

    def state(self) -> dict[str, Any]:
        trainer = self._trainer
        return {
            "progress": [each.state_dict() for each in self._progresses],
            "stepped": trainer.fit_loop.epoch_loop._batches_that_stepped,
            "schedulers": [
                plain_entries(each.scheduler.state_dict()) for each in trainer.lr_scheduler_configs
            ],
            "callbacks": {each.state_key: plain_entries(each.state_dict()) for each in trainer.callbacks},
            "savers": [
                {key: getattr(each, key, None) for key in _OF_SAVERS} for each in trainer.checkpoint_callbacks
            ],
            "metrics": trainer.callback_metrics,
            "runs": self.runs(),
        }

    def runs(self) -> list[str | None]:
        """Of the loggers that have one, so that the next leader goes on in the same."""
        return [getattr(logger, "_run_id", None) for logger in self._trainer.loggers]

    def set_runs(self, runs: list[str | None]) -> None:
        for logger, run in zip(self._trainer.loggers, runs, strict=False):
            if run is not None:
                logger._run_id = run

    def move_to(self, state: dict[str, Any], fetcher: Any) -> None:
        trainer = self._trainer
        loop = self._trainer.fit_loop
        epoch = self._trainer.current_epoch
        for progress, own in zip(self._progresses, state["progress"], strict=True):
            progress.load_state_dict(own)
        loop.epoch_loop._batches_that_stepped = state["stepped"]
        loop.restarting = False
        iter(fetcher)
        fetcher.fetched = loop.batch_idx + 1
        if trainer.current_epoch != epoch:
            call = import_module(f"{package_of(type(trainer))}.trainer.call")
            call._call_callback_hooks(trainer, "on_train_epoch_start")
            call._call_lightning_module_hook(trainer, "on_train_epoch_start")
        for config, own in zip(trainer.lr_scheduler_configs, state["schedulers"], strict=True):
            config.scheduler.load_state_dict(config.scheduler.state_dict() | own)
        for saver, own in zip(trainer.checkpoint_callbacks, state["savers"], strict=True):
            vars(saver).update(own)
        for callback in trainer.callbacks:
            if own := state["callbacks"].get(callback.state_key):
                callback.load_state_dict(callback.state_dict() | own)
        trainer.callback_metrics.update(state["metrics"])
        self.set_runs(state["runs"])

    def take_rank(self, rank: int) -> None:
        """Whatever Lightning does on rank 0 alone then happens there."""
        trainer = self._trainer
        if rank == self._rank:
            return
        for logger in self._numbered if rank == 0 and self._rank > 0 else ():
            # A CSV logger would delete the file of the last leader.
            logger._version = None
        self._rank = rank
        trainer.strategy.cluster_environment.global_rank = partial(int, rank)
        trainer.strategy.set_world_ranks()

    @property
    def _progresses(self) -> list[Any]:
        loop = self._trainer.fit_loop.epoch_loop
        steps = loop.automatic_optimization.optim_progress, loop.manual_optimization.optim_step_progress
        return [self._trainer.fit_loop.epoch_progress, loop.batch_progress, loop.scheduler_progress, *steps]
