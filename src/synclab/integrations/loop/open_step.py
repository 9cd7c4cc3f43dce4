"""Extends a step of an elastic job by further batches, which hold the samples of a missing node."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from synclab._upstream import shadowed
from synclab.integrations.aliases import Scheduler


class OpenStep:
    """Holds back a loop's optimiser step until it has also trained on a missing node's samples.

    The loss is the loop's own code, so those samples reach it as further batches. Until the last of them the
    step is *open*: the optimisers, the scheduler and the scaler do nothing, and the gradients are kept safe
    from whatever else the loop does to them.
    """

    def __init__(
        self, module: nn.Module, scheduler: Scheduler | None, scaler: torch.amp.GradScaler | None
    ) -> None:
        self._module = module
        self._scheduler = scheduler
        self._scaler = scaler
        self.is_open = False
        self.is_paused = False
        self._paused_parts = ExitStack()
        self._kept: dict[Tensor, Tensor] = {}
        self._passes = 0
        """The backward passes outside ``no_sync`` in this step, up to the one that opened it."""
        self._period = 0
        """The number of such passes in a step. It is 0 until the loop has first called ``step``."""
        self._further_passes = 0

    def may_close(self) -> bool:
        """Add the kept gradients back after a backward pass outside ``no_sync``, and say if the step may end.

        A loop that accumulates by counting its batches steps only at every ``_period``-th pass.
        """
        for parameter, kept in self._kept.items():
            parameter.grad = kept if parameter.grad is None else parameter.grad.add_(kept)
        self._kept = {}
        if not self.is_open:
            self._passes += 1
            return True
        self._further_passes += 1
        return self._period > 0 and self._further_passes % self._period == 0

    def close(self) -> None:
        self.is_open = False
        self._further_passes = 0

    def pause_updates(self, optimizers: Sequence[Optimizer]) -> None:
        """Open the step: keep the gradients, and disable all updates until ``end_turn``."""
        self.is_open = True
        self.is_paused = True
        parameters = self._module.parameters()
        self._kept = {
            parameter: parameter.grad.clone() for parameter in parameters if parameter.grad is not None
        }
        for part in filter(None, (*optimizers, self._scheduler)):
            self._paused_parts.enter_context(shadowed(part, step=self._note_paused_step))
        if self._scaler is not None and self._scaler.is_enabled():
            self._paused_parts.callback(self._scaler.load_state_dict, self._scaler.state_dict())
        self._paused_parts.callback(self._module.zero_grad)

    def end_turn(self) -> None:
        """Enable updates again, when the loop asks for its next batch."""
        self._paused_parts.close()
        self.is_paused = False

    def end_step(self) -> None:
        self._period = max(self._period, self._passes, 1)
        self._passes = 0

    def _note_paused_step(self, *_: object, **__: object) -> None:
        self._period = self._period or self._passes + self._further_passes
