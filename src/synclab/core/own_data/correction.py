"""A control variate for partial averaging on unlike data: it cancels a replica's drift in its gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synclab._tensors import as_real
from synclab.balance.solver import Floats
from synclab.core.algorithm import Replica
from synclab.core.layers import has_batch_norm
from synclab.core.partial.exchange import Exchange
from synclab.core.partial.weights import Weights

GAIN = 0.025
"""The share of a drift that each average adds to the correction. At 0.1, SGD with momentum oscillates."""
MEMORY = 0.985
"""The share of the correction that is kept at each average."""
_PERIOD = 16
"""The steps between two reports, in which the ranks share the sizes of their gradients and their drifts."""
_FIRST_STEP = 8


class Correction:
    """Under partial averaging, a replica on unlike data drifts the same way between all its averages.

    An optimiser like Adam also rescales each replica's gradient in a way of its own, so that their mean step
    is not that of the mean gradient. So each replica adds a correction c to its gradient. When it has sent q,
    and the replicas' mean was d,

        c ← 0.985 c + 0.025 · s · (q − d).

    For each tensor, s is the size of the replicas' gradients over that of their q − d. All have the same s,
    so their corrections cancel in the mean, and the objective stays the pooled one. No correction travels.
    It is SCAFFOLD's control variate (https://arxiv.org/abs/1910.06378), for an optimiser that is a black box.
    """

    def __init__(self, replica: Replica, weights: Weights) -> None:
        self._replica = replica
        self._parameters = weights.parameters
        self._blocks = blocks = weights.blocks
        self._values = [
            torch.zeros(shape, dtype=blocks.move_dtype, device=blocks.device) for shape in blocks.shapes
        ]
        self._squares = torch.zeros(3, len(self._values), dtype=blocks.dtype, device=blocks.device)
        """For each tensor: a gradient's mean square, and the summed squares and the count of recent q − d."""
        self._scales = [0.0] * len(self._values)
        self._report: Callable[[], Floats] | None = None

    @torch.no_grad()
    def before_update(self, numbers: Sequence[int]) -> None:
        """Correct the gradients of these tensors."""
        is_measured = self._is_due(self._replica.step + 1)
        for number in numbers:
            gradient = self._parameters[number].grad
            if gradient is None or gradient.is_sparse:
                continue
            values = as_real(gradient)
            if is_measured:
                self._squares[0, number] = values.to(self._blocks.dtype).square().mean()
            values.add_(self._values[number])

    def note_arrival(self, exchange: Exchange) -> None:
        """Update the correction of the values that ``exchange`` has averaged. Its shift is d − q."""
        assert exchange.shift is not None
        for change in exchange.fragment.changes(exchange.shift):
            shift = self._blocks.storage.fetch(change.values, self._blocks.dtype).nan_to_num(0.0, 0.0, 0.0)
            self._squares[1, change.tensor] += shift.square().sum()
            self._squares[2, change.tensor] += len(shift)
            own = self._values[change.tensor].view(-1)[change.offset :][: len(shift)]
            own.copy_(shift.mul_(-GAIN * self._scales[change.tensor]).add_(own, alpha=MEMORY))

    def after_step(self, weight: float) -> None:
        """When a report is due, take the scales s from the last one, and send the next in the background.

        ``weight`` is this rank's weight in the average.
        """
        if not self._is_due(self._replica.step):
            return
        if self._report is not None:
            gradients, drifts = self._report().sum(axis=0).reshape(2, -1)
            self._scales = np.sqrt(gradients / np.where(drifts > 0, drifts, np.inf)).tolist()
        gradients, drifts, counts = self._squares
        own = torch.cat([gradients, drifts / counts]).nan_to_num_(0.0, 0.0, 0.0)
        self._report = self._replica.group.start_gather(weight * own.double().cpu().numpy())
        self._squares[1:] /= 4

    def settle(self) -> None:
        """Wait for the report that is on its way, and keep it until it is due."""
        if self._report is not None:
            table = self._report()
            self._report = lambda: table

    def state_dict(self) -> dict[str, Any]:
        self.settle()
        report = self._report and torch.tensor(self._report())
        return {"values": self._values, "squares": self._squares, "scales": self._scales, "report": report}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for own, stored in zip(self._values, state["values"], strict=True):
            own.copy_(stored)
        self._squares.copy_(state["squares"])
        self._scales = list(state["scales"])
        report: Tensor | None = state["report"]
        self._report = None if report is None else report.cpu().numpy

    @staticmethod
    def _is_due(step: int) -> bool:
        return step % _PERIOD == _FIRST_STEP


def correction_for(replica: Replica, weights: Weights) -> Correction | None:
    """A new correction, or None without own data, with ``accelerate=False``, or with BatchNorm."""
    if not replica.shares.own_data or weights.lead is None:
        return None
    # BatchNorm on unlike batches makes the exact mean gradient a worse guide than the replicas' drift.
    return None if has_batch_norm(replica.module) else Correction(replica, weights)
