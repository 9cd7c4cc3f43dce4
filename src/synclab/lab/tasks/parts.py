"""Base classes, the learning-rate schedule and the loader that the image and language tasks share."""

import copy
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
from synclab.lab.tasks.optimizers import OPTIMIZERS, Settings, is_schedule_free


def rate_factor(step: int, steps: float, warmup: float, floor: float = 0.0) -> float:
    """The learning rate's factor: linear warm-up for a share of the steps, then a cosine to ``floor``."""
    rising = warmup * steps
    if step < rising:
        return min(1.0, (step + 1) / rising)
    cosine = (1 + math.cos(math.pi * min(1.0, (step - rising) / (steps - rising)))) / 2
    return floor + (1 - floor) * cosine


class Optimised(LightningModule):
    """A LightningModule whose optimiser is chosen by name. With ``warmup`` the rate follows ``rate_factor``.

    A schedule-free optimiser (https://arxiv.org/abs/2405.15682) only warms up. It takes gradients at one set
    of weights, and is judged by their running average. So validation, checkpoints and the end of training put
    it in its eval mode.
    """

    def __init__(self, optimizer: str, lr: float, warmup: float | None = None, floor: float = 0.0) -> None:
        super().__init__()
        if not isinstance(optimizer, str) or optimizer not in OPTIMIZERS:
            raise ValueError(unknown("optimizer", optimizer, OPTIMIZERS))
        require(is_number(lr) and lr > 0, "lr", lr, "a number above 0")
        usable = warmup is None or (is_number(warmup) and 0 <= warmup < 1)
        require(usable, "warmup", warmup, "a share of the steps, at least 0 and below 1, or null")
        require(is_number(floor) and 0 <= floor <= 1, "floor", floor, "a share of the rate, from 0 to 1")
        self._optimizer = optimizer
        self._lr = lr
        self._warmup = warmup
        self._floor = floor

    def configure_optimizers(self) -> Any:
        fused = True
        steps = None
        # Under mixed precision, Lightning refuses to clip for a fused optimiser. A benchmark has no trainer.
        with suppress(RuntimeError):
            fused = "mixed" not in self.trainer.precision
            steps = None if self._warmup is None else self.trainer.estimated_stepping_batches
        warmup_steps = round((self._warmup or 0) * (steps or 0))
        optimizer = OPTIMIZERS[self._optimizer](Settings(self, self._lr, fused, warmup_steps))
        if steps is None or self._warmup is None or is_schedule_free(optimizer):
            return optimizer
        schedule = LambdaLR(
            optimizer, partial(rate_factor, steps=steps, warmup=self._warmup, floor=self._floor)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_batch_start(self, batch: object, batch_idx: int) -> None:
        for optimizer in self._schedule_free():
            optimizer.train()

    def on_validation_start(self) -> None:
        for optimizer in self._schedule_free():
            optimizer.eval()

    def on_train_end(self) -> None:
        for optimizer in self._schedule_free():
            optimizer.eval()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for optimizer in self._schedule_free():
            if not optimizer.param_groups[0]["train_mode"]:
                continue
            optimizer.eval()
            checkpoint["state_dict"] = copy.deepcopy(self.state_dict())
            if "optimizer_states" in checkpoint:
                checkpoint["optimizer_states"] = [optimizer.state_dict()]
            optimizer.train()

    def _schedule_free(self) -> list[Any]:
        return list(filter(is_schedule_free, self.trainer.optimizers))


class InMemory(LightningDataModule):
    """A data module that loads in ``prepare_data``, before the ranks are forked, so they share one copy."""

    def setup(self, stage: str) -> None:
        # Ranks that were not forked have loaded nothing yet.
        self.prepare_data()


def training_loader(
    samples: Dataset[Any], batch_size: int, collate: Callable[[Any], Any], trainer: Trainer | None
) -> DataLoader[Any]:
    """A loader of this rank's share of the samples. An epoch's order depends on the seed alone."""
    assert trainer is not None
    sampler: DistributedSampler[Any] = DistributedSampler(
        samples, trainer.world_size, trainer.global_rank, seed=1000 * torch.initial_seed(), drop_last=True
    )
    # A short last batch would make a noisy update, of a size that depends on the number of ranks.
    whole_batches = len(sampler) >= batch_size
    return DataLoader(samples, batch_size, sampler=sampler, collate_fn=collate, drop_last=whole_batches)
