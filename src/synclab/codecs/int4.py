"""Half a byte a value, with a scale for each block."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from synclab.codecs.base import Requantised, stretches

_LEVELS = 7


class Int4(Requantised, name="int4"):
    """About a seventh of the bytes. A payload is the blocks' fp32 scales, then two codes in each byte.

    A byte holds the codes of two values half a block apart. A short last block is filled with zeros.
    """

    block = 64
    seconds_per_value, extra_models = 10e-9, 1.3

    def encoded_bytes(self, count: int) -> int:
        return -(-count // self.block) * (4 + self.block // 2)

    def encode(self, values: Tensor, payload: Tensor, residual: Tensor) -> None:
        for part in stretches(values):
            scales, pairs = self._fields(payload, part)
            rows = self._rows(values[part])
            scales.copy_(rows.abs().amax(dim=1, keepdim=True))
            scales.div_(_LEVELS).clamp_(min=torch.finfo(torch.float32).tiny)
            codes = (rows * scales.reciprocal()).round_()
            high, low = codes.chunk(2, dim=1)
            pairs.copy_(torch.add(low, high, alpha=16).add_(17 * _LEVELS))
            torch.sub(values[part], codes.mul_(scales).flatten()[: len(values[part])], out=residual[part])

    def decode(self, payload: Tensor, values: Tensor, *, add: bool = False, weight: float = 1.0) -> None:
        for part in stretches(values):
            scales, pairs = self._fields(payload, part)
            codes = torch.cat([pairs >> 4, pairs & 15], dim=1).to(values.dtype).sub_(_LEVELS)
            decoded = codes.mul_(scales * weight).flatten()[: len(values[part])]
            (values[part].add_ if add else values[part].copy_)(decoded)

    def _rows(self, values: Tensor) -> Tensor:
        short = -len(values) % self.block
        return (pad(values, (0, short)) if short else values).view(-1, self.block)

    def _fields(self, payload: Tensor, part: slice) -> tuple[Tensor, Tensor]:
        blocks = len(payload) // self.encoded_bytes(1)
        own = slice(part.start // self.block, -(-part.stop // self.block))
        scales, pairs = payload[: 4 * blocks].view(torch.float32), payload[4 * blocks :].view(blocks, -1)
        return scales[own, None], pairs[own]
