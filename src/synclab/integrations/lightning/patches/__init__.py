"""This package holds every change to Lightning's behaviour, and every use of its private names.

Each change acts on one Trainer that has a synclab strategy, never on a class. tests/test_upstream.py fails
when Lightning changes one of these names.
"""

from __future__ import annotations

import math
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from datetime import timedelta
from fractions import Fraction
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from synclab._upstream import shadowed
from synclab.integrations.aliases import Batch, ModelOutput

if TYPE_CHECKING:
    from pytorch_lightning import Callback, Trainer
    from pytorch_lightning.callbacks import ModelCheckpoint
    from pytorch_lightning.strategies import DDPStrategy

DataFetcher: TypeAlias = Any
"""Lightning's private iterator over a loader's batches."""

ChoosePath: TypeAlias = Callable[[str | Path | None], str | Path | None]
"""Maps the checkpoint's path that Lightning found to the one to resume from."""

TESTED_VERSIONS = ("2.6",)
REFUSAL_OF_NONE = "Skipping the `training_step` by returning None"


def warn_if_untested(package: str) -> None:
    version = import_module(package).__version__
    if ".".join(version.split(".")[:2]) not in TESTED_VERSIONS:
        tested = " to ".join(f"{minor}.x" for minor in TESTED_VERSIONS)
        warnings.warn(
            f"synclab is tested with {package} {tested}, and this is {version}. "
            "It relies on Lightning's internals: if it fails, install that one.",
            stacklevel=3,
        )


class Patches(ExitStack):
    """The changes to a Trainer's loops for one ``fit``. Closing it undoes them."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer
        self._loop = trainer.fit_loop.epoch_loop

    def set(self, owner: object, **attributes: Any) -> None:
        """Replace attributes of one object until this is closed."""
        self.enter_context(shadowed(owner, **attributes))

    def end_lockstep(self, on_sigterm: Callable[[], None]) -> None:
        """Remove Lightning's SIGTERM broadcasts, which would make all ranks wait for each other at every
        batch.

        The signal's handler calls ``on_sigterm`` instead.
        """
        trainer = self._trainer

        def handler(signum: int, _frame: object) -> None:
            if not trainer.received_sigterm and trainer.strategy.launcher is not None:
                trainer.strategy.launcher.kill(signum)
            on_sigterm()

        self.set(self._loop, _broadcast_sigterm_tensor=do_nothing)
        self.set(trainer._signal_connector, _sigterm_notifier_fn=handler)

    def defer_requeue(self, on_signal: Callable[[], None]) -> Callable[[], None]:
        """Replace the handler of SLURM's requeue signal, which would save in the middle of a step.

        Returns the stock handler, for later: all ranks save a checkpoint, and rank 0 asks SLURM to requeue.
        """
        connector: Any = self._trainer._signal_connector
        signum: Any = getattr(
            self._trainer._accelerator_connector.cluster_environment, "requeue_signal", None
        )
        requeue = partial(connector._slurm_sigusr_handler_fn, signum, None)
        self.set(connector, _slurm_sigusr_handler_fn=lambda *_: on_signal())
        return requeue

    def before_each_epoch(self, call: Callable[[DataFetcher], None], *, instead: bool) -> None:
        """Run ``call(fetcher)`` after an epoch's start hooks, also where training resumes in mid-epoch.

        With ``instead``, Lightning does not then start the fetcher itself.
        """
        if not instead:
            call = _in_sequence(call, self._loop.on_run_start)
        self.set(self._loop, on_run_start=call)

    def allow_skipped_batches(self, is_allowed: Callable[[], bool]) -> None:
        """Let ``training_step`` return None, which Lightning refuses because DDP would wait for ever."""
        loop = self._loop.automatic_optimization
        stock = loop._training_step

        def training_step(keywords: Any) -> Any:
            try:
                return stock(keywords)
            except RuntimeError as error:
                if not (str(error).startswith(REFUSAL_OF_NONE) and is_allowed()):
                    raise
                return loop.output_result_cls.from_training_step_output(None)

        self.set(loop, _training_step=training_step)

    def before_each_fetch(self, call: Callable[[Any], None]) -> None:
        """Run ``call(fetcher)`` before Lightning fetches each training batch."""
        loop = self._loop
        stock = loop.advance

        def advance(fetcher: DataFetcher) -> None:
            # After a restart Lightning may have a validation to finish first.
            may_validate = loop.restarting and loop._should_check_val_fx(fetcher)
            if may_validate and (loop.val_loop.restarted_mid_evaluation or loop.restarted_on_last):
                stock(fetcher)
                return
            if may_validate:
                # This runs a collective, so it must come before ``call`` lets any node join.
                loop.val_loop.increment_progress_to_evaluation_end()
                loop.restarting = False
            call(fetcher)
            stock(fetcher)

        self.set(loop, advance=advance)

    def reduce_all_validation_logs(self, gather: Callable[[Any], list[Any]]) -> None:
        """Reduce validation logs as with ``sync_dist=True``, so that all ranks' callbacks see the same
        scores.
        """
        trainer = self._trainer
        stock = trainer._logger_connector.on_epoch_end

        def reduce_logs() -> None:
            assert trainer._results is not None
            unsynced = {
                key: result
                for key, result in trainer._results.items()
                if result.is_tensor
                and result.meta.on_epoch
                and not result.has_reset
                and not result.meta.sync.should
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
            stock()

        self.set(trainer._logger_connector, on_epoch_end=on_epoch_end)

    def after_each_batch(self, call: Callable[[], None]) -> None:
        self.set(self._loop, on_advance_end=_in_sequence(self._loop.on_advance_end, lambda _fetcher: call()))

    def after_each_epoch(self, call: Callable[[], None]) -> None:
        self.set(
            self._trainer.fit_loop, on_advance_end=_in_sequence(self._trainer.fit_loop.on_advance_end, call)
        )

    def instead_of_each_batch(self, call: Callable[[], None]) -> None:
        """Run ``call`` wherever Lightning would fetch a batch and train on it."""
        loop: Any = self._loop

        def advance(_fetcher: DataFetcher) -> None:
            if loop.restarting:
                try:
                    # After a restart Lightning may have a validation to finish before the next batch.
                    type(loop).advance(loop, _NoBatch())
                    return
                except _NoBatch:
                    loop.restarting = False
            call()

        self.set(loop, advance=advance)


def callbacks_of(trainer: Trainer) -> list[Callback]:
    """The Trainer's callbacks. Lightning sets this attribute without declaring it."""
    return trainer.callbacks  # type: ignore[attr-defined, no-any-return]


