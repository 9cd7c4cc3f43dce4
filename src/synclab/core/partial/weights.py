"""The replica's end of partial averaging's *average*: the input of an exchange, and its effect.

``offer`` forms x + r − θ for a fragment. ``receive`` and ``correct`` apply θ ← θ + d and x ← x + d − q, and
the boosts. x is this replica's weights, θ those that all replicas know, r the lead, q what this replica has
sent, and d the mean of all q. Tensors are referred to by their index in ``Weights.names``.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import as_real, is_sharded, mapped
from synclab.core.algorithm import Replica, State
from synclab.core.partial.blocks import WIDTH, Blocks, Change, Fragment
from synclab.core.partial.boost import Boost
from synclab.core.partial.exchange import Exchange
from synclab.core.partial.lead import LEAD_SHARE, Lead, TensorIndices
from synclab.core.partial.shadows import Shadows
from synclab.core.partial.theta import Theta
from synclab.core.storage import Storage


class Weights:
    """One replica's trained parameters, with their θ, lead and boost. Build it while the replicas agree.

    A correction, which is a change to x that an exchange calls for, stays pending until an optimiser steps
    its tensor. So whatever the loop does after its step, such as clamping, has the last word.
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
        self.theta = Theta(self.blocks, partial(self.blocks.read, self.values()))
        self.lead = Lead(self.values(), self.blocks) if accelerate else None
        self.boost = Boost(self.blocks) if accelerate else None
        self.pending: list[Change] = []
        """The corrections that have arrived and are not yet in the weights."""
        replica.edits.watch(dict(zip(names, self.parameters, strict=True)))

    def stepped_by(self, optimizer: Optimizer) -> TensorIndices:
        """The indices of the parameters that ``optimizer`` steps."""
        own = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        return tuple(index for index, parameter in enumerate(self.parameters) if id(parameter) in own)

    def before_update(self, optimizer: Optimizer, indices: TensorIndices) -> None:
        if self.lead is not None:
            self.lead.before_update(indices, self.values(indices), was_loaded=self._load_flag())
        self.shadows.before_update(optimizer, indices)

    def after_update(self, optimizer: Optimizer, indices: TensorIndices, age: float, pace: float) -> None:
        self.shadows.after_update(optimizer, indices)
        if self.lead is not None:
            self.lead.after_update(indices, self.values(indices), age, pace, was_loaded=self._load_flag())

    def offer(self, fragment: Fragment, origin: Theta) -> tuple[Tensor, Tensor]:
        """The fragment's x + r − θ, in storage, and the squared norm of its θ. ``origin`` holds that θ."""
        blocks = self.blocks
        offer = self._storage.empty((fragment.count, WIDTH), blocks.move_dtype)
        theta_square = torch.zeros((), dtype=blocks.dtype, device=blocks.device)
        values = self.values()
        load_flag = self._load_flag()
        for rows, span in fragment.spans():
            theta = origin.of(span)
            distance = blocks.read(values, span).sub_(theta)
            theta_square += torch.linalg.vector_norm(theta).square()
            if self.lead is not None:
                # The model holds x + LEAD_SHARE · r, so this adds the rest of r.
                self.lead.add_to(distance, span, 1 / LEAD_SHARE - 1)
            if load_flag is not None:
                distance.masked_fill_(load_flag, 0)
            self._storage.store(offer[rows], distance)
        return offer, theta_square

    def receive(self, exchange: Exchange, theta: Theta | None) -> None:
        """Queue a finished exchange's changes: d for ``theta``, d − q for x, and the boosts for both."""
        assert exchange.mean is not None and exchange.shift is not None
        if theta is not None:
            theta.add(exchange.fragment, exchange.mean)
            theta.add_boosts(exchange.boosts)
        self.pending += exchange.fragment.changes(exchange.shift)
        self.pending += exchange.boosts

    def correct(self, indices: TensorIndices | None = None) -> None:
        """Add the pending corrections to these tensors, or to all, and to the optimisers' copies of them."""
        chosen = set(range(len(self.parameters)) if indices is None else indices)
        has_shadows = bool(self.shadows)
        load_flag = self._load_flag()
        for change in self.pending:
            if change.tensor in chosen:
                tensors = self.values([change.tensor])
                if has_shadows:
                    tensors += self.shadows.of(change.tensor, self._replica.optimizers)
                for tensor in tensors:
                    self.blocks.add(change, tensor, was_loaded=load_flag)
        self.pending = [change for change in self.pending if change.tensor not in chosen]

    def gradient(self, fragment: Fragment) -> Tensor:
        """A copy of the fragment's gradient, as blocks. A missing or sparse gradient reads as zeros."""
        dense = [None if p.grad is None or p.grad.is_sparse else as_real(p.grad) for p in self.parameters]
        gradient = torch.empty(fragment.count, WIDTH, dtype=self.blocks.dtype, device=self.blocks.device)
        for rows, span in fragment.spans(fragment.count):
            self.blocks.read(dense, span, gradient[rows])
        return gradient

    def state_dict(self) -> State:
        return {
            "lead": None if self.lead is None else self.lead.state_dict(),
            "waiting": [tuple(change) for change in self.pending],
            "shadows": self.shadows.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        if self.lead is not None and state["lead"]:
            self.lead.load_state_dict(state["lead"])
        self.pending = [Change(*change) for change in mapped(self._storage.keep, state["waiting"])]
        self.shadows.load_state_dict(state["shadows"])

    def hand_over(self) -> State:
        """Round θ to 8 bits and restart the boost, and return both for a node that joins.

        All ranks call this, while no exchange is in flight.
        """
        state = {"theta": self.theta.round_to_bytes(), "shadows": self.shadows.state_dict()}
        if self.boost is not None:
            self.boost.restart(self.boost.trust)
        return state | {"trust": None if self.boost is None else self.boost.trust}

    def join(self, state: State) -> None:
        """Take over the state from ``hand_over``, and set the weights to θ."""
        self.theta.set_from_bytes(*state["theta"])
        values = self.values()
        for _, span in Fragment(self.blocks, 0, self.blocks.count).spans():
            self.blocks.write(values, span, self.theta.of(span))
        self.shadows.load_state_dict(state["shadows"])
        if self.boost is not None:
            self.boost.restart(state["trust"])

    def values(self, indices: Sequence[int] | None = None) -> list[Tensor]:
        """The parameters as real, local tensors that share their memory. Use them without autograd."""
        chosen = self.parameters if indices is None else [self.parameters[index] for index in indices]
        return [as_real(tensor) if tensor.is_complex() or is_sharded(tensor) else tensor for tensor in chosen]

    def _load_flag(self) -> Tensor | None:
        """A flag on the device: whether the loop has made an edit far larger than an update, as a load is.

        Such weights get no lead or correction. The flag is None if it is known to be false. On a GPU it stays
        a tensor, since reading it would make the host wait.
        """
        has_jumped = self._replica.edits.has_jumped
        if has_jumped.is_cpu and not has_jumped:
            return None
        return has_jumped.to(self.blocks.device)
