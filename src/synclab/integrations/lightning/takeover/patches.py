"""The change to Lightning's Trainer. tests/wrap/test_trainers.py fails when a private name changes."""

from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any

from synclab._checks import is_a
from synclab._mixing import mix_in
from synclab.core.sharded import INSTEAD_OF_ZERO
from synclab.integrations import enabled
from synclab.integrations.lightning.strategy import Adapter


def install(package: ModuleType) -> None:
    connector = import_module(f"{package.__name__}.trainer.connectors.accelerator_connector")
    own = connector._AcceleratorConnector._init_strategy

    @wraps(own)
    def init_strategy(instance: Any) -> None:
        own(instance)
        _take_over(instance.strategy)

    connector._AcceleratorConnector._init_strategy = init_strategy


def _take_over(strategy: Any) -> None:
    assert enabled.new_algorithm is not None
    name = f"Lightning's {type(strategy).__name__}"
    if is_a(strategy, "DeepSpeedStrategy", "FSDPStrategy", "ModelParallelStrategy"):
        enabled.say(f"{name} stays as it is. {INSTEAD_OF_ZERO}")
    elif is_a(strategy, "DDPStrategy") and not isinstance(strategy, Adapter):
        if strategy._ddp_comm_hook is not None:
            name += ", without its communication hook,"
        # The averager of PyTorch's own local SGD would step beside the algorithm.
        strategy._ddp_comm_state = strategy._ddp_comm_hook = None
        algorithm = enabled.new_algorithm()
        mix_in(strategy, Adapter, type(strategy))
        strategy._given = dict(strategy._ddp_kwargs)
        strategy.taken_from = name
        # An elastic job takes a time-out for how long a node may be silent.
        strategy.use(algorithm, None if algorithm.elastic else strategy._timeout)
