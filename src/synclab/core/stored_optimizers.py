"""Stores and restores an optimiser's state and settings, for a checkpoint or for another rank."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import copied_to, is_plain_tensor, is_sharded
from synclab._upstream import can_give_state
from synclab.core import migration, sharded

Settings = list[dict[str, Any]]
"""The settings of each of an optimiser's parameter groups. Some optimisers keep learnt values there too."""


def state_holder(optimizer: Optimizer) -> Optimizer:
    """The optimiser whose ``state_dict`` is stored for this one.

    That is the one inside a wrapper that has no state to give, or whose parameters are sharded: only
    PyTorch's own layout of a state can be sharded again.
    """
    inner = getattr(optimizer, "optimizer", None)
    if not isinstance(inner, Optimizer):
        return optimizer
    has_shards = any(is_sharded(parameter) for group in inner.param_groups for parameter in group["params"])
    return state_holder(inner) if has_shards or not can_give_state(optimizer) else optimizer


def load_optimizer(optimizer: Optimizer, state: dict[str, Any]) -> None:
    """Load a checkpoint's ``state_dict`` of this optimiser's ``state_holder``."""
    owner = migration.optimizer_that_saved(state, state_holder(optimizer))
    owner.load_state_dict(sharded.for_optimizer(state, owner))


def settings_of(optimizer: Optimizer) -> Settings:
    """A copy of each parameter group's settings, such as its learning rate and its betas."""
    return [
        copied_to("cpu", {key: value for key, value in group.items() if _is_setting(key, value)})
        for group in optimizer.param_groups
    ]


def set_settings(optimizer: Optimizer, settings: Settings) -> None:
    """Update the parameter groups with these settings. One that is a tensor stays on its device."""
    for group, new in zip(optimizer.param_groups, settings, strict=False):
        for key, value in new.items():
            is_tensor = isinstance(value, Tensor) and isinstance(group.get(key), Tensor)
            group[key] = value.to(group[key]) if is_tensor else value


@contextmanager
def keeping_edits(optimizer: Optimizer, saved: Settings) -> Iterator[None]:
    """A context for loading a state, which keeps the settings that the user has changed from ``saved``."""
    edits = [
        {key: value for key, value in now.items() if key in before and before[key] != value}
        for now, before in zip(settings_of(optimizer), saved, strict=False)
    ]
    yield
    set_settings(optimizer, edits)


def _is_setting(key: str, value: object) -> bool:
    """Whether an entry of a parameter group is a plain value, a few of them, or a tensor of one number."""
    if isinstance(value, Tensor):
        return is_plain_tensor(value) and not value.dim()
    values = value if isinstance(value, list | tuple) else [value]
    return key != "params" and all(isinstance(item, str | int | float | np.generic | None) for item in values)
