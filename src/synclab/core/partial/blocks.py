"""The layout in which partial averaging sees a model: one table, with a row for each block of 64 values.

θ, the offers and the means are all stored in this layout. Its words are used throughout ``core.partial``:

- A *block* is a row of the table, and has one scale when it is quantised.
- A *span* is a slice of the table's rows.
- A *fragment* is the run of blocks that one exchange carries. It may wrap around the table's end.
- A *part* is as much of a fragment as one all-reduce takes, which bounds the device's workspace.
- A *stretch* is as much as is computed on at once, which on a CPU stays in the cache.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple

import torch
from torch import Tensor

from synclab.codecs.base import CACHED_ELEMENTS
from synclab.core.storage import Storage
from synclab.routes.base import cut

WIDTH = 64
"""The values in a block."""
PARTS = 24
"""A part, in the table's dtype, takes the bytes of the model's weights divided by this."""
LEAST_PART = 1 << 13
"""The fewest blocks in a part. With fewer, time goes to calls and messages, and little memory is saved."""
# On a GPU, a stretch is a part, or this many blocks. With fewer, the GPU waits for the host's launches.
_LEAST_GPU_STRETCH = 1 << 15


class Piece(NamedTuple):
    """The values of one tensor that lie in a span: its index, and their place in it and in the span."""

    tensor: int
    in_tensor: slice
    in_rows: slice
    """Both slices count values of the flattened form."""


class Change(NamedTuple):
    """Values in storage, to be added to the tensor of that index from an offset into its flat form."""

    tensor: int
    offset: int
    values: Tensor


class Blocks:
    """Maps between tensors and the table. Each tensor starts a new block, and its last is padded with zeros.

    It holds no values itself. ``storage`` is where tables in this layout are kept: on the host or the device.
    """

    def __init__(self, tensors: Sequence[Tensor], storage: Storage) -> None:
        self.shapes = [tensor.shape for tensor in tensors]
        self.storage = storage
        self.device = storage.device
        is_wide = any(tensor.dtype == torch.float64 for tensor in tensors)
        self.dtype = torch.float64 if is_wide else torch.float32
        self.move_dtype = torch.float64 if is_wide else torch.bfloat16
        """For storing differences of weights, of which the link carries 8 bits at most."""
        counts = [math.ceil(shape.numel() / WIDTH) for shape in self.shapes]
        self.starts = [0, *accumulate(counts)]
        """The first block of each tensor, and then the table's end."""
        self.count = sum(counts)
        weights_bytes = sum(tensor.nbytes for tensor in tensors)
        self.part = max(weights_bytes // (PARTS * WIDTH * self.dtype.itemsize), LEAST_PART)
        """The most blocks in one all-reduce."""
        in_cache = CACHED_ELEMENTS // WIDTH
        self.stretch = in_cache if self.device.type == "cpu" else max(self.part, _LEAST_GPU_STRETCH)
        """The most blocks to compute on at once."""
        self._padding = [
            place
            for start, stop, shape in zip(self.starts, self.starts[1:], self.shapes, strict=False)
            for place in range(start * WIDTH + shape.numel(), stop * WIDTH)
        ]
        self._padding_on_device = torch.tensor(self._padding, dtype=torch.int64, device=self.device)

    def fragments(self, wanted: Sequence[bool]) -> Iterator["Fragment"]:
        """One fragment for each run of consecutive tensors that are ``wanted``."""
        for is_wanted, run in groupby(range(len(wanted)), key=wanted.__getitem__):
            indices = list(run)
            first = self.starts[indices[0]]
            if is_wanted:
                yield Fragment(self, first, self.starts[indices[-1] + 1] - first)

    def pieces(self, span: slice) -> Iterator[Piece]:
        """The tensors' pieces that make up ``span``, in order."""
        block = span.start
        while block < span.stop:
            index = bisect_right(self.starts, block) - 1
            stop = min(self.starts[index + 1], span.stop)
            offset = (block - self.starts[index]) * WIDTH
            place = (block - span.start) * WIDTH
            length = min((stop - block) * WIDTH, self.shapes[index].numel() - offset)
            yield Piece(index, slice(offset, offset + length), slice(place, place + length))
            block = stop

    def place_of(self, change: Change) -> int:
        """The position of the change's first value in the flattened table."""
        return self.starts[change.tensor] * WIDTH + change.offset

    def read(self, tensors: Sequence[Tensor | None], span: slice, rows: Tensor | None = None) -> Tensor:
        """Copy ``span`` out of ``tensors``, into ``rows`` or a new table. A None reads as zeros."""
        if rows is None:
            rows = torch.empty(span.stop - span.start, WIDTH, dtype=self.dtype, device=self.device)
        flat = rows.view(-1)
        for index, in_tensor, in_rows in self.pieces(span):
            tensor = tensors[index]
            flat[in_rows] = 0 if tensor is None else tensor.reshape(-1)[in_tensor]
        self.clear_padding(rows, span)
        return rows

    def write(self, tensors: Sequence[Tensor | None], span: slice, rows: Tensor) -> None:
        """Copy ``rows`` into the ``span`` of ``tensors``. A None is skipped."""
        for index, in_tensor, in_rows in self.pieces(span):
            tensor = tensors[index]
            if tensor is not None:
                contiguous = tensor.contiguous()
                contiguous.view(-1)[in_tensor] = rows.view(-1)[in_rows]
                _write_back(tensor, contiguous)

    def clear_padding(self, rows: Tensor, span: slice) -> None:
        """Zero the values of ``rows``, which hold ``span``, that belong to no tensor."""
        first = bisect_left(self._padding, span.start * WIDTH)
        last = bisect_left(self._padding, span.stop * WIDTH)
        if first < last:
            rows.view(-1).index_fill_(0, self._padding_on_device[first:last] - span.start * WIDTH, 0)

    def add(self, change: Change, tensor: Tensor, was_loaded: Tensor | None = None) -> None:
        """Add ``change`` to ``tensor``, unless the flag ``was_loaded``, on the device, is set."""
        contiguous = tensor.contiguous()
        target = contiguous.view(-1)[change.offset : change.offset + len(change.values)]
        for own, stored in self.in_stretches(target, change.values):
            values = self.storage.fetch(stored)
            own.add_((values if was_loaded is None else values.masked_fill(was_loaded, 0)).to(own.device))
        _write_back(tensor, contiguous)

    def in_stretches(self, first: Tensor, second: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Cut two flat tensors of one length into pairs of matching stretches."""
        values = self.stretch * WIDTH
        if len(first) <= values:
            return iter([(first, second)])
        return zip(first.split(values), second.split(values), strict=True)


@dataclass(frozen=True)
class Fragment:
    """A run of ``count`` blocks from ``first`` on. The table's first block follows its last."""

    blocks: Blocks
    first: int
    count: int

    def within(self, rows: slice) -> "Fragment":
        """The smaller fragment that has these of this one's rows."""
        first = (self.first + rows.start) % max(self.blocks.count, 1)
        return Fragment(self.blocks, first, rows.stop - rows.start)

    def parts(self, most: int) -> list[slice]:
        """Cut its rows evenly into one or more slices of at most ``most`` blocks."""
        return cut(self.count, max(math.ceil(self.count / most), 1))

    def spans(self, most: int | None = None) -> Iterator[tuple[slice, slice]]:
        """Yield slices of its own rows, each with its span in the table, of ``most`` blocks or a stretch."""
        done = 0
        while done < self.count:
            first = (self.first + done) % self.blocks.count
            count = min(most or self.blocks.stretch, self.count - done, self.blocks.count - first)
            yield slice(done, done + count), slice(first, first + count)
            done += count

    def changes(self, stored: Tensor) -> list[Change]:
        """The changes that add ``stored``, which has a row for each of its blocks, to the model's tensors."""
        return [
            Change(index, in_tensor.start, stored[rows].view(-1)[in_rows])
            for rows, span in self.spans(self.count)
            for index, in_tensor, in_rows in self.blocks.pieces(span)
        ]


def _write_back(tensor: Tensor, contiguous: Tensor) -> None:
    if contiguous is not tensor:
        tensor.copy_(contiguous)
