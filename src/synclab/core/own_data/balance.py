"""Batches and loss weights for ``own_data=True``, where no sample may leave its node.

A rank's speed may set the size of its batch, but the amount of data that it holds sets its weight. Algorithms
install ``OwnBalance`` in place of ``BatchBalance``, through ``balance_type``. The weights are those of FedAvg
(https://arxiv.org/abs/1602.05629). ``core.speed_balance`` defines *cut*, *deal* and *whole*, and
``groups.base`` defines *view*.
"""

import logging
import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor

from synclab.balance.batch_sizes import BatchSizes
from synclab.balance.loaders import Batch, Indices
from synclab.balance.trial import CannotTry
from synclab.core.batch_balance import BatchBalance
from synclab.core.layers import has_batch_norm
from synclab.core.own_data.counting import count_own_data
from synclab.core.own_data.order import Holding, batches_in_epoch
from synclab.core.own_data.sizes import OwnLoader, OwnSizes
from synclab.core.shares import Epoch, Shares
from synclab.groups.base import ViewChange

_NOT_DEALT = (
    "With own_data=True, synclab must count and hand out the training batches. Train on one DataLoader, and "
    "in a loop take its batches from sync.shard(loader)."
)
_CUSTOM_BATCHES = "A node's loader makes its batches in a way of its own, so their sizes cannot change."
_UNEQUAL_BATCH_SIZES = "The nodes' loaders have batch sizes of their own, which stay as they are."
# However slow a rank is, its part of the global batch is at least this multiple of its part of the data. A
# few samples that count for half of a step would make the gradient several times as noisy as DDP's.
_MIN_PROPORTION = 0.5
# Warn when the effective batch size falls below this fraction of the real one, or of the last warning's.
_WARN_AGAIN_BELOW = 0.7
log = logging.getLogger("synclab")


def balance_type(own_data: bool) -> type[BatchBalance]:
    """The class that divides batches among the ranks, for pooled data or for data of their own."""
    return OwnBalance if own_data else BatchBalance


