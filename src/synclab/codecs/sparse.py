"""The codec of SparseLoCo: top-k sparsification, with the chosen values quantised to 2 bits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from synclab._checks import is_number, require
from synclab.codecs.base import Gathered, Layout, stretches
from synclab.codecs.topk import largest
from synclab.routes.base import Route

CHUNK = 4096
"""The number of consecutive values among which the largest are chosen, as in the paper."""
# Each chunk has two quantisation levels, of 2 bytes each in bf16.
_LEVEL_BYTES = 4
_VALUE_BITS = 2


class QuantisedTopK(Gathered):
    """Sends the largest values of each chunk of 4,096, in 2 bits each (https://arxiv.org/abs/2508.15706).

    With e the error and g the values: e ← decay · e + g; q = quantised(top-k(e)); e ← e − q. A value is sent
    as its sign and one of two levels. For those, a chunk's chosen magnitudes are split at their mean, and
    each group is averaged. The indices take at most 2 + log₂(1 / density) bits each, in the Elias–Fano code.

    Payloads are gathered, so the traffic grows with the number of workers.

    Args:
        density: The share of the values that is sent: above 0, and at most 1.
        error_decay: The share of the error that is kept from one exchange to the next, from 0 to 1.
    """

    seconds_per_value = 15e-9

    def __init__(self, *, density: float = 1 / 32, error_decay: float = 0.95) -> None:
        super().__init__()
        require(is_number(density) and 0 < density <= 1, "density", density, "above 0 and at most 1")
        require(is_number(error_decay) and 0 <= error_decay <= 1, "error_decay", error_decay, "from 0 to 1")
        self.density = density
        self.error_decay = error_decay

    def exchange(self, values: Tensor, error: Tensor, layout: Layout, route: Route) -> None:
        error.mul_(self.error_decay)
        super().exchange(values, error, layout, route)

    def encoded_bytes(self, count: int) -> int:
        whole, rest = divmod(count, CHUNK)
        return whole * self._format(CHUNK).nbytes + (self._format(rest).nbytes if rest else 0)

    def encode(self, wanted: Tensor, payload: Tensor) -> None:
        """Write each chunk's largest values into ``payload``, and subtract what was sent from ``wanted``.

        ``wanted`` comes in as the values plus the error, and is left as the new error.
        """
        for chunks, records, form in self._chunks(wanted, payload):
            indices = largest(chunks.abs(), form.kept).sort().values
            chosen = chunks.gather(1, indices)
            levels, codes = _quantise(chosen)
            records[:, :_LEVEL_BYTES] = levels.view(torch.uint8)
            records[:, _LEVEL_BYTES:] = form.pack(indices, codes)
            chunks.scatter_(1, indices, chosen - _dequantise(levels, codes))

    def add_decoded(self, payload: Tensor, values: Tensor, weight: float) -> None:
        for chunks, records, form in self._chunks(values, payload):
            levels = records[:, :_LEVEL_BYTES].view(torch.bfloat16)
            indices, codes = form.unpack(records[:, _LEVEL_BYTES:])
            chunks.scatter_add_(1, indices, _dequantise(levels, codes).to(values.dtype) * weight)

    def _format(self, size: int) -> "_Format":
        return _Format(size, math.ceil(self.density * size))

    def _chunks(self, values: Tensor, payload: Tensor) -> Iterator[tuple[Tensor, Tensor, "_Format"]]:
        """Yield rows of equally long chunks, their records in ``payload``, and the records' format."""
        full_chunks_end = len(values) - len(values) % CHUNK
        # Full chunks come in slices that fit the CPU's cache. A shorter last chunk has its own format.
        for part in (*stretches(values[:full_chunks_end]), slice(full_chunks_end, len(values))):
            count = part.stop - part.start
            if count:
                form = self._format(min(count, CHUNK))
                records = payload[self.encoded_bytes(part.start) : self.encoded_bytes(part.stop)]
                yield values[part].view(-1, form.size), records.view(-1, form.nbytes), form


@dataclass(frozen=True)
class _Format:
    """The record of a chunk of ``size`` values, of which ``kept`` are sent.

    After the two levels comes one bit string, in 32-bit words, with the indices in the Elias–Fano code. It
    starts with a *field* for each value: its 2-bit code and the low bits of its index. The high bits follow
    in unary: the j-th index, in rising order, sets the bit at j plus its high part, which is its *mark*. With
    2 low bits, the indices 5 and 14 have the high parts 1 and 3, and so set the bits 0 + 1 and 1 + 3.
    """

    size: int
    kept: int

    @property
    def low_bits(self) -> int:
        return (self.size // self.kept).bit_length() - 1

    @property
    def field_bits(self) -> int:
        return self.low_bits + _VALUE_BITS

    @property
    def unary_bits(self) -> int:
        return self.kept + ((self.size - 1) >> self.low_bits)

    @property
    def words(self) -> int:
        return math.ceil((self.kept * self.field_bits + self.unary_bits) / 32)

    @property
    def nbytes(self) -> int:
        return _LEVEL_BYTES + 4 * self.words

    def pack(self, indices: Tensor, codes: Tensor) -> Tensor:
        """The records' bytes after the levels, from a row of sorted indices and of codes for each chunk."""
        order = torch.arange(self.kept, device=indices.device)
        fields = ((indices << _VALUE_BITS) | codes) & (2**self.field_bits - 1)
        marks = self.kept * self.field_bits + (indices >> self.low_bits) + order
        numbers = torch.cat([fields, torch.ones_like(marks)], dim=1)
        starts = torch.cat([(order * self.field_bits).expand_as(marks), marks], dim=1)
        # No two numbers share a bit, so adding them sets their bits.
        words = indices.new_zeros((len(indices), self.words))
        words.scatter_add_(1, starts >> 5, numbers << (starts & 31))
        # The words are int64 so far. Carry each one's overflow into the next, and keep the low 32 bits.
        words[:, 1:] |= words[:, :-1] >> 32
        return words.int().view(torch.uint8)

    def unpack(self, packed: Tensor) -> tuple[Tensor, Tensor]:
        """The indices and codes that ``pack`` was given."""
        words = packed.view(torch.int32).long() & (2**32 - 1)
        # Each word gets the next as its upper half, so that one shift reads a field that spans both.
        words[:, :-1] |= words[:, 1:] << 32
        order = torch.arange(self.kept, device=packed.device)
        fields = _read_bits(words, order * self.field_bits, self.field_bits)

        places = torch.arange(self.unary_bits, device=packed.device)
        marks = _read_bits(words, self.kept * self.field_bits + places, 1)
        # The place of the j-th mark goes to column j, and all others to column 0. Unlike nonzero(), this has
        # a shape that is known beforehand, so the host need not wait for a GPU.
        mark_places = words.new_empty((len(words), 1 + self.kept))
        mark_places.scatter_(1, marks.cumsum(1) * marks, places.expand_as(marks))
        high_parts = mark_places[:, 1:] - order
        indices = (high_parts << self.low_bits) | (fields >> _VALUE_BITS)
        return indices, fields & (2**_VALUE_BITS - 1)


def _read_bits(words: Tensor, starts: Tensor, width: int) -> Tensor:
    """From each row of 32-bit ``words``, the numbers of ``width`` bits that begin at the bits ``starts``."""
    shifted = words.index_select(1, starts >> 5) >> (starts & 31)
    return shifted & ((1 << width) - 1)


def _quantise(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's two magnitudes in bf16, and for each value a code: 2 if it is negative, plus 1 if large."""
    magnitudes = values.abs()
    is_large = magnitudes > magnitudes.mean(1, keepdim=True)
    means = [magnitudes.where(mask, 0).sum(1) / mask.sum(1).clamp(min=1) for mask in (~is_large, is_large)]
    levels = torch.stack(means, dim=1).bfloat16()
    codes = 2 * (values < 0) + is_large
    return levels, codes


def _dequantise(levels: Tensor, codes: Tensor) -> Tensor:
    """The values for the codes 0 to 3: the small level, the large one, and the negative of each."""
    return torch.cat([levels, -levels], dim=1).gather(1, codes)
