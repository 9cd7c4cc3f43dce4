"""Runs the Trainer's loss outside training, for the trial that finds whether a batch may be split."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import transformers
from torch import Tensor, nn

from synclab._upstream import shadowed
from synclab.balance.trial import CannotTry
from synclab.integrations.aliases import Batch, ModelOutput

if TYPE_CHECKING:
    from transformers import Trainer

_OWN_STEP = (
    "The Trainer's training_step does more than call the stock one, so it cannot be tried on a cut batch."
)


class TriedLoss:
    """Gives the trial the Trainer's ``compute_loss``, provided that training uses nothing else.

    A subclass's ``training_step`` may change the batch or add a backward pass, so real steps are watched for
    that.
    """

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._compute_loss = trainer.compute_loss
        self._training_step = trainer.training_step
        self._adds_nothing: bool | None = None
        """Whether every step so far passed its batch on unchanged, with one backward pass.

        None before the first.
        """

    def training_step(self, model: nn.Module, batch: Batch, count: Tensor | None) -> Tensor:
        """Run the Trainer's ``training_step``, and note whether it did more than the stock one."""
        trainer = self._trainer
        given = _snapshot(batch)
        passed_on: list[Any] = []
        losses: list[Tensor] = []
        begin = trainer._prepare_context_parallel_inputs
        backward = trainer.accelerator.backward

        def begin_stock_step(model: nn.Module, inputs: Batch) -> Any:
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

    def loss_of(
        self, module: nn.Module, batch: Batch, count: float | None, *, is_trusted: bool
    ) -> ModelOutput:
        """The loss of a batch.

        ``is_trusted`` is what to assume of a subclass's step before one is watched.
        """
        trainer = self._trainer
        kind = type(trainer)
        adds_nothing = is_trusted if self._adds_nothing is None else self._adds_nothing
        adds_nothing &= kind._prepare_inputs is transformers.Trainer._prepare_inputs
        if kind.training_step is not transformers.Trainer.training_step and not adds_nothing:
            raise CannotTry(_OWN_STEP)
        # A loss may keep running metrics on the Trainer, so let it work on copies.
        tallies = {
            name: copy.deepcopy(value)
            for name, value in vars(trainer).items()
            if type(value) in (int, defaultdict)
        }
        with shadowed(trainer, **tallies), trainer.compute_loss_context_manager():
            return self._compute_loss(module, trainer._prepare_inputs(batch), num_items_in_batch=count)


def _snapshot(batch: Batch) -> Any:
    return dict(batch) if isinstance(batch, Mapping) else batch


def _is_same(batch: Batch, other: Batch) -> bool:
    if not isinstance(batch, dict) or not isinstance(other, dict):
        return batch is other
    return batch.keys() == other.keys() and all(batch[key] is other[key] for key in batch)
