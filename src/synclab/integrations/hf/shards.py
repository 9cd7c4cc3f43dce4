"""Lets the Trainer save and load ordinary tensors, for a model that FSDP2 has sharded inside each node."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from torch import nn
from torch.optim import Optimizer

from synclab._upstream import shadowed
from synclab.core import sharded

if TYPE_CHECKING:
    from synclab.integrations.hf.trainer import SyncedTrainer


def saving_whole(trainer: SyncedTrainer, owner: nn.Module | Optimizer) -> AbstractContextManager[None]:
    """A context in which ``owner.state_dict()`` gives whole tensors. All ranks must call this."""
    if not _has_shards(trainer):
        return nullcontext()
    state = sharded.unsharded(owner.state_dict(), keep=trainer.args.should_save)
    return shadowed(owner, state_dict=lambda *_, **__: state)


def loading_model(trainer: SyncedTrainer) -> AbstractContextManager[None]:
    return _loading_shards(trainer, trainer.model, sharded.for_module)


def loading_optimizer(trainer: SyncedTrainer) -> AbstractContextManager[None]:
    return _loading_shards(trainer, trainer.optimizer, sharded.for_optimizer)


def _loading_shards(
    trainer: SyncedTrainer, owner: nn.Module | Optimizer, cut: Callable[[Any, Any], Any]
) -> AbstractContextManager[None]:
    """A context in which ``owner.load_state_dict`` takes whole tensors, and ``cut`` makes shards of them."""
    if not _has_shards(trainer):
        return nullcontext()
    load = owner.load_state_dict

    def load_state_dict(state: Any, *more: Any, **keywords: Any) -> Any:
        return load(cut(state, owner), *more, **keywords)

    return shadowed(owner, load_state_dict=load_state_dict)


def _has_shards(trainer: SyncedTrainer) -> bool:
    return trainer.synclab_algorithm is not None and bool(sharded.sharding_modules(trainer.model))