def set_callbacks(trainer: Trainer, callbacks: list[Callback]) -> None:
    trainer.callbacks = callbacks  # type: ignore[attr-defined]


def stop_for_sigterm(trainer: Trainer) -> None:
    """Make this rank stop after its current batch."""
    trainer._signal_connector.received_sigterm = True


def add_fallback_for_last(launcher: Any, find: Callable[[Any], str | None]) -> None:
    """Use ``find(trainer)`` where ``ckpt_path="last"`` finds nothing.

    The patch goes on the launcher, since no other part of a strategy runs before the path is resolved.
    """
    launcher.launch = partial(_launch, launcher, find)


def _launch(
    launcher: Any, find: Callable[[Trainer], str | None], *arguments: Any, trainer: Trainer, **keywords: Any
) -> Any:
    connector = trainer._checkpoint_connector
    with shadowed(connector, _parse_ckpt_path=partial(_parse_ckpt_path, connector, find)):
        return type(launcher).launch(launcher, *arguments, trainer=trainer, **keywords)


def _parse_ckpt_path(
    connector: Any, find: Callable[[Trainer], str | None], state_fn: Any, path: Any, **keywords: Any
) -> Any:
    found = find(connector.trainer) if path == "last" else None
    with warnings.catch_warnings():
        if found:
            warnings.filterwarnings("ignore", ".*no last checkpoint available")
        return type(connector)._parse_ckpt_path(connector, state_fn, path, **keywords) or found


def before_resuming(trainer: Trainer, choose: ChoosePath) -> None:
    """Let ``choose`` replace the checkpoint's path. It is also called, with None, where there is none."""
    connector: Any = trainer._checkpoint_connector
    connector.resume_start = partial(_resume_start, connector, choose)


def _resume_start(connector: Any, choose: ChoosePath, path: str | Path | None = None, **options: Any) -> None:
    type(connector).resume_start(connector, choose(path), **options)


def while_data_is_prepared(trainer: Trainer, waiting: Callable[[], AbstractContextManager[None]]) -> None:
    """Wait for ``prepare_data`` in the context ``waiting()``. Lightning would make a process group for it."""
    connector: Any = trainer._data_connector
    connector.prepare_data = partial(_prepare_data, connector, waiting)


def _prepare_data(connector: Any, waiting: Callable[[], AbstractContextManager[None]]) -> None:
    with shadowed(import_module(type(connector).__module__), _InfiniteBarrier=waiting):
        type(connector).prepare_data(connector)


def starting_on(store: dist.Store | None) -> AbstractContextManager[None]:
    """A context in which the process group starts on ``store``, for which Lightning has no argument."""
    return shadowed(dist, init_process_group=partial(dist.init_process_group, store=store))


def accept_unequal_nodes(environment: Any) -> None:
    """Turn off the environment's check that devices times nodes is the world size."""
    environment.validate_settings = do_nothing


def wrap_in_ddp(strategy: DDPStrategy, module: nn.Module) -> DistributedDataParallel:
    """Wrap the module as the strategy would, but without DDP's broadcast of the weights."""
    with shadowed(strategy, _ddp_kwargs=strategy._ddp_kwargs | {"init_sync": False}):
        return strategy._setup_model(module)


