"""Ways of synchronising training on slow networks and mixed devices, for any training loop.

Names load on first use, so importing synclab loads no framework.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from synclab._after_import import import_after, is_installed

if TYPE_CHECKING:
    from synclab import algorithms, codecs, hf, kernels, lightning, routes
    from synclab._pytorch_lightning import (
        AutoStrategy,
        BackupWorkersStrategy,
        BatchOrchestrationStrategy,
        BMLStrategy,
        DiLoCoStrategy,
        GradientSyncStrategy,
        LocalSGDStrategy,
        MeanFusionStrategy,
        ModelAveragingStrategy,
        PartialAveragingStrategy,
        SparseLoCoStrategy,
        SyncStrategy,
    )
    from synclab.integrations.enabling import enable
    from synclab.integrations.loop.attached import attach

__version__: str
__all__ = [
    "AutoStrategy",
    "BMLStrategy",
    "BackupWorkersStrategy",
    "BatchOrchestrationStrategy",
    "DiLoCoStrategy",
    "GradientSyncStrategy",
    "LocalSGDStrategy",
    "MeanFusionStrategy",
    "ModelAveragingStrategy",
    "PartialAveragingStrategy",
    "SparseLoCoStrategy",
    "SyncStrategy",
    "algorithms",
    "attach",
    "codecs",
    "enable",
    "hf",
    "kernels",
    "lightning",
    "routes",
]
_PUBLIC_NAMES = frozenset(__all__)


def _load(name: str) -> object:
    """Import what a public name stands for."""
    if name == "__version__":
        return import_module("synclab._source").version()
    if name not in _PUBLIC_NAMES:
        raise AttributeError(f"module 'synclab' has no attribute {name!r}")
    if name.endswith("Strategy"):
        return getattr(import_module(_module_of_strategy(name)), name)
    if name == "enable":
        return import_module("synclab.integrations.enabling").enable
    if name == "attach":
        return import_module("synclab.integrations.loop.attached").attach
    return import_module(f"synclab.{name}")


def _module_of_strategy(name: str) -> str:
    """The module that defines the strategies for the Lightning package that is installed."""
    if is_installed("pytorch_lightning"):
        return "synclab._pytorch_lightning"
    if is_installed("lightning"):
        return "synclab.lightning"
    raise ModuleNotFoundError(f"{name} needs Lightning. In synclab's folder: pip install '.[lightning]'")


def _is_in_star_import(name: str) -> bool:
    """Whether ``from synclab import *`` loads a name. It must work without the extras."""
    if name.endswith("Strategy"):
        return is_installed("pytorch_lightning") or is_installed("lightning")
    if name == "lightning":
        return is_installed("lightning")
    # Importing transformers takes seconds.
    return name != "hf"


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# A type checker that saw ``__getattr__`` would accept any misspelt name.
if not TYPE_CHECKING:
    __getattr__ = _load
    __all__ = list(filter(_is_in_star_import, __all__))

# Lightning has no entry point for strategy names, so each of these modules registers its own on import.
import_after("pytorch_lightning", "synclab._pytorch_lightning")
import_after("lightning.pytorch", "synclab.lightning")
# The secret marks a node of an elastic job, whose TrainingArguments must start no process group.
if os.environ.get("SYNCLAB_SECRET"):
    import_after("transformers.training_args", "synclab.integrations.hf.arguments")
    # If the Trainer's own import brings in the arguments, the patch has to wait until that has ended.
    import_after("transformers.trainer", "synclab.integrations.hf.arguments")
