"""The int4 codec: half a byte a value, with a scale for each block."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from synclab.codecs.integers import Integers
from synclab.codecs.packing import pack, unpack

# Codes run from -7 to 7, and are stored with this added, as unsigned numbers.
_OFFSET = 7


class Int4(Integers, name="int4"):
    """Sends half a byte a value, and an fp32 scale for every 64. Sums are taken in fp32.

    A payload is the blocks' scales, then two codes in each byte. A short last block is filled with zeros.
    """

    bits = 4
    block = 64
    seconds_per_value = 7e-9
    extra_models = 1.3

    def encoded_bytes(self, count: int) -> int:
        return self._blocks(count) * (4 + self.block // 2)

    def _write_codes(self, codes: Tensor, stored: Tensor) -> None:
        short = -len(codes) % self.block
        filled = pad(codes, (0, short)) if short else codes
        pack(filled.to(torch.int8).add_(_OFFSET), stored, self.bits)

    def _read_codes(self, stored: Tensor, count: int) -> Tensor:
        return unpack(stored, self.bits).view(torch.int8).sub_(_OFFSET)[:count]
