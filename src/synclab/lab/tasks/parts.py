"""What the image tasks and the language tasks share."""

from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from synclab._checks import is_number, require, unknown

_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
}


def optimizer_class(name: str, lr: float) -> Callable[..., torch.optim.Optimizer]:
    """Checks the rate too, so that a mistake shows when the model is built."""
    if not isinstance(name, str) or name not in _OPTIMIZERS:
        raise ValueError(unknown("optimizer", name, _OPTIMIZERS))
    require(is_number(lr) and lr > 0, "lr", lr, "a number above 0")
    return _OPTIMIZERS[name]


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
