"""The PowerSGD codec, which sends a low-rank approximation of each matrix.

A *mixer* is the rank × rank matrix that orthogonalises a P. Each rank computes it from the same summed P, but
different hardware rounds it differently. So the ranks average their mixers, and all decode with that mean.
"""

import functools
import math
import zlib
from typing import Any

import torch
from torch import Tensor

from synclab._checks import require_count
from synclab._upstream import copy_each, divide_each, zero_each
from synclab.codecs.base import CACHED_ELEMENTS, Codec, Layout
from synclab.kernels.availability import can_fuse
from synclab.routes.base import Cost, Route

# The mixers' name in the layout of the second all-reduce. No parameter can have it.
_MIXERS = "."
# The share added to the diagonal of PᵀP. Where P lacks full rank, its factorisation would otherwise fail.
_DAMPING = 1e-13


class PowerSGD(Codec, name="powersgd"):
    """Sends each matrix as two thin factors, by PowerSGD (https://arxiv.org/abs/1905.13727).

    With A the values plus their error: P = orth(Σ AQ), Q = mean(AᵀP), and the estimate is PQᵀ. That is one
    step of power iteration, and Q is kept for the next. Vectors, and matrices that would not shrink by half,
    go whole with P, so an exchange is two all-reduces.

    All ranks must decode the same bits, but unlike devices round a factorisation and a product differently.
    So the small matrix that orthogonalises P travels with Q, in 2 · rank² further values, and the products
    that make the estimate leave no rounding to the device.

    Args:
        rank: The rank of the approximation, which is the number of columns of P and Q.
    """

    def __init__(self, *, rank: int = 4) -> None:
        super().__init__()
        require_count("rank", rank)
        self.rank = rank
        self._bases: dict[str, Tensor] = {}
        self._workers = 0
        """The number of ranks in the last exchange."""

    def exchange(self, values: Tensor, error: Tensor, layout: Layout, route: Route) -> None:
        if route.workers < self._workers:
            # The step in which a rank is lost comes before the change of view.
            self.on_ranks_lost()
        self._workers = route.workers
        # ``wanted`` is A. It lies in ``error``, so whatever is not subtracted from it is sent later.
        wanted = layout.views(error.add_(values))
        estimates = layout.views(values)
        first_layout, second_layout = self._messages(layout)
        first = values.new_empty(first_layout.count)
        second = values.new_empty(second_layout.count)
        # Both factors are held transposed: BLAS is faster with the short side first.
        lefts = first_layout.views(first)
        rights = second_layout.views(second)
        sent_mixers = rights.pop(_MIXERS)

        # The first all-reduce sums each matrix's AQ, and the tensors that go whole.
        vectors = [name for name in lefts if name not in rights]
        for name, right in rights.items():
            torch.mm(self._basis(name, right), wanted[name].flatten(1).T, out=lefts[name])
        if vectors:
            copy_each([lefts[name] for name in vectors], [wanted[name] for name in vectors])
            zero_each([wanted[name] for name in vectors])
        route.sum(first)

        if vectors:
            whole = [estimates[name] for name in vectors]
            copy_each(whole, [lefts[name] for name in vectors])
            divide_each(whole, route.workers)
        if not rights:
            return

        # The second sums each AᵀP, and the mixers. All matrices' factors are stacked, to save kernel
        # launches.
        factors = _scaled_to_one(_stacked([lefts[name] for name in rights]))
        mixers = _orthogonalisers(factors)
        sent_mixers.copy_(_split_for_exact_sum(mixers))
        for (name, right), basis in zip(rights.items(), (mixers @ factors).to(values.dtype), strict=True):
            torch.mm(basis[:, : len(wanted[name])], wanted[name].flatten(1), out=right)
        route.sum(second)
        mixers = sent_mixers.sum(dim=0, dtype=torch.float64) / route.workers
        second.div_(route.workers)

        # The estimate is PQᵀ, and the rest of A stays in the error.
        means = _stacked(list(rights.values()))
        short_factors = zip(
            _rounded_for_exact_product(_product_in_order(mixers, factors)),
            _rounded_for_exact_product(means),
            strict=True,
        )
        for name, (left, right) in zip(rights, short_factors, strict=True):
            rows, columns = wanted[name].flatten(1).shape
            _move_product(left[:, :rows], right[:, :columns], estimates[name], wanted[name])

        # Q is kept for the next exchange. A zero or overflowed column would never recover, and is not
        # updated.
        bases = [self._bases[name] for name in rights]
        units = means / means.norm(dim=2, keepdim=True)
        units = units.where(units.sum(dim=2, keepdim=True).isfinite(), _stacked(bases))
        for name, basis, unit in zip(rights, bases, units, strict=True):
            self._bases[name] = unit[:, : basis.shape[1]].clone(memory_format=torch.contiguous_format)

    def on_ranks_lost(self) -> None:
        """Drop the errors. Only their mean over the ranks is small, and the rest no longer cancel."""
        for error in self._errors.values():
            error.zero_()

    def cost(self, layout: Layout, route: Route, workers: int) -> Cost:
        counts = (message.count for message in self._messages(layout))
        return sum((route.sum_cost(4 * count, workers) for count in counts if count), Cost())

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "bases": dict(self._bases), "workers": self._workers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._bases = dict(state.get("bases", {}))
        self._workers = state.get("workers", 0)

    def _messages(self, layout: Layout) -> tuple[Layout, Layout]:
        """The layouts of the two all-reduces: each P and the tensors that go whole, then Q and the mixers."""
        first: dict[str, tuple[int, ...]] = {}
        second: dict[str, tuple[int, ...]] = {}
        for name, shape in zip(layout.names, layout.shapes, strict=True):
            rows = math.prod(shape[:1])
            columns = math.prod(shape[1:])
            if 2 * self.rank * (rows + columns) <= rows * columns:
                first[name] = (self.rank, rows)
                second[name] = (self.rank, columns)
            else:
                first[name] = shape
        second[_MIXERS] = (2, len(second), self.rank, self.rank)
        return Layout(tuple(first), tuple(first.values())), Layout(tuple(second), tuple(second.values()))

    def _basis(self, name: str, like: Tensor) -> Tensor:
        """The matrix's Q from the last exchange, transposed. The first one is random."""
        if name not in self._bases or self._bases[name].shape != like.shape:
            # Its own generator: the same on all ranks, and the user's random stream is left alone.
            generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
            self._bases[name] = torch.randn(like.shape, generator=generator)
        self._bases[name] = self._bases[name].to(like)
        return self._bases[name]


