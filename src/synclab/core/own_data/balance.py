"""Shares of nodes that hold data of their own: speed sizes a batch, and the amount of data weights it."""

import logging
import math
import pickle
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor

from synclab.balance.batch_sizes import BatchSizes
from synclab.core.batch_balance import BatchBalance
from synclab.core.copies import difference, summary_of
from synclab.core.layers import has_batch_norm
from synclab.core.own_data.order import Device, Holding, OwnOrder, batches_in_epoch
from synclab.core.own_data.sizes import OwnLoader, OwnSizes
from synclab.core.shares import Epoch, Shares
from synclab.groups.base import ViewChange
from synclab.groups.nodes import Nodes

_NOT_DEALT = (
    "With own_data=True, synclab must count and hand out the training batches. Train on one DataLoader, and "
    "in a loop take its batches from sync.shard(loader)."
)
_KEEPS_BATCHES = "A node's loader makes its batches in a way of its own, so their sizes cannot change."
_KEEPS_SIZES = "The nodes' loaders have batch sizes of their own, which stay as they are."
# However slow a rank is, its batch is not cut below this share of one in proportion to its data. A few
# samples that count for half of a step would make the gradient several times as noisy as DDP's.
_LEAST_PROPORTION = 0.5
# The user hears again when a step is worth less than this share of what was last said.
_NOTABLY_LESS = 0.7
log = logging.getLogger("synclab")


def balance_type(own_data: bool) -> type[BatchBalance]:
    return OwnBalance if own_data else BatchBalance


