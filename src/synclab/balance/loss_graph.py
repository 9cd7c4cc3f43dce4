"""Fingerprints a loss by its autograd graph, to notice when the training step starts to compute another one.

A trial's verdict on a loss holds only for as long as the fingerprint, a set of *traits*, gains nothing new.
"""

import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from torch import Tensor

from synclab._upstream import autograd_number_of, is_scalar_node, saved_by

Node = Any
"""A node of an autograd graph, or None for an input that needs no gradient."""


class _Term(NamedTuple):
    """One of the operations on scalars with which a loss ends, such as adding a weighted penalty."""

    depth: int
    """Its distance from the loss."""
    kind: type
    reduction: int | None
    decades: tuple[int | None, ...]
    """The order of magnitude of each of its constant factors."""


def traits_of(loss: Tensor) -> set[Hashable]:
    """The loss's fingerprint: the kinds of operations in its graph, and its final scalar terms."""
    return _structure_of(loss) | set(_terms(_past_ddp(loss.grad_fn, loss.output_nr), 0, set()))


def adds_term(traits: set[Hashable], known: set[Hashable]) -> bool:
    """Whether ``traits`` has a scalar term that ``known`` lacks, whatever its factors.

    A compiled term does not count, since it is of a new kind after each compilation.
    """
    added = _terms_without_factors(traits) - _terms_without_factors(known)
    return any(not kind.__name__.startswith("CompiledFunction") for _, kind, _ in added)


def autograd_numbers_in(loss: Tensor) -> set[int]:
    """The sequence numbers that autograd gave to the operations of the loss's graph."""
    return {autograd_number_of(node) for node, _ in _operations_of(loss)}


def _terms_without_factors(traits: set[Hashable]) -> set[tuple[int, type, int | None]]:
    return {(trait.depth, trait.kind, trait.reduction) for trait in traits if isinstance(trait, _Term)}


def _structure_of(loss: Tensor) -> set[Hashable]:
    """Each kind of operation with the kinds that feed it. Sizes and the lengths of loops do not show."""
    return {(type(node), *map(type, inputs)) for node, inputs in _operations_of(loss)}


def _operations_of(loss: Tensor) -> Iterator[tuple[Node, list[Node]]]:
    """Yield each node of the loss's graph, with the nodes that feed it."""
    seen = set()
    stack = [_past_ddp(loss.grad_fn, loss.output_nr)]
    while stack:
        node = stack.pop()
        if node is not None and node not in seen:
            seen.add(node)
            inputs = [_past_ddp(*edge) for edge in node.next_functions]
            yield node, inputs
            stack += inputs


def _terms(node: Node, depth: int, seen: set[Node]) -> Iterator[_Term]:
    """Yield the scalar operations from ``node`` back to the first ones on larger tensors."""
    if node is None or node in seen or not is_scalar_node(node):
        return
    seen.add(node)
    yield _Term(depth, type(node), saved_by(node, "reduction"), _decades_of_factors(node))
    for edge in node.next_functions:
        yield from _terms(_past_ddp(*edge), depth + 1, seen)


def _decades_of_factors(node: Node) -> tuple[int | None, ...]:
    """The power of ten of each constant factor of a product, or None for one that is 0 or not finite."""
    if node.name() != "MulBackward0":
        return ()
    decades = []
    for name in ("self", "other"):
        factor = saved_by(node, name)
        # Reading a factor on a GPU would make the host wait.
        if factor is not None and factor.is_cpu and not factor.requires_grad:
            size = abs(factor.item())
            decades.append(math.floor(math.log10(size)) if 0 < size < math.inf else None)
    return tuple(decades)


def _past_ddp(node: Node, output: int) -> Node:
    """``node``, or the one behind it if it is the pass-through node that DDP puts on a model's outputs."""
    if type(node).__name__ != "_DDPSinkBackward":
        return node
    return node.next_functions[min(output, len(node.next_functions) - 1)][0]
