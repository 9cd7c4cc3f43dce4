# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as its own types, so pointers and sizes can have none.
"""Triton kernels for ``synclab.codecs``, which fuse encoding and error feedback into one pass over memory.

Each kernel gives the same bits as the codec's PyTorch code. So fused multiply-adds are turned off wherever a
product is inexact: they round once where PyTorch rounds twice.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from synclab.kernels.packing_triton import bits_of_bf16, load_packed, store_packed, value_of_bf16

VALUES_PER_PROGRAM = 2048
_TILE_ROWS = 16
_TILE_COLUMNS = 128
_SMALLEST_SCALE = tl.constexpr(torch.finfo(torch.float32).tiny)
# Sums near this have no bits left for a fraction, so adding it rounds to the nearest, with ties to even.
_ROUNDER = tl.constexpr(1.5 * 2**23)


@triton.jit
def quantise_kernel(
    values,
    error,
    scales,
    codes,
    count,
    FEEDBACK: tl.constexpr,
    BITS: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCKS: tl.constexpr,
):
    """Round each block of values to integer codes, with a scale from its largest magnitude.

    One program takes ``BLOCKS`` blocks of ``BLOCK`` values each.
    """
    LEVELS: tl.constexpr = (1 << (BITS - 1)) - 1
    block = tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS)
    offsets = block[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    in_bounds = offsets < count
    corrected = tl.load(values + offsets, mask=in_bounds, other=0.0)
    if FEEDBACK:
        corrected += tl.load(error + offsets, mask=in_bounds, other=0.0)

    # Compared as integers, NaN is the largest of all. A maximum of floats would hide it from the loss scaler.
    largest = tl.max(corrected.to(tl.int32, bitcast=True) & 0x7FFFFFFF, axis=1).to(tl.float32, bitcast=True)
    ones = tl.full((BLOCKS,), 1.0, tl.float32)
    scale = tl.div_rn(largest, ones * LEVELS)
    scale = tl.where(scale < _SMALLEST_SCALE, ones * _SMALLEST_SCALE, scale)
    code = (corrected * tl.div_rn(ones, scale)[:, None] + _ROUNDER) - _ROUNDER
    # A NaN has no integer code. It reaches the other ranks in the block's scale.
    integer_code = tl.where(code == code, code, 0.0).to(tl.int32)

    tl.store(scales + block, scale, mask=block * BLOCK < count)
    if BITS == 8:
        tl.store(codes + offsets, integer_code.to(tl.int8), mask=in_bounds)
    else:
        store_packed(codes, block, block * BLOCK < count, integer_code + LEVELS, BITS)
    tl.store(error + offsets, corrected - code * scale[:, None], mask=in_bounds)


@triton.jit
def dequantise_kernel(
    scales,
    codes,
    values,
    count,
    weight,
    ADD: tl.constexpr,
    BITS: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCKS: tl.constexpr,
):
    """Decode the blocks of ``quantise_kernel``, multiplied by ``weight``."""
    block = tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS)
    offsets = block[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    in_bounds = offsets < count
    if BITS == 8:
        code = tl.load(codes + offsets, mask=in_bounds, other=0).to(tl.int32)
    else:
        code = load_packed(codes, block, block * BLOCK < count, BLOCK, BITS) - ((1 << (BITS - 1)) - 1)
    scale = tl.load(scales + block, mask=block * BLOCK < count, other=0.0) * weight
    decoded = code.to(tl.float32) * scale[:, None]
    if ADD:
        decoded += tl.load(values + offsets, mask=in_bounds, other=0.0)
    tl.store(values + offsets, decoded, mask=in_bounds)


@triton.jit
def cast_kernel(values, error, narrow, count, workers, limit, BF16: tl.constexpr, VALUES: tl.constexpr):
    """Round (values + error) / workers to bf16 or fp16, clamped to ``limit``, and keep the error."""
    offsets = tl.program_id(0).to(tl.int64) * VALUES + tl.arange(0, VALUES)
    in_bounds = offsets < count
    corrected = tl.load(error + offsets, mask=in_bounds, other=0.0) + tl.load(
        values + offsets, mask=in_bounds, other=0.0
    )
    share = tl.div_rn(corrected, tl.full((VALUES,), 1.0, tl.float32) * workers)
    # Zero times infinity is NaN, so the cap does not hide an overflow from the loss scaler.
    share = tl.minimum(tl.maximum(share, -limit), limit) + corrected * 0.0
    if BF16:
        bits = bits_of_bf16(share)
        sent = value_of_bf16(bits)
    else:
        bits = share.to(tl.float16).to(tl.int16, bitcast=True)
        sent = share.to(tl.float16).to(tl.float32)
    tl.store(narrow + offsets, bits.to(tl.int16), mask=in_bounds)
    tl.store(error + offsets, corrected - sent * workers, mask=in_bounds)


@triton.jit
def product_kernel(
    left,
    right,
    estimate,
    error,
    rows,
    columns,
    left_stride,
    right_stride,
    RANK: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Compute one tile of PowerSGD's low-rank estimate, and subtract it from the error."""
    across = tl.cdiv(columns, COLUMNS)
    row = (tl.program_id(0) // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    column = (tl.program_id(0) % across) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float64)
    for direction in range(RANK):
        left_values = tl.load(left + direction * left_stride + row, mask=row < rows, other=0.0)
        right_values = tl.load(right + direction * right_stride + column, mask=column < columns, other=0.0)
        total += left_values[:, None] * right_values[None, :]
    offsets = row[:, None] * columns + column[None, :]
    in_bounds = (row < rows)[:, None] & (column < columns)[None, :]
    product = total.to(tl.float32)
    tl.store(estimate + offsets, product, mask=in_bounds)
    tl.store(error + offsets, tl.load(error + offsets, mask=in_bounds, other=0.0) - product, mask=in_bounds)


def quantise(
    values: Tensor, error: Tensor, scales: Tensor, codes: Tensor, bits: int, block: int, *, feedback: bool
) -> None:
    """Encode flat fp32 ``values``, plus ``error`` if ``feedback``, into ``codes`` of ``bits`` bits.

    Each ``block`` values share one of the ``scales``. With or without ``feedback``, what the rounding loses
    overwrites ``error``.
    """
    count = values.numel()
    blocks = VALUES_PER_PROGRAM // block
    with torch.cuda.device_of(values):
        quantise_kernel[(triton.cdiv(count, VALUES_PER_PROGRAM),)](
            values, error, scales, codes, count, feedback, bits, block, blocks, enable_fp_fusion=False
        )


def dequantise(
    scales: Tensor, codes: Tensor, values: Tensor, bits: int, block: int, weight: float, *, add: bool
) -> None:
    """Write ``weight`` times the decoded codes into ``values``, or with ``add`` add it to them."""
    count = values.numel()
    blocks = VALUES_PER_PROGRAM // block
    with torch.cuda.device_of(values):
        dequantise_kernel[(triton.cdiv(count, VALUES_PER_PROGRAM),)](
            scales, codes, values, count, float(weight), add, bits, block, blocks, enable_fp_fusion=False
        )


def cast(values: Tensor, error: Tensor, narrow: Tensor, workers: int, limit: float) -> None:
    """Write ``(values + error) / workers`` into the 16-bit ``narrow``, and the new error into ``error``.

    It is clamped to ±``limit``, which the caller chooses so that the sum over the workers cannot overflow.
    """
    count = values.numel()
    bits = narrow.view(torch.int16)
    is_bf16 = narrow.dtype == torch.bfloat16
    with torch.cuda.device_of(values):
        cast_kernel[(triton.cdiv(count, VALUES_PER_PROGRAM),)](
            values,
            error,
            bits,
            count,
            float(workers),
            limit,
            is_bf16,
            VALUES_PER_PROGRAM,
            enable_fp_fusion=False,
        )


def move_product(left: Tensor, right: Tensor, estimate: Tensor, error: Tensor) -> None:
    """Write ``left.T @ right`` into ``estimate``, and subtract it from ``error``.

    The factors are fp64, of shapes (rank, rows) and (rank, columns). PowerSGD has rounded them so that their
    product is exact, and so a fused multiply-add does no harm here.
    """
    rank, rows = left.shape
    columns = right.shape[1]
    sizes = rows, columns, left.stride(0), right.stride(0), rank, _TILE_ROWS, _TILE_COLUMNS
    with torch.cuda.device_of(error):
        product_kernel[(triton.cdiv(rows, _TILE_ROWS) * triton.cdiv(columns, _TILE_COLUMNS),)](
            left, right, estimate, error, *sizes
        )
