# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as its own types, so pointers and sizes can have none.
"""The passes of ``synclab.kernels.lead`` as a Triton kernel, which updates many tensors in one launch."""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from synclab._tensors import on_device

VALUES_PER_PROGRAM = 4096
_TYPES = {torch.float32: tl.float32, torch.bfloat16: tl.bfloat16, torch.float16: tl.float16}
# A row of the table: a weight's address, its step's address, its size, its first program, its factor's index.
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
    weights = tl.multiple_of(tl.load(row).to(tl.pointer_type(TYPE)), 16)
    steps = tl.multiple_of(tl.load(row + 1).to(tl.pointer_type(TYPE)), 16)
    count = tl.load(row + 2)
    start = (tl.program_id(0) - tl.load(row + 3)) * VALUES
    factor = tl.load(factors + tl.load(row + 4))
    offsets = start + tl.arange(0, VALUES)
    # Only loads without a mask are vectorised.
    if start + VALUES <= count:
        _pass_over(weights + offsets, steps + offsets, factor, None, AHEAD)
    else:
        _pass_over(weights + offsets, steps + offsets, factor, offsets < count, AHEAD)


class TensorList:
    """A table on the GPU for ``lead_kernel``. ``members`` are (factor's index, weight, step) of one dtype."""

    def __init__(self, members: Sequence[tuple[int, Tensor, Tensor]]) -> None:
        table = []
        row_of_program: list[int] = []
        for row, (number, weight, step) in enumerate(members):
            table += [weight.data_ptr(), step.data_ptr(), weight.numel(), len(row_of_program), number]
            row_of_program += [row] * math.ceil(weight.numel() / VALUES_PER_PROGRAM)
        self._type = _TYPES[weight.dtype]
        self._table = on_device(table, torch.int64, weight.device)
        self._row_of_program = on_device(row_of_program, torch.int32, weight.device)

    def step_back(self, reaches: Tensor) -> None:
        self._launch(reaches, ahead=False)

    def run_ahead(self, factors: Tensor) -> None:
        self._launch(factors, ahead=True)

    def _launch(self, factors: Tensor, *, ahead: bool) -> None:
        with torch.cuda.device_of(factors):
            lead_kernel[(len(self._row_of_program),)](
                self._table, self._row_of_program, factors, ahead, self._type, VALUES_PER_PROGRAM
            )
