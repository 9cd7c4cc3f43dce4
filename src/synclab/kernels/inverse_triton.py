# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as its own types, so pointers and sizes can have none.
"""A Triton kernel for ``core.partial.boost``, which inverts a batch of small matrices in one launch.

PyTorch's form takes about fifty launches, most of them in its Cholesky factorisation.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_LARGEST = tl.constexpr(torch.finfo(torch.float32).max)
_LEAST_SIZE = 16
_ROWS_PER_WARP = 8


@triton.jit
def inverse_kernel(grams, inverses, norms, side, knee, least_square, SIZE: tl.constexpr):
    """Invert one matrix in registers, by Gauss-Jordan elimination. A positive definite one needs no pivoting.

    This is the form that keeps a matrix symmetric (Goodnight, "A tutorial on the SWEEP operator", 1979). It
    ends with the inverse's negative. Up to ``SIZE``, the matrix is padded with the identity.
    """
    rows = tl.arange(0, SIZE)[:, None]
    columns = tl.arange(0, SIZE)[None, :]
    offsets = tl.program_id(0).to(tl.int64) * side * side + rows * side + columns
    in_bounds = (rows < side) & (columns < side)
    gram = tl.load(grams + offsets, mask=in_bounds, other=0.0)
    mean_square = tl.sum(tl.where(rows == columns, gram, 0.0)) / side
    has_faded = mean_square < least_square
    gram = gram / (knee * mean_square)
    gram = tl.where(tl.abs(gram) <= _LARGEST, gram, 0.0)
    gram = tl.where(has_faded, 0.0, gram)
    tl.store(norms + tl.program_id(0), tl.sqrt(tl.sum(gram * gram)))

    matrix = tl.where(rows == columns, gram + 1, gram)
    for pivot in range(SIZE):
        in_row = rows == pivot
        in_column = columns == pivot
        row = tl.sum(tl.where(in_row, matrix, 0.0), axis=0)[None, :]
        column = tl.sum(tl.where(in_column, matrix, 0.0), axis=1)[:, None]
        reciprocal = 1 / tl.sum(tl.where(in_column, row, 0.0))
        # With the pivot's row and column cleared, one product gives those and all the other entries.
        row = tl.where(in_column, -1.0, row) * reciprocal
        column = tl.where(in_row, -1.0, column)
        matrix = tl.where(in_row | in_column, 0.0, matrix) - column * row
    tl.store(inverses + offsets, tl.where(has_faded, 0.0, -matrix), mask=in_bounds)


def damped_inverse(grams: Tensor, knee: float, least_square: float) -> tuple[Tensor, Tensor]:
    """``core.partial.boost.damped_inverse``, for contiguous fp32 matrices of at most 128 rows."""
    count, side, _ = grams.shape
    inverses = torch.empty_like(grams)
    norms = grams.new_empty(count)
    size = max(triton.next_power_of_2(side), _LEAST_SIZE)
    with torch.cuda.device_of(grams):
        inverse_kernel[(count,)](
            grams, inverses, norms, side, knee, least_square, size, num_warps=size // _ROWS_PER_WARP
        )
    return inverses, norms
