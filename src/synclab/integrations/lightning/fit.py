"""Connects one call of Lightning's ``fit`` to the synchroniser. The strategy forwards its hooks here."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from synclab._checks import is_a
from synclab._tensors import shared_tensors
from synclab.core.algorithm import Replica
from synclab.core.shares import Epoch, Shares
from synclab.core.synchroniser import Synchroniser
from synclab.groups.base import ReplicaGroup
from synclab.groups.fixed import FixedGroup
from synclab.groups.roll_call import roll_call_of
from synclab.integrations.lightning import patches
from synclab.integrations.lightning.collectives import route_metrics
from synclab.integrations.lightning.loggers import connect_loggers
from synclab.integrations.lightning.micro_batches import MicroBatches
from synclab.integrations.lightning.packages import package_of
from synclab.integrations.lightning.patches import DataFetcher
from synclab.integrations.lightning.patches.loop_state import LoopState
from synclab.integrations.lightning.sigterm import OrderlyStop
from synclab.integrations.lightning.stream_ends import StreamEnds
from synclab.integrations.lightning.timed_hooks import ThinnedHook, ValidationClock, thin_timed_hooks
from synclab.integrations.lightning.unequal_steps import UnequalSteps
from synclab.integrations.loop.skipped_steps import SkippedSteps
from synclab.live.watching import watch

if TYPE_CHECKING:
    from synclab.integrations.lightning.strategy import Adapter


_UNUSED_HOOKS = (
    "on_train_batch_start",
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
)


class Fit:
    """The state of one ``fit``: tells the synchroniser of batches, steps, epochs, validations and saves.

    It patches the Trainer and adds a callback to it. ``close`` undoes both.
    """

    _callback: Any

    def __init__(
        self,
        strategy: Adapter,
        group: ReplicaGroup,
        loop: LoopState,
        can_run_collectives: Callable[[], bool],
    ) -> None:
        module = strategy.lightning_module
        assert module is not None
        self._strategy = strategy
        self._module = module
        self._trainer = module.trainer
        self._group = group
        self._patches = patches.Patches(module.trainer)
        self._logged_step = 0
        self._stream_ends: StreamEnds | None = None
        self._loop = loop
        self._timed_hooks: list[ThinnedHook] = []
        self._validation_clock: ValidationClock | None = None
        self._averagers: list[Any] = []
        """The Trainer's weight-averaging callbacks (EMA, SWA)."""
        self._skipped: SkippedSteps | None = None
        self._validates_the_mean = False
        self.in_batch = False
        scaler = getattr(strategy.precision_plugin, "scaler", None)
        replica = Replica(module, group, Shares(group), self._replay_step, module.print, scaler)
        if module.automatic_optimization:
            replica.loss_of = partial(patches.trial_loss, self._trainer)
        else:
            replica.loss_of = "Under manual optimisation, the training step cannot be tried on a cut batch."
        wrap = partial(patches.wrap_in_ddp, strategy)
        self.sync = Synchroniser(strategy.algorithm, replica, wrap, patches.shares_buffers(strategy))
        watch(self.sync)
        connect_loggers(self._trainer, self.sync.records)
        strategy.model = self.sync.model
        if "dataloader_iter" in inspect.signature(module.training_step).parameters:
            reason = "training_step takes dataloader_iter, and so its batches cannot be handed out."
            self.sync.batches.cannot_cut(reason)
        if self.sync.replays_steps and not module.automatic_optimization:
            raise ValueError("A late worker cannot replay manual optimisation. Use batch orchestration.")
        self.steps: UnequalSteps | None = None
        """Runs the loop where ranks take unequal numbers of steps. None otherwise."""
        if (steps := self.sync.cluster_steps) is not None:
            self.steps = UnequalSteps(self._trainer, group, steps, self._patches, self._after_cluster_batch)
        self._patches.before_each_epoch(self._begin_epoch, instead=self.steps is not None)
        self._patches.allow_skipped_batches(lambda: self.sync.may_skip_batch)
        self.stop = OrderlyStop(self._trainer, group, self._patches)
        self.micro_batches = MicroBatches(self._trainer, self.sync)
        self._can_run_collectives = can_run_collectives
        self._patches.set(self._trainer, save_checkpoint=partial(self._save, self._trainer.save_checkpoint))
        self._add_callback()
        if group.admits_nodes or self.sync.has_own_data:
            self._patches.reduce_all_validation_logs(group.gather)
        if group.admits_nodes:
            self._follow_views()

    def start(self) -> None:
        """Start the algorithm, once the optimisers exist and any checkpoint is loaded."""
        trainer = self._trainer
        kinds = "WeightAveraging", "StochasticWeightAveraging"
        self._averagers = [callback for callback in patches.callbacks_of(trainer) if is_a(callback, *kinds)]
        if self._averagers and self.sync.leader_has_no_replica:
            raise ValueError(
                "A weight-averaging callback would be saved from rank 0, which does not train with "
                "dedicated_node=True. Remove one of the two."
            )
        if self.steps is not None:
            self.steps.start()
        # Under unequal steps a Timer's broadcast is local already, so it needs no thinning.
        for callback, hook in thin_timed_hooks(patches.callbacks_of(trainer), timers=self.steps is None):
            self._patches.set(callback, on_train_batch_end=hook)
            self._timed_hooks.append(hook)
        if (interval := patches.validation_interval(trainer)) is not None:
            self._validation_clock = ValidationClock(interval)
            self._timed_hooks.append(self._validation_clock.hook)
        if self._group.admits_nodes:
            self._loop.set_runs(self._group.broadcast(self._loop.runs(), self._group.leader))
        patches.rescale_place_in_epoch(
            trainer, self.sync.checkpoints.batches_for_each_saved(trainer.train_dataloader)
        )
        self.sync.start(self._strategy.optimizers, trainer.global_step)
        self._strategy.model = self.sync.model
        self._logged_step = trainer.global_step
        if not self._module.automatic_optimization and self.steps is None:
            self._count_skipped_steps()

    def begin_batch(self, index: int) -> None:
        self.note_progress(is_in_backward=False)
        self.in_batch = True
        self.sync.optimizers = self._strategy.optimizers
        if self._skipped is not None:
            self._skipped.begin_batch()
        if self.steps is None:
            self.sync.begin_batch(index)
            self._strategy.model = self.sync.model
        if self._stream_ends is not None:
            self._stream_ends.reach(self._trainer.current_epoch, index + 1, last=self._trainer.is_last_batch)

    def after_backward(self) -> None:
        self.sync.after_backward()
        if self._skipped is not None:
            self._skipped.note_backward(accumulates=False)

    def note_progress(self, *, is_in_backward: bool) -> None:
        """Tell the stall detector where this rank is."""
        self.sync.note_progress(2 * self._trainer.fit_loop.total_batch_idx + is_in_backward)

    def end_validation(self) -> None:
        """Put this replica's own weights back, if the validation ran on the replicas' mean."""
        if self._validates_the_mean:
            self.sync.agreement.end()
        self._validates_the_mean = False
        self.sync.stopwatch.forget()
        if self._validation_clock is not None:
            self._validation_clock.after_validation()
        if self.steps is not None:
            self.steps.agree_to_stop()

    def close(self) -> None:
        self._patches.close()
        self.stop.close()
        self.sync.close()
        callbacks = patches.callbacks_of(self._trainer)
        patches.set_callbacks(self._trainer, [kept for kept in callbacks if kept is not self._callback])
        self.steps = None
        self._callback = None
        self._averagers = []
        self._skipped = None

    def _follow_views(self) -> None:
        """In an elastic job, let nodes come and go between steps, and move a new node's loop to the job's
        place.
        """

        def between_steps(fetcher: DataFetcher) -> None:
            while (place := self.sync.between_steps(self._loop.state)) is not None:
                self._loop.move_to(place, fetcher)
                self._begin_epoch(fetcher)

        self.sync.after_view_changes(self._on_view)
        self._patches.before_each_fetch(between_steps)
        route_metrics(
            self._module, self._patches, lambda: self._group if self._can_run_collectives() else None
        )

    def _on_view(self) -> None:
        patches.reset_validation_loaders(self._trainer)
        for hook in self._timed_hooks:
            hook.restart()

    def _count_skipped_steps(self) -> None:
        """Keep ``global_step`` equal under manual optimisation, where only ranks that step raise it."""

        def steps() -> int:
            return int(self._trainer.global_step)

        roll_call = roll_call_of(self._group, lambda: (steps(), 0))
        self._patches.callback(roll_call.close)
        self._skipped = SkippedSteps(self.sync, roll_call.count_steps(steps), steps)

    def _save(self, save: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        """Run the Trainer's ``save_checkpoint`` with the agreed model in place."""
        if not self._can_run_collectives():
            return save(*arguments, **keywords)
        if self.sync.running:
            # A hook may have replaced them since the last batch.
            self.sync.optimizers = self._strategy.optimizers
        ends, validates = self._ends_or_validates()
        if self.stop.is_stopping:
            # With a server, no rank's file holds the progress that it has yet to send.
            validates = self.sync.has_server
        if self.sync.trains_alone:
            self._equalise_averagers()

        def save_agreed_model() -> None:
            with self.sync.agreement.for_checkpoint(ends=ends, validates=validates):
                save(*arguments, **keywords)

        return self._group.save_despite_leader_loss(save_agreed_model)

    def _ends_or_validates(self) -> tuple[bool, bool]:
        """Whether training ends at this step, and whether a validation is due at it."""
        trainer = self._trainer
        loop = self._trainer.fit_loop
        epochs = self._trainer.check_val_every_n_epoch
        ends_epoch = trainer.is_last_batch or loop.batch_idx + 1 == trainer.num_training_batches
        ends = trainer.should_stop or 0 <= trainer.max_steps <= trainer.global_step
        ends = ends or (ends_epoch and 0 <= trainer.max_epochs <= trainer.current_epoch + 1)  # type: ignore[operator]
        done = 1 + (loop.total_batch_idx if epochs is None else loop.batch_idx)
        is_due_in_epoch = done % (trainer.val_check_batch or math.inf) == 0
        is_due_epoch = (trainer.current_epoch + 1) % (epochs or 1) == 0
        return bool(ends), bool(is_due_in_epoch and is_due_epoch and trainer.enable_validation)

    def _equalise_averagers(self) -> None:
        """Average the ranks' weight-averaging callbacks, to get the running average of the mean model."""
        for model in filter(None, map(patches.averaged_model, self._averagers)):
            self._group.average_where_different(shared_tensors(model))

    def _add_callback(self) -> None:
        """Add a first callback, for the hooks that Lightning gives no strategy, or only after the user's."""
        callback = self._callback = import_module(f"{package_of(type(self._module))}.callbacks").Callback()
        # Lightning would time each of these empty hooks, in every step.
        for hook in _UNUSED_HOOKS:
            setattr(callback, hook, None)
        callback.on_train_batch_end = None if self.steps else lambda *given: self._after_batch(given[-1])
        callback.on_train_epoch_end = lambda *_: self._after_epoch()
        callback.on_validation_start = lambda *_: self._before_validation()
        if self._group.admits_nodes:
            # Ahead of a callback that saves, which would wait for the others.
            callback.on_exception = lambda *given: self._group.report_error(given[-1])
        callback.on_train_end = lambda *_: self._after_training()
        patches.set_callbacks(self._trainer, [callback, *patches.callbacks_of(self._trainer)])

    def _begin_epoch(self, fetcher: DataFetcher) -> None:
        trainer = self._trainer
        stream = None if self.steps is None else self.steps.stream(fetcher)
        reloads = bool(trainer.reload_dataloaders_every_n_epochs)  # type: ignore[attr-defined]
        epoch = Epoch(
            trainer.train_dataloader,
            trainer.fit_loop.batch_idx + 1,
            trainer.num_training_batches,
            trainer.accumulate_grad_batches,
            reloads,
            stream=stream,
        )
        self.sync.begin_epoch(epoch)
        # Loaders without a length may end at different batches. An elastic group notices that by itself.
        may_differ = self.steps is None and self._group.size > 1 and isinstance(self._group, FixedGroup)
        if math.isfinite(trainer.num_training_batches) or not may_differ:
            self._stream_ends = None
        elif self._stream_ends is None:
            assert isinstance(self._group, FixedGroup)
            self._stream_ends = StreamEnds(self._group)

    def _after_batch(self, index: int, last: bool = False) -> None:
        trainer = self._trainer
        sync = self.sync
        self.in_batch = False
        if self._skipped is not None:
            for _ in self._skipped.end_batch():
                patches.count_manual_step(trainer)
        sync.end_batch()
        trained_alone = sync.trains_alone
        step = trainer.global_step
        sync.reach_step(step)
        if trained_alone and not sync.trains_alone:
            self._equalise_averagers()
        if last or trainer.is_last_batch or index + 1 == trainer.num_training_batches:
            sync.end_epoch()
        self._strategy.model = sync.model
        if self._validation_clock is not None:
            self._validation_clock.after_batch(trainer)
        log_every = trainer.log_every_n_steps  # type: ignore[attr-defined]
        due = self._group.is_leader and 0 < log_every <= step - self._logged_step
        if due and (metrics := sync.speed_metrics(step - self._logged_step)):
            self._logged_step = step
            self._log(metrics)

    def _after_cluster_batch(self, index: int, last: bool) -> None:
        self._after_batch(index, last)
        # An average over time must also take in the steps in which this rank had no turn.
        for callback in (*self._averagers, *self._trainer.checkpoint_callbacks):
            callback.on_train_batch_end(self._trainer, self._module, None, None, index)

    def _after_epoch(self) -> None:
        if self._stream_ends is not None:
            self._stream_ends.end_epoch(self._trainer.current_epoch)
        if self.steps is not None:
            self.steps.reduce_epoch_logs()
        self.sync.end_epoch()
        self._log(self.sync.metrics())

    def _before_validation(self) -> None:
        if self.sync.trains_alone:
            self._equalise_averagers()
        if not self.sync.is_under_ddp:
            self._validates_the_mean = self.sync.agreement.begin()

    def _after_training(self) -> None:
        if self.sync.trains_alone:
            self.sync.finish()

    def _replay_step(self, set_gradients: Callable[[], None]) -> None:
        assert self.steps is not None
        self.steps.replay_step(set_gradients)

    def _log(self, metrics: dict[str, float]) -> None:
        if metrics and self._group.is_leader:
            for logger in self._trainer.loggers:
                logger.log_metrics(metrics, step=self._trainer.global_step - 1)
