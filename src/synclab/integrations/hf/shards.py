"""Lets the Trainer save and load ordinary tensors, for a model that FSDP2 has sharded inside each node."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from synclab._upstream import shadowed
from synclab.core import sharded


def saving_whole(trainer: Any, owner: Any) -> AbstractContextManager[None]:
    """``owner`` is the model or the optimiser. All ranks call this."""
    if not _has_shards(trainer):
        return nullcontext()
    state = sharded.unsharded(owner.state_dict(), keep=trainer.args.should_save)
    return shadowed(owner, state_dict=lambda *_, **__: state)


def loading_model(trainer: Any) -> AbstractContextManager[None]:
    return _loading_cut(trainer, trainer.model, sharded.for_module)


def loading_optimizer(trainer: Any) -> AbstractContextManager[None]:
    return _loading_cut(trainer, trainer.optimizer, sharded.for_optimizer)


def _loading_cut(trainer: Any, owner: Any, cut: Callable[[Any, Any], Any]) -> AbstractContextManager[None]:
    if not _has_shards(trainer):
        return nullcontext()
    load = owner.load_state_dict

    def load_state_dict(state: Any, *more: Any, **keywords: Any) -> Any:
        return load(cut(state, owner), *more, **keywords)

    return shadowed(owner, load_state_dict=load_state_dict)


def _has_shards(trainer: Any) -> bool:
    return trainer.synclab_algorithm is not None and bool(sharded.sharding_modules(trainer.model))
