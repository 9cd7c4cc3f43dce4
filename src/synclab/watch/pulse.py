"""What a rank tells of its training thread."""

import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import PurePath
from typing import NamedTuple

from synclab._upstream import current_frame

_LONGEST_WRITE_SECONDS = 1800.0
_PLUMBING = {"threading", "queue", "socket", "selectors", "contextlib", "concurrent"}
# A thread that stands in one of these is in a collective, or in a backward pass that ends with one.
_COLLECTIVE = (
    "torch.distributed.",
    "torch.nn.parallel.",
    "torch.autograd.",
    "torch.futures.",
    "synclab.balance.",
    "synclab.codecs.",
    "synclab.lab.cluster.meter.",
    "synclab.routes.",
    "synclab.server.",
    "synclab.strategies.",
    "synclab.watch.",
)


class State(IntEnum):
    MOVING = 0
    WAITING = 1
    """For other ranks."""
    BUSY = 2
    """In code of its own, and in the same batch or hook as at the last reading."""


class Reading(NamedTuple):
    state: State
    place: int
    """Rises through training, alike on all ranks."""


class Pulse:
    """The thread that makes it adds to ``ticks`` as it goes. Another thread reads it."""

    def __init__(self) -> None:
        self.ticks = self.place = 0
        self.thread = threading.get_ident()
        self._ticks_read = -1
        self._write_began: float | None = None

    @property
    def is_writing(self) -> bool:
        began = self._write_began
        return began is not None and time.monotonic() - began < _LONGEST_WRITE_SECONDS

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Writing a checkpoint counts as moving."""
        self._write_began = time.monotonic()
        try:
            yield
        finally:
            self._write_began = None
            self.ticks += 1

    def read(self) -> Reading:
        before, self._ticks_read = self._ticks_read, self.ticks
        if before != self._ticks_read or self.is_writing:
            return Reading(State.MOVING, self.place)
        waits = f"{self._innermost()[0]}.".startswith(_COLLECTIVE)
        return Reading(State.WAITING if waits else State.BUSY, self.place)

    def whereabouts(self) -> str:
        return self._innermost()[1]

    def _innermost(self) -> tuple[str, str]:
        """The module in which the thread stands, and the place in words."""
        start = current_frame(self.thread)
        for frame, line in traceback.walk_stack(start) if start is not None else ():
            module, code = str(frame.f_globals.get("__name__")), frame.f_code
            if module.partition(".")[0] not in _PLUMBING:
                return module, f"{code.co_name} ({PurePath(code.co_filename).name}:{line})"
        return "", "an unknown place"
