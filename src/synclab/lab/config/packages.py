"""Fits a task's parts to the Lightning package of its module."""

import logging
from importlib import import_module
from typing import Any, TypeVar

from synclab.integrations.lightning.packages import PARTS, rebound

T = TypeVar("T")


def lightning(package: str) -> Any:
    """The package itself, without its greetings."""
    module = import_module(package)
    for name in PARTS[package]:
        logging.getLogger(name).setLevel(logging.WARNING)
    return module


def moved(part: T, package: str) -> T:
    """The same callback, plugin or data module, which ``package`` now takes for one of its own."""
    kind: type = type(part)
    part.__class__ = rebound(kind, package)
    return part
