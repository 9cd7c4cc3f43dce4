"""Handles a training script's own collectives: leaves their time out of a rank's speed, and repairs gathers.

An all-gather needs equal shapes, which batches that are sized by speed do not have.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from synclab.core.synchroniser import Synchroniser
from synclab.integrations.loop.observing import Collective

GATHERS_IN_STEP = "The script gathers its samples' values from all ranks, which needs equal batches."
_FITTED = (
    "synclab: the script has gathered rows of unequal batches. Those of other ranks were cut off or repeated "
    "to fit, so this one result is approximate. Batch sizes are equal from now on."
)
_GATHERS = "all_gather", "all_gather_into_tensor", "all_gather_single"


class ScriptCollectives:
    """The observer of a script's collectives. ``is_training()`` tells whether it is in a training batch."""

    def __init__(self, sync: Synchroniser, is_training: Callable[[], bool]) -> None:
        self._sync = sync
        self._is_training = is_training

    def around(self, collective: Collective, call: Callable[[], Any]) -> Any:
        """Run one collective of the script. This is the ``Observer`` for ``observing``."""
        is_training = self._is_training()
        with self._sync.waiting() if is_training else nullcontext():
            if collective.name not in _GATHERS:
                return call()
            return self._gather(collective.by_name(), call, is_training)

    def _gather(self, given: dict[str, Any], call: Callable[[], Any], is_training: bool) -> Any:
        """Run an all-gather, and keep batches equal from now on if it seems to gather their samples."""
        sync = self._sync
        outputs, own, *_ = given.values()
        group = given.get("group")
        if own.dim() == 0 or (group is not None and dist.get_world_size(group) != sync.group.size):
            return call()
        # Outside a batch too, since a script may gather what it has kept of an epoch's batches.
        if not sync.batches.were_unequal:
            if is_training and own.numel() > 1:
                sync.batches.note_gather(GATHERS_IN_STEP)
            return call()
        if len(set(sync.group.gather(tuple(own.shape)))) == 1:
            return call()
        sync.batches.note_gather(GATHERS_IN_STEP, needs_equal_sizes=True)
        sync.say(_FITTED)
        return self._gather_unequal(outputs, own, given)

    def _gather_unequal(self, outputs: Tensor | list[Tensor], own: Tensor, given: dict[str, Any]) -> Any:
        """Fill the script's outputs, of this rank's shape, by cutting or repeating the others' rows."""
        offers = self._sync.group.gather(own.detach().to("cpu", copy=True))
        places = outputs.view(len(offers), *own.shape) if isinstance(outputs, Tensor) else outputs
        with torch.no_grad():
            for place, offer in zip(places, offers, strict=True):
                place.copy_(offer[torch.meshgrid(*map(_cycle, own.shape, offer.shape), indexing="ij")])
        return dist.barrier(async_op=True) if given.get("async_op") else None


def _cycle(wanted: int, available: int) -> Tensor:
    """``wanted`` indices into ``available`` rows, which start again at 0 if there are too few."""
    return torch.arange(wanted, device="cpu") % available
