"""Packs codes of 2 or 4 bits into bytes, for int4 and for partial averaging's quantiser.

The first code of a byte has its lowest bits. The codes of one byte are handled as one wider integer, so that
every operation runs over contiguous memory.
"""

import torch
from torch import Tensor

# For each number of bits, the integer type that spans the unpacked codes of one byte.
_WORD = {2: torch.int32, 4: torch.int16}
# For each round of unpacking: how far the upper half of each group moves, and which bits then count.
_ROUNDS = {2: ((12, 0x000F000F), (6, 0x03030303)), 4: ((4, 0x0F0F),)}


def pack(codes: Tensor, packed: Tensor, bits: int) -> None:
    """Write contiguous ``codes``, which have a byte each and are overwritten, into the bytes ``packed``."""
    words = codes.view(torch.uint8)
    if bits < 8:
        words = words.view(_WORD[bits])
        for shift, _ in reversed(_ROUNDS[bits]):
            words.bitwise_or_(words >> shift)
    # Only the lowest byte of each word is kept.
    packed.copy_(words)


def unpack(packed: Tensor, bits: int) -> Tensor:
    """The codes in the bytes ``packed``, with a byte for each."""
    if bits == 8:
        return packed
    words = packed.to(_WORD[bits])
    for shift, mask in _ROUNDS[bits]:
        words.bitwise_or_(words << shift).bitwise_and_(mask)
    return words.view(torch.uint8)
