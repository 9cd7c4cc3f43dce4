"""The replicas' weighted mean under partial averaging, for validation and for the end of training."""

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

# The mean is taken beside a whole copy that has been set aside, so its workspace is kept small.
_BLOCKS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Mean:
    """Except for an estimate, all ranks call it alike, while the route is free and θ is the same on all."""

    replica: Replica
    weights: Weights
    route: Route
    share: float
    """This rank's, in the mean."""
    bits: int
    """For each value's distance from θ."""

    def put_in_model(self, differing: list[str], edited: set[str], *, keep_own: bool) -> dict[str, Tensor]:
        """For the ``differing`` tensors. Buffers, and parameters that the loop ``edited``, travel exactly.

        With ``keep_own``, it returns the values that it replaces: those of parameters in host memory.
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
        if others := {name: tensors[name] for name in differing if name not in covered}:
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
        if tensors:
            factor = torch.tensor(self.share * self.route.workers)
            for name, mean in edited_means(self.replica.group, self.route, tensors, factor):
                tensors[name].copy_(mean)

    def put_in_shadows(self) -> None:
        """In the place of each of the optimisers' own copies of the weights."""
        numbers = range(len(self.weights.names))
        found = [self.weights.shadows.of(number, self.replica.optimizers) for number in numbers]
        # A rank may never have stepped some parameter.
        counts = [min(each) for each in zip(*self.replica.group.gather(list(map(len, found))), strict=True)]
        for copy in range(max(counts, default=0)):
            shadows = [own[copy] if copy < count else None for own, count in zip(found, counts, strict=True)]
            self._replace_distances(shadows, self._average, have_leads=False)

    def _average(self, distance: Tensor) -> None:
        Quantiser(self.bits).sum(self.route, distance.mul_(self.share))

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
            self._add_waiting(distance.view(-1), part.first * WIDTH)
            change(distance)
            for rows, span in part.spans():
                blocks.write(values, span, distance[rows].add_(weights.theta.of(span)))

    def _parts_of(self, values: Sequence[Tensor | None]) -> Iterator[Fragment]:
        blocks = self.weights.blocks
        for fragment in blocks.fragments([each is not None for each in values]):
            yield from map(fragment.within, fragment.parts(min(blocks.part, _BLOCKS_AT_ONCE)))

    def _add_waiting(self, flat: Tensor, start: int) -> None:
        """Other ranks may have made these corrections already. They cancel only if all ranks count them."""
        blocks = self.weights.blocks
        for change in self.weights.waiting:
            place = blocks.place_of(change)
            first = max(place, start)
            stop = min(place + len(change.values), start + len(flat))
            if first < stop:
                values = blocks.storage.fetch(change.values[first - place : stop - place])
                flat[first - start : stop - start].add_(values)