def instead_of_broadcasting(package: str, call: Callable[[nn.Module], None]) -> AbstractContextManager[None]:
    """A context in which ``call(module)`` replaces Lightning's broadcast before an evaluation."""
    return shadowed(import_module(f"{package}.strategies.ddp"), _sync_module_states=call)


def prepared(trainer: Trainer, batch: Batch) -> Batch:
    """Convert a batch from the loader and move it to the device, as Lightning does for ``training_step``."""
    batch = trainer.precision_plugin.convert_input(batch)
    batch = trainer.lightning_module._on_before_batch_transfer(batch, dataloader_idx=0)
    return trainer.strategy.batch_to_device(batch, dataloader_idx=0)


def run_training_step(trainer: Trainer, batch: Batch, others: tuple[object, ...]) -> ModelOutput:
    """Run ``training_step`` on a batch from the loader. ``others`` are its arguments after the batch."""
    batch = prepared(trainer, batch)
    with shadowed(trainer.lightning_module, _current_fx_name="training_step"):
        return trainer.strategy.training_step(batch, *others)


def trial_loss(trainer: Trainer, batch: Batch) -> ModelOutput:
    """The loss of the module's ``training_step``, computed without logging, callbacks or DDP."""
    module = trainer.lightning_module
    loop = trainer.fit_loop.epoch_loop
    arguments = loop._build_kwargs(OrderedDict(), prepared(trainer, batch), loop.batch_idx)
    with (
        shadowed(module, log=do_nothing, log_dict=do_nothing),
        trainer.precision_plugin.train_step_context(),
    ):
        output = module.training_step(*arguments.values())
    return output["loss"] if isinstance(output, Mapping) else output


def rescale_place_in_epoch(trainer: Trainer, factor: Fraction) -> None:
    """Multiply a resumed epoch's count of finished batches by ``factor``, as for another number of ranks."""
    progress: Any = trainer.fit_loop.epoch_loop.batch_progress
    accumulate = trainer.accumulate_grad_batches
    done = progress.current.processed
    if factor == 1 or not done:
        return
    # Rounded down, so that a few samples come twice and none is left out.
    wanted = min(math.floor(done * factor) // accumulate * accumulate, trainer.num_training_batches - 1)
    if progress.is_last_batch and math.isfinite(trainer.num_training_batches):
        wanted = trainer.num_training_batches
    for name, count in vars(progress.current).items():
        setattr(progress.current, name, count + wanted - done)


def rebuild_training_loader(trainer: Trainer) -> None:
    """Have Lightning build its training loader again now."""
    trainer.fit_loop._combined_loader = None
    trainer.fit_loop.setup_data()


def validation_interval(trainer: Trainer) -> float | None:
    """The seconds between two validations, or None unless ``val_check_interval`` is a time."""
    return getattr(trainer, "_val_check_time_interval", None)


def set_validation_due(trainer: Trainer, is_due: bool) -> None:
    """Overrule the clock by which Lightning decides whether to validate after this batch."""
    trainer._last_val_time = -math.inf if is_due else math.inf  # type: ignore[attr-defined]


def reset_validation_loaders(trainer: Trainer) -> None:
    """Make Lightning build its validation loaders again, for the ranks that are in the job now."""
    trainer.fit_loop.epoch_loop.val_loop._combined_loader = None


def shares_buffers(strategy: DDPStrategy) -> bool:
    """Whether the strategy's DDP arguments leave ``broadcast_buffers`` on."""
    return bool(strategy._ddp_kwargs.get("broadcast_buffers", True))


def accumulates(trainer: Trainer) -> bool:
    """Whether this batch will end without an optimiser step."""
    return bool(trainer.lightning_module.automatic_optimization and trainer.fit_loop._should_accumulate())


def count_manual_step(trainer: Trainer) -> None:
    """Raise ``global_step`` by one, as an optimiser's step does under manual optimisation."""
    progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
    progress.increment_ready()
    progress.increment_completed()


def checkpoint_interval(saver: ModelCheckpoint) -> timedelta | None:
    """A checkpoint callback's ``train_time_interval``."""
    interval: timedelta | None = saver._train_time_interval
    return interval


def numbers_its_files(saver: ModelCheckpoint) -> bool:
    """A checkpoint callback's ``enable_version_counter``."""
    return saver._enable_version_counter


def averaged_model(callback: Any) -> nn.Module | None:
    """The average that a WeightAveraging or StochasticWeightAveraging callback holds, if it has begun."""
    model: nn.Module | None = callback._average_model
    return model


def do_nothing(*_: object, **__: object) -> None:
    """Takes the place of a method that is switched off."""


def _in_sequence(first: Callable[..., None], second: Callable[..., None]) -> Callable[..., None]:
    def both(*arguments: Any) -> None:
        first(*arguments)
        second(*arguments)

    return both


class _NoBatch(Exception):
    """A stand-in for the data fetcher that raises itself, to show that Lightning was about to fetch."""

    def __next__(self) -> None:
        raise self
