"""What the image tasks and the language tasks share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from pytorch_lightning import LightningDataModule, LightningModule, Trainer
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from synclab._checks import is_number, require, unknown

_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
}


class Optimised(LightningModule):
    """Has one of the optimisers, by name."""

    def __init__(self, optimizer: str, lr: float) -> None:
        super().__init__()
        if not isinstance(optimizer, str) or optimizer not in _OPTIMIZERS:
            raise ValueError(unknown("optimizer", optimizer, _OPTIMIZERS))
        require(is_number(lr) and lr > 0, "lr", lr, "a number above 0")
        self._optimizer, self._lr = optimizer, lr

    def configure_optimizers(self) -> torch.optim.Optimizer:
        fused = True
        # Under mixed precision, Lightning refuses to clip for a fused optimiser. A benchmark has no trainer.
        with suppress(RuntimeError):
            fused = "mixed" not in self.trainer.precision
        return _OPTIMIZERS[self._optimizer](self.parameters(), lr=self._lr, fused=fused)


class InMemory(LightningDataModule):
    """Loads in ``prepare_data``, before the ranks are forked, so that they share one copy."""

    def setup(self, stage: str) -> None:
        # Ranks that were not forked have loaded nothing yet.
        self.prepare_data()


def training_loader(
    samples: Dataset[Any], batch_size: int, collate: Callable[[Any], Any], trainer: Trainer | None
) -> DataLoader[Any]:
    """An epoch's order depends on the seed alone."""
    assert trainer is not None
    sampler: DistributedSampler[Any] = DistributedSampler(
        samples, trainer.world_size, trainer.global_rank, seed=1000 * torch.initial_seed(), drop_last=True
    )
    # A short last batch would make a noisy update, of a size that depends on the number of ranks.
    whole_batches = len(sampler) >= batch_size
    return DataLoader(samples, batch_size, sampler=sampler, collate_fn=collate, drop_last=whole_batches)
