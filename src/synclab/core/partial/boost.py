"""Lengthens the replicas' mean move in the directions in which each matrix has hardly moved."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from synclab.core.partial.blocks import WIDTH, Blocks, Change, Fragment

GAIN = 9.0
KNEE = 0.37
"""Directions whose squared singular value is this share of the mean one get half of the gain."""
MEMORY = 0.89
"""Of the boost's momentum, for each step."""
LEAST_STEPS = 3.5
"""Between two boosts of a matrix."""
OPPOSED = -0.08
"""The cosine between a boost and the next move, below which the replicas are undoing the boost."""
PEAKED = 0.6
"""The flatness up to which a move gets the whole boost. White noise has a flatness of 1."""
FLAT = 1.1
"""The flatness from which it gets none."""
LEAST_SIDE = 4
_LARGEST_SIDE = 128
# A matrix that has stopped moving is taken for zero before its squares lose their digits.
_LEAST_SQUARE = 1e-28
_MOST_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class _Slabs:
    """``count`` runs of a matrix's rows that follow one another, each of which is boosted on its own."""

    tensor: int
    offset: int
    count: int
    rows: int
    columns: int
    blocks: slice


class Boost:
    """An outer step, which every rank computes from the same means, a few slabs at a time.

    The mean of unlike moves is shorter than each. Lengthening all of it would overshoot where the loss is
    steep, and those are the directions in which a matrix moves most. So only the others are lengthened. An
    optimiser that moves in all directions alike, as Muon does, has done that already.
    """

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._storage = blocks.storage
        self._slabs = [slabs for number in range(len(blocks.shapes)) for slabs in _slabs_of(blocks, number)]
        self._stops = [slabs.blocks.stop for slabs in self._slabs]
        self._moves = self._storage.empty((blocks.count, WIDTH), blocks.move_dtype).zero_()
        """The last boost's direction, to which the means of this window are added."""
        self._products = self._storage.empty((blocks.count, 3), blocks.dtype).zero_()
        """For each block: that direction times the first mean that followed, and the square of each."""
        count = sum(slabs.count for slabs in self._slabs)
        self.trust = torch.ones(count, dtype=blocks.dtype, device=blocks.device)
        """For each slab, the share of the gain that it gets."""
        self._trusts = self.trust.split([slabs.count for slabs in self._slabs]) if self._slabs else ()
        self._steps = math.inf
        """Of the window, with the pass through the model that is under way."""
        self._opens = True
        self._kept = 0.0
        self._ignored_blocks = 0

    def add(self, fragment: Fragment, mean: Tensor, every: float, shortening: float) -> list[Change]:
        """Take in a fragment's stored mean. Returns the boosts of the slabs whose window it completes."""
        changes = []
        for rows, span in fragment.spans():
            if self._ignored_blocks > 0:
                self._ignored_blocks -= span.stop - span.start
                continue
            if span.start == 0:
                self._begin_pass(every)
            self._add_to_moves(span, self._storage.fetch(mean[rows], self._blocks.dtype))
            if self._steps >= LEAST_STEPS:
                gain = GAIN * (1 - MEMORY**self._steps) * (shortening - 1 / shortening)
                complete = range(bisect_right(self._stops, span.start), bisect_right(self._stops, span.stop))
                changes += [self._boost(index, gain) for index in complete]
        return changes

    def restart(self, trust: Tensor) -> None:
        """After θ has been rounded. The next pass through the model makes up for that, and is no move."""
        self._storage.await_copies()
        self._moves.zero_()
        self._products.zero_()
        self.trust.copy_(trust)
        self._steps = math.inf
        self._ignored_blocks = self._blocks.count

    def state_dict(self) -> dict[str, Any]:
        tensors = {"moves": self._moves, "products": self._products, "trust": self.trust}
        window = {"steps": self._steps, "opens": self._opens, "kept": self._kept}
        return tensors | window | {"ignored_blocks": self._ignored_blocks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._moves.copy_(state["moves"])
        self._products.copy_(state["products"])
        self.trust.copy_(state["trust"])
        self._steps = state["steps"]
        self._opens = state["opens"]
        self._kept = state["kept"]
        self._ignored_blocks = state["ignored_blocks"]

    def _begin_pass(self, every: float) -> None:
        self._opens = self._steps >= LEAST_STEPS
        if self._opens:
            self._kept = MEMORY**self._steps
            self._steps = 0.0
        self._steps += every

    def _add_to_moves(self, span: slice, mean: Tensor) -> None:
        with self._storage.changing(self._moves[span], self._blocks.dtype) as moves:
            if self._opens:
                squares = [torch.linalg.vector_norm(rows, dim=1).square_() for rows in (moves, mean)]
                products = torch.stack([(moves * mean).sum(dim=1), *squares], dim=1)
                self._storage.store(self._products[span], products)
            torch.add(mean, moves, alpha=self._kept if self._opens else 1.0, out=moves)

    def _boost(self, index: int, gain: float) -> Change:
        slabs = self._slabs[index]
        storage = self._storage
        values = slabs.count * slabs.rows * slabs.columns
        moves = self._moves[slabs.blocks].view(-1)[:values].view(slabs.count, slabs.rows, slabs.columns)
        with torch.autocast(storage.device.type, enabled=False):
            flat_part, flatness = _flattened(storage.fetch(moves, self._blocks.dtype))
        storage.store(moves, flat_part)
        products = storage.fetch(self._products[slabs.blocks])
        product, old_square, new_square = products.view(slabs.count, -1, 3).sum(1).T
        cosine = (product / old_square.sqrt() / new_square.sqrt()).nan_to_num_(0.0, 0.0, 0.0)
        trust = self._trusts[index].add_(cosine - OPPOSED).clamp_(0, 1)
        gains = gain * trust * ((FLAT - flatness) / (FLAT - PEAKED)).clamp_(0, 1)
        boost = storage.keep(flat_part.mul_(gains[:, None, None]), self._blocks.move_dtype)
        return Change(slabs.tensor, slabs.offset, boost.view(-1))


def _flattened(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Each matrix with its singular values s divided by 1 + s² / (KNEE · mean s²), and its flatness before.

    The flatness is (mean s²)² / mean s⁴, as a multiple of what white noise of that shape has.
    """
    _, rows, columns = matrices.shape
    side = min(rows, columns)
    gram = matrices @ matrices.mT if rows <= columns else matrices.mT @ matrices
    mean_square = gram.diagonal(dim1=1, dim2=2).mean(dim=1)
    has_faded = (mean_square < _LEAST_SQUARE)[:, None, None]
    gram.div_(KNEE * mean_square[:, None, None]).nan_to_num_(0.0, 0.0, 0.0).masked_fill_(has_faded, 0)
    flatness = (1 + side / max(rows, columns)) * side / (KNEE * torch.linalg.matrix_norm(gram)).square()
    gram.diagonal(dim1=1, dim2=2).add_(1)
    # Not linalg.inv: on a batch, MKL's fails or hangs once a script has called torch.set_num_threads.
    # The matrix is positive definite, and asking whether that held would make the host wait.
    lower = torch.linalg.cholesky_ex(gram).L
    identity = torch.eye(side, dtype=gram.dtype, device=gram.device)
    root = torch.linalg.solve_triangular(lower, identity, upper=False)
    inverse = (root.mT @ root).masked_fill_(has_faded, 0)
    return inverse @ matrices if rows <= columns else matrices @ inverse, flatness


def _slabs_of(blocks: Blocks, number: int) -> list[_Slabs]:
    """Slabs are short on one side, which bounds the arithmetic for each value."""
    shape = blocks.shapes[number]
    total_rows = shape[0] if len(shape) > 1 else 0
    columns = math.prod(shape[1:])
    if min(total_rows, columns) < LEAST_SIDE:
        return []
    most_values = min(blocks.part // 2 * WIDTH, _MOST_VALUES_AT_ONCE)
    most_rows = _LARGEST_SIDE if columns > _LARGEST_SIDE else most_values // columns // WIDTH * WIDTH
    at_once = max(most_values // (most_rows * columns), 1)
    found = []
    row = 0
    while total_rows - row >= LEAST_SIDE:
        rows = min(most_rows, total_rows - row)
        count = min(at_once, (total_rows - row) // rows)
        first = blocks.starts[number] + row * columns // WIDTH
        own = slice(first, first + math.ceil(count * rows * columns / WIDTH))
        found.append(_Slabs(number, row * columns, count, rows, columns, own))
        row += count * rows
    return found
