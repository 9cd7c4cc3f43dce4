"""Runs the rest of a rank's samples for a step, of which Lightning runs only the first micro-batch.

There is a rest where the samples exceed ``max_batch_size``, or include those of a lost rank.
"""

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

    Lightning's order is ``training_step``, ``zero_grad``, ``backward``. Gradients that were computed earlier
    would be cleared, so the remaining micro-batches run within its ``backward``.
    """

    def __init__(self, trainer: Trainer, sync: Synchroniser) -> None:
        self._trainer = trainer
        self._sync = sync
        self.other_arguments: tuple[Any, ...] = ()
        """The arguments of ``training_step`` after the batch."""
        self.are_running = False
        """True while a remaining micro-batch runs. Not all ranks have as many, so no collective may run."""

    def further_losses(self) -> Iterator[Tensor]:
        """The loss of each remaining micro-batch, scaled for accumulation as Lightning scales the first.

        The caller runs the backward pass of each loss before it takes the next.
        """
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
