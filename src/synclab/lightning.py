"""The strategies for ``lightning.pytorch``. They are those of ``synclab``, without ``pytorch_lightning``."""

# To mypy these derive from both packages' DDPStrategy, whose attributes differ in their types.
# mypy: disable-error-code="misc"

from lightning.pytorch import strategies

from synclab.integrations.lightning import named


class SyncStrategy(named.AnyPackageStrategy, strategies.DDPStrategy): ...


class AutoStrategy(named.AutoStrategy, SyncStrategy): ...


class GradientSyncStrategy(named.GradientSyncStrategy, SyncStrategy): ...


class BMLStrategy(named.BMLStrategy, GradientSyncStrategy): ...


class BatchOrchestrationStrategy(named.BatchOrchestrationStrategy, GradientSyncStrategy): ...


class ModelAveragingStrategy(named.ModelAveragingStrategy, SyncStrategy): ...


class LocalSGDStrategy(named.LocalSGDStrategy, ModelAveragingStrategy): ...


class DiLoCoStrategy(named.DiLoCoStrategy, ModelAveragingStrategy): ...


class SparseLoCoStrategy(named.SparseLoCoStrategy, ModelAveragingStrategy): ...


class PartialAveragingStrategy(named.PartialAveragingStrategy, SyncStrategy): ...


class MeanFusionStrategy(named.MeanFusionStrategy, SyncStrategy): ...


class BackupWorkersStrategy(named.BackupWorkersStrategy, SyncStrategy): ...


named.register(strategies, globals())
