"""Batch orchestration: gradient sync in which each device's batch size follows its speed."""

from collections.abc import Callable, Sequence
from typing import Literal

from torch import Tensor

from synclab._checks import require, require_largest_batch, require_reduction
from synclab.algorithms.gradient_sync import GradientSync
from synclab.balance.loaders import Batch
from synclab.codecs import Codec
from synclab.core.algorithm import Replica
from synclab.core.batch_balance import needs_balance
from synclab.core.cut_check import CutCheck
from synclab.core.own_data.balance import balance_type
from synclab.core.spec import Spec
from synclab.routes import Route


class BatchOrchestration(GradientSync):
    """Splits each global batch by speed, so that unequal devices finish together.

    The global batch G stays ``batch_size × world size``, and the gradient is Σ(bᵢ/G)·gᵢ for batch sizes bᵢ.
    That is the gradient of one process on the whole batch, provided that the loss is a mean or a sum over
    samples. A trial on the first batch checks this, and warns if not. A loader whose batches cannot be split
    anew is refused.

    From "An Adaptive Batch-Orchestration Algorithm for the Heterogeneous GPU Cluster Environment in
    Distributed Deep Learning System", BigComp 2018.

    Args:
        route: How the bytes travel: ``"native"``, ``"ring"``, ``"sharded_ps"``, ``"ps"``, or an object from
            ``synclab.routes``.
        codec: What is sent: ``None`` for exact values, ``"fp16"``, ``"bf16"``, ``"int8"``, ``"int4"``,
            ``"topk"``, ``"powersgd"``, or an object from ``synclab.codecs``.
        max_batch_size: The most samples that fit a device at once: one number, or one for each rank. Shares
            keep within these limits if they add up to the global batch, and otherwise run as micro-batches.
        batch_weight: For a loss that is a mean over something other than samples: a function that counts it
            in a batch, such as ``lambda batch: batch["mask"].sum()`` for tokens. It sees the batch before it
            moves to the device.
        reduction: ``"mean"`` or ``"sum"``: how the loss adds up the samples' own terms. With ``None``, a
            trial on one batch finds that out.
        elastic: Go on when a node is lost, and let nodes join during training.
        coordinator: With ``elastic=True``, the ``"host:port"`` of ``synclab coordinator``. With one, the job
            also outlives rank 0.
        own_data: Each node's loader holds data that only that node has. A node is weighted by its share of
            all the data.
    """

    def __init__(
        self,
        *,
        route: str | Route = "native",
        codec: str | Codec | None = None,
        max_batch_size: int | Sequence[int] | None = None,
        batch_weight: Callable[[Batch], float | Tensor] | None = None,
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
        group = replica.group
        if not needs_balance(group, self.max_batch_size):
            return
        # With batch_weight the user has said what the loss is a mean over, so it needs no trial.
        check = (
            None if self.batch_weight else CutCheck(group, replica.module, replica.loss_of, self.reduction)
        )
        balance = balance_type(self.own_data)(
            group, replica.module, self.max_batch_size, self.batch_weight, check=check
        )
        replica.shares = balance
        assert balance.sizes is not None
        # A training step may rely on one call for each batch, so micro-batches are the last resort.
        balance.sizes.keeps_within_caps = self.max_batch_size is not None
