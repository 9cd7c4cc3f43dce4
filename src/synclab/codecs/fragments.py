"""Cuts a model into the fragments that take turns in model averaging with ``overlap=True``.

A fragment consists of whole rows, so that a codec such as PowerSGD still sees matrices.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

from torch import Tensor

from synclab.codecs.base import Layout

_MOST_FRAGMENTS = 16


@dataclass(frozen=True)
class Piece:
    """A range of rows of the tensor ``name``, or the whole tensor if ``rows`` is None."""

    name: str
    rows: tuple[int, int] | None = None

    @property
    def label(self) -> str:
        return self.name if self.rows is None else f"{self.name}[{self.rows[0]}:{self.rows[1]}]"

    def of(self, tensor: Tensor) -> Tensor:
        """The view of ``tensor`` that this piece stands for. A scalar counts as one row."""
        if self.rows is None:
            return tensor
        with_rows = tensor if tensor.dim() else tensor[None]
        return with_rows[slice(*self.rows)]


def fragment_count(every: int, *, unequal_steps: bool) -> int:
    """The number of fragments for rounds of ``every`` steps.

    Where the round is long enough, each has two steps or more to travel. With ``unequal_steps`` it has eight,
    since a slow worker's step spans several of the cluster's.
    """
    return min(every, _MOST_FRAGMENTS, max(2, every // 8) if unequal_steps else max(4, every // 2))


def fragment(layout: Layout, index: int, count: int) -> list[Piece]:
    """The pieces of fragment ``index``, of ``count`` nearly equal fragments."""
    edges = [layout.count * edge // count for edge in (index, index + 1)]
    offset = 0
    pieces = []
    for name, shape in zip(layout.names, layout.shapes, strict=True):
        rows = math.prod(shape[:1])
        width = math.prod(shape[1:])
        start, stop = (min(max((edge - offset) // max(width, 1), 0), rows) for edge in edges)
        if start < stop and width:
            pieces.append(Piece(name, (start, stop)))
        offset += rows * width
    return pieces


@lru_cache(maxsize=32)
def fragment_layout(layout: Layout, index: int, count: int) -> Layout:
    """The layout of the flat tensor that holds the pieces of fragment ``index``."""
    shapes = dict(zip(layout.names, layout.shapes, strict=True))
    pieces = fragment(layout, index, count)
    cut = ((piece.rows[1] - piece.rows[0], *shapes[piece.name][1:]) for piece in pieces if piece.rows)
    return Layout(tuple(piece.label for piece in pieces), tuple(cut))
