"""Runs the micro-batches of a share that is too large for its device. Lightning runs only the first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from torch import Tensor

from synclab.core.synchroniser import Synchroniser
from synclab.integrations.lightning import patches

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class MicroBatches:
    """Runs ``training_step`` on the remaining micro-batches of a batch.

    Lightning clears the gradients after the first ``training_step``, so the rest run within its ``backward``.
    """

    def __init__(self, trainer: Trainer, sync: Synchroniser) -> None:
        self._trainer = trainer
        self._sync = sync
        self.other_arguments: tuple[Any, ...] = ()
        """The arguments of ``training_step`` after the batch."""
        self.are_running = False
        """True during one of them. Ranks have different numbers, so no collective may run meanwhile."""

    def further_losses(self) -> Iterator[Tensor]:
        """The loss of each remaining micro-batch, scaled for accumulation as Lightning scales the first."""
        trainer = self._trainer
        for batch in self._sync.micro_batches():
            self.are_running = True
            try:
                output = patches.run_training_step(trainer, batch, self.other_arguments)
                loss = output["loss"] if isinstance(output, Mapping) else output
                if loss is not None:
                    yield loss / trainer.accumulate_grad_batches
            finally:
                self.are_running = False
