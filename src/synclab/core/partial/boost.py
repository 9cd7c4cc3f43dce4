"""Partial averaging's *boost*: an outer step in the directions in which each matrix has moved least.

A matrix's means d are added up to D over a *window*: whole passes through the model, of n ≥ LEAST_STEPS
steps. At the window's end, with μ = MEMORYⁿ,

    B ← F(μ B + D),    and θ and x move by    GAIN · (1 − μ) · (k − 1/k) · t · p · B.

F is ``_flattened``, k the shortening from ``observations``, t the trust, and p falls with the flatness. This
is DiLoCo's outer momentum (https://arxiv.org/abs/2311.08105) on a spectrum that is flattened, as in IsoLoCo
(https://arxiv.org/abs/2607.03011). ``benchmarks/simulator.py`` tries other values of the constants.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass

import torch
from torch import Tensor

from synclab.core.algorithm import State
from synclab.core.partial.blocks import WIDTH, Blocks, Change, Fragment
from synclab.kernels.availability import can_fuse

GAIN = 9.0
"""The factor on the whole boost."""
KNEE = 0.37
"""Directions whose squared singular value is this share of the mean one get half of the gain."""
MEMORY = 0.89
"""The share of B that is kept for each step: the outer momentum."""
LEAST_STEPS = 3.5
"""The shortest window, and so the fewest steps between two boosts of a matrix."""
OPPOSED = -0.08
"""The cosine between B and the next d below which the replicas are undoing the boost, so that trust falls."""
PEAKED = 0.6
"""The flatness up to which a move gets the whole boost. White noise has a flatness of 1."""
FLAT = 1.1
"""The flatness from which a move gets no boost."""
LEAST_SIDE = 4
"""A tensor with fewer rows or columns than this, such as a vector, gets no boost."""
# The most rows or columns on a slab's short side, which bounds the arithmetic for each value.
_LARGEST_SIDE = 128
# A slab whose mean squared singular value is below this counts as zero, before its squares underflow.
_LEAST_SQUARE = 1e-28
# The most values in one batch of slabs, which bounds the workspace.
_MOST_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class _Slabs:
    """A batch of ``count`` consecutive slabs of one tensor. A slab is a run of rows, boosted as one matrix.

    ``offset`` is the first value's position in the flattened tensor, and ``blocks`` the batch's span.
    """

    tensor: int
    offset: int
    count: int
    rows: int
    columns: int
    blocks: slice


class Boost:
    """Computes the boosts. Every rank does so from the same means, so that nothing more has to travel.

    The mean of unlike moves is shorter than each. Lengthening all of it would overshoot where the loss is
    steep, and those are the directions in which a matrix moves most. So only the others are lengthened. An
    optimiser that moves in all directions alike, as Muon does, has done that already.
    """

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._storage = blocks.storage
        self._slabs = [
            slabs for tensor_index in range(len(blocks.shapes)) for slabs in _slabs_of(blocks, tensor_index)
        ]
        self._stops = [slabs.blocks.stop for slabs in self._slabs]
        self._moves = self._storage.empty((blocks.count, WIDTH), blocks.move_dtype).zero_()
        """B, which during a window becomes μ B + D."""
        self._products = self._storage.empty((blocks.count, 3), blocks.dtype).zero_()
        """For each block: B · d, |B|² and |d|², with d the window's first mean, for the trust."""
        count = sum(slabs.count for slabs in self._slabs)
        self.trust = torch.ones(count, dtype=blocks.dtype, device=blocks.device)
        """t: for each slab, the share of the gain that it gets."""
        self._trusts = self.trust.split([slabs.count for slabs in self._slabs]) if self._slabs else ()
        self._window_steps = math.inf
        """n: the window's steps, including the pass through the model that is under way."""
        self._opens_window = True
        """Whether the pass that is under way is its window's first."""
        self._kept_share = 0.0
        """μ, from the length of the previous window."""
        self._ignored_blocks = 0

    def add(
        self,
        fragment: Fragment,
        mean: Tensor,
        every: float,
        shortening: float,
        is_progress: Tensor | None = None,
    ) -> list[Change]:
        """Add a fragment's d to the window. Returns the boosts of the slabs whose window that completes.

        ``mean`` is d, in storage. ``every`` is the steps of one pass through the model, and ``shortening`` is
        k. A block whose flag in the column ``is_progress`` is off counts as not having moved.
        """
        changes = []
        for rows, span in fragment.spans():
            if self._ignored_blocks > 0:
                self._ignored_blocks -= span.stop - span.start
                continue
            if span.start == 0:
                self._begin_pass(every)
            move = self._storage.fetch(mean[rows], self._blocks.dtype)
            self._add_to_moves(span, move if is_progress is None else move * is_progress[rows])
            if self._window_steps >= LEAST_STEPS:
                gain = GAIN * (1 - MEMORY**self._window_steps) * (shortening - 1 / shortening)
                complete = range(bisect_right(self._stops, span.start), bisect_right(self._stops, span.stop))
                changes += [self._boost(index, gain) for index in complete]
        return changes

    def restart(self, trust: Tensor) -> None:
        """Forget B, after θ was rounded for a joiner. The next pass only undoes that, and is ignored."""
        self._storage.await_copies()
        self._moves.zero_()
        self._products.zero_()
        self.trust.copy_(trust)
        self._window_steps = math.inf
        self._ignored_blocks = self._blocks.count

    def state_dict(self) -> State:
        tensors = {"moves": self._moves, "products": self._products, "trust": self.trust}
        window = {"steps": self._window_steps, "opens": self._opens_window, "kept": self._kept_share}
        return tensors | window | {"ignored_blocks": self._ignored_blocks}

    def load_state_dict(self, state: State) -> None:
        self._moves.copy_(state["moves"])
        self._products.copy_(state["products"])
        self.trust.copy_(state["trust"])
        self._window_steps = state["steps"]
        self._opens_window = state["opens"]
        self._kept_share = state["kept"]
        self._ignored_blocks = state["ignored_blocks"]

    def _begin_pass(self, every: float) -> None:
        self._opens_window = self._window_steps >= LEAST_STEPS
        if self._opens_window:
            self._kept_share = MEMORY**self._window_steps
            self._window_steps = 0.0
        self._window_steps += every

    def _add_to_moves(self, span: slice, mean: Tensor) -> None:
        with self._storage.changing(self._moves[span], self._blocks.dtype) as moves:
            if self._opens_window:
                squares = [torch.linalg.vector_norm(rows, dim=1).square_() for rows in (moves, mean)]
                products = torch.stack([(moves * mean).sum(dim=1), *squares], dim=1)
                self._storage.store(self._products[span], products)
            torch.add(mean, moves, alpha=self._kept_share if self._opens_window else 1.0, out=moves)

    def _boost(self, index: int, gain: float) -> Change:
        """End the window of one batch of slabs: apply F, update the trust, and return the boost."""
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
    """F of a batch of matrices, and each one's flatness before F.

    F divides each singular value s by 1 + s² / (KNEE · mean s²). With G the Gram matrix of the short side,
    that is a product with (I + G / (KNEE · mean s²))⁻¹, which needs no SVD. The flatness is (mean s²)² / mean
    s⁴, as a multiple of what white noise of that shape has.
    """
    _, rows, columns = matrices.shape
    side = min(rows, columns)
    gram = matrices @ matrices.mT if rows <= columns else matrices.mT @ matrices
    inverse, norm = damped_inverse(gram)
    flatness = (1 + side / max(rows, columns)) * side / (KNEE * norm).square()
    flattened = inverse @ matrices if rows <= columns else matrices @ inverse
    return flattened, flatness


