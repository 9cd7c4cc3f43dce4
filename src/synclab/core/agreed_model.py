"""The model θ that all replicas last agreed on, and the outer optimiser that updates it.

Model averaging calls ``AgreedModel.outer_step`` at the end of each round of local steps. With a learning rate
of 1 and no momentum, that is the plain mean of local SGD. With Nesterov momentum it is DiLoCo
(https://arxiv.org/abs/2311.08105).
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synclab._tensors import as_real, batched, copied_to, digest, mapped
from synclab.balance.solver import Floats
from synclab.codecs import Codec, Int8
from synclab.core.algorithm import Replica
from synclab.core.edited_mean import edited_means
from synclab.core.pseudo_gradient import PseudoGradient, subtract_delta, weight_factor
from synclab.core.storage import Storage
from synclab.groups.base import ReplicaGroup, mean_dtype
from synclab.routes import Route

# Unlike devices round the same sum differently, by far less than this share of a tensor's range.
_ROUNDING = 1e-3
# A temporary mean is taken in parts, which bounds its workspace.
_PARTS = 16
_MIN_PART_SIZE = 1 << 20
_SMALL_BUFFER = 1 << 14


class AgreedModel:
    """Holds θ in fp32 or wider, and moves it by the ranks' mean pseudo-gradient Δ̄ = mean(θ − θᵢ).

    Trained parameters pass through the codec and the outer step: m ← βm + Δ̄; θ ← θ − η(Δ̄ + βm).
    Buffers and frozen parameters are averaged exactly, since momentum could make a variance negative.
    Until some rank changes one, only its digest is kept, so a frozen backbone costs no copy and no traffic.
    With ``offload``, θ, m and the codec's state live in host memory.

    A parameter that the loop has edited on some rank restarts: θ becomes the replicas' exact mean, and m and
    the codec's error zero. So a load is no pseudo-gradient, and no outer step breaks a clamp or a mask.
    """

    def __init__(
        self, replica: Replica, route: Route, codec: Codec | None, lr: float, momentum: float, offload: bool
    ) -> None:
        self._replica = replica
        self._route = route
        self._codec = codec
        self._lr = lr
        self._beta = momentum
        self._offload = offload
        local = replica.tensors()
        self._device = replica.group.device
        self._storage = Storage(self._device, offload=offload)
        self._shapes = {name: tensor.shape for name, tensor in local.items()}
        self._parameters = {
            name: parameter for name, parameter in replica.named_parameters().items() if name in local
        }
        self._were_trained = self._trained_names()
        self._theta = {name: self._stored(local[name]) for name in local if name in self._were_trained}
        self._digests = {name: digest(local[name]) for name in local if name not in self._theta}
        """Digests of the tensors that have no θ, by which a change to one is noticed."""
        small = (
            name for name in local if name not in self._parameters and local[name].numel() <= _SMALL_BUFFER
        )
        self._small_buffers = {name: self._stored(local[name]) for name in small}
        """The values of small buffers at the start, which can serve as their first θ."""
        self._momenta: dict[str, Tensor] = {}
        self._thawed: dict[str, Tensor] = {}
        """Parameters that were unfrozen in this round, as they were before their first update."""
        self._changed: set[str] = set()
        """The tensors that all ranks know to have changed, and that have no θ yet."""
        self._flat = torch.empty(0)
        """The last round's pseudo-gradient buffer, kept for reuse."""
        self._edited: set[str] = set()
        """The parameters that all ranks know to need a restart. Exchanges skip them until then."""
        self._edit_vote: Callable[[], Floats] | None = None
        self._has_new_edits = False
        """Whether the last vote found a rank with edits that are not in ``_edited``."""
        self._has_reported_constraints = False
        replica.edits.watch(self._parameters)

    def notice_unfrozen(self) -> None:
        """Remember the values of newly unfrozen parameters. Call it before each update."""
        for name in self._digests:
            if name in self._parameters and self._parameters[name].requires_grad and name not in self._thawed:
                self._thawed[name] = self._stored(as_real(self._parameters[name]))

    def settle(self) -> None:
        """Wait for the background exchanges that still write to the state."""
        if self._edit_vote is not None:
            self._has_new_edits |= bool(self._edit_vote().any())
            self._edit_vote = None

    def edited_anywhere(self) -> set[str]:
        """The parameters whose θ an edit on some rank has made stale. All ranks call this."""
        edits = self._replica.edits
        return self._edited | self._union_over_ranks(edits.edited() | edits.pending())

    def outer_step(self, weight: float | None = None) -> None:
        """End a round: every rank adopts the new θ. With a ``weight`` on every rank, the mean is weighted."""
        local = self._replica.tensors()
        trained = self._admit_trained(local)
        self._admit(self._changed_without_theta(local), local)
        with self._replica.edits.own_changes():
            own_edits = self._start_edit_vote()
            skipped = self._with_buffers(self._edited, trained)
            moving = {
                name: tensor for name, tensor in local.items() if name in self._theta and name not in skipped
            }
            deltas = PseudoGradient(moving, self._theta, trained & moving.keys(), spare=self._flat)
            for name in own_edits & moving.keys():
                # An edit's large delta would coarsen the quantisation of the values beside it.
                deltas.views[name].zero_()
            average = partial(self._average, deltas, self._codec, weight)
            factor = self._replica.group.exchange(average, undo=[deltas.flat, self._codec], call="a round")
            self._read_edit_vote()
            skipped = self._with_buffers(self._edited, trained)
            for name in deltas.views.keys() - skipped:
                self._apply_outer_step(name, deltas.views[name], local[name], is_trained=name in trained)
            if self._edited:
                self._restart(local, trained, factor)
        for name in self._were_trained - trained:
            del self._theta[name]
            self._digests[name] = digest(local[name])
        self._were_trained = trained
        self._flat = torch.empty(0) if self._offload else deltas.flat
        self._offload_codec()

    def adopt_mean(
        self, edited: set[str], weight: float | None = None, *, in_int8: bool = False
    ) -> dict[str, Tensor]:
        """Put the ranks' mean into the module, at the cost of one round. Returns the replaced values.

        θ, the momentum and the codec's state stay as they are. The ``edited`` parameters are sent
        uncompressed.
        """
        self.settle()
        local = self._replica.tensors()
        self._flat = torch.empty(0)
        trained = self._admit_trained(local)
        theta = self._theta | self._common_values(self._changed_without_theta(local), local)
        factor = weight_factor(self._route, weight, self._device)
        if edited:
            edited = edited | (theta.keys() - trained)
        replaced = self.adopt_mean_of_edits(edited, factor)
        moving = {name: tensor for name, tensor in local.items() if name in theta and name not in edited}
        total = sum(tensor.numel() for tensor in moving.values())
        for part in batched(moving, max(total // _PARTS, _MIN_PART_SIZE)):
            deltas = PseudoGradient(part, theta, trained & part.keys())
            codec = self._codec_for_a_mean(in_int8)
            average: Callable[[], object] = partial(deltas.average, self._route, codec, factor)
            if self._replica.group.is_elastic:
                # The factor depends on who takes part, so each attempt works it out anew.
                average = partial(self._average, deltas, codec, weight)
            self._replica.group.exchange(average, undo=[deltas.flat, codec], call="the mean model")
            for name, delta in deltas.views.items():
                replaced[name] = local[name].clone()
                if name in trained:
                    local[name].copy_(delta.neg_().add_(theta[name].to(self._device)))
                else:
                    local[name].copy_(subtract_delta(theta[name], delta, local[name]))
        return replaced

    def adopt_mean_of_edits(self, edited: set[str], factor: Tensor | None = None) -> dict[str, Tensor]:
        """As ``adopt_mean``, for the ``edited`` tensors alone."""
        replaced: dict[str, Tensor] = {}
        if edited:
            self.settle()
            trained = self._trained_names()
            names = self._with_buffers(edited, trained)
            local = self._replica.tensors()
            for name, mean in self._exact_means(local, names, trained, factor):
                replaced[name] = local[name].clone()
                local[name].copy_(mean)
        return replaced

    def adopt_last(self) -> dict[str, Tensor]:
        """Set the module to θ, with no exchange. Returns the values that it replaced."""
        self._flat = torch.empty(0)
        return self._replica.adopt(self._theta)

    def values(self) -> dict[str, Tensor]:
        """θ by tensor name. It changes only at the end of a round, or when a fragment arrives."""
        return self._theta

    def state_dict(self) -> dict[str, Any]:
        return {
            "theta": self._theta,
            "momenta": self._momenta,
            "changed": sorted(self._changed),
            "edited": sorted(self._edited),
            "has_new_edits": self._has_new_edits,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, theta in state["theta"].items():
            self._theta[name] = self._stored(theta)
            self._digests.pop(name, None)
        self.load_momenta(state)
        self._changed = set(state["changed"])
        self._edited = set(state["edited"])
        self._has_new_edits = state["has_new_edits"]

    def load_momenta(self, state: dict[str, Any]) -> None:
        self._momenta = mapped(self._stored, state["momenta"])

    def local_state(self) -> dict[str, Any]:
        return {"thawed": self._thawed}

    def load_local_state(self, state: dict[str, Any]) -> None:
        self._thawed = mapped(self._stored, state["thawed"])
        for name in self._thawed.keys() & self._theta.keys():
            del self._theta[name]
            self._digests[name] = ""
        self._were_trained &= self._theta.keys()

    def hand_over(self) -> dict[str, Any]:
        """What a node that joins needs beside the ``state_dict``, for ``load_local_state`` and ``join``."""
        return {
            "thawed": self._thawed,
            "statistics": self._small_buffers,
            "trained": sorted(self._were_trained),
            "momenta": self._momenta,
        }

    def join(self, state: dict[str, Any]) -> None:
        """On a joining node: take up what ``hand_over`` returned on the leader."""
        self._small_buffers = mapped(self._stored, state["statistics"])
        self._were_trained = set(state["trained"])
        # Taken out one by one, so that they never lie in memory twice.
        received = state["momenta"]
        self._momenta = {name: self._stored(received.pop(name)) for name in list(received)}

    def close(self) -> None:
        self._replica.edits.watch({})

    def _average(self, deltas: PseudoGradient, codec: Codec | None, weight: float | None) -> Tensor | None:
        """Average the pseudo-gradient over the ranks in place. Returns this rank's ``weight_factor``."""
        factor = weight_factor(self._route, weight, self._device)
        deltas.average(self._route, codec, factor)
        return factor

    def _apply_outer_step(self, name: str, delta: Tensor, own: Tensor, *, is_trained: bool) -> None:
        """Move one tensor's θ by its mean ``delta``, and copy the result into the replica's ``own``."""
        with self._storage.changing(self._theta[name]) as theta:
            if is_trained:
                theta.sub_(self._with_momentum(delta, self._momentum(name)), alpha=self._lr)
            else:
                theta.copy_(subtract_delta(theta, delta, own))
            own.copy_(theta)

    def _start_edit_vote(self) -> set[str]:
        """Start telling the other ranks whether this one has new edits, and return its edits.

        The vote runs beside the round's exchange, and so adds no latency.
        """
        own = self._replica.edits.edited()
        self._edit_vote = self._replica.group.start_gather(np.array([bool(own - self._edited)], float))
        return own

    def _read_edit_vote(self) -> None:
        """If any rank has voted that it has new edits, gather their names."""
        self.settle()
        if self._has_new_edits:
            self._edited |= self._union_over_ranks(self._replica.edits.edited())
            self._has_new_edits = False

    def _union_over_ranks(self, names: set[str]) -> set[str]:
        return set().union(*self._replica.group.gather(names))

    def _with_buffers(self, edited: set[str], trained: set[str]) -> set[str]:
        """``edited``, plus all untrained tensors with a θ if anything was edited.

        Loading weights also replaces the buffers, and that cannot be told from what a forward pass does to
        them.
        """
        return edited | (self._theta.keys() - trained) if edited else edited

    def _exact_means(
        self, local: dict[str, Tensor], names: set[str], trained: set[str], factor: Tensor | None
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the name and the ranks' uncompressed mean of each of these tensors."""
        group = self._replica.group
        parameters = {name: tensor for name, tensor in local.items() if name in names and name in trained}
        yield from edited_means(group, self._route, parameters, factor)
        others = {
            name: tensor.clone() for name, tensor in local.items() if name in names and name not in trained
        }
        if others:
            group.average_where_different(others)
        yield from others.items()

    def _restart(self, local: dict[str, Tensor], trained: set[str], factor: Tensor | None) -> None:
        """Set θ of the edited tensors to their exact mean, and drop their momentum and codec errors."""
        names = self._with_buffers(self._edited, trained)
        for name, mean in self._exact_means(local, names, trained, factor):
            local[name].copy_(mean)
        for name in names & self._theta.keys():
            self._theta[name].copy_(local[name])
            self._momenta.pop(name, None)
        if self._codec is not None:
            state = self._codec.state_dict()
            errors = {
                label: error
                for label, error in state.get("errors", {}).items()
                if name_in_label(label) not in names
            }
            if len(errors) < len(state.get("errors", {})):
                self._codec.load_state_dict(state | {"errors": errors})
        self._replica.edits.clear(names)
        self._edited = self._union_over_ranks(self._replica.edits.constrained())
        if self._edited and not self._has_reported_constraints and (self._codec or self._beta):
            self._has_reported_constraints = True
            self._replica.say(
                f"synclab: the loop changes {min(self._edited)} at every step. So that this holds in the "
                "agreed model, such parameters are averaged exactly, with no codec and no outer momentum."
            )

    def _stored(self, tensor: Tensor) -> Tensor:
        return self._storage.keep(tensor, mean_dtype(tensor))

    def _offload_codec(self) -> None:
        """Move the codec's errors to the host. It fetches those that an exchange needs by itself."""
        if self._offload and self._codec is not None:
            state = self._codec.state_dict()
            self._codec.load_state_dict(state | mapped(Tensor.cpu, {"errors": state.get("errors", {})}))

    def _codec_for_a_mean(self, in_int8: bool) -> Codec | None:
        """A copy of the codec without its errors, so that a temporary mean leaves no trace in training."""
        codec = Int8() if in_int8 else copy.copy(self._codec)
        if codec is not None:
            codec.load_state_dict(copied_to(self._device, codec.state_dict() | {"errors": {}}))
        return codec

    def _trained_names(self) -> set[str]:
        named = self._replica.named_parameters().items()
        return {name for name, parameter in named if parameter.requires_grad and name in self._shapes}

    def _admit_trained(self, local: dict[str, Tensor]) -> set[str]:
        """Give a θ to each trained parameter that lacks one. Returns the names of all trained ones."""
        self._check_shapes(local)
        trained = self._trained_names()
        self._admit(trained - self._theta.keys(), local)
        return trained

    def _admit(self, names: set[str], local: dict[str, Tensor]) -> None:
        """Give these tensors a θ, so that they are averaged from now on."""
        self._theta |= self._common_values(names, local)
        self._thawed = {name: value for name, value in self._thawed.items() if name not in names}
        self._digests = {name: value for name, value in self._digests.items() if name not in names}
        self._changed -= names

    def _common_values(self, names: set[str], local: dict[str, Tensor]) -> dict[str, Tensor]:
        """Values of these tensors that are equal on all ranks, and so can serve as their first θ."""
        unknown = [name for name in local if name in names and name not in self._small_buffers]
        found = {
            name: self._thawed[name] if name in self._thawed else self._stored(local[name])
            for name in unknown
        }
        if found:
            self._replica.group.average_where_different(found)
        return found | {name: value for name, value in self._small_buffers.items() if name in names}

    def _momentum(self, name: str) -> Tensor | None:
        if self._beta and name not in self._momenta:
            self._momenta[name] = self._stored(self._theta[name]).zero_()
        return self._momenta[name] if self._beta else None

    def _with_momentum(self, delta: Tensor, stored: Tensor | None) -> Tensor:
        if stored is None:
            return delta
        with self._storage.changing(stored) as momentum:
            return nesterov(delta, momentum, self._beta)

    def _changed_without_theta(self, local: dict[str, Tensor]) -> set[str]:
        """The names of the tensors without a θ that some rank has changed."""
        tracked, votes = self._votes(local)
        if tracked:
            # Each team of devices votes on its own shards, and all must admit the same tensors.
            if self._replica.group.sharded:
                votes = torch.stack(self._replica.group.gather(votes.cpu())).sum(0)
            else:
                self._route.sum(votes)
        return self._changed.intersection(tracked) | voted_for(tracked, votes)

    def _votes(self, local: dict[str, Tensor]) -> tuple[list[str], Tensor]:
        """The names of the tensors without a θ, and for each a 1 if this rank has changed it."""
        tracked = [name for name in local if name in self._digests]
        changed = [float(digest(local[name]) != self._digests[name]) for name in tracked]
        return tracked, torch.tensor(changed, device=self._device)

    def _check_shapes(self, local: dict[str, Tensor]) -> None:
        for name, tensor in local.items():
            if tensor.shape != self._shapes.get(name):
                raise RuntimeError(
                    f"{name} appeared or changed its shape during training, so it cannot be averaged. "
                    "Create it before training, or register a cache with persistent=False."
                )


def nesterov(delta: Tensor, momentum: Tensor, beta: float) -> Tensor:
    """Nesterov momentum, in place on both tensors: m ← βm + Δ, then Δ ← Δ + βm. Returns Δ."""
    return delta.add_(momentum.mul_(beta).add_(delta), alpha=beta)


def name_in_label(label: str) -> str:
    """The tensor's name in a codec's label, which may end in a range of rows in brackets."""
    return label.rpartition("[")[0] if label.endswith("]") else label


def voted_for(names: list[str], votes: Tensor) -> set[str]:
    """The names that have at least one vote."""
    return {name for name, vote in zip(names, votes.tolist(), strict=True) if vote}


def check_agreement(group: ReplicaGroup, tensors: dict[str, Tensor]) -> None:
    """Raise on all ranks if replicas differ by more than rounding. Otherwise leave them equal."""
    for name in group.differing(tensors):
        own = tensors[name]
        reference = tensors[name].clone()
        group.copy_from_rank_zero({name: reference})
        tolerance = max(_ROUNDING, torch.finfo(own.dtype).eps) if own.is_floating_point() else 0.0
        largest = float(reference.double().nan_to_num(0.0, 0.0, 0.0).abs().max()) if own.numel() else 0.0
        close = group.gather(torch.allclose(own.double(), reference.double(), 0, tolerance * largest, True))
        if not all(close):
            raise RuntimeError(
                f"After the last average, {name} on rank {close.index(False)} differs from rank 0's. "
                "Check that all ranks use the same settings, and that no hook changed the "
                "weights on one rank before the first step."
            )
        own.copy_(reference)
