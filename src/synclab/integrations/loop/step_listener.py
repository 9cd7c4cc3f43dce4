"""Follows a training loop through hooks on its parameters and optimisers, without changing its code.

The integrations for ``attach``, DDP and Hugging Face's Trainer all use it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Protocol
from weakref import WeakSet

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import is_sharded
from synclab._upstream import collectives_issued
from synclab.core.sharded import hooking_gathered
from synclab.core.synchroniser import Synchroniser
from synclab.groups.step_counts import StepCounts
from synclab.integrations.loop.loss_watch import LossWatch
from synclab.integrations.loop.observing import observing
from synclab.integrations.loop.open_step import OpenStep
from synclab.integrations.loop.patches import after_this_backward, before_loss_scaler_steps
from synclab.integrations.loop.script_collectives import ScriptCollectives
from synclab.integrations.loop.skipped_steps import SkippedSteps
from synclab.integrations.loop.synced_model import SyncedModel

_READS_AHEAD = (
    "The loop takes a batch before it has trained on the last, so batches cannot be dealt by speed. "
    "Call backward on each batch before you take the next, or use an algorithm without balance."
)


class OwnBatches(Protocol):
    """The events needed to follow a loop that draws its batches itself."""

    def before_forward(self) -> None: ...

    def after_backward(self) -> None: ...

    def before_step(self) -> None: ...


class StepListener(ExitStack):
    """Tells the synchroniser of a loop's backward passes and steps, and weights its gradients.

    A step is one of the last optimiser, or one that a loss scaler or this rank alone has skipped. ``on_step``
    is called after each. Closing the listener removes all hooks.
    """

    def __init__(
        self,
        sync: Synchroniser,
        optimizers: Sequence[Optimizer],
        count_steps: Callable[[Callable[[], int]], StepCounts | None],
        on_step: Callable[[], None],
        scheduler: object,
    ) -> None:
        super().__init__()
        self._sync = sync
        self._on_step = on_step
        self.own_batches: OwnBatches | None = None
        """Follows the loop until it takes its batches from ``shard``."""
        self.before_any_step: Callable[[], None] = lambda: None
        self.awaits_backward = False
        """True from a training batch's forward pass until its backward pass has ended."""
        self._trains_in_eval_mode = False
        self.takes_micro_batches = False
        self.open_step = OpenStep(sync.module, scheduler, sync.scaler)
        self.callback(self.open_step.end_turn)
        self._has_completed = False
        """Whether a backward pass of this batch has completed the gradients."""
        self._last: Optimizer | None = None
        """The optimiser whose step ends the loop's."""
        self._seen: WeakSet[Optimizer] = WeakSet()
        self._stepped: set[Optimizer] = set()
        """The optimisers that have stepped since the last step ended."""
        self._has_new_gradients = False
        self._scaler_hook = self.enter_context(ExitStack())
        self._steps = 0
        self._is_deferred = False
        """Whether the optimiser has stepped, and the synchroniser has yet to be told."""
        self._calls_collectives = False
        """Whether the loop has ever called a collective of its own between a step and the next batch."""
        self._collectives: int | None = None
        """The process group's count of collectives when control last went back to the loop."""
        self.in_batch = False
        self.has_gradients = False
        """Whether a backward pass has begun in this batch."""
        self._in_backward = False
        self._scaler_is_stepping = False
        """Whether a loss scaler has begun a step, which counts even if the scaler skips it."""
        self._replays = False
        self._dealt = False
        """Whether the latest gradients come from a batch that synclab handed out."""
        self._batches_awaiting_backward = 0
        self.skipped = SkippedSteps(sync, count_steps(self.steps_taken), self.steps_taken)
        self.callback(self.skipped.close)
        self.model = SyncedModel(sync, self._before_forward, self.skipped.note_output)
        self.loss_watch = LossWatch(sync, self.model)
        self._frozen_parameters = list(sync.module.parameters())
        # A late worker cannot replay the loop's clipping and unscaling, so they come before the mean.
        self._reduces_before_step = sync.gradient_may_be_dropped
        self._hook_trained_parameters()
        self.enter_context(observing(ScriptCollectives(sync, self._is_training).around))
        if sync.scales_sharded_gradients:
            self.enter_context(hooking_gathered(sync.module, self._weigh_gathered))
        self.follow(optimizers, in_order=True)
        sync.around_optimizer_steps(self._on_step_begin, self._on_step_end)

    def follow(self, optimizers: Sequence[Optimizer], *, in_order: bool) -> None:
        """Listen to these optimisers.

        Unless they are ``in_order``, their steps will show which is the last.
        """
        self._seen.update(optimizers)
        self._learns_order = not in_order
        if optimizers:
            self._end_steps_with(optimizers[-1])
        self._sync.optimizers = optimizers

    def begin_batch(self) -> None:
        self._hook_trained_parameters()
        self._has_completed = False
        self.in_batch = True
        self._dealt = True
        self.has_gradients = False
        self._in_backward = False
        self.awaits_backward = False
        self._batches_awaiting_backward += 1
        self._collectives = collectives_issued()
        if not self.open_step.is_open:
            self.skipped.begin_batch()

    def end_batch(self) -> None:
        self.open_step.end_turn()
        if not self.open_step.is_open:
            self._catch_up(self.skipped.end_batch())
        self.in_batch = False
        if self.awaits_backward and not self.has_gradients:
            self._note_reading_ahead()

    def pause(self) -> None:
        """Tell the synchroniser of every step that any rank has taken. Call it before a collective."""
        self._catch_up(self.skipped.pause(may_lag=self.in_batch or self._has_new_gradients))

    def pending_steps(self) -> int:
        """The steps, 0 or 1, that the loop has taken or skipped and the synchroniser has not been told of."""
        may_skip = self.in_batch and not self.open_step.is_open
        return int(self._has_pending_step or (may_skip and self.skipped.is_skipping()))

    @property
    def is_in_training_mode(self) -> bool:
        """Whether the model is in ``train()`` mode, or the loop has been training it in ``eval()`` mode."""
        return self.model.module.training or self._trains_in_eval_mode

    def steps_taken(self) -> int:
        return self._steps + int(self._has_pending_step)

    def before_evaluation(self) -> None:
        """Tell the synchroniser of the last step, unless other ranks may be in the loop's collectives."""
        if not self._calls_collectives:
            self._report_pending_step()

    def replay_step(self, set_gradients: Callable[[], None]) -> None:
        """Step the optimiser on the gradients that ``set_gradients`` puts in place, without counting it."""
        self._replays = True
        set_gradients()
        optimizer = self._sync.optimizers[0]
        optimizer.step()
        optimizer.zero_grad()
        self._replays = False

    @property
    def _has_pending_step(self) -> bool:
        return self._scaler_is_stepping or self._is_deferred

    def _report_pending_step(self) -> None:
        if self._has_pending_step:
            self._count_step()

    def _catch_up(self, skipped_steps: Iterator[None]) -> None:
        """Report a pending step, and then one more for each item of ``skipped_steps``."""
        if self._collectives is not None and self._sync.trains_alone:
            self._calls_collectives |= collectives_issued() != self._collectives
        self._report_pending_step()
        for _ in skipped_steps:
            self._count_step()
        self._collectives = None

    def _before_forward(self) -> None:
        if torch.is_grad_enabled():
            self._report_pending_step()
        else:
            self.before_evaluation()
        trains = torch.is_grad_enabled() and self.is_in_training_mode
        if trains and self.own_batches is not None:
            self.own_batches.before_forward()
        self.awaits_backward |= trains

    def _is_training(self) -> bool:
        return self.in_batch and self.is_in_training_mode and not self.model.in_consensus

    def _note_reading_ahead(self) -> None:
        self._sync.batches.cannot_cut(_READS_AHEAD)
        self._sync.batches.cannot_extend_steps()

    def _hook_trained_parameters(self) -> None:
        """Hook the parameters that have come to need gradients since the last call."""
        if thawed := [parameter for parameter in self._frozen_parameters if parameter.requires_grad]:
            self._frozen_parameters = [
                parameter for parameter in self._frozen_parameters if not parameter.requires_grad
            ]
            for parameter in thawed:
                if is_sharded(parameter):
                    # Autograd sees only the gathered twin. FSDP calls this once the shard has its gradient.
                    self.enter_context(
                        parameter.register_post_accumulate_grad_hook(lambda _: self._weigh(None))
                    )
                else:
                    self.enter_context(parameter.register_hook(self._weigh))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _weigh(self, gradient: Tensor | None) -> Tensor | None:
        """The gradient hook. It multiplies by this rank's loss weight, since the loss itself is out of reach.

        Its first call in a backward pass also tells the synchroniser that the pass has begun.
        """
        if not self._in_backward:
            if self._sync.batches.is_in_trial:
                return None
            if not (self.in_batch or self._batches_awaiting_backward or self.own_batches):
                self._dealt = False
                return None
            if self._batches_awaiting_backward and (self.has_gradients or not self.in_batch):
                self._note_reading_ahead()
            self._in_backward = True
            self.has_gradients = True
            self._has_new_gradients = True
            self._batches_awaiting_backward = max(0, self._batches_awaiting_backward - 1)
            self.loss_watch.show_unless_shown()
            self._weight = self._sync.begin_pass() * self.loss_watch.pass_counts
            after_this_backward(self._after_backward)
        return None if self._weight == 1 or gradient is None else gradient * self._weight

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _weigh_gathered(self, gradient: Tensor) -> Tensor | None:
        """Weight a sharded parameter's gradient, before FSDP averages it inside the node."""
        weight = self._sync.loss_weight() if self.in_batch or self._batches_awaiting_backward else 1
        return None if weight == 1 else gradient * weight

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _after_backward(self) -> None:
        """End the backward pass, and hold the step open if a missing node's samples are still to come."""
        sync = self._sync
        self._in_backward = False
        self.awaits_backward = False
        if self.own_batches is not None:
            self.own_batches.after_backward()
        accumulates = self.model.accumulates
        if self._has_completed and not accumulates:
            # With several passes for each batch, no further batch could be added to just one of them.
            sync.batches.cannot_extend_steps()
        if self.takes_micro_batches or not sync.may_extend_step:
            is_complete = sync.end_pass(accumulates=accumulates)
        else:
            is_complete = sync.end_pass(accumulates=accumulates or not self.open_step.may_close())
            if is_complete:
                self.open_step.close()
            elif not accumulates:
                self.open_step.pause_updates(sync.optimizers)
        self._has_completed |= is_complete
        if is_complete and not self._reduces_before_step:
            sync.after_backward()
        self.skipped.note_backward(accumulates=not is_complete)
        self._collectives = collectives_issued()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _note_scaler(self) -> None:
        if self._is_deferred:
            self._count_step()
        self._scaler_is_stepping = not self.open_step.is_paused

    def _end_steps_with(self, optimizer: Optimizer) -> None:
        self._last = optimizer
        self._scaler_hook.close()
        self._scaler_hook.enter_context(before_loss_scaler_steps(optimizer, self._note_scaler))

    def _ends_step(self, optimizer: Optimizer) -> bool:
        """Whether this optimiser's step ends the loop's.

        It learns the order of optimisers that the loop made later.
        """
        is_new = optimizer not in self._seen
        comes_again = optimizer in self._stepped
        self._seen.add(optimizer)
        self._stepped.add(optimizer)
        self._learns_order |= is_new
        if optimizer is self._last or not self._learns_order:
            return optimizer is self._last
        if is_new or comes_again or not self._has_new_gradients:
            self._end_steps_with(optimizer)
        return optimizer is self._last and self._has_new_gradients

    def _on_step_begin(self, optimizer: Optimizer) -> None:
        self._sync.refuse_capture()
        self._trains_in_eval_mode = not self.model.module.training
        self.before_any_step()
        if self._is_deferred:
            self._count_step()
        if self._reduces_before_step and optimizer not in self._seen:
            # The loop has replaced its only optimiser, whose first step needs the mean gradient too.
            self._end_steps_with(optimizer)
        if self._replays or optimizer is not self._last:
            return
        if self.own_batches is not None and self._sync.running:
            self.own_batches.before_step()
        elif not self._dealt:
            raise RuntimeError(
                "The optimiser stepped on a batch that synclab did not deal, so all ranks may be training "
                "on the same samples. Take the batches from `for batch in sync.shard(loader)`."
            )
        self._sync.require_reduction()
        if self._reduces_before_step and self.in_batch:
            if getattr(optimizer, "found_inf", None) is not None:
                raise ValueError(
                    "A late worker cannot replay a fused optimiser's unscaling. Set fused=False."
                )
            self._sync.after_backward()

    def _on_step_end(self, optimizer: Optimizer) -> None:
        if self._replays or not self._ends_step(optimizer):
            return
        # Defer the step in two cases. A rank that has skipped it cannot join an exchange while it waits in
        # one of the loop's own collectives. And Auto must find all loss scalers at one point of the loop.
        sync = self._sync
        waits = self._calls_collectives or (self._scaler_is_stepping and sync.is_auto)
        if waits and sync.trains_alone and not sync.takes_unequal_steps:
            self._is_deferred = True
        else:
            self._count_step()

    def _count_step(self) -> None:
        if not self._replays:
            self._scaler_is_stepping = False
            self._is_deferred = False
            self._steps += 1
            self._has_new_gradients = False
            self._stepped.clear()
            self.open_step.end_step()
            self._on_step()
            self._collectives = collectives_issued()
