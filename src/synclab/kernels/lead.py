"""The two passes over the weights that apply and remove partial averaging's *lead* at every step.

Between updates, the weights run ahead by a multiple, the *reach*, of the optimiser's last step.
``core.partial.lead`` explains why, and sets the reaches. This module does the arithmetic.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from synclab.kernels.availability import triton_unavailable_reason
from synclab.kernels.tensor_list import TensorList, can_list

# Two operations in a row on this many values find them in a CPU's cache.
_CACHED_VALUES = 1 << 17


class LeadPasses:
    """Moves weights ahead and back in place. The model's tensor n has ``steps[n]`` and ``reaches[n]``.

    Both passes take one optimiser's ``weights``, and the ``indices`` of those among the model's tensors.

    With Triton, one launch serves all tensors of a precision, and reads and writes each value once.
    """

    def __init__(self, steps: list[Tensor], reaches: Tensor) -> None:
        self._steps = steps
        self._reaches = reaches
        self._reach_of = reaches.unbind()
        self._fuses = reaches.dtype == torch.float32 and triton_unavailable_reason(reaches.device) is None
        self._lists: dict[tuple[int, ...], tuple[list[int], list[TensorList], list[int]]] = {}
        """For each optimiser: its weights' addresses, their fused lists, and the positions of the rest."""

    def step_back(self, indices: tuple[int, ...], weights: list[Tensor], was_loaded: Tensor | None) -> None:
        """Before an update: weights -= reach * step, unless ``was_loaded`` is set. Then step = weights."""
        fused, unfused = self._partition(indices, weights)
        if was_loaded is not None:
            self._reaches.masked_fill_(was_loaded, 0)
        _run_fused(fused, self._reaches, ahead=False)
        for position in unfused:
            index = indices[position]
            for weight, step in _cache_sized_chunks(weights[position], self._steps[index]):
                if was_loaded is not None:
                    # The step of weights that had diverged may be NaN.
                    step.masked_fill_(was_loaded, 0)
                weight.addcmul_(step, self._reach_of[index], value=-1)
                step.copy_(weight)

    def run_ahead(self, indices: tuple[int, ...], weights: list[Tensor], pace: float) -> None:
        """After an update: step = weights - step. Then weights += (reach + pace - 1) * step."""
        fused, unfused = self._partition(indices, weights)
        factors = self._reaches + (pace - 1)
        _run_fused(fused, factors, ahead=True)
        for position in unfused:
            factor = factors[indices[position]]
            for weight, step in _cache_sized_chunks(weights[position], self._steps[indices[position]]):
                weight.addcmul_(torch.sub(weight, step, out=step), factor)

    def _partition(
        self, indices: tuple[int, ...], weights: list[Tensor]
    ) -> tuple[list[TensorList], Sequence[int]]:
        """Split ``weights`` into lists for Triton, and the positions of those that it cannot take."""
        if not self._fuses:
            return [], range(len(indices))
        # An optimiser may give a parameter new memory at each step.
        addresses = [weight.data_ptr() for weight in weights]
        if indices not in self._lists or self._lists[indices][0] != addresses:
            by_dtype: dict[torch.dtype, list[tuple[int, ...]]] = {}
            unfused = []
            for position, (index, weight) in enumerate(zip(indices, weights, strict=True)):
                step = self._steps[index]
                if _can_fuse(weight, step):
                    member = weight.data_ptr(), weight.numel(), step.data_ptr(), index
                    by_dtype.setdefault(weight.dtype, []).append(member)
                else:
                    unfused.append(position)
            fused = [TensorList(members, dtype, self._reaches.device) for dtype, members in by_dtype.items()]
            self._lists[indices] = addresses, fused, unfused
        return self._lists[indices][1:]


def _can_fuse(weight: Tensor, step: Tensor) -> bool:
    """Whether the kernel can treat both as flat, aligned arrays in the same order. A step is always dense."""
    is_alike = (weight.dtype, weight.device, weight.stride()) == (step.dtype, step.device, step.stride())
    return is_alike and can_list(weight) and weight.numel() > 0


def _run_fused(lists: list[TensorList], factors: Tensor, *, ahead: bool) -> None:
    for tensors in lists:
        from synclab.kernels.lead_triton import run_pass

        run_pass(tensors, factors, ahead=ahead)


def _cache_sized_chunks(weight: Tensor, step: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Split both tensors into matching chunks that fit a CPU's cache. On a GPU they stay whole."""
    if not weight.is_cpu or weight.numel() <= _CACHED_VALUES:
        return iter([(weight, step)])
    rows = math.ceil(len(weight) * _CACHED_VALUES / weight.numel())
    return zip(weight.split(rows), step.split(rows), strict=True)
