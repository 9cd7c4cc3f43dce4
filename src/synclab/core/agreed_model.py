"""The model that all ranks last agreed on, and the outer optimiser that moves it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from synclab._tensors import copied_to, shared_tensors
from synclab.codecs import Codec
from synclab.core.group import ReplicaGroup, mean_dtype
from synclab.core.pseudo_gradient import PseudoGradient, minus
from synclab.routes import Route

# Unlike devices round the same sum differently, by far less than this share of a tensor's range.
_ROUNDING = 1e-3


class AgreedModel:
    """Holds θ in fp32 or wider, and moves it by the ranks' mean pseudo-gradient Δ̄ = mean(θ − θᵢ).

    Trained parameters pass through the codec and the outer step: m ← βm + Δ̄; θ ← θ − η(Δ̄ + βm).
    Buffers and frozen parameters are averaged exactly, since momentum could make a variance negative.
    They travel only once some rank has changed them, so a frozen backbone costs no traffic.
    """

    def __init__(self, module: nn.Module, route: Route, codec: Codec | None, lr: float, momentum: float):
        self._module, self._route, self._codec = module, route, codec
        self._lr, self._beta = lr, momentum
        self._theta = {
            name: tensor.to(mean_dtype(tensor), copy=True) for name, tensor in shared_tensors(module).items()
        }
        self._momenta: dict[str, Tensor] = {}
        self._moving: set[str] = set()
        self._flat = torch.empty(0)
        self._home: torch.device | None = None

    def offload(self, home: torch.device) -> None:
        """From now on, θ, the momentum and the codec's state are on the device only during a round."""
        self._home = home
        self._move_state("cpu")

    def settle(self) -> None:
        """Wait for whatever is still writing to the state."""
        if self._home is not None and self._home.type == "cuda":
            torch.cuda.current_stream(self._home).synchronize()

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        if self._home is not None:
            self._move_state(self._home)
        yield
        if self._home is not None:
            self._move_state("cpu")

    def _move_state(self, device: torch.device | str) -> None:
        # A copy from a GPU that does not block lands in pinned memory.
        state = [self._theta, self._momenta, {} if self._codec is None else self._codec.state_dict()]
        self._theta, self._momenta, of_codec = copied_to(device, state, non_blocking=True)
        self._flat = torch.empty(0)
        if self._codec is not None:
            self._codec.load_state_dict(of_codec)

    def outer_step(self, weight: float | None = None) -> None:
        """End a round: every rank adopts the new θ. With a ``weight`` on every rank, the mean is weighted."""
        local = shared_tensors(self._module)
        with self._on_device():
            deltas = self._average(local, self._codec, weight)
            for name, delta in deltas.views.items():
                theta = self._theta[name]
                if name in deltas.trained:
                    theta.sub_(self._with_momentum(delta, self._momentum(name)), alpha=self._lr)
                else:
                    theta.copy_(minus(theta, delta, local[name]))
                local[name].copy_(theta)

    def adopt_mean(self, weight: float | None = None) -> dict[str, Tensor]:
        """Set the module to the ranks' exact mean, leaving θ alone. Returns the values that it replaced."""
        local = shared_tensors(self._module)
        with self._on_device():
            deltas = self._average(local, None, weight).views
            replaced = {name: local[name].clone() for name in deltas}
            for name, delta in deltas.items():
                local[name].copy_(minus(self._theta[name], delta, local[name]))
        return replaced

    def state_dict(self) -> dict[str, Any]:
        return {"theta": {name: self._theta[name] for name in sorted(self._moving)}, "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._moving = set(state["theta"])
        for name, theta in state["theta"].items():
            self._theta[name].copy_(theta)
        self._momenta = {
            name: momentum.to(self._theta[name].device) for name, momentum in state["momenta"].items()
        }

    def local_state(self) -> dict[str, Any]:
        return {}

    def load_local_state(self, state: dict[str, Any]) -> None:
        pass

    def close(self) -> None:
        pass

    def _average(self, local: dict[str, Tensor], codec: Codec | None, weight: float | None) -> PseudoGradient:
        trained = self._trained(local)
        self._notice_changes(local)
        moving = {name: tensor for name, tensor in local.items() if name in self._moving}
        deltas = PseudoGradient(moving, self._theta, trained, spare=self._flat)
        self._flat = deltas.flat
        deltas.average(self._route, codec, weight)
        return deltas

    def _trained(self, local: dict[str, Tensor]) -> set[str]:
        self._check_shapes(local)
        trained = {name for name, p in self._module.named_parameters() if p.requires_grad and name in local}
        self._moving |= trained
        return trained

    def _momentum(self, name: str) -> Tensor | None:
        if self._beta and name not in self._momenta:
            self._momenta[name] = torch.zeros_like(self._theta[name])
        return self._momenta[name] if self._beta else None

    def _with_momentum(self, delta: Tensor, momentum: Tensor | None) -> Tensor:
        if momentum is None:
            return delta
        return delta.add_(momentum.mul_(self._beta).add_(delta), alpha=self._beta)

    def _notice_changes(self, local: dict[str, Tensor]) -> None:
        still, votes = self._votes(local)
        if still:
            self._route.sum(votes)
            self._count_votes(still, votes)

    def _votes(self, local: dict[str, Tensor]) -> tuple[list[str], Tensor]:
        """The tensors that no rank had changed, and whether this rank has since."""
        still = [name for name in local if name not in self._moving]
        changed = [(local[name] != self._theta[name].to(local[name].dtype)).any() for name in still]
        return still, torch.stack(changed).float() if still else torch.empty(0)

    def _count_votes(self, still: list[str], votes: Tensor) -> None:
        self._moving.update(name for name, vote in zip(still, votes.tolist(), strict=True) if vote)

    def _check_shapes(self, local: dict[str, Tensor]) -> None:
        for name, tensor in local.items():
            if name not in self._theta or tensor.shape != self._theta[name].shape:
                raise RuntimeError(
                    f"{name} appeared or changed its shape during training, so it cannot be averaged. "
                    "Create it before training, or register a cache with persistent=False."
                )


def check_agreement(group: ReplicaGroup, tensors: dict[str, Tensor]) -> None:
    """Raise on all ranks if replicas differ by more than rounding. Otherwise leave them equal."""
    for name in group.differing(tensors):
        own, reference = tensors[name], tensors[name].clone()
        group.copy_from_rank_zero({name: reference})
        share = max(_ROUNDING, torch.finfo(own.dtype).eps) if own.is_floating_point() else 0.0
        allowed = share * float(reference.double().nan_to_num(0.0, 0.0, 0.0).abs().max())
        close = group.gather(torch.allclose(own.double(), reference.double(), 0, allowed, equal_nan=True))
        if not all(close):
            raise RuntimeError(
                f"After the last average, {name} on rank {close.index(False)} differs from rank 0's. "
                "Check that all ranks use the same settings, and that no hook changed the "
                "weights on one rank before the first step."
            )
        own.copy_(reference)
