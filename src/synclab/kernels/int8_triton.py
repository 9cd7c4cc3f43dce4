# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as its own types, so pointers and sizes can have none.
"""Int8 quantising with error feedback, in one pass over memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCKS_A_PROGRAM = 8
_SMALLEST_SCALE = tl.constexpr(torch.finfo(torch.float32).tiny)
# Sums near this have no bits left for a fraction, so adding it rounds to the nearest, with ties to even.
_ROUNDER = tl.constexpr(1.5 * 2**23)


@triton.jit
def quantise_kernel(
    values, error, scales, codes, count, FEEDBACK: tl.constexpr, BLOCK: tl.constexpr, BLOCKS: tl.constexpr
):
    block = tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS)
    place = block[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    present = place < count
    wanted = tl.load(values + place, mask=present, other=0.0)
    if FEEDBACK:
        wanted += tl.load(error + place, mask=present, other=0.0)

    # Compared as integers, NaN is the largest of all. A maximum of floats would hide it from the scaler.
    largest = tl.max(wanted.to(tl.int32, bitcast=True) & 0x7FFFFFFF, axis=1).to(tl.float32, bitcast=True)
    ones = tl.full((BLOCKS,), 1.0, tl.float32)
    scale = tl.div_rn(largest, ones * 127)
    scale = tl.where(scale < _SMALLEST_SCALE, ones * _SMALLEST_SCALE, scale)
    code = (wanted * tl.div_rn(ones, scale)[:, None] + _ROUNDER) - _ROUNDER

    tl.store(scales + block, scale, mask=block * BLOCK < count)
    tl.store(codes + place, tl.where(code == code, code, 0.0).to(tl.int8), mask=present)
    tl.store(error + place, wanted - code * scale[:, None], mask=present)


def quantise(
    values: Tensor, error: Tensor, scales: Tensor, codes: Tensor, block: int, *, feedback: bool
) -> None:
    """Encode flat fp32 ``values``, plus ``error`` with ``feedback``. What that loses replaces ``error``."""
    count = values.numel()
    with torch.cuda.device_of(values):
        quantise_kernel[(-(-count // (block * BLOCKS_A_PROGRAM)),)](
            values, error, scales, codes, count, feedback, block, BLOCKS_A_PROGRAM,
            # A fused multiply-add rounds once where the PyTorch form rounds twice.
            enable_fp_fusion=False,
        )  # fmt: skip