class OwnBalance(BatchBalance):
    """Weights rank i by wᵢ, its fraction of all present ranks' samples, whatever its batch size.

    While gradients are synchronised, the update is Σ wᵢ gᵢ, where gᵢ is the mean gradient of its batch. While
    replicas train alone, wᵢ is their weight in the average, since an optimiser like Adam would ignore a
    weight on the loss. An epoch is as long as DDP's on the pooled data. Each rank cycles through its own data
    at its own pace, and continues in the next epoch where it left off.
    """

    own_data = True
    _sizes_type = OwnSizes

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._holdings: list[Holding] = []
        """How much data each rank of the current view holds."""
        self._common_batch_size: int | None = None
        self._weights = np.full(self.group.size, 1 / self.group.size)
        self._position = 0
        """How far this rank has come in its ``OwnOrder``."""
        self._counted_batches = 0
        """The batches that the job has trained on. A rank with no saved position estimates it from this."""
        self._has_position = False
        self._epoch_start = 0
        """The position at which this epoch began, or was resumed."""
        self._first_unfetched = 0
        """The index of the first batch that the loop had not fetched at that time."""
        self._warned_effective_size = math.inf
        self._has_warned_of_reduction = False

    def start(self, step: int) -> None:
        self._counted_batches = step
        self._has_position = False

    def wrap(self, loader: Any, *, may_resume: bool, runs_micro_batches: bool = False) -> Any:
        """Share the ranks' amounts of data, and return a loader of the same length on all of them."""
        order, holdings = count_own_data(loader, self.group)
        batch_sizes = {holding.batch_size for holding in holdings}
        self._common_batch_size = min(batch_sizes) if len(batch_sizes) == 1 else None
        reason = None
        if not all(holding.can_cut for holding in holdings):
            reason = _CUSTOM_BATCHES
        elif len(batch_sizes) > 1:
            reason = _UNEQUAL_BATCH_SIZES
        if reason is not None:
            self.cannot_cut(reason if self.optional else f"{reason} Leave out balancing, or use Auto.")
        self._deals_in_any_case = self.sizes is not None and reason is None
        batches: Callable[[OwnLoader], Iterator[Batch]] = self._whole_batches
        if self.sizes is not None and reason is None:
            self.sizes.splits = runs_micro_batches and not self.unsplittable_reason
            self.sizes.fit_caps_to(order.holding.batch_size)
            batches = self.sizes.batches

        def batches_or_preview(own: OwnLoader) -> Iterator[Batch]:
            # Before the first epoch, a callback may look at a batch.
            return batches(own) if self._holdings else iter(loader)

        length = batches_in_epoch(holdings)
        return OwnLoader(loader, batches_or_preview, length, order, lambda: self._position)

    @property
    def batch_size(self) -> int | None:
        return None if self._loader is None else int(self._loader.order.holding.batch_size)

    @property
    def deals_batches(self) -> bool:
        return True

    @property
    def needs_stated_reduction(self) -> bool:
        return False

    def begin_epoch(self, epoch: Epoch) -> None:
        if not isinstance(epoch.loader, OwnLoader):
            raise ValueError(_NOT_DEALT)
        if not self._has_position:
            self._guess_position(epoch.loader)
        has_new_loader = self._has_new_loader(epoch)
        super().begin_epoch(epoch)
        self._epoch_start = self._position
        self._first_unfetched = max(epoch.first_index, epoch.held_batches)
        if has_new_loader:
            self._weigh_ranks()

    def begin_batch(self, index: int, *, syncs_gradients: bool) -> None:
        super().begin_batch(index, syncs_gradients=syncs_gradients)
        self._in_rounds = not syncs_gradients
        if syncs_gradients and self._common_batch_size is None:
            self._find_reduction(index)
        self._warn_of_noise()

    def loss_weight(self) -> float:
        """Factor for this micro-batch's loss, so that the ranks' mean gradient is Σ wᵢ gᵢ."""
        part = self._part
        if part is not None and self._weigh is not None:
            # The user's batch_weight counts something else than samples, such as tokens.
            return self.sample_weight() * super().loss_weight()
        if part is not None and not part.span:
            # A filler, which only keeps this rank in step with the others.
            return 0.0
        group = self.group
        sizes = self._batch_sizes()
        own_size = sizes[group.rank]
        # In local steps this is 1, unless the devices of the replica hold unequal amounts.
        weight = self._weights[group.rank] / self.fraction() if self._in_rounds else self.held_weight()
        if self._verdict.reduction == "sum":
            # Scale the sum to one over a batch of the mean size, as DDP's would be.
            return float(weight * sum(sizes) / group.size / own_size)
        micro_batch_fraction = 1 if part is None else len(part.span) / own_size
        return float(weight * micro_batch_fraction)

    def sample_weight(self) -> float:
        return self._sample_weight_in(self._batch_sizes())

    def total(self, own: float, count: Callable[[Batch], float], indices: range) -> float:
        """As in ``Shares``, with each rank's count multiplied by the mean weight of its samples."""
        if self.sizes is None:
            sizes_by_batch = [self._batch_sizes() for _ in indices]
        else:
            sizes_by_batch = [self.sizes.deal(index).shares for index in indices]
        weight = math.fsum(map(self._sample_weight_in, sizes_by_batch)) / len(sizes_by_batch)
        return Shares.total(self, weight * own, count, indices)

    def fraction(self) -> float:
        """The mean wᵢ of this replica's devices."""
        nodes = self.group.nodes
        replica_ranks = [self.group.rank] if nodes is None else nodes.own
        return float(self._weights[replica_ranks].mean())

    def held_weight(self) -> float:
        """This rank's wᵢ times the number of ranks, which turns their plain mean into Σ wᵢ gᵢ."""
        return float(self.group.size * self._weights[self.group.rank])

    def end_batch(self) -> float:
        """Advance the position. Returns the number of samples that this rank holds, which is its weight."""
        order = self._loader.order
        samples = super().end_batch()
        self._position += order.unit if self.sizes is None else int(samples)
        self._counted_batches += 1
        return float(order.holding.samples)

    def end_local_step(self, steps_between_averages: float, agreed: bool) -> None:
        self.end_reduction()

    def facts(self) -> dict[str, str]:
        """What a joining node must have in common with the others. Unequal batch sizes are not compared."""
        batch_size = None if self._common_batch_size is None else self.batch_size
        return {"the batch size": str(batch_size)}

    def on_view(self, change: ViewChange) -> None:
        # The weights first, since the new deal depends on them.
        self._weigh_ranks()
        super().on_view(change)

    def hand_over(self) -> dict[str, Any]:
        return super().hand_over() | {"batches": self._counted_batches}

    def join(self, state: dict[str, Any]) -> None:
        super().join(state)
        self._counted_batches = state["batches"]
        self._guess_position(self._loader)
        self._epoch_start = self._position

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if not self._has_position:
            return state
        return state | {"own_data": {"position": self._position, "batches": self._counted_batches}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if "own_data" in state:
            self._position = state["own_data"]["position"]
            self._counted_batches = state["own_data"]["batches"]
            self._has_position = True

    def _guess_position(self, loader: OwnLoader) -> None:
        """Estimate the position, so that a node which often restarts does not repeat its first samples."""
        self._position = self._counted_batches * loader.order.unit
        self._has_position = True

    def _whole_batches(self, loader: OwnLoader) -> Iterator[Batch]:
        """The rest of the epoch's batches at the loader's own size, for when speed does not size them."""
        order = loader.order
        count = max(len(loader) - self._first_unfetched, 0)
        start = self._epoch_start + (self._first_unfetched - self._first_index) * order.unit
        if order.has_indices:
            indices = islice(order.indices_from(start), count)
            return loader.load(indices, in_mid_epoch=self._first_unfetched > 0)
        return map(order.batch_at, range(start, start + count))

    def _weigh_ranks(self) -> None:
        """Gather how much data each rank holds, and set the weights wᵢ from that."""
        own = list(self._loader.order.holding)
        holdings = [Holding(*fields) for fields in self.group.gather(own)]
        is_first = not self._holdings
        self._holdings = holdings
        amounts = np.array([holding.samples for holding in holdings], float)
        self._weights = amounts / math.fsum(amounts)
        if self.sizes is not None:
            fractions = (_MIN_PROPORTION * self._weights).tolist()
            self.sizes.least_fractions = dict(zip(self.group.job_ranks, fractions, strict=True))
        if is_first and self.group.is_leader and self.group.size > 1:
            self._log_holdings()

    def _batch_sizes(self) -> list[int]:
        """Every rank's number of samples in the current batch."""
        if self._part is None:
            return [holding.batch_size for holding in self._holdings]
        return self._part.deal.shares

    def _sample_weight_in(self, batch_sizes: list[int]) -> float:
        rank = self.group.rank
        return float(self._weights[rank] * sum(batch_sizes) / batch_sizes[rank])

    def _log_holdings(self) -> None:
        batches = len(self._loader)
        log.warning(
            "synclab: the ranks hold %s of %s samples, and are weighted so. In an epoch of %s batches they "
            "go through their own data %s times.",
            ", ".join(f"{weight:.1%}" for weight in self._weights),
            f"{sum(holding.samples for holding in self._holdings):,.0f}",
            f"{batches:,}",
            ", ".join(f"{batches * holding.batch_size / holding.samples:.2g}" for holding in self._holdings),
        )
        if has_batch_norm(self._module):
            log.warning(
                "synclab: BatchNorm normalises each node's batches separately. Where their data differs, "
                "that costs quality, and GroupNorm or LayerNorm would not."
            )

    def _find_reduction(self, index: int) -> None:
        """Find out whether the loss is a mean or a sum, which unequal batches weight differently."""
        if self._check is None:
            return
        with self.stopwatch.paused():
            self._verdict = self._check.examine(lambda: self._samples_to_try(index))
        if self.loss_is_unverified and self.group.is_leader and not self._has_warned_of_reduction:
            self._has_warned_of_reduction = True
            log.warning(
                "synclab: the nodes' batch sizes differ, and the loss is taken to be a mean over the batch. "
                "If it is a sum, use Auto(reduction='sum'), or give all nodes one batch size."
            )

    def _warn_of_noise(self) -> None:
        """Warn if batch sizes are far from the data's proportions, which makes the gradient noisier."""
        sizes = self._batch_sizes()
        # Kish's effective sample size.
        effective_size = 1 / float((self._weights**2 / sizes).sum())
        threshold = _WARN_AGAIN_BELOW * min(self._warned_effective_size, sum(sizes))
        if self.group.is_leader and effective_size < threshold:
            self._warned_effective_size = effective_size
            log.warning(
                "synclab: the batches of %s samples are not in proportion to the ranks' data, so they are "
                "as noisy as %.0f samples of the pooled data. Train for more steps than DDP would need.",
                ", ".join(map(str, sizes)),
                effective_size,
            )

    def _samples_to_try(self, index: int) -> tuple[Callable[[slice], Batch], int]:
        """Samples on which to test the loss's reduction: a function that loads a slice, and their number."""
        order = self._loader.order
        if not order.has_indices:
            raise CannotTry("The loader's samples have no indices.")
        if order.holding.can_cut:
            fitting = order.unit if self.sizes is None else self.sizes.fitting_batch_size
            indices = order.take(self._position, max(fitting, 2))
        else:
            # The order holds the batch sampler's own batches. Take one, or two if it has a single sample.
            first, second = order.take(self._position, 2)
            indices = [*first] if len(first) > 1 else [*first, *second]
        return self._loader.load_aside(indices), len(indices)

    def _deal_among_those_here(self, sizes: BatchSizes, backlog: Indices) -> None:
        """Size the batches anew. The ``backlog`` is dropped, since no other node has a lost one's samples."""
        sizes.stays_equal |= bool(self.reason_to_stay_equal) and self._fits_whole(self._loader)
        sizes.deal_anew(self.next_index, [])

    def _total_work(self, weigh: Callable[[Batch], float | Tensor]) -> float:
        with self.stopwatch.paused():
            # Nobody takes over a lost rank's samples, so they count nothing.
            return self.total(self._work, lambda _: 0.0, range(self.next_index - 1, self.next_index))
