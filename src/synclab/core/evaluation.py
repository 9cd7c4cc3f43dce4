"""Divides an evaluation's batches among the ranks, and gives every rank all the scores.

The integration for plain loops uses it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from synclab._tensors import mapped
from synclab._upstream import with_batch_sampler
from synclab.balance.ledger import has_indices
from synclab.core.rng_state import seeded
from synclab.groups.base import ReplicaGroup


def scores_of(loader: Iterable[Any], score: Callable[[Any], Any], group: ReplicaGroup) -> list[Any]:
    """``score`` of each of the loader's batches, in order. A lost rank's batches are divided again."""
    order = _order_of(loader)
    if order is not None:
        # A loader that shuffles would give each rank another order.
        order = group.broadcast(order, group.first)
    scores: dict[int, Any] = {}
    while True:
        ranks = sorted(set(range(group.size)) - group.lost) if group.is_in else [group.rank]
        share = _BatchShare(loader, order, set(scores), ranks.index(group.rank), len(ranks))
        own = {number: mapped(_detached, score(batch)) for number, batch in share}
        gathered = group.exchange(partial(group.gather_present, (own, share.batches)), call="an evaluation")
        counts = set()
        for theirs, count in gathered.values():
            scores |= theirs
            counts.add(count)
        if len(counts) > 1:
            raise ValueError(
                f"The ranks' loaders hold different numbers of batches ({sorted(counts)}). Give every rank "
                "a loader over all the data."
            )
        if len(scores) == share.batches:
            return [
                mapped(lambda tensor: tensor.to(group.device), scores[number])
                for number in range(share.batches)
            ]


def own_scores_of(loader: Iterable[Any], score: Callable[[Any], Any], group: ReplicaGroup) -> list[Any]:
    """As ``scores_of``, where each node has data of its own. A lost rank's scores are left out."""
    nodes = group.nodes
    # The devices of a node must draw one order.
    with seeded(0):
        order = _order_of(loader)
    if nodes is None:
        share = _BatchShare(loader, order, set(), turn=0, ranks=1)
    else:
        share = _BatchShare(loader, order, set(), turn=nodes.place, ranks=nodes.devices)
    own = [mapped(_single_number, score(batch)) for _, batch in share]
    gathered = group.exchange(partial(group.gather_present, own), call="an evaluation")
    return [
        mapped(lambda tensor: tensor.to(group.device), result)
        for scores in gathered.values()
        for result in scores
    ]


class _BatchShare:
    """This rank's batches with their numbers: of those not ``done``, every ``ranks``-th from ``turn`` on.

    ``order`` lists each batch's indices, so that only these batches are loaded. Without it, all are.
    """

    def __init__(self, loader: Any, order: list[Any] | None, done: set[int], turn: int, ranks: int) -> None:
        self._loader = loader
        self._order = order
        self._done = done
        self._turn = turn
        self._ranks = ranks
        self.batches = 0
        """The number of batches in the whole loader. It is known after the iteration."""

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        if self._order is None:
            return self._own_items(self._loader)
        own = dict(self._own_items(self._order))
        return zip(own, with_batch_sampler(self._loader, list(own.values())), strict=True)

    def _own_items(self, items: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        undone = 0
        for number, item in enumerate(items):
            self.batches = number + 1
            if number not in self._done:
                if undone % self._ranks == self._turn:
                    yield number, item
                undone += 1


def _order_of(loader: Any) -> list[Any] | None:
    """The indices of each of a loader's batches, or None if it has no indices."""
    return [list(batch) for batch in loader.batch_sampler] if has_indices(loader) else None


def _single_number(tensor: Tensor) -> Tensor:
    if tensor.numel() > 1:
        raise ValueError(
            "With own_data=True a score travels to the other nodes, so it cannot hold predictions or labels. "
            "Return single numbers, such as a summed loss and a count."
        )
    return _detached(tensor)


def _detached(tensor: Tensor) -> Tensor:
    return tensor.detach().to(torch.device("cpu"), copy=True)
