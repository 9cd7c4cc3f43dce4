"""Lightning comes as two packages with the same classes, and a Trainer takes only those of its own."""

from functools import cache
from importlib import import_module

STANDALONE = "pytorch_lightning"
UNIFIED = "lightning.pytorch"
PARTS = {STANDALONE: (STANDALONE, "lightning_fabric"), UNIFIED: (UNIFIED, "lightning.fabric")}
_OURS = {STANDALONE: "synclab._pytorch_lightning", UNIFIED: "synclab.lightning"}


def package_of(kind: type) -> str | None:
    """The package that a class derives from, if it derives from either."""
    found = _upstream(kind)
    return None if found is None else found[1]


@cache
def rebound(kind: type, package: str) -> type:
    """``kind``, as if it had been written for ``package``."""
    found = _upstream(kind)
    if found is None or found[1] == package:
        return kind
    base, origin, part = found
    if kind.__module__ == _OURS[origin]:
        ours: type = getattr(import_module(_OURS[package]), kind.__name__)
        return ours
    path = base.__module__.replace(PARTS[origin][part], PARTS[package][part], 1)
    twin: type = getattr(import_module(path), base.__name__)
    if kind is base:
        return twin
    # The twin comes between the class and its old base, and so answers every call of super().
    bridge = type(base.__name__, (twin, base), {"__module__": path})
    pickled = {"__reduce__": lambda self: (_blank, (kind, package), self.__getstate__())}
    return type(kind.__name__, (kind, bridge), {"__module__": kind.__module__, **pickled})


def _blank(kind: type, package: str) -> object:
    return object.__new__(rebound(kind, package))


def _upstream(kind: type) -> tuple[type, str, int] | None:
    for base in kind.__mro__:
        for package, parts in PARTS.items():
            for number, part in enumerate(parts):
                if base.__module__.startswith(f"{part}."):
                    return base, package, number
    return None
