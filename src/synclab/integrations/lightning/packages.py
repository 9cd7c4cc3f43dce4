"""Moves classes between ``pytorch_lightning`` and ``lightning.pytorch``.

Lightning comes as two packages with the same classes, and a Trainer accepts only those of its own package.
"""

from functools import cache
from importlib import import_module

STANDALONE = "pytorch_lightning"
UNIFIED = "lightning.pytorch"
PARTS = {STANDALONE: (STANDALONE, "lightning_fabric"), UNIFIED: (UNIFIED, "lightning.fabric")}
"""For each package, the names of its Trainer half and its Fabric half."""
_STRATEGY_MODULES = {STANDALONE: "synclab._pytorch_lightning", UNIFIED: "synclab.lightning"}


def package_of(cls: type) -> str | None:
    """The Lightning package that a class derives from, or None."""
    found = _lightning_base(cls)
    return None if found is None else found[1]


@cache
def rebound(cls: type, package: str) -> type:
    """The equivalent of ``cls`` that derives from ``package``'s classes.

    Other classes come back as they are.
    """
    found = _lightning_base(cls)
    if found is None or found[1] == package:
        return cls
    base, origin, part = found
    if cls.__module__ == _STRATEGY_MODULES[origin]:
        ours: type = getattr(import_module(_STRATEGY_MODULES[package]), cls.__name__)
        return ours
    path = base.__module__.replace(PARTS[origin][part], PARTS[package][part], 1)
    twin: type = getattr(import_module(path), base.__name__)
    if cls is base:
        return twin
    # A user's subclass: the twin goes between it and its old base, and so answers every call of super().
    bridge = type(base.__name__, (twin, base), {"__module__": path})
    pickled = {"__reduce__": lambda self: (_blank, (cls, package), self.__getstate__())}
    return type(cls.__name__, (cls, bridge), {"__module__": cls.__module__, **pickled})


def _blank(cls: type, package: str) -> object:
    """An uninitialised instance of a rebound class, for pickle, which cannot find such a class by name."""
    return object.__new__(rebound(cls, package))


def _lightning_base(cls: type) -> tuple[type, str, int] | None:
    """The nearest Lightning class among the bases, its package, and its half's index in ``PARTS``."""
    for base in cls.__mro__:
        for package, parts in PARTS.items():
            for number, part in enumerate(parts):
                if base.__module__.startswith(f"{part}."):
                    return base, package, number
    return None
