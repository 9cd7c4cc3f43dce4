# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as its own types, so pointers and sizes can have none.
"""The passes of ``synclab.kernels.lead`` as a Triton kernel, which updates many tensors in one launch."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from synclab.kernels.tensor_list import VALUES_PER_PROGRAM, TensorList

# A row of the table: a weight's first program, its address, its size, its step's address, its factor's index.
_COLUMNS = tl.constexpr(5)


@triton.jit
def _pass_over(weights, steps, factor, in_bounds, AHEAD: tl.constexpr):
    """``LeadPasses.run_ahead`` on one chunk of values if ``AHEAD``, and else ``LeadPasses.step_back``."""
    weight = tl.load(weights, mask=in_bounds).to(tl.float32)
    step = tl.load(steps, mask=in_bounds).to(tl.float32)
    if AHEAD:
        # Rounded as it is stored, so that stepping back takes away what was added.
        step = (weight - step).to(steps.dtype.element_ty).to(tl.float32)
        weight += factor * step
    else:
        # The step of weights that had diverged may be NaN.
        weight = tl.where(factor == 0, weight, weight - factor * step)
        step = weight
    tl.store(weights, weight.to(weights.dtype.element_ty), mask=in_bounds)
    tl.store(steps, step.to(steps.dtype.element_ty), mask=in_bounds)


@triton.jit
def lead_kernel(
    table, row_of_program, factors, AHEAD: tl.constexpr, TYPE: tl.constexpr, VALUES: tl.constexpr
):
    """Look up this program's tensor in ``table``, and update one chunk of it."""
    row = table + _COLUMNS * tl.load(row_of_program + tl.program_id(0))
    start = (tl.program_id(0) - tl.load(row)) * VALUES
    weights = tl.multiple_of(tl.load(row + 1).to(tl.pointer_type(TYPE)), 16)
    count = tl.load(row + 2)
    steps = tl.multiple_of(tl.load(row + 3).to(tl.pointer_type(TYPE)), 16)
    factor = tl.load(factors + tl.load(row + 4))
    offsets = start + tl.arange(0, VALUES)
    # Only loads without a mask are vectorised.
    if start + VALUES <= count:
        _pass_over(weights + offsets, steps + offsets, factor, None, AHEAD)
    else:
        _pass_over(weights + offsets, steps + offsets, factor, offsets < count, AHEAD)


def run_pass(tensors: TensorList, factors: Tensor, *, ahead: bool) -> None:
    """``LeadPasses.run_ahead`` on the listed weights if ``ahead``, and else ``LeadPasses.step_back``."""
    value_type = getattr(tl, tensors.type_name)
    with torch.cuda.device_of(factors):
        lead_kernel[(len(tensors.row_of_program),)](
            tensors.table, tensors.row_of_program, factors, ahead, value_type, VALUES_PER_PROGRAM
        )
