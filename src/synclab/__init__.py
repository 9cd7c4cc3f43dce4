"""Synchronisation strategies for PyTorch Lightning on slow networks and mixed devices.

``synclab.X`` serves ``pytorch_lightning``; ``synclab.lightning.X`` serves ``lightning.pytorch``.
Names load on first use, so importing synclab loads neither of the two.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from synclab._after_import import import_after

if TYPE_CHECKING:
    from synclab import codecs, kernels, lightning, routes
    from synclab._pytorch_lightning import (
        AutoStrategy,
        BackupWorkersStrategy,
        BatchOrchestrationStrategy,
        BMLStrategy,
        GradientSyncStrategy,
        MeanFusionStrategy,
        ModelAveragingStrategy,
    )

__version__ = "0.1.0"
__all__ = [
    "AutoStrategy",
    "BMLStrategy",
    "BackupWorkersStrategy",
    "BatchOrchestrationStrategy",
    "GradientSyncStrategy",
    "MeanFusionStrategy",
    "ModelAveragingStrategy",
    "codecs",
    "kernels",
    "lightning",
    "routes",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'synclab' has no attribute {name!r}")
    if name.endswith("Strategy"):
        return getattr(import_module("synclab._pytorch_lightning"), name)
    return import_module(f"synclab.{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# Lightning has no entry point for strategy names: each binding registers its own on import.
import_after("pytorch_lightning", "synclab._pytorch_lightning")
import_after("lightning.pytorch", "synclab.lightning")
