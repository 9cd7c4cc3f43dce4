"""One byte a value, with a scale for each block."""

from collections.abc import Iterator

import torch
from torch import Tensor

from synclab.codecs.base import Requantised, stretches


class Int8(Requantised, name="int8"):
    """About a quarter of the bytes. A payload is the blocks' fp32 scales, then the signed codes."""

    block = 256

    def encoded_bytes(self, count: int) -> int:
        return 4 * self._blocks(count) + 4 * -(-count // 4)

    def encode(self, values: Tensor, payload: Tensor, residual: Tensor) -> None:
        for part, scales, codes in self._walk(payload, values):
            rows, work = values[part].view_as(codes), residual[part].view_as(codes)
            scales.copy_(torch.abs(rows, out=work).amax(dim=1, keepdim=True))
            scales.div_(127).clamp_(min=torch.finfo(torch.float32).tiny)
            codes.copy_(torch.mul(rows, scales.reciprocal(), out=work).round_())
            torch.sub(rows, work.mul_(scales), out=work)

    def decode(self, payload: Tensor, values: Tensor, *, add: bool = False, weight: float = 1.0) -> None:
        for part, scales, codes in self._walk(payload, values):
            rows = values[part].view_as(codes)
            if add:
                rows.addcmul_(codes.to(rows.dtype), scales, value=weight)
            else:
                rows.copy_(codes).mul_(scales * weight)

    def _blocks(self, count: int) -> int:
        return -(-count // self.block)

    def _walk(self, payload: Tensor, values: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Stretches of ``values``, each with its column of scales and its rows of codes."""
        count = values.numel()
        if count == 0:
            return
        head, whole = 4 * self._blocks(count), count - count % self.block
        scales = payload[:head].view(torch.float32).unsqueeze(1)
        codes = payload[head:].view(torch.int8)
        short_block = [slice(whole, count)] if whole < count else []
        for part in stretches(values[:whole]) + short_block:
            own_scales = scales[part.start // self.block : self._blocks(part.stop)]
            yield part, own_scales, codes[part].view(len(own_scales), -1)
