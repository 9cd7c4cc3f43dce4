"""What a checkpoint, or a node that joins, needs beside an optimiser's own ``state_dict``."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.optim import Optimizer

from synclab._tensors import is_sharded
from synclab._upstream import can_give_state
from synclab.core.optimizer_states import settings_of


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


@contextmanager
def keeping_edits(optimizer: Optimizer, saved: list[dict[str, Any]]) -> Iterator[None]:
    """A context for loading a state, which keeps the settings that the user has changed from ``saved``."""
    edits = [
        {key: value for key, value in now.items() if before.get(key, value) != value}
        for now, before in zip(settings_of(optimizer), saved, strict=False)
    ]
    yield
    for group, edited in zip(optimizer.param_groups, edits, strict=False):
        group.update(edited)
