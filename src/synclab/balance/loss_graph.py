"""What a loss is made of, read from its autograd graph. It changes when a term is switched on."""

import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from torch import Tensor

from synclab._upstream import autograd_number_of, is_scalar_node, saved_by


class _Term(NamedTuple):
    """One of the operations on single numbers that end a loss."""

    depth: int
    kind: type
    reduction: int | None
    decades: tuple[int | None, ...]
    """Of its constant factors."""


def traits_of(loss: Tensor) -> set[Hashable]:
    return _structure_of(loss) | set(_terms(_past_ddp(loss.grad_fn, loss.output_nr), 0, set()))


def adds_term(traits: set[Hashable], known: set[Hashable]) -> bool:
    """Apart from a compiled one, which is of a new kind after each compilation."""
    new, old = ({each[:3] for each in given if isinstance(each, _Term)} for given in (traits, known))
    return any(not kind.__name__.startswith("CompiledFunction") for _, kind, _ in new - old)


def autograd_numbers_in(loss: Tensor) -> set[int]:
    return {autograd_number_of(node) for node, _ in _operations_of(loss)}


def _structure_of(loss: Tensor) -> set[Hashable]:
    """Each kind of operation with the kinds that feed it. Sizes and the lengths of loops do not show."""
    return {(type(node), *map(type, inputs)) for node, inputs in _operations_of(loss)}


def _operations_of(loss: Tensor) -> Iterator[tuple[Any, list[Any]]]:
    """Each node of its graph, with those that feed it."""
    seen = set()
    waiting = [_past_ddp(loss.grad_fn, loss.output_nr)]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            inputs = [_past_ddp(*edge) for edge in node.next_functions]
            yield node, inputs
            waiting += inputs


def _terms(node: Any, depth: int, seen: set[Any]) -> Iterator[_Term]:
    if node is None or node in seen or not is_scalar_node(node):
        return
    seen.add(node)
    factors = [saved_by(node, name) for name in ("self", "other")] if node.name() == "MulBackward0" else []
    # Reading one on a GPU would make the host wait.
    sizes = [
        abs(each.item()) for each in factors if each is not None and each.is_cpu and not each.requires_grad
    ]
    decades = [math.floor(math.log10(each)) if 0 < each < math.inf else None for each in sizes]
    yield _Term(depth, type(node), saved_by(node, "reduction"), tuple(decades))
    for edge in node.next_functions:
        yield from _terms(_past_ddp(*edge), depth + 1, seen)


def _past_ddp(node: Any, output: int) -> Any:
    if type(node).__name__ != "_DDPSinkBackward":
        return node
    return node.next_functions[min(output, len(node.next_functions) - 1)][0]
