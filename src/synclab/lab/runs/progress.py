"""One line of the terminal for each run, with its place in the study."""

import shutil
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

_SECONDS_BETWEEN_LOGGED_LINES = 15


@dataclass(frozen=True)
class Heading:
    """A run's label with its number and the study's time left, which ``str`` works out anew each time."""

    label: str
    number: int
    total: int
    began: float
    mean_seconds: float | None
    """The mean time of the runs before this one."""

    def __str__(self) -> str:
        left = "time left not known yet"
        if self.mean_seconds is not None:
            spent = time.time() - self.began
            # A run that takes longer than the mean is taken to be four fifths done.
            rest_of_run = max(self.mean_seconds - spent, spent / 4)
            seconds = rest_of_run + (self.total - self.number) * self.mean_seconds
            left = f"about {_duration(seconds)} left"
        return f"run {self.number} of {self.total}, {left}. {self.label}"


class Countdown:
    """Counts the runs that one command trains. ``due`` lists them, and may change as tuning chooses."""

    def __init__(self, due: Callable[[], Iterable[str]]) -> None:
        self._due = due
        self._began: float | None = None
        self._counted: set[str] = set()

    def begin(self, run: str, label: str) -> Heading:
        """The heading of a run's last or only job, which counts the run."""
        heading = self.heading(run, label)
        self._counted.add(run)
        return heading

    def heading(self, run: str, label: str) -> Heading:
        """The heading of a job that works towards the next run to end."""
        now = time.time()
        if self._began is None:
            self._began = now
        done = len(self._counted)
        total = len(self._counted.union([run], self._due()))
        mean_seconds = (now - self._began) / done if done else None
        return Heading(label, done + 1, total, now, mean_seconds)


def _duration(seconds: float) -> str:
    if seconds < 57.5:
        return f"{max(5, 5 * round(seconds / 5))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


class Progress:
    """Shows how one run stands. On a terminal it rewrites one line, and to a log it adds one now and then."""

    def __init__(self, label: str | Heading) -> None:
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
