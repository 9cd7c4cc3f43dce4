"""Gradient sync on batches of unequal sizes."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._checks import require
from synclab.strategies.gradient.balanced import Balanced
from synclab.strategies.gradient.engine import GradientSync

_WEIGHT_MEMORY = 20


class WeightedSync(Balanced, GradientSync):
    """While gradients are synchronised and batches are re-cut, scales each rank's loss by its share."""

    _batch_weight: Callable[[Any], float | Tensor] | None = None
    _weight = _next_weight = _weight_per_sample = 0.0
    _index = _samples = 0
    _factor: float | None = 1.0

    @property
    def _weighs(self) -> bool:
        return self._syncs_gradients and self._sizes is not None

    @property
    def _follows_speeds(self) -> bool:
        return True

    def batch_to_device(self, batch: Any, device: torch.device | None = None, dataloader_idx: int = 0) -> Any:
        # Counted before the batch moves, since reading a number from a GPU would make the host wait.
        if self._batch_weight is not None and self._speeds is not None and self._module.trainer.training:
            weight = self._next_weight = float(self._batch_weight(batch))
            require(0 <= weight < math.inf, "What batch_weight returns", weight, "a number of 0 or more")
        return super().batch_to_device(batch, device, dataloader_idx)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        if not self._weighs:
            self._factor = 1.0
            return
        assert self._sizes is not None and self._speeds is not None
        self._index = batch_idx
        self._hear_reports()
        shares = self._sizes.shares(batch_idx)
        self._samples, own = sum(shares), shares[self.global_rank]
        self._weight = self._next_weight if self._batch_weight and own else own
        self._factor = None if self._batch_weight else self.world_size * self._weight / self._samples
        self._speeds.post(weight=self._weight)

    def backward(self, closure_loss: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self._factor is None:
            # The others' weights have travelled during the forward pass.
            self._hear_reports()
        scaled = closure_loss if self._factor in (None, 1) else closure_loss * self._factor
        return super().backward(scaled, *args, **kwargs)

    def post_backward(self, closure_loss: Tensor) -> None:
        super().post_backward(closure_loss)
        if self._speeds is not None:
            self._speeds.stopwatch.resume()

    def _average(self, _state: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        if self._speeds is not None and bucket.is_last():
            self._speeds.stopwatch.pause()
        return super()._average(_state, bucket)

    def _after_batch(self, index: int) -> None:
        if self._weighs and self._speeds is not None:
            self._speeds.stopwatch.lap(self._weight)
            self._log_if_due()

    def _hear_reports(self) -> None:
        assert self._sizes is not None and self._speeds is not None
        with self._speeds.stopwatch.paused():
            reports = self._speeds.collect()
        if reports is None or not (total := math.fsum(reports.weights)):
            return
        self._factor = self.world_size * self._weight / total
        step = 1 / _WEIGHT_MEMORY if self._weight_per_sample else 1.0
        self._weight_per_sample += step * (total / self._samples - self._weight_per_sample)
        if self._follows_speeds:
            self._sizes.consider(reports, self._index + 1, self._weight_per_sample)
