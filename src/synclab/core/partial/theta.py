"""Partial averaging's θ: the weights that all replicas know, from which each sends its distance.

It is a table of blocks in ``Blocks.storage``, which by default is host memory, so that it takes none of a
GPU's.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from synclab.core.exchange_thread import ExchangeThread
from synclab.core.partial.blocks import WIDTH, Blocks, Change, Fragment

# The largest magnitude of the int8 codes in which θ travels to a node that joins.
_LARGEST_CODE = 127


class Theta:
    """Stores θ, and applies θ ← θ + d lazily. ``start`` gives its first rows, for any span of the table.

    Changes stay pending until ``work_ahead``, or until their span is read. On a GPU that work runs on a
    stream of its own, beside the next step.
    """

    def __init__(self, blocks: Blocks, start: Callable[[slice], Tensor]) -> None:
        self._blocks = blocks
        self._storage = blocks.storage
        self._rows = self._storage.empty((blocks.count, WIDTH), blocks.dtype)
        for _, span in Fragment(blocks, 0, blocks.count).spans():
            self._storage.store(self._rows[span], start(span))
        self._pending: list[tuple[int, Tensor]] = []
        self._stream = ExchangeThread(blocks.device, threaded=False)
        self._token = torch.zeros((), device=blocks.device)
        self._work: torch.futures.Future[Tensor] | None = None
        self._prefetched: tuple[slice, Tensor] | None = None
        """A span, and its rows on the device."""

    def add(self, fragment: Fragment, move: Tensor) -> None:
        """Queue the addition of ``move``, which has a stored row for each of the fragment's blocks."""
        for rows, span in fragment.spans(fragment.count):
            self._pending.append((span.start * WIDTH, move[rows].view(-1)))

    def add_boosts(self, boosts: Sequence[Change]) -> None:
        for boost in boosts:
            self._pending.append((self._blocks.place_of(boost), boost.values))

    def of(self, span: slice) -> Tensor:
        """The up-to-date rows of ``span``, on the device. They must not be written to."""
        start = span.start * WIDTH
        stop = span.stop * WIDTH
        if any(place < stop and start < place + len(values) for place, values in self._pending):
            self.work_ahead()
        self._await_work()
        if self._prefetched is not None:
            fetched, rows = self._prefetched
            if fetched.start <= span.start and span.stop <= fetched.stop:
                return rows[span.start - fetched.start : span.stop - fetched.start]
        return self._storage.fetch(self._rows[span])

    def work_ahead(self, upcoming: Fragment | None = None) -> None:
        """Start applying the pending changes, and prefetching the beginning of the fragment ``upcoming``."""
        changes = self._pending
        self._pending = []
        self._prefetched = None
        first_span = None if upcoming is None else next(upcoming.spans(self._blocks.part // 2), None)

        def work() -> None:
            for place, values in changes:
                target = self._rows.view(-1)[place : place + len(values)]
                for stored, change in self._blocks.in_stretches(target, values):
                    with self._storage.changing(stored) as theta:
                        theta.add_(self._storage.fetch(change))
            if first_span is not None:
                _, span = first_span
                self._prefetched = span, self._storage.fetch(self._rows[span])

        self._await_work()
        self._work = self._stream.submit(work, self._token)

    def whole(self) -> Tensor:
        """The whole up-to-date table in storage, which the host may read or overwrite."""
        self.work_ahead()
        self._await_work()
        self._storage.await_copies()
        return self._rows

    def round_to_bytes(self) -> tuple[Tensor, Tensor]:
        """Round θ to a byte for each value. Returns those, and a scale for each block.

        It computes on the host, in operations that every CPU rounds alike.
        """
        rows = self.whole()
        codes = torch.empty(rows.shape, dtype=torch.int8, device="cpu")
        scales = torch.empty(len(rows), 1, dtype=torch.bfloat16, device="cpu")
        for _, span in Fragment(self._blocks, 0, self._blocks.count).spans():
            values = rows[span].cpu()
            scales[span] = values.abs().amax(dim=1, keepdim=True) / _LARGEST_CODE
            levels = (values / scales[span].to(values.dtype)).nan_to_num_(0.0, 0.0, 0.0)
            codes[span] = levels.round_().clamp_(-_LARGEST_CODE, _LARGEST_CODE)
        self.set_from_bytes(codes, scales)
        return codes, scales

    def set_from_bytes(self, codes: Tensor, scales: Tensor) -> None:
        """Set θ to the values that ``round_to_bytes`` returned."""
        rows = self.whole()
        for _, span in Fragment(self._blocks, 0, self._blocks.count).spans():
            rows[span] = codes[span].to(rows.dtype).mul_(scales[span].to(rows.dtype))

    def close(self) -> None:
        self._stream.close()

    def _await_work(self) -> None:
        work = self._work
        self._work = None
        if work is not None:
            work.wait()
