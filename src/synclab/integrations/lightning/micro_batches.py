"""A batch's further micro-batches. Lightning runs the first, and this the rest."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from synclab.core.synchroniser import Synchroniser
from synclab.integrations.lightning import patches


class MicroBatches:
    """Lightning clears the gradients after ``training_step``, so the rest run within its ``backward``."""

    def __init__(self, trainer: Any, sync: Synchroniser) -> None:
        self._trainer = trainer
        self._sync = sync
        self.other_arguments: tuple[Any, ...] = ()
        """Those of ``training_step`` after the batch."""
        self.are_running = False
        """Ranks have unlike numbers of them, so no collective may be called meanwhile."""

    def further_losses(self) -> Iterator[Tensor]:
        trainer = self._trainer
        for batch in self._sync.micro_batches():
            self.are_running = True
            try:
                output = patches.run_training_step(trainer, batch, self.other_arguments)
                if (loss := output["loss"] if isinstance(output, Mapping) else output) is not None:
                    yield loss / trainer.accumulate_grad_batches
            finally:
                self.are_running = False
