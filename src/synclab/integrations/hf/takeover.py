"""Gives the algorithm of ``synclab.enable`` to every Hugging Face Trainer that is made afterwards."""

from functools import wraps
from types import ModuleType
from typing import Any

from synclab._mixing import mix_in
from synclab.integrations import enabled


def install(module: ModuleType) -> None:
    own = module.Trainer.__init__

    @wraps(own)
    def init(trainer: Any, *arguments: Any, **keywords: Any) -> None:
        _take_over(trainer)
        own(trainer, *arguments, **keywords)

    module.Trainer.__init__ = init


def _take_over(trainer: Any) -> None:
    from synclab.integrations.hf.trainer import SyncedTrainer
    from synclab.integrations.hf.versions import too_old

    assert enabled.new_algorithm is not None
    if reason := too_old():
        enabled.say(f"{reason} So only the Trainer's DistributedDataParallel is taken over.")
        return
    if not isinstance(trainer, SyncedTrainer):
        # Below a subclass, whose own methods may then call or replace the stock ones as before.
        is_stock = issubclass(SyncedTrainer, type(trainer))
        mix_in(trainer, *[SyncedTrainer] if is_stock else [type(trainer), SyncedTrainer])
    if trainer.synclab_algorithm is None:
        trainer.synclab_algorithm = enabled.new_algorithm()
        trainer.is_taken_over = True
