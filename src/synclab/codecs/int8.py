"""The int8 codec: one byte a value, with a scale for each block."""

from torch import Tensor

from synclab.codecs.integers import Integers


class Int8(Integers, name="int8"):
    """Sends 1 byte a value, and an fp32 scale for every 256. Sums are taken in fp32.

    A payload is the blocks' scales, then the signed codes.
    """

    bits = 8
    block = 256
    extra_models = 1.5

    def encoded_bytes(self, count: int) -> int:
        return 4 * self._blocks(count) + 4 * -(-count // 4)

    def _write_codes(self, codes: Tensor, stored: Tensor) -> None:
        stored[: len(codes)] = codes

    def _read_codes(self, stored: Tensor, count: int) -> Tensor:
        return stored[:count]
