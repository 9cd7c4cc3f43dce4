# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as its own types, so pointers and sizes can have none.
"""A Triton kernel for ``core.fingerprint``: the sum and the norm of each block of many tensors' values."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from synclab.kernels.tensor_list import VALUES_PER_PROGRAM, TensorList

# A row of the table: a tensor's first program, its address, its size, and its first block in the results.
_COLUMNS = tl.constexpr(4)
# A job takes the fingerprints of a few sets of tensors, again and again.
_CACHED_LISTS = 8


@triton.jit
def blocks_kernel(
    table, row_of_program, sums, norms, TYPE: tl.constexpr, BLOCKS: tl.constexpr, WIDTH: tl.constexpr
):
    """Look up this program's tensor in ``table``, and reduce some of its blocks."""
    row = table + _COLUMNS * tl.load(row_of_program + tl.program_id(0))
    start = (tl.program_id(0) - tl.load(row)) * BLOCKS
    tensor = tl.multiple_of(tl.load(row + 1).to(tl.pointer_type(TYPE)), 16)
    count = tl.load(row + 2)
    block = start + tl.arange(0, BLOCKS)
    offsets = block[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    # Only loads without a mask are vectorised.
    if (start + BLOCKS) * WIDTH <= count:
        values = tl.load(tensor + offsets).to(tl.float32)
    else:
        values = tl.load(tensor + offsets, mask=offsets < count, other=0.0).to(tl.float32)
    place = tl.load(row + 3) + block
    in_bounds = block * WIDTH < count
    tl.store(sums + place, tl.sum(values, axis=1), mask=in_bounds)
    tl.store(norms + place, tl.sqrt(tl.sum(values * values, axis=1)), mask=in_bounds)


def sums_and_norms(tensors: Sequence[Tensor], width: int) -> tuple[Tensor, Tensor]:
    """Both for each block of ``width`` values, in fp32. Each tensor is contiguous, and starts a new block."""
    device = tensors[0].device
    by_dtype: dict[torch.dtype, list[tuple[int, int, int]]] = {}
    blocks = 0
    for tensor in tensors:
        size = tensor.numel()
        if size:
            by_dtype.setdefault(tensor.dtype, []).append((tensor.data_ptr(), size, blocks))
        blocks += math.ceil(size / width)
    sums = torch.empty(blocks, dtype=torch.float32, device=device)
    norms = torch.empty_like(sums)
    for dtype, members in by_dtype.items():
        listed = _listed(tuple(members), dtype, device)
        with torch.cuda.device_of(sums):
            blocks_kernel[(len(listed.row_of_program),)](
                listed.table,
                listed.row_of_program,
                sums,
                norms,
                getattr(tl, listed.type_name),
                VALUES_PER_PROGRAM // width,
                width,
            )
    return sums, norms


_listed = lru_cache(_CACHED_LISTS)(TensorList)
