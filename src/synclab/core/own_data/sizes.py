"""Batch sizes by speed, where each rank fills its share of a global batch from its own samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from synclab.balance.batch_sizes import BatchSizes
from synclab.balance.deals import Deal
from synclab.balance.ledger import Gather
from synclab.balance.loaders import Indices, Redirected
from synclab.core.own_data.order import OwnOrder


class OwnLoader(Redirected):
    """Has as many batches as the job's epoch, however many the node's data fills."""

    order: OwnOrder
    position: Callable[[], int]
    """That of the first sample that has not been trained on."""

    def __init__(
        self,
        loader: Any,
        batches: Callable[[Any], Iterator[Any]],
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
class _Blanks:
    """Takes the ledger's place. It knows how large a global batch is, and none of its samples."""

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

    def adopt(self, _drawn: Any) -> None:
        pass


class OwnSizes(BatchSizes):
    """A deal names this rank's samples alone. A global batch has a batch for each rank that is here."""

    _ledger: Any

    def draw(self, loader: Any, is_first: bool, gather: Gather, read_ahead: int = 0) -> tuple[Any, int]:
        return _Blanks(loader, self._workers), max(gather(loader.lookahead + read_ahead))

    def deal_anew(self, first_index: int, backlog: Indices, shares: list[int] | None = None) -> None:
        if self._ledger is None:
            return
        self._ledger.workers = self._workers
        self._positions = {first_index: self._ledger.loader.position()}
        """In the rank's order, of each batch that has been dealt, and of the next."""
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
        # Nobody makes up for a rank that is away.
        self._job_size = len(job_ranks)

    def _filled(self, deal: Deal, index: int) -> Deal:
        if index not in self._positions:
            # The loop holds the batches before it, which are whole.
            last = max(self._positions)
            self._positions[index] = self._positions[last] + (index - last) * self.batch_size
        position = self._positions[index]
        span = deal.span(self._rank)
        self._positions.setdefault(index + 1, position + len(span))
        deal.samples[span.start : span.stop] = self._ledger.loader.order.take(position, len(span))
        return deal
