"""Measures the *drift loss*: how far the replicas' loss lies above the loss of their mean.

It changes nothing in the rule. ``observations`` turns it into the bound on the final loss that the user is
told.
"""

import random

import torch
from torch import Tensor

from synclab.core.partial.blocks import Blocks
from synclab.core.partial.exchange import Exchange
from synclab.core.partial.weights import Weights

# The fewest steps between two measurements, each of which copies a part of the gradient.
_STEPS_BETWEEN = 3


class DriftLoss:
    """Estimates this replica's term of the drift loss, from a random part of one fragment at a time.

    On a quadratic loss, the drift loss is the replicas' mean of g · (x − mean x) / 2, for gradients g. An
    exchange's correction d − q stands for mean x − x.
    """

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self.latest = torch.zeros((), dtype=blocks.dtype, device=blocks.device)
        """This rank's term, from the last fragment that arrived."""
        self._gradient: tuple[Exchange, slice, Tensor] | None = None
        """An exchange in flight, some of its rows, and the gradient there."""
        self._steps_since = _STEPS_BETWEEN

    @torch.no_grad()
    def note_gradient(
        self, exchange: Exchange | None, weights: Weights, scaler: torch.amp.GradScaler | None
    ) -> None:
        """Keep a part of the unclipped gradient where ``exchange``, the next to arrive, has its blocks."""
        self._steps_since += 1
        if exchange is not None and exchange.fragment.count and self._steps_since >= _STEPS_BETWEEN:
            self._gradient = None
            rows = random.Random(exchange.due).choice(exchange.fragment.parts(self._blocks.part // 2))
            gradient = weights.gradient(exchange.fragment.within(rows))
            if scaler is not None:
                gradient.div_(scaler.scale(torch.ones((), device=gradient.device)))
            self._gradient = exchange, rows, gradient

    def note_arrival(self, exchange: Exchange) -> None:
        """If a gradient was kept for ``exchange``, compute ``latest``, scaled up to the whole model."""
        if self._gradient is None or self._gradient[0] is not exchange:
            return
        assert exchange.shift is not None
        _, rows, gradient = self._gradient
        # The gradient is newer than the drift, so all that they share comes from the loss's curvature.
        product = gradient.mul_(self._blocks.storage.fetch(exchange.shift[rows])).sum()
        self.latest = (product * (-self._blocks.count / len(gradient) / 2)).nan_to_num_(0.0, 0.0, 0.0)
        self._gradient = None
        self._steps_since = 0
