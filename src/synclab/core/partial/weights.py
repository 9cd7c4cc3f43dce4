"""A replica's weights under partial averaging: what it offers, and how it takes up the others' progress."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import as_real, is_sharded, mapped
from synclab.core.algorithm import Replica
from synclab.core.partial.blocks import WIDTH, Blocks, Change, Fragment
from synclab.core.partial.boost import Boost
from synclab.core.partial.exchange import Exchange
from synclab.core.partial.lead import LEAD_SHARE, Lead, Tensors
from synclab.core.partial.shadows import Shadows
from synclab.core.partial.theta import Theta
from synclab.core.storage import Storage


class Weights:
    """Holds θ, the lead and the boost. It is made while the replicas agree.

    Corrections wait until an optimiser steps their tensor, so that the loop's own clamps come after them.
    """

    def __init__(
        self, replica: Replica, names: list[str], shadows: Shadows, storage: Storage, *, accelerate: bool
    ) -> None:
        self._replica = replica
        self._storage = storage
        self.names = names
        named = replica.named_parameters()
        self.parameters = [named[name] for name in names]
        self.shadows = shadows
        self.blocks = Blocks(self.values(), storage)
        self.theta = Theta(self.blocks, self.values())
        self.lead = Lead(self.values(), self.blocks) if accelerate else None
        self.boost = Boost(self.blocks) if accelerate else None
        self.waiting: list[Change] = []
        replica.edits.watch(dict(zip(names, self.parameters, strict=True)))

    def stepped_by(self, optimizer: Optimizer) -> Tensors:
        own = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        return tuple(number for number, parameter in enumerate(self.parameters) if id(parameter) in own)

    def before_update(self, optimizer: Optimizer, numbers: Tensors) -> None:
        if self.lead is not None:
            self.lead.before_update(numbers, self.values(numbers), unless=self._jump())
        self.shadows.before_update(optimizer, numbers)

    def after_update(self, optimizer: Optimizer, numbers: Tensors, age: float, pace: float) -> None:
        self.shadows.after_update(optimizer, numbers)
        if self.lead is not None:
            self.lead.after_update(numbers, self.values(numbers), age, pace, unless=self._jump())

    def offer(self, fragment: Fragment) -> tuple[Tensor, Tensor]:
        """The stored distance from θ to where momentum is taking the fragment, and θ's squared length."""
        blocks = self.blocks
        offer = self._storage.empty((fragment.count, WIDTH), blocks.move_dtype)
        theta_square = torch.zeros((), dtype=blocks.dtype, device=blocks.device)
        values = self.values()
        jump = self._jump()
        for rows, span in fragment.spans():
            theta = self.theta.of(span)
            distance = blocks.read(values, span).sub_(theta)
            theta_square += torch.linalg.vector_norm(theta).square()
            if self.lead is not None:
                self.lead.add_to(distance, span, 1 / LEAD_SHARE - 1)
            if jump is not None:
                distance.masked_fill_(jump, 0)
            self._storage.store(offer[rows], distance)
        return offer, theta_square

    def take_up(self, exchange: Exchange) -> None:
        """Move θ, and the weights at the next ``correct``."""
        assert exchange.mean is not None and exchange.shift is not None
        fragment = exchange.fragment
        for rows, span in fragment.spans(fragment.count):
            self.theta.add(span.start * WIDTH, exchange.mean[rows].view(-1))
        for change in exchange.boosts:
            self.theta.add(self.blocks.place_of(change), change.values)
        self.waiting += fragment.changes(exchange.shift)
        self.waiting += exchange.boosts

    def correct(self, numbers: Tensors | None = None) -> None:
        """Make the corrections that wait for these tensors, or else for all."""
        chosen = set(range(len(self.parameters)) if numbers is None else numbers)
        has_shadows = bool(self.shadows)
        jump = self._jump()
        for change in self.waiting:
            if change.tensor in chosen:
                tensors = self.values([change.tensor])
                if has_shadows:
                    tensors += self.shadows.of(change.tensor, self._replica.optimizers)
                for tensor in tensors:
                    self.blocks.add(change, tensor, unless=jump)
        self.waiting = [change for change in self.waiting if change.tensor not in chosen]

    def gradient(self, fragment: Fragment) -> Tensor:
        dense = [None if p.grad is None or p.grad.is_sparse else as_real(p.grad) for p in self.parameters]
        gradient = torch.empty(fragment.count, WIDTH, dtype=self.blocks.dtype, device=self.blocks.device)
        for rows, span in fragment.spans(fragment.count):
            self.blocks.read(dense, span, gradient[rows])
        return gradient

    def state_dict(self) -> dict[str, Any]:
        return {
            "lead": self.lead and self.lead.state_dict(),
            "waiting": [tuple(change) for change in self.waiting],
            "shadows": self.shadows.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.lead is not None and state["lead"]:
            self.lead.load_state_dict(state["lead"])
        self.waiting = [Change(*change) for change in mapped(self._storage.keep, state["waiting"])]
        self.shadows.load_state_dict(state["shadows"])

    def hand_over(self) -> dict[str, Any]:
        """For a node that joins, while no exchange is on its way. The boost starts afresh on all ranks."""
        state = {"theta": self.theta.round_to_bytes(), "shadows": self.shadows.state_dict()}
        if self.boost is not None:
            self.boost.restart(self.boost.trust)
        return state | {"trust": self.boost and self.boost.trust}

    def join(self, state: dict[str, Any]) -> None:
        """The weights become θ."""
        self.theta.set_from_bytes(*state["theta"])
        values = self.values()
        for _, span in Fragment(self.blocks, 0, self.blocks.count).spans():
            self.blocks.write(values, span, self.theta.of(span))
        self.shadows.load_state_dict(state["shadows"])
        if self.boost is not None:
            self.boost.restart(state["trust"])

    def values(self, numbers: Sequence[int] | None = None) -> list[Tensor]:
        """For use without autograd."""
        chosen = self.parameters if numbers is None else [self.parameters[number] for number in numbers]
        return [as_real(each) if each.is_complex() or is_sharded(each) else each for each in chosen]

    def _jump(self) -> Tensor | None:
        """A flag that the loop has loaded other weights, to which leads and corrections do not belong.

        None where it is known not to be set. On a GPU, looking would make the host wait.
        """
        has_jumped = self._replica.edits.has_jumped
        if has_jumped.is_cpu and not has_jumped:
            return None
        return has_jumped.to(self.blocks.device)
