"""Lets a task use either of Lightning's two packages, ``lightning.pytorch`` or ``pytorch_lightning``."""

import logging
from importlib import import_module
from typing import Any, TypeVar

from synclab.integrations.lightning.packages import PARTS, rebound

T = TypeVar("T")


def lightning(package: str) -> Any:
    """Import a Lightning package, and silence its start-up messages."""
    module = import_module(package)
    for name in PARTS[package]:
        logging.getLogger(name).setLevel(logging.WARNING)
    return module


def rebind(part: T, package: str) -> T:
    """Change the class of a callback, plugin or data module in place, so that ``package`` accepts it."""
    kind: type = type(part)
    part.__class__ = rebound(kind, package)
    return part
