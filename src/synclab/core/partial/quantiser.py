"""A few bits a value, with levels that suit a bell curve."""

import torch
from torch import Tensor

from synclab.core.partial.blocks import WIDTH
from synclab.routes import Route
from synclab.routes.two_level import TwoLevel

# Between two levels, in deviations of a block. For 2 and 4 bits, it is the least squared error on a Gaussian
# (Max, "Quantizing for minimum distortion", 1960). With 8, no value of a block is out of range.
_SPACING = {2: 0.996, 4: 0.335, 8: 1 / 16}
DISTORTION = {2: 0.119, 4: 0.0115, 8: 0.0003}
"""The share of a Gaussian's variance that is lost."""


def block_bytes(bits: int) -> int:
    return WIDTH * bits // 8 + 4


class Quantiser:
    """Sums blocks of values, each with one more number that keeps the precision of bf16.

    A payload is each block's scale and extra number, and then the codes.
    """

    block = WIDTH + 1

    def __init__(self, bits: int) -> None:
        self._bits, self._middle = bits, (2**bits - 1) / 2

    def sum(self, route: Route, values: Tensor, extras: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Both sums, and this rank's residual: the values' exact sum is the result plus all residuals."""
        rows = torch.cat([values, extras], dim=1)
        residual = torch.zeros_like(rows)
        route.sum_encoded(rows.view(-1), residual.view(-1), self)
        if isinstance(route, TwoLevel):
            # It stays in the replica, whose devices must not drift apart.
            route.mean_inside(residual)
        return rows[:, :WIDTH], rows[:, WIDTH:], residual[:, :WIDTH]

    def encoded_bytes(self, count: int) -> int:
        return count // self.block * block_bytes(self._bits)

    def encode(self, values: Tensor, payload: Tensor, residual: Tensor) -> None:
        if not len(values):
            return
        rows, (numbers, codes) = residual.add_(values).view(-1, self.block), self._fields(payload)
        wanted = rows[:, :WIDTH]
        spacing = torch.linalg.vector_norm(wanted, dim=1, keepdim=True) * (_SPACING[self._bits] / WIDTH**0.5)
        levels = (wanted / spacing.clamp_(min=torch.finfo(rows.dtype).tiny)).floor_().add_(0.5)
        levels.clamp_(-self._middle, self._middle)
        # The least-squares scale never makes a block's error larger than the block.
        numbers[:, 0] = torch.linalg.vecdot(levels, wanted) / torch.linalg.vecdot(levels, levels)
        numbers[:, 1] = rows[:, WIDTH]
        wanted.addcmul_(levels, numbers[:, :1].to(rows.dtype), value=-1)
        rows[:, WIDTH] -= numbers[:, 1]
        packed, *others = levels.add_(self._middle).chunk(8 // self._bits, dim=1)
        for other in others:
            packed = other.add(packed, alpha=2**self._bits)
        codes.copy_(packed)

    def decode(self, payload: Tensor, values: Tensor, *, add: bool = False) -> None:
        if not len(values):
            return
        rows, (numbers, codes) = values.view(-1, self.block), self._fields(payload)
        shifts = range(8 - self._bits, -1, -self._bits)
        levels = torch.cat([codes >> shift for shift in shifts], dim=1).bitwise_and_(2**self._bits - 1)
        numbers = numbers.to(rows.dtype)
        if not add:
            rows.zero_()
        # The products are exact, so all devices decode the same bits.
        rows[:, :WIDTH].addcmul_(levels.to(rows.dtype).sub_(self._middle), numbers[:, :1])
        rows[:, WIDTH] += numbers[:, 1]

    def _fields(self, payload: Tensor) -> tuple[Tensor, Tensor]:
        blocks = len(payload) // block_bytes(self._bits)
        return payload[: 4 * blocks].view(torch.bfloat16).view(-1, 2), payload[4 * blocks :].view(blocks, -1)
