"""What a rank tells of its training thread."""

import re
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import PurePath
from typing import NamedTuple

from synclab._upstream import current_frame

_LONGEST_WRITE_SECONDS = 1800.0
# A step that takes this many times the longest so far, and longer than the patience, has stalled.
_STALLED = 10
_PLUMBING = {"threading", "queue", "socket", "selectors", "contextlib", "concurrent"}
# A thread that stands in one of these is in a collective, or in a backward pass that ends with one.
_COLLECTIVE = ("torch.distributed.", "torch.nn.parallel.", "torch.autograd.", "torch.futures.")
# So is one in synclab, apart from where that holds a model's own code.
_OURS = re.compile(r"synclab\.(?!kernels|testing|lab\.(?!cluster\.meter))")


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


class Progress:
    """The thread that makes it adds to ``ticks`` as it goes. Another thread reads it."""

    def __init__(self) -> None:
        self.ticks = self.place = self.buckets = 0
        self.collectives: Callable[[], int] = int
        """The count of those that were queued on a GPU. The host runs ahead of them."""
        self.thread = threading.get_ident()
        self._ticks_read = -1
        self._write_began: float | None = None
        self._in_step = self._has_stepped = False
        self._still = self._longest_step = 0
        self.fetch_began: float | None = None
        """While the thread waits for its loader's next training batch: since when."""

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

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """Around a rank's own steps, where others do not wait for it."""
        self._in_step = True
        yield
        self._in_step = False
        self._has_stepped = True

    def read(self) -> Reading:
        """Call once in each beat."""
        before = self._ticks_read
        self._ticks_read = self.ticks
        moved = before != self._ticks_read or self.is_writing
        module = "" if moved else f"{self._innermost()[0]}."
        waits = _OURS.match(module) or module.startswith(_COLLECTIVE)
        if moved or not self._in_step or module.startswith("synclab.server."):
            self._longest_step = max(self._longest_step, self._still)
            self._still = 0
        else:
            self._still += 1
        place = self.place + self.buckets + self.collectives()
        return Reading(State.MOVING if moved else State.WAITING if waits else State.BUSY, place)

    def has_stalled(self, patience: int) -> bool:
        """In beats. The first step may compile, and has nothing to be compared with."""
        return self._has_stepped and self._still > max(patience, _STALLED * self._longest_step)

    def whereabouts(self) -> str:
        return self._innermost()[1]

    def _innermost(self) -> tuple[str, str]:
        """The module in which the thread stands, and the place in words."""
        start = current_frame(self.thread)
        for frame, line in traceback.walk_stack(start) if start is not None else ():
            module = str(frame.f_globals.get("__name__"))
            code = frame.f_code
            if module.partition(".")[0] not in _PLUMBING:
                return module, f"{code.co_name} ({PurePath(code.co_filename).name}:{line})"
        return "", "an unknown place"
