"""Partial averaging's *lead*: gradients are taken ahead, where momentum is carrying the weights.

With u the optimiser's last step, c the cosine between successive steps, and a the steps that a replica's
progress needs to reach the others, r = u · c (1 − cᵃ) / (1 − c). Between two updates the model holds x +
LEAD_SHARE · r. The idea is Nesterov's, as DANA uses it against delay (https://arxiv.org/abs/1907.11612).
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from synclab._tensors import on_device
from synclab.core.algorithm import State
from synclab.core.partial.blocks import Blocks
from synclab.kernels.lead import LeadPasses

LEAD_SHARE = 0.7
"""The share of r by which gradients are taken ahead."""
MOST_MOMENTUM = 0.95
"""The upper limit of c, which keeps r below 19 steps."""
MEMORY_STEPS = 20
"""The number of steps over which the cosine is averaged."""
# Up to this many values, the cosine is that of whole steps. Beyond, it is taken on a sample of them.
_WHOLE_SAMPLE = 1 << 17
# That sample is this many evenly spaced runs of this many values.
_SAMPLED_RUNS = 32
_RUN_LENGTH = 2048

TensorIndices = tuple[int, ...]
"""The indices of the model's tensors that one optimiser steps."""


class Lead:
    """Moves the weights ahead after each update, and back before the next.

    It needs one copy of the model on the device, ``steps``, in the weights' precision. Between two updates
    that holds the optimiser's last step u, and the model runs ahead by a multiple of it, the tensor's
    *reach*. During an update it holds the weights from which the optimiser started, so that u is found by
    subtraction, whatever the optimiser is.

    An argument ``was_loaded`` is a flag on the device. If it is set, the loop has loaded other weights, which
    have no lead and get none.
    """

    def __init__(self, weights: Sequence[Tensor], blocks: Blocks) -> None:
        self._blocks = blocks
        self.steps = [torch.zeros_like(tensor) for tensor in weights]
        self.reaches = torch.zeros(len(weights), dtype=blocks.dtype, device=blocks.device)
        self._passes = LeadPasses(self.steps, self.reaches)
        self._indices_on_device: dict[TensorIndices, Tensor] = {}
        self._momenta: dict[TensorIndices, tuple[Tensor, Tensor, int]] = {}
        """For each optimiser: a sample of its last step, the mean cosine between steps, and their count."""

    def before_update(
        self, indices: TensorIndices, weights: list[Tensor], was_loaded: Tensor | None = None
    ) -> None:
        """Take the lead back, and remember the weights."""
        self._passes.step_back(indices, weights, was_loaded)
        # If the optimiser raises, ``steps`` is left with the weights, which must not pass for a lead.
        self.reaches.index_fill_(0, self._on_device(indices), 0)

    def after_update(
        self,
        indices: TensorIndices,
        weights: list[Tensor],
        age: float,
        pace: float,
        was_loaded: Tensor | None = None,
    ) -> None:
        """Shorten the optimiser's step to the share ``pace``, and apply the lead for a = ``age``."""
        momentum = self._estimate_momentum(indices, weights)
        reach = momentum * (1 - momentum**age) / (1 - momentum) * (LEAD_SHARE * pace)
        if was_loaded is not None:
            reach.masked_fill_(was_loaded, 0)
        self.reaches.index_copy_(0, self._on_device(indices), reach.expand(len(indices)))
        self._passes.run_ahead(indices, weights, pace)

    def add_to(self, rows: Tensor, span: slice, factor: float) -> None:
        """Add ``factor`` times the lead of the blocks ``span`` to ``rows``."""
        flat = rows.view(-1)
        for index, in_tensor, in_rows in self._blocks.pieces(span):
            step = self.steps[index].reshape(-1)[in_tensor]
            flat[in_rows].addcmul_(step, self.reaches[index], value=factor)

    def state_dict(self) -> State:
        momenta = [(indices, *seen) for indices, seen in self._momenta.items()]
        return {"steps": self.steps, "reaches": self.reaches, "momenta": momenta}

    def load_state_dict(self, state: State) -> None:
        for step, stored in zip(self.steps, state["steps"], strict=True):
            step.copy_(stored)
        self.reaches.copy_(state["reaches"])
        device = self._blocks.device
        self._momenta = {
            tuple(indices): (sample.to(device), mean.to(device), count)
            for indices, sample, mean, count in state["momenta"]
        }

    def _on_device(self, indices: TensorIndices) -> Tensor:
        if indices not in self._indices_on_device:
            self._indices_on_device[indices] = on_device(indices, torch.int64, self._blocks.device)
        return self._indices_on_device[indices]

    def _estimate_momentum(self, indices: TensorIndices, weights: list[Tensor]) -> Tensor:
        """c: the mean cosine between steps, or the latest if less, so that oscillation ends the lead."""
        starts = _sample_of([self.steps[index] for index in indices])
        sample = _sample_of(weights).to(self._blocks.dtype).sub_(starts)
        sample.div_(torch.linalg.vector_norm(sample)).nan_to_num_(0.0, 0.0, 0.0)
        if indices not in self._momenta:
            self._momenta[indices] = torch.zeros_like(sample), sample.new_zeros(()), 0
        last, mean, count = self._momenta[indices]
        cosine = (sample * last).sum()
        mean = torch.lerp(mean, cosine, 1 / min(max(count, 1), MEMORY_STEPS))
        self._momenta[indices] = sample, mean, count + 1
        return torch.minimum(mean, cosine).clamp_(0, MOST_MOMENTUM)


def _sample_of(tensors: list[Tensor]) -> Tensor:
    """A flat copy of some of the tensors' values, from places that depend on their sizes alone."""
    total = sum(tensor.numel() for tensor in tensors)
    if total <= _WHOLE_SAMPLE:
        return torch.cat([tensor.reshape(-1) for tensor in tensors])
    gap = total // _SAMPLED_RUNS
    runs = []
    offset = gap // 2
    for tensor in tensors:
        if offset < tensor.numel():
            flat = tensor.reshape(-1)
            runs += [flat[start : start + _RUN_LENGTH] for start in range(offset, len(flat), gap)]
        offset = (offset - tensor.numel()) % gap
    return torch.cat(runs)
