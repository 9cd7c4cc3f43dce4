"""Stops a rank's training from the monitor thread: by an exception if possible, or else by exiting."""

import atexit
import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOST_RANK_STATUS = 75
"""The exit status after a lost rank. It is EX_TEMPFAIL, which says that the job may be started again."""
# SIGURG is ignored by default, so one that comes late does no harm, and no launcher or scheduler uses it.
# Windows has no such signal, and there a lost rank always makes the others exit.
_SIGNAL = getattr(signal, "SIGURG", 0)
_EXIT_SECONDS = 5
_ABORT_SECONDS = 15


class RankLost(RuntimeError):
    """Training cannot go on, for a cause that the message names."""


class Halt:
    """Interrupts or ends the training thread. Create it on that thread, since it sets a signal handler."""

    _pending: Callable[[], str | None] | None = None

    def __init__(self, kill_others: Callable[[], None]) -> None:
        """``kill_others`` ends the ranks that this process started, since a frozen one cannot end itself."""
        self.kill_others = kill_others
        self._can_raise = bool(_SIGNAL) and threading.current_thread() is threading.main_thread()
        if self._can_raise:
            signal.signal(_SIGNAL, Halt._raise)

    def interrupt(self, message: Callable[[], str | None]) -> None:
        """Raise ``RankLost(message())`` in the training thread when it next runs Python code.

        Nothing is raised if ``message`` then returns None, or if training is not on the main thread.
        """
        if self._can_raise:
            Halt._pending = message
            signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)

    def exit(self) -> None:
        """End this process and its children at once, for a training thread that is stuck in a collective."""
        for loader_worker in multiprocessing.active_children():
            loader_worker.kill()
        self.kill_others()
        os._exit(LOST_RANK_STATUS)

    @staticmethod
    def limit_shutdown() -> None:
        """Give the interpreter's shutdown only a few seconds.

        At exit a process group waits for its unfinished work, which a frozen peer never completes.
        """
        atexit.unregister(_start_exit_timer)
        atexit.register(_start_exit_timer)

    @staticmethod
    @contextmanager
    def unless_it_hangs() -> Iterator[None]:
        """A context that ends the process if its block does not finish within a few seconds."""
        _start_exit_timer(_ABORT_SECONDS)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()

    @staticmethod
    def _raise(_signum: int, _frame: object) -> None:
        message = Halt._pending
        Halt._pending = None
        if message is not None and (text := message()) is not None:
            raise RankLost(text)


def kill_children_of(pid: int) -> None:
    """Kill the direct children of a process. It does nothing where there is no Linux ``/proc``."""
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)


def say(text: str) -> None:
    """Write a line straight to standard error, since a stuck thread may hold the lock of ``sys.stderr``."""
    with suppress(OSError):
        os.write(2, f"synclab: {text}\n".encode(sys.getfilesystemencoding(), "replace"))


def _start_exit_timer(seconds: float = _EXIT_SECONDS) -> None:
    # Unlike a Python thread, this timer runs on while the interpreter shuts down.
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
