"""The optimisers that a task can name.

Those of other packages are imported on use, since the GPU checks load this file without the lab extra.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn, optim

from synclab.core.layers import has_batch_norm
from synclab.lab.tasks.muon import Muon

_BETAS = (0.9, 0.95)
_DECAY = 0.1


@dataclass(frozen=True)
class Settings:
    """The arguments from which an optimiser is built. ``warmup_steps`` is for those without a scheduler."""

    model: nn.Module
    lr: float
    fused: bool
    warmup_steps: int

    @property
    def parameters(self) -> list[nn.Parameter]:
        return list(self.model.parameters())


class Combined(optim.Optimizer):
    """Steps several optimisers, of one parameter group each, as one.

    Lightning's automatic optimisation takes a single optimiser, and a scheduler sets the rates of its groups.
    """

    def __init__(self, *parts: optim.Optimizer) -> None:
        super().__init__([group for part in parts for group in part.param_groups], {})
        self._parts = parts

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_parts": self._parts}

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for part, group in zip(self._parts, self.param_groups, strict=True):
            # Shared anew at every step, because load_state_dict replaces the groups and the state.
            part.param_groups = [group]
            part.state = self.state
            part.step()
        return loss


def _adamw(parameters: list[nn.Parameter], given: Settings) -> optim.Optimizer:
    return optim.AdamW(parameters, given.lr, _BETAS, weight_decay=_DECAY, fused=given.fused)


def _nanogpt_adamw(given: Settings) -> optim.Optimizer:
    """AdamW as nanoGPT sets it for characters, with decay on the matrices alone."""
    matrices = [weight for weight in given.parameters if weight.dim() >= 2]
    vectors = [weight for weight in given.parameters if weight.dim() < 2]
    groups: list[dict[str, Any]] = [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}]
    return optim.AdamW(groups, given.lr, (0.9, 0.99), weight_decay=_DECAY, fused=given.fused)


def _muon(given: Settings) -> optim.Optimizer:
    """Muon for the hidden matrices and AdamW for the rest, at one rate (https://arxiv.org/abs/2502.16982)."""
    layers = list(given.model.modules())
    embeddings = [layer for layer in layers if isinstance(layer, nn.Embedding)]
    output = [layer for layer in layers if isinstance(layer, nn.Linear)][-1:]
    outer = {layer.weight for layer in (*embeddings, *output)}
    hidden = [weight for weight in given.parameters if weight.dim() == 2 and weight not in outer]
    if not hidden:
        raise ValueError("muon needs a hidden matrix, and this model has none. Use optimizer: adamw.")
    rest = [weight for weight in given.parameters if weight.dim() != 2 or weight in outer]
    return Combined(Muon(hidden, given.lr, weight_decay=_DECAY), _adamw(rest, given))


def _lion(given: Settings) -> optim.Optimizer:
    from lion_pytorch import Lion

    lion: optim.Optimizer = Lion(given.parameters, given.lr, (0.9, 0.99), weight_decay=_DECAY)
    return lion


def _schedule_free(given: Settings) -> Any:
    from schedulefree import AdamWScheduleFree

    if has_batch_norm(given.model):
        raise ValueError(
            "schedule_free is judged by averaged weights, which BatchNorm's running statistics do not fit. "
            "Choose another optimizer for this model."
        )
    warmup = given.warmup_steps
    return AdamWScheduleFree(given.parameters, given.lr, _BETAS, weight_decay=_DECAY, warmup_steps=warmup)


def is_schedule_free(optimizer: optim.Optimizer) -> bool:
    """Whether an optimiser has a train mode and an eval mode, and so takes no scheduler."""
    return hasattr(optimizer, "eval")


OPTIMIZERS: dict[str, Callable[[Settings], optim.Optimizer]] = {
    "adafactor": lambda given: optim.Adafactor(given.parameters, given.lr),
    "adagrad": lambda given: optim.Adagrad(given.parameters, given.lr),
    "adam": lambda given: optim.Adam(given.parameters, given.lr, fused=given.fused),
    "adamw": lambda given: _adamw(given.parameters, given),
    "lion": _lion,
    "momentum": lambda given: optim.SGD(
        given.parameters, given.lr, momentum=0.9, weight_decay=5e-4, fused=given.fused
    ),
    "muon": _muon,
    "nadam": lambda given: optim.NAdam(
        given.parameters, given.lr, _BETAS, weight_decay=_DECAY, decoupled_weight_decay=True
    ),
    "nanogpt_adamw": _nanogpt_adamw,
    "nesterov": lambda given: optim.SGD(
        given.parameters, given.lr, momentum=0.9, nesterov=True, fused=given.fused
    ),
    "radam": lambda given: optim.RAdam(
        given.parameters, given.lr, _BETAS, weight_decay=_DECAY, decoupled_weight_decay=True
    ),
    "rmsprop": lambda given: optim.RMSprop(given.parameters, given.lr),
    "schedule_free": _schedule_free,
    "sgd": lambda given: optim.SGD(given.parameters, given.lr, fused=given.fused),
}