class OwnBalance(BatchBalance):
    """Rank i holds the share wᵢ of the samples of all that are there, and counts by that whatever its batch.

    While gradients are synchronised, the update is Σ wᵢ gᵢ, where gᵢ is the mean gradient of its batch. While
    replicas train alone, wᵢ is their weight in the average, since an optimiser like Adam would ignore one on
    the loss. An epoch is as long as DDP's on the pooled data. Each rank goes through its own data at its own
    pace, and takes that up in the next epoch where it left off.
    """

    own_data = True
    _sizes_type = OwnSizes

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._holdings: list[Holding] = []
        """Of the ranks that are there."""
        self._common_batch_size: int | None = None
        self._weights = np.full(self.group.size, 1 / self.group.size)
        self._position = 0
        self._counted_batches = 0
        """The cluster's, from which a rank without a position of its own guesses one."""
        self._has_position = False
        self._epoch_start = 0
        """The position at which this epoch began, or was taken up."""
        self._first_fetched = 0
        """The index of the first batch that the loop did not hold then."""
        self._told_worth = math.inf

    def start(self, step: int) -> None:
        self._counted_batches = step
        self._has_position = False

    def wrap(self, loader: Any, *, resumed: bool, splits: bool = False) -> Any:
        order = OwnOrder(loader, self._device_sharing(loader))
        holdings = [Holding(*each) for each in self.group.tally(list(order.holding))]
        _require_countable(dict(enumerate(holdings)), order.holding)
        batch_sizes = {each.batch_size for each in holdings}
        self._common_batch_size = min(batch_sizes) if len(batch_sizes) == 1 else None
        reason = _KEEPS_SIZES if len(batch_sizes) > 1 else None
        reason = reason if all(each.can_cut for each in holdings) else _KEEPS_BATCHES
        if reason is not None:
            self.cannot_cut(reason if self.optional else f"{reason} Leave out balancing, or use Auto.")
        self._deals_in_any_case = self.sizes is not None and reason is None
        batches: Callable[[Any], Iterator[Any]] = self._whole_batches
        if self.sizes is not None and reason is None:
            self.sizes.splits = splits and not self.unsplittable_reason
            self.sizes.fit_caps_to(order.holding.batch_size)
            batches = self.sizes.batches
        return OwnLoader(loader, batches, batches_in_epoch(holdings), order, lambda: self._position)

    @property
    def batch_size(self) -> int | None:
        return None if self._loader is None else int(self._loader.order.holding.batch_size)

    @property
    def deals_batches(self) -> bool:
        return True

    @property
    def needs_reduction(self) -> bool:
        return False

    def begin_epoch(self, epoch: Epoch) -> None:
        if not isinstance(epoch.loader, OwnLoader):
            raise ValueError(_NOT_DEALT)
        if not self._has_position:
            self._guess_position(epoch.loader)
        has_new_loader = self._has_new_loader(epoch)
        super().begin_epoch(epoch)
        self._epoch_start = self._position
        self._first_fetched = max(epoch.first_index, epoch.held_batches)
        if has_new_loader:
            self._weigh_ranks()

    def begin_batch(self, index: int, *, syncs_gradients: bool) -> None:
        super().begin_batch(index, syncs_gradients=syncs_gradients)
        self._in_rounds = not syncs_gradients
        can_try = self._common_batch_size is None and all(each.can_cut for each in self._holdings)
        if can_try and syncs_gradients and self._check is not None:
            # A sum needs another weight than a mean, where the batches differ in size.
            with self.stopwatch.paused():
                self._verdict = self._check.examine(lambda: self._samples_to_try(index))
        self._tell_of_noise()

    def loss_weight(self) -> float:
        part = self._part
        if part is not None and self._weigh is not None:
            return self.sample_weight() * super().loss_weight()
        if part is not None and not part.span:
            return 0.0
        group = self.group
        sizes = self._batch_sizes()
        own = sizes[group.rank]
        weight = self._weights[group.rank] / self.fraction() if self._in_rounds else self.held_weight()
        if self._verdict.reduction == "sum":
            return float(weight * sum(sizes) / group.size / own)
        return float(weight * (1 if part is None else len(part.span) / own))

    def sample_weight(self) -> float:
        return self._sample_weight_in(self._batch_sizes())

    def total(self, own: float, count: Callable[[Any], float], indices: range) -> float:
        tables = [self._batch_sizes() if self.sizes is None else self.sizes.deal(at).shares for at in indices]
        weight = math.fsum(map(self._sample_weight_in, tables)) / len(tables)
        return Shares.total(self, weight * own, count, indices)

    def fraction(self) -> float:
        nodes = self.group.nodes
        return float(self._weights[[self.group.rank] if nodes is None else nodes.own].mean())

    def held_weight(self) -> float:
        return float(self.group.size * self._weights[self.group.rank])

    def end_batch(self) -> float:
        order = self._loader.order
        samples = super().end_batch()
        self._position += order.unit if self.sizes is None else int(samples)
        self._counted_batches += 1
        return float(order.holding.samples)

    def end_local_step(self, steps_between_averages: float, agreed: bool) -> None:
        self.end_reduction()

    def facts(self) -> dict[str, str]:
        return {"the batch size": str(self._common_batch_size and self.batch_size)}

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
        own = {"position": self._position, "batches": self._counted_batches}
        return super().state_dict() | ({"own_data": own} if self._has_position else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if "own_data" in state:
            self._position = state["own_data"]["position"]
            self._counted_batches = state["own_data"]["batches"]
            self._has_position = True

    def _device_sharing(self, loader: Any) -> Device:
        group = self.group
        nodes = group.nodes
        if nodes is None or nodes.devices == 1:
            return Device(group.job_rank)
        summaries = _gather_inside(nodes, summary_of(loader))
        if reason := difference({f"its device {place}": each for place, each in enumerate(summaries)}):
            raise ValueError(
                f"The devices of this node hold different data: {reason}. With own_data=True, give each "
                "of them all of the node's data, which synclab then shares among them."
            )
        return Device(group.node, nodes.place, nodes.devices)

    def _guess_position(self, loader: OwnLoader) -> None:
        """So that a node which often restarts does not train on its first samples again and again."""
        self._position = self._counted_batches * loader.order.unit
        self._has_position = True

    def _whole_batches(self, loader: OwnLoader) -> Iterator[Any]:
        order = loader.order
        count = max(len(loader) - self._first_fetched, 0)
        start = self._epoch_start + (self._first_fetched - self._first_index) * order.unit
        if order.has_indices:
            return loader.load(islice(order.indices_from(start), count), in_mid_epoch=self._first_fetched > 0)
        return map(order.batch_at, range(start, start + count))

    def _weigh_ranks(self) -> None:
        own = list(self._loader.order.holding)
        holdings = [Holding(*each) for each in self.group.gather(own)]
        is_first = not self._holdings
        self._holdings = holdings
        amounts = np.array([each.samples for each in holdings], float)
        self._weights = amounts / math.fsum(amounts)
        if self.sizes is not None:
            fractions = (_LEAST_PROPORTION * self._weights).tolist()
            self.sizes.least_fractions = dict(zip(self.group.job_ranks, fractions, strict=True))
        if is_first and self.group.is_leader and self.group.size > 1:
            self._tell_of_holdings()

    def _batch_sizes(self) -> list[int]:
        return [each.batch_size for each in self._holdings] if self._part is None else self._part.deal.shares

    def _sample_weight_in(self, batch_sizes: list[int]) -> float:
        rank = self.group.rank
        return float(self._weights[rank] * sum(batch_sizes) / batch_sizes[rank])

    def _tell_of_holdings(self) -> None:
        batches = len(self._loader)
        log.warning(
            "synclab: the ranks hold %s of %s samples, and count by that. In an epoch of %s batches they "
            "go through their own data %s times.",
            ", ".join(f"{weight:.1%}" for weight in self._weights),
            f"{sum(each.samples for each in self._holdings):,.0f}",
            f"{batches:,}",
            ", ".join(f"{batches * each.batch_size / each.samples:.2g}" for each in self._holdings),
        )
        if has_batch_norm(self._module):
            log.warning(
                "synclab: BatchNorm normalises each node's batches apart. Where the nodes' data is unlike, "
                "that costs quality, and GroupNorm or LayerNorm would not."
            )

    def _tell_of_noise(self) -> None:
        """Where the batches are far from the data's proportions, the same quality takes more steps."""
        sizes = self._batch_sizes()
        worth = 1 / float((self._weights**2 / sizes).sum())
        if self.group.is_leader and worth < _NOTABLY_LESS * min(self._told_worth, sum(sizes)):
            self._told_worth = worth
            log.warning(
                "synclab: the batches of %s samples are not in proportion to the ranks' data, so they are "
                "as noisy as %.0f samples of the pooled data. Train for more steps than DDP would need.",
                ", ".join(map(str, sizes)),
                worth,
            )

    def _samples_to_try(self, index: int) -> tuple[Callable[[slice], Any], int]:
        order = self._loader.order
        fitting = order.unit if self.sizes is None else self.sizes.fitting_batch_size
        indices = order.take(self._position, max(fitting, 2))
        return self._loader.load_aside(indices), len(indices)

    def _deal_among_those_here(self, sizes: BatchSizes, backlog: list[Any]) -> None:
        sizes.stays_equal |= bool(self.reason_to_stay_equal) and self._fits_whole(self._loader)
        sizes.deal_anew(self.next_index, [])

    def _total_work(self, weigh: Callable[[Any], float | Tensor]) -> float:
        with self.stopwatch.paused():
            return self.total(self._work, lambda _: 0.0, range(self.next_index - 1, self.next_index))


def _require_countable(holdings: dict[int, Holding], own: Holding) -> None:
    """``own`` is not among them on a node that comes late."""
    named = {f"Rank {rank}'s": each for rank, each in holdings.items()} | {"This rank's": own}
    for whose, holding in named.items():
        if math.isinf(holding.samples):
            raise ValueError(
                f"{whose} training loader has no length, and with own_data=True a node counts by its number "
                "of samples. Give the data set a __len__; an estimate will do."
            )
        if not holding.samples:
            raise ValueError(f"{whose} training loader has no samples. Leave its node out of the job.")


def _gather_inside(nodes: Nodes, value: Any) -> list[Any]:
    """Among the devices of one node, so that nothing of it leaves the node."""
    own = pickle.dumps(value)
    longest = int(nodes.gather_inside([len(own)]).max())
    return [
        pickle.loads(row.astype("uint8").tobytes()) for row in nodes.gather_inside(list(own.ljust(longest)))
    ]
