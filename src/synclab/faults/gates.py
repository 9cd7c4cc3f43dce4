"""Places at which training can stop. All ranks pass the same ones, though not at the same time."""

import threading
from enum import IntFlag

NEVER = 2**62


class StopRequest(IntFlag):
    STOP = 1
    REQUEUE = 2


class Gates:
    """Ranks stop at the first gate that none had passed when it was asked.

    So that this stays true, a rank that has been asked passes no gate until it knows the answer.
    """

    def __init__(self) -> None:
        self.requested = StopRequest(0)
        """Set without the lock, by signal handlers."""
        self._changed = threading.Condition()
        self._passed = 0
        self._asked = False
        self._target: int | None = None
        self._agreed = StopRequest(0)

    def arrive(self) -> StopRequest:
        """On the training thread: what all ranks do here, if anything."""
        with self._changed:
            if self._asked or self.requested:
                self._changed.wait_for(lambda: self._target is not None)
            self._passed += 1
            due = self._target is not None and self._passed >= self._target
            return self._agreed if due else StopRequest(0)

    def ask(self) -> int:
        """The next gate."""
        with self._changed:
            self._asked = True
            return self._passed + 1

    def answer(self, target: int, request: int) -> None:
        with self._changed:
            if self._target is None:
                self._target = target
                self._agreed = StopRequest(request)
            self._changed.notify_all()
