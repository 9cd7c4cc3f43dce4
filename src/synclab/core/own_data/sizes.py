"""Batch sizes by speed with ``own_data=True``: each rank fills its share from its own samples.

``OwnBalance`` hands ``OwnLoader`` to the training loop, and lets ``OwnSizes`` size its batches.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from synclab.balance.batch_sizes import BatchSizes
from synclab.balance.deals import Deal
from synclab.balance.ledger import Gather
from synclab.balance.loaders import Batch, Indices, Redirected
from synclab.core.own_data.order import OwnOrder


class OwnLoader(Redirected):
    """Wraps a node's loader, and yields as many batches as the job's epoch has, whatever the node holds."""

    order: OwnOrder
    position: Callable[[], int]
    """Returns the position in ``order`` of the first sample that has not been trained on."""

    def __init__(
        self,
        loader: Any,
        batches: Callable[[Any], Iterator[Batch]],
        length: int,
        order: OwnOrder,
        position: Callable[[], int],
    ) -> None:
        super().__init__(loader, batches, length)
        vars(self).update(order=order, position=position)

    def __getattr__(self, name: str) -> Any:
        # A loader's state may hold samples, and rank 0's checkpoint travels to the other nodes.
        if name in ("state_dict", "load_state_dict"):
            raise AttributeError(name)
        return super().__getattr__(name)


@dataclass
class _BlankLedger:
    """Stands in for a ``Ledger``. Its global batches have the right size, with None for every sample."""

    loader: OwnLoader
    workers: int
    drawn = None
    samples = 0

    def __len__(self) -> int:
        return len(self.loader)

    @property
    def batch_size(self) -> int:
        return self.loader.order.holding.batch_size

    @property
    def global_size(self) -> int:
        return self.workers * self.batch_size

    def global_batch(self, _index: int) -> Indices:
        return [None] * self.global_size

    def adopt(self, _drawn: object) -> None:
        pass


class OwnSizes(BatchSizes):
    """``BatchSizes`` whose deals name only this rank's samples. The global batch shrinks if ranks leave."""

    _ledger: Any

    def draw(self, loader: Any, is_first: bool, gather: Gather, read_ahead: int = 0) -> tuple[Any, int]:
        return _BlankLedger(loader, self._workers), max(gather(loader.lookahead + read_ahead))

    def deal_anew(self, first_index: int, backlog: Indices, shares: list[int] | None = None) -> None:
        if self._ledger is None:
            return
        self._ledger.workers = self._workers
        self._positions = {first_index: self._ledger.loader.position()}
        """By batch index: where each dealt batch, and the next, starts in this rank's ``OwnOrder``."""
        super().deal_anew(first_index, [], shares)

    def deal(self, index: int) -> Deal:
        return self._filled(super().deal(index), index)

    def whole_deal(self, index: int) -> Deal:
        shares = [self.batch_size] * self._workers
        return self._filled(Deal(self._ledger.global_batch(index), shares, self.batch_size), index)

    def indices_of(self, deal: Deal, span: range) -> Indices:
        return deal.samples_in(span or deal.span(self._rank))

    def _arrange(self, rank: int, job_ranks: list[int], lockstep: list[list[int]] | None) -> None:
        super()._arrange(rank, job_ranks, lockstep)
        # No other rank has an absent rank's samples, so the job is only as large as the view.
        self._job_size = len(job_ranks)

    def _filled(self, deal: Deal, index: int) -> Deal:
        """Write this rank's next samples into its span of ``deal``, which is batch number ``index``."""
        if index not in self._positions:
            # The loop fetched the earlier batches itself, at the loader's own size.
            last = max(self._positions)
            self._positions[index] = self._positions[last] + (index - last) * self.batch_size
        position = self._positions[index]
        span = deal.span(self._rank)
        self._positions.setdefault(index + 1, position + len(span))
        deal.samples[span.start : span.stop] = self._ledger.loader.order.take(position, len(span))
        return deal
