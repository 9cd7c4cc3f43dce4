"""Imported by the fork server of ``lab.isolation``, so that each run starts with the slow imports done."""

import gc
import logging
import os
import signal
import warnings
from contextlib import suppress
from importlib import import_module

from synclab._source import identity
from synclab.lab.isolation import FORKABLE
from synclab.lab.runs.fingerprints import of_synclab

os.environ.update(FORKABLE)
# Ctrl-C in mid-import should end this process without a traceback.
signal.signal(signal.SIGINT, signal.SIG_DFL)

# Garbage collections take a third of the import time, and later ones would copy the pages that forks share.
gc.disable()
for _module in ("runs.train", "runs.evaluate", "config.resolve", "report.build", "quality.rhythm"):
    import_module(f"synclab.lab.{_module}")
for _module in ("classifiers", "images", "language", "texts", "transformer"):
    import_module(f"synclab.lab.tasks.{_module}")
# MLflow would import this in every process that opens the store, for more than a second.
with suppress(ImportError):
    import_module("mlflow.store.tracking.sqlalchemy_workspace_store")
# Hash synclab's source now, while it is what was imported. All ranks inherit the cached results.
identity()
of_synclab()
gc.freeze()
gc.enable()

for _name in ("pytorch_lightning", "lightning_fabric", "lightning_utilities", "mlflow", "alembic"):
    logging.getLogger(_name).setLevel(logging.WARNING)
for _advice in (
    ".*does not have many workers",
    ".*isinstance.treespec, LeafSpec",
    ".*available but not used",
    "The `srun` command is available",
):
    warnings.filterwarnings("ignore", _advice)
