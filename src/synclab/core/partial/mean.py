"""The replicas' weighted mean Σ w x under partial averaging, for a validation, a checkpoint or the end.

It is computed as θ + Σ w Q(x − θ), so that only a few bits a value travel. The lead is no part of it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from synclab._tensors import as_real
from synclab.core.algorithm import Replica
from synclab.core.edited_mean import edited_means
from synclab.core.partial.blocks import WIDTH, Fragment
from synclab.core.partial.quantiser import Quantiser
from synclab.core.partial.weights import Weights
from synclab.routes import Route

# The most blocks in one all-reduce. The replica's own weights are set aside meanwhile, so memory is short.
_BLOCKS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Mean:
    """Writes the replicas' mean into the model.

    All ranks call its methods together, while the route is free and θ is the same on all. Only
    ``put_estimate`` may be called by one rank alone.
    """

    replica: Replica
    weights: Weights
    route: Route
    share: float
    """This replica's weight w."""
    bits: int
    """The bits in which each value's distance from θ travels."""

    def put_in_model(self, differing: list[str], edited: set[str], *, keep_own: bool) -> dict[str, Tensor]:
        """Replace the tensors named in ``differing`` with their mean.

        Buffers, and parameters that the loop has ``edited``, travel without rounding. With ``keep_own``, it
        returns the values that it replaces, with those of the trained parameters in host memory.
        """
        weights = self.weights
        tensors = self.replica.tensors()
        covered = set(weights.names)
        own = {}
        if keep_own:
            for name in differing:
                own[name] = tensors[name].to("cpu", copy=True) if name in covered else tensors[name].clone()
        # Weights that are equal already may have been loaded so, and stay as they are.
        rounded = covered.intersection(differing) - edited
        named = zip(weights.names, weights.values(), strict=True)
        chosen = [values if name in rounded else None for name, values in named]
        self._replace_distances(chosen, self._average, have_leads=True)
        self.put_exactly({name: tensors[name] for name in differing if name in edited & covered})
        others = {name: tensors[name] for name in differing if name not in covered}
        if others:
            self.replica.group.average_where_different(others)
        return own

    def put_estimate(self, edited: set[str], common: float) -> dict[str, Tensor]:
        """Shrink this replica's distance from θ to the share ``common``. Returns the values that it replaces.

        It sends nothing. Buffers, and parameters that the loop ``edited``, stay as they are.
        """
        named = dict(zip(self.weights.names, self.weights.values(), strict=True))
        own = {
            name: as_real(values).to("cpu", copy=True) for name, values in named.items() if name not in edited
        }
        chosen = [values if name in own else None for name, values in named.items()]
        self._replace_distances(chosen, lambda distance: distance.mul_(common), have_leads=True)
        return own

    def put_exactly(self, tensors: dict[str, Tensor]) -> None:
        """Replace ``tensors`` with their weighted mean, without rounding."""
        if tensors:
            factor = torch.tensor(self.share * self.route.workers)
            for name, mean in edited_means(self.replica.group, self.route, tensors, factor):
                tensors[name].copy_(mean)

    def put_in_shadows(self) -> None:
        """Replace each of the optimisers' own copies of the weights with its mean."""
        indices = range(len(self.weights.names))
        found = [self.weights.shadows.of(index, self.replica.optimizers) for index in indices]
        # A rank may never have stepped some parameter.
        counts_by_rank = self.replica.group.gather([len(copies) for copies in found])
        counts = [min(of_parameter) for of_parameter in zip(*counts_by_rank, strict=True)]
        for copy in range(max(counts, default=0)):
            shadows = [own[copy] if copy < count else None for own, count in zip(found, counts, strict=True)]
            self._replace_distances(shadows, self._average, have_leads=False)

    def _average(self, distance: Tensor) -> None:
        group = self.replica.group

        def average() -> None:
            distance.mul_(self.share)
            if group.is_elastic:
                # Without a lost replica's weight, the others' no longer add up to 1.
                total = distance.new_full((1,), self.share)
                self.route.sum(total)
                distance.div_(total)
            Quantiser(self.bits).sum(self.route, distance)

        group.exchange(average, undo=[distance], call="the mean model")

    def _replace_distances(
        self, values: Sequence[Tensor | None], change: Callable[[Tensor], object], *, have_leads: bool
    ) -> None:
        """Apply ``change`` to the distance from θ of the tensors that are not None, a part at a time."""
        weights = self.weights
        blocks = weights.blocks
        for part in self._parts_of(values):
            distance = torch.empty(part.count, WIDTH, dtype=blocks.dtype, device=blocks.device)
            for rows, span in part.spans():
                blocks.read(values, span, distance[rows]).sub_(weights.theta.of(span))
                if have_leads and weights.lead is not None:
                    weights.lead.add_to(distance[rows], span, -1)
            self._add_pending(distance.view(-1), part.first * WIDTH)
            change(distance)
            for rows, span in part.spans():
                blocks.write(values, span, distance[rows].add_(weights.theta.of(span)))

    def _parts_of(self, values: Sequence[Tensor | None]) -> Iterator[Fragment]:
        blocks = self.weights.blocks
        for fragment in blocks.fragments([tensor is not None for tensor in values]):
            yield from map(fragment.within, fragment.parts(min(blocks.part, _BLOCKS_AT_ONCE)))

    def _add_pending(self, flat: Tensor, start: int) -> None:
        """Add the pending corrections to ``flat``, the table's values from ``start`` on.

        Other ranks may have made theirs already, and corrections cancel in the mean only if all ranks count
        them.
        """
        blocks = self.weights.blocks
        for change in self.weights.pending:
            place = blocks.place_of(change)
            first = max(place, start)
            stop = min(place + len(change.values), start + len(flat))
            if first < stop:
                values = blocks.storage.fetch(change.values[first - place : stop - place])
                flat[first - start : stop - start].add_(values)
