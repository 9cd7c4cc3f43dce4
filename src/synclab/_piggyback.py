"""Sends an extra value along with a gather that happens anyway, which saves a round trip."""

from collections.abc import Callable
from typing import Any


class Piggyback:
    """Wraps a ``gather`` function.

    After a call, ``extras`` holds the ``extra`` of each rank that took part.
    """

    def __init__(self, gather: Callable[[Any], list[Any]], extra: Any) -> None:
        self._gather = gather
        self._extra = extra
        self.extras = [extra]

    def __call__(self, value: Any) -> list[Any]:
        pairs = self._gather((value, self._extra))
        self.extras = [pair[1] for pair in pairs if pair is not None]
        return [None if pair is None else pair[0] for pair in pairs]
