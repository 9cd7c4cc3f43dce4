"""Runs the Trainer's loss aside from training, for the trial that shows whether a batch may be cut."""

import copy
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import transformers
from torch import Tensor, nn

from synclab._upstream import shadowed
from synclab.balance.trial import CannotTry

_OWN_STEP = (
    "The Trainer's training_step does more than call the stock one, so it cannot be tried on a cut batch."
)


class TriedLoss:
    """A trial calls ``compute_loss``. So a subclass's ``training_step`` must add nothing to the stock one."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._compute_loss = trainer.compute_loss
        self._training_step = trainer.training_step
        self._adds_nothing: bool | None = None
        """In all steps so far. None before the first."""

    def training_step(self, model: nn.Module, batch: Any, count: Any) -> Tensor:
        """The Trainer's own, which is watched."""
        trainer = self._trainer
        given = _snapshot(batch)
        passed_on: list[Any] = []
        losses: list[Tensor] = []
        begin = trainer._prepare_context_parallel_inputs
        backward = trainer.accelerator.backward

        def begin_stock_step(model: nn.Module, inputs: Any) -> Any:
            passed_on.append(_snapshot(inputs))
            return begin(model, inputs)

        def counted_backward(loss: Tensor, **keywords: Any) -> None:
            losses.append(loss.detach())
            backward(loss, **keywords)

        with (
            shadowed(trainer, _prepare_context_parallel_inputs=begin_stock_step),
            shadowed(trainer.accelerator, backward=counted_backward),
        ):
            loss: Tensor = self._training_step(model, batch, count)
        adds_nothing = len(losses) == len(passed_on) == 1 and _is_same(given, passed_on[0])
        self._adds_nothing = adds_nothing and self._adds_nothing is not False
        return loss

    def loss_of(self, module: nn.Module, batch: Any, count: float | None, *, is_trusted: bool) -> Any:
        """``is_trusted`` says what to take a subclass's step for, before one has been watched."""
        trainer = self._trainer
        kind = type(trainer)
        adds_nothing = is_trusted if self._adds_nothing is None else self._adds_nothing
        adds_nothing &= kind._prepare_inputs is transformers.Trainer._prepare_inputs
        if kind.training_step is not transformers.Trainer.training_step and not adds_nothing:
            raise CannotTry(_OWN_STEP)
        # A loss may keep its metrics on the Trainer.
        tallies = {k: copy.deepcopy(v) for k, v in vars(trainer).items() if type(v) in (int, defaultdict)}
        with shadowed(trainer, **tallies), trainer.compute_loss_context_manager():
            return self._compute_loss(module, trainer._prepare_inputs(batch), num_items_in_batch=count)


def _snapshot(batch: Any) -> Any:
    return dict(batch) if isinstance(batch, Mapping) else batch


def _is_same(batch: Any, other: Any) -> bool:
    if not isinstance(batch, dict) or not isinstance(other, dict):
        return batch is other
    return batch.keys() == other.keys() and all(batch[key] is other[key] for key in batch)
