"""Where a replica is, where its momentum is taking it, and how it takes up the others' progress."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from synclab.core.partial.blocks import Blocks, Fragment, Table


class Trajectory:
    """With momentum β, a replica at x whose last step was u will come to rest at z = x + u·β/(1 − β).

    Replicas average z, which holds all of each gradient's effect, and so they agree on the momentum too.
    The model itself holds x + lead·u. Taking gradients there makes up for those that are still on their way.
    """

    def __init__(self, blocks: Blocks, weights: Sequence[Tensor]) -> None:
        self._blocks = blocks
        self._theta = Table(blocks, weights)
        """The sum of all that the ranks have exchanged, and the same on all."""
        self._held, self._step, self._owed = Table(blocks, weights), Table(blocks), Table(blocks)
        """The model's values, u, and the momentum that corrections have added to the optimiser's own."""
        self._momenta: Sequence[tuple[float, float]] = ()
        self._beta = self._lead = torch.zeros_like(self._theta.rows[:, :1])

    def follow(self, weights: Sequence[Tensor], momenta: Sequence[tuple[float, float]]) -> None:
        """After an optimiser step, with each tensor's β and lead. ``move`` must follow."""
        self._set_momenta(momenta)
        for now, before in zip(weights, self._held.views, strict=True):
            torch.sub(now, before, out=before)
        # The two tables swap roles. Until ``move``, the second holds what is to be added to the model.
        self._step, self._held = self._held, self._step
        self._step.rows.add_(self._owed.rows)
        self._held.rows.sub_(self._step.rows).mul_(-self._lead).add_(self._owed.rows)
        self._owed.rows.mul_(self._beta)

    def correct(self, fragment: Fragment, mean: Tensor, shift: Tensor, age: float, lag: int) -> Tensor:
        """Shift z. It stands for gradients of ``age`` steps, the last of which was ``lag`` steps ago.

        What those would have moved x by now is added to x, and is returned. The rest becomes momentum.
        """
        beta, index = fragment.of(self._beta), fragment.index
        remaining = beta**lag * (1 - beta**age) / (age * (1 - beta))
        moved, pushed = (1 - beta * remaining) * shift, (1 - beta) * remaining * shift
        self._theta.rows.index_add_(0, index, mean)
        self._held.rows.index_add_(0, index, moved.addcmul(fragment.of(self._lead), pushed))
        self._step.rows.index_add_(0, index, pushed)
        self._owed.rows.index_add_(0, index, pushed.mul_(beta))
        return moved

    def move(self, weights: Sequence[Tensor]) -> None:
        for weight, change in zip(weights, self._held.views, strict=True):
            change.copy_(weight.add_(change))

    def unsent(self, fragment: Fragment) -> Tensor:
        """z − θ."""
        beta = fragment.of(self._beta)
        return self._ahead(fragment, beta / (1 - beta))

    def offset(self, fragment: Fragment) -> Tensor:
        """x − θ."""
        return self._ahead(fragment, 0.0)

    def theta(self, fragment: Fragment) -> Tensor:
        return fragment.of(self._theta.rows)

    def shared_state(self) -> dict[str, Any]:
        return {"theta": self._theta.rows}

    def local_state(self) -> dict[str, Any]:
        return {"step": self._step.rows, "owed": self._owed.rows, "momenta": self._momenta}

    def load_state(self, shared: dict[str, Any], local: dict[str, Any]) -> None:
        self._theta.rows.copy_(shared["theta"])
        self._step.rows.copy_(local["step"])
        self._owed.rows.copy_(local["owed"])
        self._set_momenta(local["momenta"])

    def _set_momenta(self, momenta: Sequence[tuple[float, float]]) -> None:
        if momenta != self._momenta and momenta:
            self._beta, self._lead = map(self._blocks.for_each_block, zip(*momenta, strict=True))
            self._momenta = momenta

    def _ahead(self, fragment: Fragment, steps: Tensor | float) -> Tensor:
        offset = fragment.of(self._held.rows).sub_(self.theta(fragment))
        return offset.addcmul_(fragment.of(self._step.rows), steps - fragment.of(self._lead))
