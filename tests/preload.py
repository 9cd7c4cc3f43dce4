"""What the tests' fork server does once, so that hundreds of ranks need not."""

import gc
import os
from functools import cache
from importlib import import_module

from synclab.lab.isolation import FORKABLE

os.environ.update(FORKABLE)
gc.disable()
for name in ("pytest", "hypothesis.strategies", "psutil", "synclab.testing", "functorch.compile"):
    import_module(name)

# Each Trainer reads every installed package's entry points, which takes as long as a small fit.
registry = import_module("lightning_fabric.utilities.registry")
registry.entry_points = cache(registry.entry_points)
registry.entry_points(group="pytorch_lightning.callbacks_factory")
