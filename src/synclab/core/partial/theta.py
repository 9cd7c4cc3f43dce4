"""θ, the part of the weights that all ranks know, where it takes none of the device's memory."""

from collections.abc import Sequence

import torch
from torch import Tensor

from synclab.core.exchange_thread import ExchangeThread
from synclab.core.partial.blocks import WIDTH, Blocks, Fragment

_LARGEST_CODE = 127


class Theta:
    """Changes wait for ``work_ahead``, which on a GPU runs beside the next step, on a stream of its own."""

    def __init__(self, blocks: Blocks, values: Sequence[Tensor]) -> None:
        self._blocks = blocks
        self._storage = blocks.storage
        self._rows = self._storage.empty((blocks.count, WIDTH), blocks.dtype)
        for _, span in Fragment(blocks, 0, blocks.count).spans():
            self._storage.store(self._rows[span], blocks.read(values, span))
        self._changes: list[tuple[int, Tensor]] = []
        self._stream = ExchangeThread(blocks.device, threaded=False)
        self._token = torch.zeros((), device=blocks.device)
        self._work: torch.futures.Future[Tensor] | None = None
        self._ahead: tuple[slice, Tensor] | None = None
        """A span that is on the device already."""

    def add(self, place: int, stored: Tensor) -> None:
        """These flat values, from a place in the flattened table on."""
        self._changes.append((place, stored))

    def of(self, span: slice) -> Tensor:
        """On the device, to read."""
        start = span.start * WIDTH
        stop = span.stop * WIDTH
        if any(place < stop and start < place + len(values) for place, values in self._changes):
            self.work_ahead()
        self._await_work()
        if self._ahead is not None:
            fetched, rows = self._ahead
            if fetched.start <= span.start and span.stop <= fetched.stop:
                return rows[span.start - fetched.start : span.stop - fetched.start]
        return self._storage.fetch(self._rows[span])

    def work_ahead(self, upcoming: Fragment | None = None) -> None:
        """Make the changes, and fetch the beginning of the fragment that will be read next."""
        changes = self._changes
        self._changes = []
        self._ahead = None
        first_span = None if upcoming is None else next(upcoming.spans(self._blocks.part // 2), None)

        def work() -> None:
            for place, values in changes:
                target = self._rows.view(-1)[place : place + len(values)]
                for stored, change in self._blocks.in_stretches(target, values):
                    with self._storage.changing(stored) as theta:
                        theta.add_(self._storage.fetch(change))
            if first_span is not None:
                _, span = first_span
                self._ahead = span, self._storage.fetch(self._rows[span])

        self._await_work()
        self._work = self._stream.submit(work, self._token)

    def whole(self) -> Tensor:
        """The stored table, which the host may read or overwrite."""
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
