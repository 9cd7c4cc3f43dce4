"""Patches Lightning's Trainer for ``synclab.enable``. See tests/wrap/test_trainers.py."""

from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any

from synclab._checks import is_a
from synclab._mixing import mix_in
from synclab.core.sharded import ADVICE_ON_SHARDING
from synclab.integrations import enabled
from synclab.integrations.lightning.strategy import Adapter


def install(package: ModuleType) -> None:
    """Have every Trainer that ``package`` makes from now on pass its strategy to ``_take_over``."""
    connector = import_module(f"{package.__name__}.trainer.connectors.accelerator_connector")
    stock = connector._AcceleratorConnector._init_strategy

    @wraps(stock)
    def init_strategy(instance: Any) -> None:
        stock(instance)
        _take_over(instance.strategy)

    connector._AcceleratorConnector._init_strategy = init_strategy


def _take_over(strategy: Any) -> None:
    """Turn a stock DDP strategy into synclab's, in place.

    Strategies that shard the model stay as they are.
    """
    assert enabled.new_algorithm is not None
    name = f"Lightning's {type(strategy).__name__}"
    if is_a(strategy, "DeepSpeedStrategy", "FSDPStrategy", "ModelParallelStrategy"):
        enabled.say(f"{name} stays as it is. {ADVICE_ON_SHARDING}")
    elif is_a(strategy, "DDPStrategy") and not isinstance(strategy, Adapter):
        if strategy._ddp_comm_hook is not None:
            name += ", without its communication hook,"
        # The averager of PyTorch's own local SGD would step beside the algorithm.
        strategy._ddp_comm_state = strategy._ddp_comm_hook = None
        algorithm = enabled.new_algorithm()
        mix_in(strategy, Adapter, type(strategy))
        strategy._given = dict(strategy._ddp_kwargs)
        strategy.replaced_strategy = name
        # In an elastic job the timeout is how long a node may be silent, for which DDP's is far too long.
        strategy.use(algorithm, None if algorithm.elastic else strategy._timeout)
