"""One byte a value, with a scale for each block."""

from collections.abc import Iterator

import torch
from torch import Tensor

from synclab.codecs.base import Requantised, stretches
from synclab.kernels.availability import triton_obstacle


class Int8(Requantised, name="int8"):
    """About a quarter of the bytes. A payload is the blocks' fp32 scales, then the signed codes."""

    block = 256
    extra_models = 1.5

    def encoded_bytes(self, count: int) -> int:
        return 4 * self._blocks(count) + 4 * -(-count // 4)

    def encode(self, values: Tensor, payload: Tensor, residual: Tensor) -> None:
        if _can_fuse(values, residual):
            self._encode_fused(values, payload, residual, feedback=False)
            return
        for part, scales, codes in self._walk(payload, values):
            rows, work = values[part].view_as(codes), residual[part].view_as(codes)
            scales.copy_(torch.abs(rows, out=work).amax(dim=1, keepdim=True))
            scales.div_(127).clamp_(min=torch.finfo(torch.float32).tiny)
            codes.copy_(torch.mul(rows, scales.reciprocal(), out=work).round_())
            torch.sub(rows, work.mul_(scales), out=work)

    def encode_with_error(self, values: Tensor, payload: Tensor, error: Tensor) -> None:
        if _can_fuse(values, error):
            self._encode_fused(values, payload, error, feedback=True)
        else:
            super().encode_with_error(values, payload, error)

    def decode(self, payload: Tensor, values: Tensor, *, add: bool = False, weight: float = 1.0) -> None:
        for part, scales, codes in self._walk(payload, values):
            rows = values[part].view_as(codes)
            if add:
                rows.addcmul_(codes.to(rows.dtype), scales, value=weight)
            else:
                rows.copy_(codes).mul_(scales * weight)

    def _encode_fused(self, values: Tensor, payload: Tensor, error: Tensor, *, feedback: bool) -> None:
        from synclab.kernels.int8_triton import quantise

        quantise(values, error, *self._fields(payload, values.numel()), self.block, feedback=feedback)

    def _fields(self, payload: Tensor, count: int) -> tuple[Tensor, Tensor]:
        head = 4 * self._blocks(count)
        return payload[:head].view(torch.float32), payload[head:].view(torch.int8)

    def _blocks(self, count: int) -> int:
        return -(-count // self.block)

    def _walk(self, payload: Tensor, values: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Stretches of ``values``, each with its column of scales and its rows of codes."""
        count = values.numel()
        if count == 0:
            return
        whole = count - count % self.block
        scales, codes = self._fields(payload, count)
        short_block = [slice(whole, count)] if whole < count else []
        for part in stretches(values[:whole]) + short_block:
            own_scales = scales[part.start // self.block : self._blocks(part.stop), None]
            yield part, own_scales, codes[part].view(len(own_scales), -1)


def _can_fuse(values: Tensor, error: Tensor) -> bool:
    return triton_obstacle(values.device) is None and all(
        each.dtype == torch.float32 and each.is_contiguous() and each.numel() for each in (values, error)
    )
