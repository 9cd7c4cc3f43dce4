"""A step of an elastic job that needs more batches than the loop means to give it."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

from synclab._upstream import shadowed


class OpenStep:
    """The loss is the loop's own code, so a missing node's samples come to it as further batches.

    Until the last of them the step is *open*: the optimisers, the scheduler and the scaler stand still, and
    the gradients are kept from whatever else the loop does to them.
    """

    def __init__(self, module: nn.Module, scheduler: Any, scaler: Any) -> None:
        self._module = module
        self._scheduler = scheduler
        self._scaler = scaler
        self.is_open = False
        self.stands_still = False
        self._standstill = ExitStack()
        self._kept: dict[Tensor, Tensor] = {}
        self._passes = 0
        """The backward passes outside ``no_sync`` in this step, up to the one that opened it."""
        self._period = 0
        """How many of those make a step. It is 0 until the loop has first called for one."""
        self._further_passes = 0

    def may_close(self) -> bool:
        """After a backward pass outside ``no_sync``. A loop that counts its batches must stay in phase."""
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

    def stand_still(self, optimizers: Sequence[Any]) -> None:
        """For the rest of this turn of the loop."""
        self.is_open = self.stands_still = True
        parameters = self._module.parameters()
        self._kept = {
            parameter: parameter.grad.clone() for parameter in parameters if parameter.grad is not None
        }
        for part in filter(None, (*optimizers, self._scheduler)):
            self._standstill.enter_context(shadowed(part, step=self._instead_of_step))
        if self._scaler is not None and self._scaler.is_enabled():
            self._standstill.callback(self._scaler.load_state_dict, self._scaler.state_dict())
        self._standstill.callback(self._module.zero_grad)

    def end_turn(self) -> None:
        self._standstill.close()
        self.stands_still = False

    def end_step(self) -> None:
        self._period = max(self._period, self._passes, 1)
        self._passes = 0

    def _instead_of_step(self, *_: Any, **__: Any) -> None:
        self._period = self._period or self._passes + self._further_passes
