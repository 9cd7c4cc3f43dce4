"""One line of the terminal for each run."""

import shutil
import sys
import time

_SECONDS_BETWEEN_LOGGED_LINES = 15


class Progress:
    """Rewrites its line on a terminal, and adds one now and then to a log."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._live = sys.stderr.isatty()
        self._shown = -float("inf")

    def update(self, text: str) -> None:
        if self._live:
            line = f"{self._label}: {text}"[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._shown > _SECONDS_BETWEEN_LOGGED_LINES:
            self._shown = time.monotonic()
            print(f"{self._label}: {text}", file=sys.stderr, flush=True)

    def finish(self, text: str) -> None:
        clear = "\r\x1b[K" if self._live else ""
        print(f"{clear}{self._label}: {text}", file=sys.stderr, flush=True)
