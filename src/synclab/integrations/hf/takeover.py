"""Gives the algorithm of ``synclab.enable`` to every Hugging Face Trainer that is made afterwards."""

from __future__ import annotations

from functools import wraps
from types import ModuleType
from typing import TYPE_CHECKING, Any

from synclab._mixing import mix_in
from synclab.integrations import enabled

if TYPE_CHECKING:
    from transformers import Trainer


def install(module: ModuleType) -> None:
    """Patch the Trainer of ``module``, which is ``transformers.trainer``."""
    stock = module.Trainer.__init__

    @wraps(stock)
    def init(trainer: Trainer, *arguments: Any, **keywords: Any) -> None:
        _take_over(trainer)
        stock(trainer, *arguments, **keywords)

    module.Trainer.__init__ = init


def _take_over(trainer: Trainer) -> None:
    """Mix ``SyncedTrainer`` into a Trainer that is being built, and give it an algorithm if it has none."""
    from synclab.integrations.hf.trainer import SyncedTrainer
    from synclab.integrations.hf.versions import too_old_reason

    assert enabled.new_algorithm is not None
    if reason := too_old_reason():
        enabled.say(f"{reason} So only the Trainer's DistributedDataParallel is taken over.")
        return
    if not isinstance(trainer, SyncedTrainer):
        if issubclass(SyncedTrainer, type(trainer)):
            mix_in(trainer, SyncedTrainer)
        else:
            # After the subclass among the bases, so that its methods still call or replace the stock ones.
            mix_in(trainer, type(trainer), SyncedTrainer)
    if trainer.synclab_algorithm is None:
        trainer.synclab_algorithm = enabled.new_algorithm()
        trainer.is_taken_over = True
