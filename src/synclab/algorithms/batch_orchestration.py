"""Adaptive batch orchestration (BigComp 2018): gradient sync, with batch sizes by speed."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from torch import Tensor

from synclab._checks import require, require_largest_batch, require_reduction
from synclab.algorithms.gradient_sync import GradientSync
from synclab.codecs import Codec
from synclab.core.algorithm import Replica
from synclab.core.batch_balance import needs_balance
from synclab.core.cut_check import CutCheck
from synclab.core.own_data.balance import balance_type
from synclab.core.spec import Spec
from synclab.routes import Route


class BatchOrchestration(GradientSync):
    """Cuts each global batch by speed, so that unequal devices finish together.

    The global batch stays ``batch_size × world size``, and the gradient is Σ(bᵢ/G)·gᵢ: that of one process
    on the whole batch, provided that the loss is a mean or a sum over samples. It tries that on the first
    batch, and warns if the cut matters. A loader that cannot be re-cut is refused.

    Args:
        route: How the bytes travel: a name, or an object from ``synclab.routes``.
        codec: What is sent: ``None`` for the exact gradient, a name, or an object from ``synclab.codecs``.
        max_batch_size: The most samples that fit a device at once: one number, or one for each rank.
            Shares keep within them if they add up to the global batch, and else run as micro-batches.
        batch_weight: Counts what the loss is a mean over, such as tokens, in a batch as it was loaded.
        reduction: ``"mean"`` or ``"sum"`` says how the loss adds up the samples' terms. No trial is made.
        elastic: Go on when a node is lost, and take in nodes that come.
        coordinator: The ``"host:port"`` of ``synclab coordinator``. With one, rank 0 may be lost too.
        own_data: Each node's loader holds data that only that node has. A node counts by its share of it.
    """

    def __init__(
        self,
        *,
        route: str | Route = "native",
        codec: str | Codec | None = None,
        max_batch_size: int | Sequence[int] | None = None,
        batch_weight: Callable[[Any], float | Tensor] | None = None,
        reduction: Literal["mean", "sum"] | None = None,
        elastic: bool = False,
        coordinator: str | None = None,
        own_data: bool = False,
    ) -> None:
        require_reduction(reduction)
        if batch_weight is not None and reduction == "sum":
            raise ValueError("batch_weight is for a loss that is a mean. With reduction='sum', leave it out.")
        require_largest_batch(max_batch_size)
        usable = batch_weight is None or callable(batch_weight)
        require(usable, "batch_weight", batch_weight, "a function from a batch to a number")
        super().__init__(
            route=route, codec=codec, elastic=elastic, coordinator=coordinator, own_data=own_data
        )
        self.max_batch_size = max_batch_size
        self.batch_weight = batch_weight
        self.reduction = reduction

    def spec(self) -> Spec:
        return Spec("gradient", self.route, self.codec, balance="batch")

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        if needs_balance(replica.group, caps := self.max_batch_size):
            group = replica.group
            module = replica.module
            weigh = self.batch_weight
            check = None if weigh else CutCheck(group, module, replica.loss_of, self.reduction)
            balance = replica.shares = balance_type(self.own_data)(group, module, caps, weigh, check=check)
            assert balance.sizes is not None
            # A training step that was written for this argument may rely on one call for each batch.
            balance.sizes.keeps_within_caps = caps is not None
