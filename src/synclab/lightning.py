# mypy: ignore-errors
# The engines are typed against pytorch_lightning, of which this namespace is a copy.
"""The strategies, bound to ``lightning.pytorch``."""

from lightning.pytorch import Callback
from lightning.pytorch.strategies import DDPStrategy, StrategyRegistry

from synclab.strategies.auto import Auto
from synclab.strategies.common.engine import EngineHooks, register
from synclab.strategies.gradient.engine import BMLSync, GradientSync
from synclab.strategies.gradient.orchestration import BatchOrchestration
from synclab.strategies.rounds.engine import ModelAveraging
from synclab.strategies.served.backup_workers import BackupWorkers
from synclab.strategies.served.mean_fusion import MeanFusion


class _Hooks(EngineHooks, Callback):
    pass


class _Base(DDPStrategy):
    _callback_type = _Hooks


class GradientSyncStrategy(GradientSync, _Base):
    __doc__ = GradientSync.__doc__


class BMLStrategy(BMLSync, GradientSyncStrategy):
    __doc__ = BMLSync.__doc__


class BatchOrchestrationStrategy(BatchOrchestration, GradientSyncStrategy):
    __doc__ = BatchOrchestration.__doc__


class ModelAveragingStrategy(ModelAveraging, _Base):
    __doc__ = ModelAveraging.__doc__


class MeanFusionStrategy(MeanFusion, _Base):
    __doc__ = MeanFusion.__doc__


class BackupWorkersStrategy(BackupWorkers, _Base):
    __doc__ = BackupWorkers.__doc__


class AutoStrategy(Auto, _Base):
    __doc__ = Auto.__doc__


register(
    StrategyRegistry,
    backup_workers=BackupWorkersStrategy,
    bml=BMLStrategy,
    boa=BatchOrchestrationStrategy,
    gradient_sync=GradientSyncStrategy,
    mean_fusion=MeanFusionStrategy,
    model_averaging=ModelAveragingStrategy,
    synclab=AutoStrategy,
)
