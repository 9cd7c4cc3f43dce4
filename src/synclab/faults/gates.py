"""Lets all ranks of a fixed job stop at the same step after a signal, with no collective in each step.

A *gate* is a place in the loop at which training can stop. All ranks pass the same gates, though not at the
same time. When any rank gets a signal, rank 0's monitor asks every rank for its next gate, and tells all to
stop at the furthest of those.
"""

import threading
from enum import IntFlag

NEVER = 2**62
"""A gate that no rank reaches: the answer when the ranks cannot stop together."""


class StopRequest(IntFlag):
    """What a signal asks for: to stop, or to have the scheduler requeue the job. Zero is neither."""

    STOP = 1
    REQUEUE = 2


class Gates:
    """Counts one rank's gates, between its training thread and its monitor thread.

    A rank that has been asked for its next gate, or has had a signal, passes no gate until it knows the
    answer. Otherwise it could run past the gate that is chosen.
    """

    def __init__(self) -> None:
        self.requested = StopRequest(0)
        """What this rank's own signals have asked for. Signal handlers set it, without the lock."""
        self._changed = threading.Condition()
        self._passed = 0
        self._asked = False
        self._target: int | None = None
        self._agreed = StopRequest(0)

    def arrive(self) -> StopRequest:
        """Pass a gate, on the training thread. Returns what all ranks have agreed to do here, if anything."""
        with self._changed:
            if self._asked or self.requested:
                self._changed.wait_for(lambda: self._target is not None)
            self._passed += 1
            due = self._target is not None and self._passed >= self._target
            return self._agreed if due else StopRequest(0)

    def ask(self) -> int:
        """Return the number of this rank's next gate, and hold it there until ``answer`` is called."""
        with self._changed:
            self._asked = True
            return self._passed + 1

    def answer(self, target: int, request: int) -> None:
        """Have this rank act on ``request`` at gate number ``target``. Only the first answer counts."""
        with self._changed:
            if self._target is None:
                self._target = target
                self._agreed = StopRequest(request)
            self._changed.notify_all()
