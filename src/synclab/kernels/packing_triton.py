# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as its own types, so pointers and sizes can have none.
"""Helpers of the quantising kernels: bit packing as in ``synclab.codecs.packing``, and bf16 rounding."""

import triton
import triton.language as tl


@triton.jit
def store_packed(packed, block, in_bounds, codes, BITS: tl.constexpr):
    """Pack and store codes of ``BITS`` bits. ``codes`` has a row of int32 for each index in ``block``."""
    BYTES: tl.constexpr = codes.shape[1] * BITS // 8
    CODES_PER_BYTE: tl.constexpr = 8 // BITS
    shifts = tl.arange(0, CODES_PER_BYTE) * BITS
    words = tl.sum(
        tl.reshape(codes, (codes.shape[0], BYTES, CODES_PER_BYTE)) << shifts[None, None, :], axis=2
    )
    offsets = block[:, None] * BYTES + tl.arange(0, BYTES)[None, :]
    tl.store(packed + offsets, words.to(tl.uint8), mask=in_bounds[:, None])


@triton.jit
def load_packed(packed, block, in_bounds, WIDTH: tl.constexpr, BITS: tl.constexpr):
    """Load and unpack a row of ``WIDTH`` int32 codes for each index in ``block``."""
    BYTES: tl.constexpr = WIDTH * BITS // 8
    offsets = block[:, None] * BYTES + tl.arange(0, BYTES)[None, :]
    words = tl.load(packed + offsets, mask=in_bounds[:, None], other=0).to(tl.int32)
    shifts = tl.arange(0, 8 // BITS) * BITS
    codes = (words[:, :, None] >> shifts[None, None, :]) & ((1 << BITS) - 1)
    return tl.reshape(codes, (block.shape[0], WIDTH))


@triton.jit
def bits_of_bf16(values):
    """Round fp32 to bf16, ties to even, and return the bits as int32. The interpreter's cast differs."""
    bits = values.to(tl.int32, bitcast=True)
    return tl.where(values == values, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, 0x7FC0)


@triton.jit
def value_of_bf16(bits):
    """The fp32 value of a bf16 bit pattern."""
    return (bits.to(tl.int32) << 16).to(tl.float32, bitcast=True)
