# mypy: ignore-errors
# The engines are typed against pytorch_lightning, of which this namespace is a copy.
"""The strategies, bound to ``lightning.pytorch``."""

from lightning.pytorch import Callback
from lightning.pytorch.strategies import DDPStrategy, StrategyRegistry

from synclab.strategies.base import register
from synclab.strategies.gradient import BMLSync, GradientSync
from synclab.strategies.rounds import ModelAveraging, RoundHooks

__all__ = ["BMLStrategy", "GradientSyncStrategy", "ModelAveragingStrategy"]


class _RoundCallback(RoundHooks, Callback):
    pass


class GradientSyncStrategy(GradientSync, DDPStrategy):
    __doc__ = GradientSync.__doc__


class BMLStrategy(BMLSync, GradientSyncStrategy):
    __doc__ = BMLSync.__doc__


class ModelAveragingStrategy(ModelAveraging, DDPStrategy):
    __doc__ = ModelAveraging.__doc__
    _callback_type = _RoundCallback


register(
    StrategyRegistry,
    bml=BMLStrategy,
    gradient_sync=GradientSyncStrategy,
    model_averaging=ModelAveragingStrategy,
)
