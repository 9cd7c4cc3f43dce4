"""Adaptive batch orchestration: gradient sync, with batch sizes by speed."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._checks import is_count, require
from synclab.codecs import Codec
from synclab.routes import Route
from synclab.strategies.balanced import Balanced
from synclab.strategies.gradient import GradientSync

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

_WEIGHT_MEMORY = 20


class BatchOrchestration(Balanced, GradientSync):
    """Cuts each global batch by speed, so that unequal devices finish together.

    The global batch stays ``batch_size × world size``, and the gradient is Σ(bᵢ/G)·gᵢ: that of one process
    on the whole batch, provided that the loss is a mean. A loader that cannot be re-cut is refused.

    Args:
        route: How the bytes travel: a name, or an object from ``synclab.routes``.
        codec: What is sent: ``None`` for the exact gradient, a name, or an object from ``synclab.codecs``.
        max_batch_size: The most samples that fit a device's memory: one number, or one for each rank.
        batch_weight: Counts what the loss is a mean over, such as tokens, in a batch as it was loaded.
        **ddp_arguments: Passed on to ``DDPStrategy``.
    """

    def __init__(
        self,
        *,
        route: str | Route = "native",
        codec: str | Codec | None = None,
        max_batch_size: int | Sequence[int] | None = None,
        batch_weight: Callable[[Any], float | Tensor] | None = None,
        **ddp_arguments: Any,
    ) -> None:
        caps = max_batch_size if isinstance(max_batch_size, Sequence) else [max_batch_size]
        usable = max_batch_size is None or (len(caps) > 0 and all(map(is_count, caps)))
        require(usable, "max_batch_size", max_batch_size, "a whole number of 1 or more, or one for each rank")
        usable = batch_weight is None or callable(batch_weight)
        require(usable, "batch_weight", batch_weight, "a function from a batch to a number")
        super().__init__(route=route, codec=codec, **ddp_arguments)
        self._max_batch_size, self._batch_weight = max_batch_size, batch_weight
        self._weight = self._weight_per_sample = 0.0
        self._index = self._samples = 0
        self._factor: float | None = None
        self._next_weight = 0.0

    def setup(self, trainer: "Trainer") -> None:
        if trainer.state.fn == "fit":
            self._install_hooks(trainer)
            self._size_batches(trainer, self._max_batch_size)
        super().setup(trainer)

    def batch_to_device(self, batch: Any, device: torch.device | None = None, dataloader_idx: int = 0) -> Any:
        # Counted before the batch moves, since reading a number from a GPU would make the host wait.
        if self._batch_weight is not None and self._speeds is not None and self._module.trainer.training:
            weight = self._next_weight = float(self._batch_weight(batch))
            require(0 <= weight < math.inf, "What batch_weight returns", weight, "a number of 0 or more")
        return super().batch_to_device(batch, device, dataloader_idx)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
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
        assert self._speeds is not None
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
        self._sizes.consider(reports, self._index + 1, self._weight_per_sample)