def _stacked(factors: list[Tensor]) -> Tensor:
    """Stack transposed factors into one tensor, padding the shorter ones with zeros."""
    longest = max(factor.shape[1] for factor in factors)
    stack = factors[0].new_zeros(len(factors), len(factors[0]), longest)
    copy_each([row[:, : factor.shape[1]] for row, factor in zip(stack, factors, strict=True)], factors)
    return stack


def _scaled_to_one(factors: Tensor) -> Tensor:
    """The factors in fp64, with each row divided by its largest magnitude."""
    largest = factors.abs().amax(dim=2, keepdim=True)
    return factors.double() / largest.clamp(min=torch.finfo(factors.dtype).tiny)


def _orthogonalisers(factors: Tensor) -> Tensor:
    """For each factor, its mixer: the square matrix that makes its rows orthonormal, by Cholesky QR.

    ``cholesky_ex`` checks for no errors, so the CPU need not wait for the GPU.
    """
    grams = factors @ factors.mT
    diagonals = grams.diagonal(dim1=1, dim2=2)
    # Each row's largest magnitude is 1, so the clamp only lifts the diagonal of a row of zeros.
    diagonals.mul_(1 + _DAMPING).clamp_(min=1)
    lower = torch.linalg.cholesky_ex(grams).L
    identity = torch.eye(grams.shape[1], dtype=grams.dtype, device=grams.device)
    inverses: Tensor = torch.linalg.solve_triangular(lower, identity, upper=False)
    return inverses


def _split_for_exact_sum(wide: Tensor) -> Tensor:
    """Split fp64 values into their leading 16 bits and the rest, by Veltkamp's method (53 - 37 = 16).

    The all-reduce is in fp32, which is too coarse for a mixer. The ranks' leading parts are equal or nearly
    so, and sum exactly, so only the small rest is rounded.
    """
    large = wide * (2.0**37 + 1)
    head = large - (large - wide)
    return torch.stack([head, wide - head])


def _product_in_order(mixers: Tensor, factors: Tensor) -> Tensor:
    """``mixers @ factors``, with each operation rounded by itself, so that all devices agree."""
    terms = (mixers[:, :, inner, None] * factors[:, None, inner] for inner in range(mixers.shape[2]))
    return functools.reduce(torch.add, terms)


def _rounded_for_exact_product(factors: Tensor) -> Tensor:
    """The transposed factors in fp64, rounded so that ``left.T @ right`` is exact in any order of summation.

    Adding and subtracting a large number puts each column on a grid of about 24 bits. A sum of ``rank``
    products of such values then fits fp64's 53 bits.
    """
    shift = 2.0 ** math.ceil((55 + math.log2(factors.shape[1])) / 2)
    large = factors.abs().amax(dim=1, keepdim=True).double() * shift
    return (factors + large).sub_(large)


def _move_product(left: Tensor, right: Tensor, estimate: Tensor, error: Tensor) -> None:
    """Write ``left.T @ right`` into ``estimate``, and subtract it from ``error``."""
    if can_fuse(estimate, error):
        from synclab.kernels.codecs_triton import move_product

        move_product(left, right, estimate, error)
        return
    at_once = math.ceil(CACHED_ELEMENTS / right.shape[1]) if error.is_cpu else len(error)
    parts = (matrix.split(at_once) for matrix in (left.T, estimate.flatten(1), error.flatten(1)))
    for rows, own_estimate, own_error in zip(*parts, strict=True):
        own_error.sub_(own_estimate.copy_(rows @ right))
