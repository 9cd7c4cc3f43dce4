"""What the image tasks and the language tasks share."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from pytorch_lightning import LightningDataModule, LightningModule, Trainer
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from synclab._checks import is_number, require, unknown

_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "adamw": partial(torch.optim.AdamW, betas=(0.9, 0.95), weight_decay=0.1),
    "sgd": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.9, weight_decay=5e-4),
    "rmsprop": lambda parameters, lr, fused: torch.optim.RMSprop(parameters, lr),
}


def rate_factor(step: int, steps: float, warmup: float) -> float:
    """Rises in a line over the share ``warmup`` of the steps, and falls to zero as a cosine."""
    rising = warmup * steps
    if step < rising:
        return min(1.0, (step + 1) / rising)
    return (1 + math.cos(math.pi * min(1.0, (step - rising) / (steps - rising)))) / 2


class Optimised(LightningModule):
    """Has one of the optimisers, by name. With ``warmup`` its rate follows ``rate_factor``."""

    def __init__(self, optimizer: str, lr: float, warmup: float | None = None) -> None:
        super().__init__()
        if not isinstance(optimizer, str) or optimizer not in _OPTIMIZERS:
            raise ValueError(unknown("optimizer", optimizer, _OPTIMIZERS))
        require(is_number(lr) and lr > 0, "lr", lr, "a number above 0")
        usable = warmup is None or (is_number(warmup) and 0 <= warmup < 1)
        require(usable, "warmup", warmup, "a share of the steps, at least 0 and below 1, or null")
        self._optimizer, self._lr, self._warmup = optimizer, lr, warmup

    def configure_optimizers(self) -> Any:
        fused, steps = True, None
        # Under mixed precision, Lightning refuses to clip for a fused optimiser. A benchmark has no trainer.
        with suppress(RuntimeError):
            fused = "mixed" not in self.trainer.precision
            steps = None if self._warmup is None else self.trainer.estimated_stepping_batches
        optimizer = _OPTIMIZERS[self._optimizer](self.parameters(), lr=self._lr, fused=fused)
        if steps is None or self._warmup is None:
            return optimizer
        schedule = LambdaLR(optimizer, partial(rate_factor, steps=steps, warmup=self._warmup))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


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
