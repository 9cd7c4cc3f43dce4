"""Reads and switches the mode of schedule-free optimisers.

Their ``train()`` and ``eval()`` put different weights into the model, which ``Consensus`` must not take for
the user's edits.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

Modes = list[tuple[Any, bool]]
"""Each optimiser that has modes, and whether it is in training mode."""


def modes_of(optimizers: Sequence[Any]) -> Modes:
    """The current modes of those optimisers that have any."""
    modes = []
    for optimizer in optimizers:
        is_training = getattr(optimizer, "train_mode", None)
        if is_training is None and optimizer.param_groups:
            is_training = optimizer.param_groups[0].get("train_mode")
        if is_training is not None and hasattr(optimizer, "train") and hasattr(optimizer, "eval"):
            modes.append((optimizer, bool(is_training)))
    return modes


@contextmanager
def in_modes(modes: Modes) -> Iterator[None]:
    """Context in which the optimisers are in these modes. Afterwards they return to their earlier ones."""
    switched = [mode for mode in modes_of([optimizer for optimizer, _ in modes]) if mode not in modes]
    for optimizer, is_training in switched:
        _set_mode(optimizer, not is_training)
    try:
        yield
    finally:
        for optimizer, is_training in switched:
            _set_mode(optimizer, is_training)


def _set_mode(optimizer: Any, is_training: bool) -> None:
    if is_training:
        optimizer.train()
    else:
        optimizer.eval()
