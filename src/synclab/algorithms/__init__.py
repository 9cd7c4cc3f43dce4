"""The algorithms, which decide when replicas synchronise. Each works with every integration."""

from synclab.algorithms.auto import Auto
from synclab.algorithms.backup_workers import BackupWorkers
from synclab.algorithms.batch_orchestration import BatchOrchestration
from synclab.algorithms.gradient_sync import BML, GradientSync
from synclab.algorithms.mean_fusion import MeanFusion
from synclab.algorithms.model_averaging import DiLoCo, LocalSGD, ModelAveraging
from synclab.algorithms.partial_averaging import PartialAveraging
from synclab.algorithms.sparse_loco import SparseLoCo
from synclab.core.algorithm import Algorithm, Handover
from synclab.core.spec import Spec, Stats
from synclab.groups.base import ViewChange

__all__ = [
    "BML",
    "Algorithm",
    "Auto",
    "BackupWorkers",
    "BatchOrchestration",
    "DiLoCo",
    "GradientSync",
    "Handover",
    "LocalSGD",
    "MeanFusion",
    "ModelAveraging",
    "PartialAveraging",
    "SparseLoCo",
    "Spec",
    "Stats",
    "ViewChange",
]

BY_NAME: dict[str, type[Algorithm]] = {
    "gradient_sync": GradientSync,
    "bml": BML,
    "boa": BatchOrchestration,
    "model_averaging": ModelAveraging,
    "local_sgd": LocalSGD,
    "diloco": DiLoCo,
    "sparse_loco": SparseLoCo,
    "partial_averaging": PartialAveraging,
    "mean_fusion": MeanFusion,
    "backup_workers": BackupWorkers,
    "synclab": Auto,
}
"""The names that Lightning's Trainer and ``synclab wrap`` take. A subclass is listed after its base."""
