"""Adaptive batch orchestration (BigComp 2018): gradient sync, with batch sizes by speed."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from synclab._checks import require, require_largest_batch
from synclab.algorithms.gradient_sync import GradientSync
from synclab.codecs import Codec
from synclab.core.algorithm import Replica
from synclab.core.shares import BatchBalance
from synclab.core.spec import Spec
from synclab.routes import Route


class BatchOrchestration(GradientSync):
    """Cuts each global batch by speed, so that unequal devices finish together.

    The global batch stays ``batch_size × world size``, and the gradient is Σ(bᵢ/G)·gᵢ: that of one process
    on the whole batch, provided that the loss is a mean. A loader that cannot be re-cut is refused.

    Args:
        route: How the bytes travel: a name, or an object from ``synclab.routes``.
        codec: What is sent: ``None`` for the exact gradient, a name, or an object from ``synclab.codecs``.
        max_batch_size: The most samples that fit a device at once: one number, or one for each rank. A
            larger share runs as micro-batches.
        batch_weight: Counts what the loss is a mean over, such as tokens, in a batch as it was loaded.
    """

    def __init__(
        self,
        *,
        route: str | Route = "native",
        codec: str | Codec | None = None,
        max_batch_size: int | Sequence[int] | None = None,
        batch_weight: Callable[[Any], float | Tensor] | None = None,
    ) -> None:
        require_largest_batch(max_batch_size)
        usable = batch_weight is None or callable(batch_weight)
        require(usable, "batch_weight", batch_weight, "a function from a batch to a number")
        super().__init__(route=route, codec=codec)
        self.max_batch_size, self.batch_weight = max_batch_size, batch_weight

    def spec(self) -> Spec:
        return Spec("gradient", self.route, self.codec, balance="batch")

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        if (group := replica.group).size > 1:
            replica.shares = BatchBalance(group, replica.module, self.max_batch_size, self.batch_weight)
