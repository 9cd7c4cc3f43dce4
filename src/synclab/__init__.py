"""Ways of synchronising training on slow networks and mixed devices, for any training loop.

Names load on first use, so importing synclab loads no framework.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from synclab._after_import import import_after, is_installed

if TYPE_CHECKING:
    from synclab import algorithms, codecs, kernels, lightning, routes
    from synclab import hf as hf
    from synclab.integrations.enabling import enable
    from synclab.integrations.loop.attached import attach

__version__: str
_STRATEGIES = (
    "Auto BML BackupWorkers BatchOrchestration DiLoCo GradientSync LocalSGD MeanFusion ModelAveraging "
    "PartialAveraging SparseLoCo Sync"
)
_NEED_LIGHTNING = [f"{name}Strategy" for name in _STRATEGIES.split()]
__all__ = ["algorithms", "attach", "codecs", "enable", "kernels", "routes"]
# ``import *`` must work without the extras.
if is_installed("pytorch_lightning") or is_installed("lightning"):
    __all__ += _NEED_LIGHTNING
if is_installed("lightning"):
    __all__ += ["lightning"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("synclab._source").version()
    if name not in (*__all__, *_NEED_LIGHTNING, "hf", "lightning"):
        raise AttributeError(f"module 'synclab' has no attribute {name!r}")
    if name.endswith("Strategy"):
        return getattr(import_module(_lightning_binding(name)), name)
    if name == "enable":
        return import_module("synclab.integrations.enabling").enable
    if name == "attach":
        return import_module("synclab.integrations.loop.attached").attach
    return import_module(f"synclab.{name}")


def _lightning_binding(wanted: str) -> str:
    if is_installed("pytorch_lightning"):
        return "synclab._pytorch_lightning"
    if is_installed("lightning"):
        return "synclab.lightning"
    raise ModuleNotFoundError(f"{wanted} needs Lightning. In synclab's folder: pip install '.[lightning]'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# Lightning has no entry point for strategy names: each binding registers its own on import.
import_after("pytorch_lightning", "synclab._pytorch_lightning")
import_after("lightning.pytorch", "synclab.lightning")
# Only a node of an elastic job needs the secret.
if os.environ.get("SYNCLAB_SECRET"):
    import_after("transformers.training_args", "synclab.integrations.hf.arguments")
    # That may come in the midst of the Trainer's import, for whose end it then has to wait.
    import_after("transformers.trainer", "synclab.integrations.hf.arguments")
