"""What the int8 and int4 codecs share: rounding to integers, with a scale for each block."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import torch
from torch import Tensor

from synclab.codecs.base import Requantised, stretches
from synclab.kernels.availability import can_fuse


class Integers(Requantised):
    """Base of the codecs that scale each block by its largest magnitude, and round it to ``bits`` bits.

    A payload is the blocks' fp32 scales, and then the codes. On a GPU with Triton, a fused kernel does the
    work.
    """

    bits: ClassVar[int]

    def encode(self, values: Tensor, payload: Tensor, residual: Tensor) -> None:
        self._encode(values, payload, residual, feedback=False)

    def encode_with_error(self, values: Tensor, payload: Tensor, error: Tensor) -> None:
        self._encode(values, payload, error, feedback=True)

    def decode(self, payload: Tensor, values: Tensor, *, add: bool = False, weight: float = 1.0) -> None:
        if can_fuse(values):
            from synclab.kernels.codecs_triton import dequantise

            dequantise(*self._fields(payload, len(values)), values, self.bits, self.block, weight, add=add)
            return
        for part, scales, stored in self._stretches(payload, values):
            rows = values[part].view(len(scales), -1)
            codes = self._read_codes(stored, rows.numel()).view_as(rows)
            if add:
                rows.addcmul_(codes.to(rows.dtype), scales * weight)
            else:
                rows.copy_(codes).mul_(scales * weight)

    @abstractmethod
    def _write_codes(self, codes: Tensor, stored: Tensor) -> None:
        """Store ``codes``, which are whole numbers in a flat float tensor, in the bytes ``stored``."""

    @abstractmethod
    def _read_codes(self, stored: Tensor, count: int) -> Tensor:
        """The first ``count`` codes in ``stored``, as int8."""

    def _encode(self, values: Tensor, payload: Tensor, error: Tensor, *, feedback: bool) -> None:
        if can_fuse(values, error):
            from synclab.kernels.codecs_triton import quantise

            fields = self._fields(payload, len(values))
            quantise(values, error, *fields, self.bits, self.block, feedback=feedback)
            return
        for part, scales, stored in self._stretches(payload, values):
            rows = values[part].view(len(scales), -1)
            work = error[part].view_as(rows)
            if feedback:
                rows.add_(work)
            scales.copy_(torch.abs(rows, out=work).amax(dim=1, keepdim=True))
            scales.div_(2 ** (self.bits - 1) - 1).clamp_(min=torch.finfo(torch.float32).tiny)
            self._write_codes(torch.mul(rows, scales.reciprocal(), out=work).round_().flatten(), stored)
            torch.sub(rows, work.mul_(scales), out=work)

    def _blocks(self, count: int) -> int:
        return -(-count // self.block)

    def _fields(self, payload: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Views of the scales and of the stored codes, in a payload for ``count`` values."""
        scale_bytes = 4 * self._blocks(count)
        code_dtype = torch.int8 if self.bits == 8 else torch.uint8
        return payload[:scale_bytes].view(torch.float32), payload[scale_bytes:].view(code_dtype)

    def _stretches(self, payload: Tensor, values: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Stretches of ``values``, each with its column of scales and its blocks' stored codes."""
        count = len(values)
        if count == 0:
            return
        whole = count - count % self.block
        scales, stored = self._fields(payload, count)
        short_block = [slice(whole, count)] if whole < count else []
        block_bytes = self.block * self.bits // 8
        for part in stretches(values[:whole]) + short_block:
            first = part.start // self.block
            stop = self._blocks(part.stop)
            yield part, scales[first:stop, None], stored[first * block_bytes : stop * block_bytes]