def damped_inverse(gram: Tensor) -> tuple[Tensor, Tensor]:
    """For a batch of Gram matrices G, with H = G / (KNEE · mean s²): (I + H)⁻¹, and H's Frobenius norm.

    Both are zero for a matrix that has faded to nothing. ``gram`` may be overwritten.
    """
    if can_fuse(gram):
        from synclab.kernels import inverse_triton

        return inverse_triton.damped_inverse(gram, KNEE, _LEAST_SQUARE)
    mean_square = gram.diagonal(dim1=1, dim2=2).mean(dim=1)
    has_faded = (mean_square < _LEAST_SQUARE)[:, None, None]
    gram.div_(KNEE * mean_square[:, None, None]).nan_to_num_(0.0, 0.0, 0.0).masked_fill_(has_faded, 0)
    norm = torch.linalg.matrix_norm(gram)
    gram.diagonal(dim1=1, dim2=2).add_(1)
    # Not linalg.inv: on a batch, MKL's fails or hangs once a script has called torch.set_num_threads.
    # The matrix is positive definite, and asking whether that held would make the host wait.
    lower = torch.linalg.cholesky_ex(gram).L
    identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    root = torch.linalg.solve_triangular(lower, identity, upper=False)
    return (root.mT @ root).masked_fill_(has_faded, 0), norm


def _slabs_of(blocks: Blocks, tensor_index: int) -> list[_Slabs]:
    """Cut one tensor, seen as a matrix of its first dimension by all the others, into batches of slabs."""
    shape = blocks.shapes[tensor_index]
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
        first = blocks.starts[tensor_index] + row * columns // WIDTH
        span = slice(first, first + math.ceil(count * rows * columns / WIDTH))
        found.append(_Slabs(tensor_index, row * columns, count, rows, columns, span))
        row += count * rows
    return found
