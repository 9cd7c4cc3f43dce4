# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as its own types, so pointers and sizes can have none.
"""Triton kernels for partial averaging's quantiser of 2, 4 or 8 bits. Each makes one pass over memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from synclab.kernels.packing_triton import bits_of_bf16, load_packed, store_packed, value_of_bf16

BLOCKS_PER_PROGRAM = 32
_TINY = tl.constexpr(torch.finfo(torch.float32).tiny)


@triton.jit
def encode_kernel(
    values,
    residual,
    scales,
    packed,
    count,
    spacing,
    BITS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCKS: tl.constexpr,
):
    """Round each block to evenly spaced levels, ``spacing`` times its norm apart.

    The block's scale is then the least-squares fit of those levels to its values.
    """
    HALF: tl.constexpr = 1 << (BITS - 1)
    block = tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS)
    in_bounds = block < count
    offsets = block[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    corrected = tl.load(values + offsets, mask=in_bounds[:, None], other=0.0)
    corrected += tl.load(residual + offsets, mask=in_bounds[:, None], other=0.0)

    gap = tl.maximum(tl.sqrt(tl.sum(corrected * corrected, axis=1)) * spacing, _TINY)
    steps = tl.floor(corrected * (1 / gap)[:, None])
    steps = tl.minimum(tl.maximum(tl.where(steps == steps, steps, 0.0), -HALF), HALF - 1)
    levels = steps + 0.5
    # A value that is not finite shows in its block's scale.
    scale = bits_of_bf16(tl.sum(levels * corrected, axis=1) / tl.sum(levels * levels, axis=1))

    tl.store(scales + block, scale.to(tl.int16), mask=in_bounds)
    store_packed(packed, block, in_bounds, steps.to(tl.int32) + HALF, BITS)
    tl.store(residual + offsets, corrected - levels * value_of_bf16(scale)[:, None], mask=in_bounds[:, None])


@triton.jit
def decode_kernel(
    scales,
    packed,
    values,
    count,
    ADD: tl.constexpr,
    BITS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCKS: tl.constexpr,
):
    """Multiply each block's levels by its scale."""
    block = tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS)
    in_bounds = block < count
    offsets = block[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    levels = load_packed(packed, block, in_bounds, WIDTH, BITS).to(tl.float32) - ((1 << BITS) - 1) / 2
    decoded = levels * value_of_bf16(tl.load(scales + block, mask=in_bounds, other=0))[:, None]
    if ADD:
        decoded += tl.load(values + offsets, mask=in_bounds[:, None], other=0.0)
    tl.store(values + offsets, decoded, mask=in_bounds[:, None])


def encode(
    values: Tensor, residual: Tensor, scales: Tensor, packed: Tensor, bits: int, spacing: float
) -> None:
    """Quantise flat fp32 ``values + residual`` into ``scales`` and ``packed``, and update ``residual``."""
    count = len(scales)
    width = len(values) // count
    with torch.cuda.device_of(values):
        encode_kernel[(triton.cdiv(count, BLOCKS_PER_PROGRAM),)](
            values,
            residual,
            scales.view(torch.int16),
            packed,
            count,
            spacing,
            bits,
            width,
            BLOCKS_PER_PROGRAM,
        )


def decode(scales: Tensor, packed: Tensor, values: Tensor, bits: int, *, add: bool) -> None:
    """Write the decoded blocks into ``values``, or with ``add`` add them to it."""
    count = len(scales)
    width = len(values) // count
    with torch.cuda.device_of(values):
        decode_kernel[(triton.cdiv(count, BLOCKS_PER_PROGRAM),)](
            scales.view(torch.int16), packed, values, count, add, bits, width, BLOCKS_PER_PROGRAM
        )
