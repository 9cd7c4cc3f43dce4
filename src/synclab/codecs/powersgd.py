"""Low-rank compression: PowerSGD (Vogels, Karimireddy and Jaggi, NeurIPS 2019)."""

import math
import zlib
from typing import Any

import torch
from torch import Tensor

from synclab._checks import require_count
from synclab.codecs.base import Codec, Layout
from synclab.routes.base import Cost, Route


class PowerSGD(Codec, name="powersgd"):
    """Sends each matrix as two thin factors, from one step of power iteration.

    With A the values plus their error: P = orth(Σ AQ), Q = mean(AᵀP), and the estimate is PQᵀ. Q is
    kept for the next exchange. Vectors, and matrices that would not shrink by half, go whole with P,
    so an exchange is two sums.
    """

    def __init__(self, *, rank: int = 4) -> None:
        super().__init__()
        require_count("rank", rank)
        self.rank = rank
        self._bases: dict[str, Tensor] = {}

    def exchange(self, values: Tensor, error: Tensor, layout: Layout, route: Route) -> None:
        wanted, estimates = layout.views(error.add_(values)), layout.views(values)
        first_layout, second_layout = self._messages(layout)
        first, second = values.new_empty(first_layout.count), values.new_empty(second_layout.count)
        # Both factors are held transposed: BLAS is faster with the short side first.
        lefts, rights = first_layout.views(first), second_layout.views(second)

        for name, left in lefts.items():
            if name in rights:
                torch.mm(self._basis(name, rights[name]), wanted[name].flatten(1).T, out=left)
            else:
                left.copy_(wanted[name])
                wanted[name].zero_()
        route.sum(first)

        for name, left in lefts.items():
            if name in rights:
                left.copy_(torch.linalg.qr(left.T).Q.T)
                torch.mm(left, wanted[name].flatten(1), out=rights[name])
            else:
                torch.div(left, route.workers, out=estimates[name])
        if rights:
            route.sum(second)
            second.div_(route.workers)

        for name, right in rights.items():
            torch.mm(lefts[name].T, right, out=estimates[name].flatten(1))
            wanted[name].sub_(estimates[name])
            # A zero or overflowed direction would never recover, so it keeps its old value.
            unit = right / right.norm(dim=1, keepdim=True)
            self._bases[name] = unit.where(unit.sum(dim=1, keepdim=True).isfinite(), self._bases[name])

    def cost(self, layout: Layout, route: Route, workers: int) -> Cost:
        counts = (message.count for message in self._messages(layout))
        return sum((route.sum_cost(4 * count, workers) for count in counts if count), Cost())

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "bases": dict(self._bases)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._bases = dict(state.get("bases", {}))

    def _messages(self, layout: Layout) -> tuple[Layout, Layout]:
        first, second = {}, {}
        for name, shape in zip(layout.names, layout.shapes, strict=True):
            rows, columns = math.prod(shape[:1]), math.prod(shape[1:])
            if 2 * self.rank * (rows + columns) <= rows * columns:
                first[name], second[name] = (self.rank, rows), (self.rank, columns)
            else:
                first[name] = shape  # type: ignore[assignment]
        return Layout(tuple(first), tuple(first.values())), Layout(tuple(second), tuple(second.values()))

    def _basis(self, name: str, like: Tensor) -> Tensor:
        if name not in self._bases or self._bases[name].shape != like.shape:
            # Its own generator: the same on all ranks, and the user's random stream is left alone.
            generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
            self._bases[name] = torch.randn(like.shape, generator=generator)
        self._bases[name] = self._bases[name].to(like)
        return self._bases[name]
