"""The model that all ranks last agreed on, and the outer step that moves it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from synclab._upstream import names_ddp_ignores
from synclab.codecs import Codec, Layout
from synclab.routes import Route
from synclab.strategies.replicas import copied_to


def as_real(tensor: Tensor) -> Tensor:
    """A view without autograd, in which a complex number is a pair."""
    return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()


def shared_tensors(module: nn.Module) -> dict[str, Tensor]:
    """The parameters and persistent buffers that replicas have in common, tied ones once, as reals."""
    persistent = module.state_dict(keep_vars=True)
    buffers = ((name, buffer) for name, buffer in module.named_buffers() if name in persistent)
    ignored = names_ddp_ignores(module)
    return {
        name: as_real(tensor)
        for name, tensor in (*module.named_parameters(), *buffers)
        if name not in ignored
    }


class AgreedModel:
    """Holds θ in fp32 or wider, and moves it by the ranks' mean delta Δ̄ = mean(θ − θᵢ).

    Trained parameters pass through the codec and the outer step: m ← βm + Δ̄; θ ← θ − η(Δ̄ + βm).
    Buffers and frozen parameters are averaged exactly, since momentum could make a variance negative.
    They travel only once some rank has changed them, so a frozen backbone costs no traffic.
    """

    def __init__(self, module: nn.Module, route: Route, codec: Codec | None, lr: float, momentum: float):
        self._module, self._route, self._codec = module, route, codec
        self._lr, self._beta = lr, momentum
        self._theta = {name: _widened(tensor) for name, tensor in shared_tensors(module).items()}
        self._momenta: dict[str, Tensor] = {}
        self._moving: set[str] = set()
        self._flat = torch.empty(0)
        self._home: torch.device | None = None

    def offload(self, home: torch.device) -> None:
        """From now on, θ, the momentum and the codec's state are on the device only during a round."""
        self._home = home
        self._move_state("cpu")

    def await_offload(self) -> None:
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
            deltas, trained = self._mean_deltas(local, self._codec, weight)
            for name, delta in deltas.items():
                theta = self._theta[name]
                if name not in trained:
                    theta.copy_(_minus(theta, delta, local[name]))
                else:
                    if self._beta:
                        if name not in self._momenta:
                            self._momenta[name] = torch.zeros_like(delta)
                        delta.add_(self._momenta[name].mul_(self._beta).add_(delta), alpha=self._beta)
                    theta.sub_(delta, alpha=self._lr)
                local[name].copy_(theta)

    def adopt_mean(self, weight: float | None = None) -> dict[str, Tensor]:
        """Set the module to the ranks' exact mean, leaving θ alone. Returns the values that it replaced."""
        local = shared_tensors(self._module)
        with self._on_device():
            deltas, _ = self._mean_deltas(local, None, weight)
            replaced = {name: local[name].clone() for name in deltas}
            for name, delta in deltas.items():
                local[name].copy_(_minus(self._theta[name], delta, local[name]))
        return replaced

    def local_values(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in shared_tensors(self._module).items() if name in self._moving}

    def restore(self, values: dict[str, Tensor]) -> None:
        local = shared_tensors(self._module)
        for name, value in values.items():
            local[name].copy_(value)

    def state_dict(self) -> dict[str, Any]:
        return {"theta": {name: self._theta[name] for name in sorted(self._moving)}, "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._moving = set(state["theta"])
        for name, theta in state["theta"].items():
            self._theta[name].copy_(theta)
        self._momenta = {
            name: momentum.to(self._theta[name].device) for name, momentum in state["momenta"].items()
        }

    def _mean_deltas(
        self, local: dict[str, Tensor], codec: Codec | None, weight: float | None
    ) -> tuple[dict[str, Tensor], set[str]]:
        """Δ̄ of every moving tensor, as views of one flat buffer, and the names of the trained ones."""
        self._check_shapes(local)
        trained = {name for name, p in self._module.named_parameters() if p.requires_grad and name in local}
        self._moving |= trained
        self._notice_changes(local)
        names = sorted((name for name in local if name in self._moving), key=lambda name: name not in trained)
        if not names:
            return {}, trained
        layout = Layout(tuple(names), tuple(tuple(local[name].shape) for name in names))
        wide = any(local[name].dtype == torch.float64 for name in names)
        dtype = torch.float64 if wide else torch.float32
        if (self._flat.numel(), self._flat.dtype) != (layout.count, dtype):
            self._flat = torch.empty(layout.count, dtype=dtype, device=local[names[0]].device)

        deltas = layout.views(self._flat)
        for name, delta in deltas.items():
            # The rank started from θ as its own dtype rounds it. Measuring from there lets θ keep
            # updates that are too small for bf16 weights.
            theta = self._theta[name]
            start = theta.to(local[name].dtype).to(theta.dtype)
            torch.sub(start if name in trained else _finite(start), local[name].to(theta.dtype), out=delta)

        if weight is not None:
            total = self._flat.new_full((1,), weight)
            self._route.sum(total)
            self._flat.mul_((self._route.workers * weight / total).nan_to_num_(1.0))

        exact = self._flat
        if codec is not None and trained:
            coded = Layout(layout.names[: len(trained)], layout.shapes[: len(trained)])
            codec.average(self._flat[: coded.count], coded, self._route)
            exact = self._flat[coded.count :]
        if exact.numel():
            self._route.sum(exact)
            exact.div_(self._route.workers)
        return deltas, trained

    def _notice_changes(self, local: dict[str, Tensor]) -> None:
        still = [name for name in local if name not in self._moving]
        if not still:
            return
        changed = [(local[name] != self._theta[name].to(local[name].dtype)).any() for name in still]
        votes = torch.stack(changed).float()
        self._route.sum(votes)
        self._moving.update(name for name, vote in zip(still, votes.tolist(), strict=True) if vote)

    def _check_shapes(self, local: dict[str, Tensor]) -> None:
        for name, tensor in local.items():
            if name not in self._theta or tensor.shape != self._theta[name].shape:
                raise RuntimeError(
                    f"{name} appeared or changed its shape during training, so it cannot be averaged. "
                    "Create it before fit, or register a cache with persistent=False."
                )


def _widened(tensor: Tensor) -> Tensor:
    dtype = torch.promote_types(tensor.dtype, torch.float32) if tensor.is_floating_point() else torch.float64
    return tensor.to(dtype, copy=True)


def _finite(theta: Tensor) -> Tensor:
    """A running minimum starts at infinity, from which no delta can be measured."""
    return theta.nan_to_num(0.0, 0.0, 0.0)


def _minus(theta: Tensor, delta: Tensor, like: Tensor) -> Tensor:
    mean = _finite(theta) - delta
    return mean if like.is_floating_point() else mean.round()
