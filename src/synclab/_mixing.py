"""Adds one of synclab's classes to the bases of an existing object, such as the user's trainer or model."""

from functools import cache
from typing import Any


def mix_in(instance: Any, *bases: type) -> None:
    """Give the instance a class of the same name with these ``bases``, which include its old class."""
    instance.__class__ = _class_with(instance.__class__, bases)


@cache
def _class_with(old: type, bases: tuple[type, ...]) -> type:
    def reduce(instance: object, _protocol: int) -> tuple[object, ...]:
        """Pickle cannot import this class by name, so it is rebuilt from its bases."""
        return _blank, (old, bases), instance.__getstate__()

    names = {"__module__": old.__module__, "__qualname__": old.__qualname__, "__doc__": old.__doc__}
    return type(old.__name__, bases, names | {"__reduce_ex__": reduce})


def _blank(old: type, bases: tuple[type, ...]) -> object:
    """An uninitialised instance of the mixed class. Stored pickles refer to this function by its name."""
    return object.__new__(_class_with(old, bases))
