"""Gives an object that somebody else has made the behaviour of one of synclab's classes too."""

from functools import cache
from typing import Any


def mix_in(instance: Any, *bases: type) -> None:
    """Its class becomes one with these bases, which include the old class. The name stays."""
    instance.__class__ = _class_with(instance.__class__, bases)


@cache
def _class_with(old: type, bases: tuple[type, ...]) -> type:
    def reduce(instance: Any, _protocol: int) -> Any:
        """No module holds this class, so a pickle names its bases."""
        return _blank, (old, bases), instance.__getstate__()

    names = {"__module__": old.__module__, "__qualname__": old.__qualname__, "__doc__": old.__doc__}
    return type(old.__name__, bases, names | {"__reduce_ex__": reduce})


def _blank(old: type, bases: tuple[type, ...]) -> object:
    return object.__new__(_class_with(old, bases))
