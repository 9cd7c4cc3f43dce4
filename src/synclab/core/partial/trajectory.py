"""Where a replica is, where its momentum is taking it, and how it takes up the others' progress."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from synclab._upstream import add_each, copy_each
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

    def follow(self, weights: list[Tensor], momenta: Sequence[tuple[float, float]]) -> None:
        """After an optimiser step, with each tensor's β and lead. ``move`` must follow."""
        self._set_momenta(momenta)
        add_each(self._held.views, weights, alpha=-1)
        # The two tables swap roles. Until ``move``, the second holds what is to be added to the model.
        self._step, self._held = self._held, self._step
        step, change, owed = self._step.rows, self._held.rows, self._owed.rows
        torch.sub(owed, step, out=step)
        torch.addcmul(owed, change.sub_(step), self._lead, value=-1, out=change)
        owed.mul_(self._beta)

    def correct(self, fragment: Fragment, mean: Tensor, shift: Tensor, age: float, lag: int) -> Tensor:
        """Shift z. It stands for gradients of ``age`` steps, the last of which was ``lag`` steps ago.

        What those would have moved x by now is added to x, and is returned. The rest becomes momentum.
        """
        beta = fragment.of(self._beta)
        remaining = beta**lag * (1 - beta**age) / (age * (1 - beta))
        moved, pushed = (1 - beta * remaining) * shift, (1 - beta) * remaining * shift
        fragment.add_to(self._theta.rows, mean)
        fragment.add_to(self._held.rows, moved.addcmul(fragment.of(self._lead), pushed))
        fragment.add_to(self._step.rows, pushed)
        fragment.add_to(self._owed.rows, pushed.mul_(beta))
        return moved

    def move(self, weights: list[Tensor]) -> None:
        add_each(weights, self._held.views)
        copy_each(self._held.views, weights)

    def unsent(self, fragment: Fragment) -> Tensor:
        """z − θ."""
        beta = fragment.of(self._beta)
        return self._ahead(fragment, beta / (1 - beta))

    def offset(self, fragment: Fragment, weights: Sequence[Tensor]) -> Tensor:
        """x − θ, with whatever has been done to the model since the last step."""
        return self._ahead(fragment, 0.0).add_(fragment.read(weights).sub_(fragment.of(self._held.rows)))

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
        offset = fragment.of(self._held.rows) - self.theta(fragment)
        return offset.addcmul_(fragment.of(self._step.rows), steps - fragment.of(self._lead))
