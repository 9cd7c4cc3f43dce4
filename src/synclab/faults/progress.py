"""Observes a rank's training thread, so that heartbeats can say whether it moves, waits or is stuck.

The training thread only raises a few counters. If they have not changed between two heartbeats, the heartbeat
thread looks at that thread's stack to tell waiting for other ranks from being busy in its own code.
"""

import re
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import PurePath
from types import FrameType
from typing import NamedTuple

from synclab._upstream import current_frame

LONGEST_WRITE_SECONDS = 1800.0
# A step that takes this many times the longest so far, and longer than the patience, has stalled.
_STALL_FACTOR = 10
# Frames of these modules say nothing about what a thread is doing, and are skipped.
_PLUMBING = {"threading", "queue", "socket", "selectors", "contextlib", "concurrent"}
# A thread that stands in one of these is in a collective, or in a backward pass that ends with one.
_COLLECTIVE = ("torch.distributed.", "torch.nn.parallel.", "torch.autograd.", "torch.futures.")
# A thread in synclab's code waits for other ranks too, except in the packages that hold a model's own code.
_OURS = re.compile(r"synclab\.(?!kernels|testing|lab\.(?!cluster\.meter))")


class State(IntEnum):
    """What a training thread was doing at a heartbeat."""

    MOVING = 0
    """It has made progress since the last reading."""
    WAITING = 1
    """It is waiting for other ranks."""
    BUSY = 2
    """It is in code of its own, and in the same batch or hook as at the last reading."""


class Reading(NamedTuple):
    """A rank's state at one heartbeat, and how far it has come."""

    state: State
    place: int
    """A counter that rises through training in the same way on all ranks."""


def _no_collectives() -> int:
    """Not a lambda, since a Trainer that holds it must stay picklable."""
    return 0


class Progress:
    """Counters that the training thread raises and the heartbeat thread reads. Create it on the former."""

    def __init__(self) -> None:
        self.ticks = 0
        """Raised at any sign of progress."""
        self.place = 0
        """How far the training loop has come, in a count that is the same on all ranks."""
        self.batches = 0
        """Raised for each training batch that this rank begins."""
        self.buckets = 0
        """Raised for each bucket of gradients."""
        self.collectives: Callable[[], int] = _no_collectives
        """Returns how many collectives have been queued on the GPU. The host runs ahead of them."""
        self.thread = threading.get_ident()
        self._ticks_read = -1
        self._write_began: float | None = None
        self._in_step = False
        self._has_stepped = False
        self._still = 0
        """For how many beats the current step has shown no progress."""
        self._longest_step = 0
        """The highest that ``_still`` has been in an earlier step."""
        self.fetch_began: float | None = None
        """When the thread began to wait for its loader's next training batch. None if it is not waiting."""

    @property
    def is_writing(self) -> bool:
        """Whether a checkpoint is being written, and has not yet taken implausibly long."""
        began = self._write_began
        return began is not None and time.monotonic() - began < LONGEST_WRITE_SECONDS

    @property
    def is_in_torch_save(self) -> bool:
        """Whether the training thread is inside ``torch.save``, whose file an exit would cut short."""
        return any(
            (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("torch.serialization", "save")
            for frame, _ in self._stack()
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A context for writing a checkpoint, during which the rank counts as moving."""
        self._write_began = time.monotonic()
        try:
            yield
        finally:
            self._write_began = None
            self.ticks += 1

    @contextmanager
    def stepping(self, *, is_first: bool = False) -> Iterator[None]:
        """A context for a step that no other rank waits for, which ``has_stalled`` then watches."""
        self._has_stepped &= not is_first
        self._in_step = True
        yield
        self._in_step = False
        self._has_stepped = True

    def leave_step(self) -> None:
        """Stop watching the step, since the loop has broken out of it and left ``stepping`` suspended."""
        self._in_step = False

    def read(self) -> Reading:
        """The training thread's state since the last call. Call it once in each beat."""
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
        if moved:
            return Reading(State.MOVING, place)
        return Reading(State.WAITING if waits else State.BUSY, place)

    def has_stalled(self, least_beats: int) -> bool:
        """Whether the current step has lasted over ``least_beats``, and far longer than any before.

        The first step never stalls: it may compile, and has nothing to be compared with.
        """
        return self._has_stepped and self._still > max(least_beats, _STALL_FACTOR * self._longest_step)

    def whereabouts(self) -> str:
        """The function, file and line in which the training thread stands, for an error message."""
        return self._innermost()[1]

    def _stack(self) -> Iterator[tuple[FrameType, int]]:
        """The training thread's frames with their line numbers, the innermost first."""
        start = current_frame(self.thread)
        return iter(()) if start is None else traceback.walk_stack(start)

    def _innermost(self) -> tuple[str, str]:
        """The module in which the thread stands, and the place in words."""
        for frame, line in self._stack():
            module = str(frame.f_globals.get("__name__"))
            code = frame.f_code
            if module.partition(".")[0] not in _PLUMBING:
                return module, f"{code.co_name} ({PurePath(code.co_filename).name}:{line})"
        return "", "an unknown place"
