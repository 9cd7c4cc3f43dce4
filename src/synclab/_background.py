"""A worker thread that cannot keep the process alive, and a safe way to end such threads."""

import atexit
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import TypeVar

Result = TypeVar("Result")
_SECONDS_AT_CLOSE = 1.0
_SECONDS_AT_EXIT = 5.0
_lingering: list[threading.Thread] = []


class Background:
    """Runs calls one after another in a daemon thread.

    ``ThreadPoolExecutor`` would not do: its threads are joined at exit, where a call that waits for a dead
    peer would hang.
    """

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def submit(self, call: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        self._calls.put(run)
        return future

    def close(self) -> None:
        self._calls.put(None)
        await_daemon_thread(self._thread)

    def _serve(self) -> None:
        while (call := self._calls.get()) is not None:
            call()


def await_daemon_thread(thread: threading.Thread) -> None:
    """Wait briefly for a daemon thread to end, and again at exit if it has not.

    A thread that returns from PyTorch's C++ code while the interpreter shuts down would abort the process.
    """
    thread.join(_SECONDS_AT_CLOSE)
    _lingering[:] = filter(threading.Thread.is_alive, [*_lingering, thread])


# This is registered before the integrations' exit functions, which close threads, and so runs after them.
@atexit.register
def _await_lingering_threads() -> None:
    deadline = time.monotonic() + _SECONDS_AT_EXIT
    for thread in _lingering:
        thread.join(max(0.0, deadline - time.monotonic()))
