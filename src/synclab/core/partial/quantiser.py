"""Partial averaging's quantiser Q: 2, 4 or 8 bits a value, with a scale for each block.

The levels are evenly spaced and symmetric about zero, at a spacing that suits normally distributed values.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from synclab.codecs.base import stretches
from synclab.codecs.packing import pack, unpack
from synclab.core.partial.blocks import WIDTH
from synclab.kernels.availability import can_fuse
from synclab.routes import Route
from synclab.routes.two_level import TwoLevel

# For each number of bits, the distance between two levels, in units of a block's root mean square. For 2 and
# 4 bits it gives the least squared error on a Gaussian (Max, "Quantizing for minimum distortion", 1960). With
# 8, no value of a block is out of range.
_SPACING = {2: 0.996, 4: 0.335, 8: 1 / 16}
DISTORTION = {2: 0.119, 4: 0.0115, 8: 0.0003}
"""For each number of bits, the share of a Gaussian's variance that rounding loses."""
_SCALE_BYTES = 2


def block_bytes(bits: int) -> int:
    """The size of one encoded block, with its scale."""
    return WIDTH * bits // 8 + _SCALE_BYTES


class Quantiser:
    """All-reduces blocks of values in a few bits. A payload is each block's scale in bf16, then the codes.

    The route calls ``encode`` and ``decode``, and adds in full precision in between.
    """

    block = WIDTH

    def __init__(self, bits: int) -> None:
        self._bits = bits
        self._spacing = _SPACING[bits] / WIDTH**0.5
        """The distance between two levels, as a share of a block's norm."""

    def sum(self, route: Route, rows: Tensor) -> Tensor:
        """Replace ``rows`` with their sum, and return this rank's residual.

        The exact sum is the result plus the residuals of all ranks.
        """
        residual = torch.zeros_like(rows)
        route.sum_encoded(rows.view(-1), residual.view(-1), self)
        if isinstance(route, TwoLevel):
            # The residual stays in the replica, whose devices must not drift apart.
            route.mean_inside(residual)
        return residual

    def encoded_bytes(self, count: int) -> int:
        return count // WIDTH * block_bytes(self._bits)

    def encode(self, values: Tensor, payload: Tensor, residual: Tensor) -> None:
        """Round ``values + residual`` into ``payload``, and leave what that loses in ``residual``."""
        if can_fuse(values, residual):
            from synclab.kernels.quantiser_triton import encode

            encode(values, residual, *self._fields(payload), self._bits, self._spacing)
            return
        half = 2**self._bits // 2
        for part, scales, packed in self._stretches(values, payload):
            wanted = residual[part].add_(values[part]).view(-1, WIDTH)
            spacing = torch.linalg.vector_norm(wanted, dim=1, keepdim=True).mul_(self._spacing)
            levels = wanted / spacing.clamp_(min=torch.finfo(wanted.dtype).tiny)
            levels.floor_().clamp_(-half, half - 1)
            # A CPU casts floats to int8 several times faster than to uint8.
            pack(levels.to(torch.int8).view(torch.uint8).add_(half), packed, self._bits)
            length = torch.linalg.vector_norm(levels.add_(0.5), dim=1, keepdim=True)
            # The least-squares scale never makes a block's error larger than the block.
            scales.copy_((levels * wanted).sum(dim=1, keepdim=True).div_(length.square_()))
            wanted.addcmul_(levels, scales.to(wanted.dtype), value=-1)

    def decode(self, payload: Tensor, values: Tensor, *, add: bool = False) -> None:
        """Write the payload's values into ``values``, or ``add`` them. All devices decode the same bits."""
        if can_fuse(values):
            from synclab.kernels.quantiser_triton import decode

            decode(*self._fields(payload), values, self._bits, add=add)
            return
        middle = (2**self._bits - 1) / 2
        for part, scales, packed in self._stretches(values, payload):
            rows = values[part].view(-1, WIDTH)
            if add:
                rows.addcmul_(unpack(packed, self._bits).to(rows.dtype).sub_(middle), scales.to(rows.dtype))
            else:
                rows.copy_(unpack(packed, self._bits)).sub_(middle).mul_(scales.to(rows.dtype))

    def _stretches(self, values: Tensor, payload: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Stretches of ``values``, each with its column of scales and its rows of packed codes."""
        for part in stretches(values):
            scales, packed = self._fields(payload)
            own = slice(part.start // WIDTH, part.stop // WIDTH)
            yield part, scales[own], packed[own]

    def _fields(self, payload: Tensor) -> tuple[Tensor, Tensor]:
        """Views of a payload: the column of scales, and a row of packed codes for each block."""
        blocks = len(payload) // block_bytes(self._bits)
        scales, codes = payload.split([_SCALE_BYTES * blocks, len(payload) - _SCALE_BYTES * blocks])
        return scales.view(torch.bfloat16).view(-1, 1), codes.view(blocks, -1)
