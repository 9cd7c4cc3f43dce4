"""The training thread's part of the live view: it counts steps, prints the line, and logs the metrics."""

import os
import secrets
import sys
import time
from contextlib import suppress

from synclab._checks import require
from synclab.codecs import Layout
from synclab.core.algorithm import Algorithm
from synclab.core.records import Records, Watcher
from synclab.core.synchroniser import Synchroniser
from synclab.live import wording
from synclab.live.meter import Meter
from synclab.live.reporter import Reporter
from synclab.live.situation import situation_of
from synclab.live.status import Status
from synclab.live.summary import Summary
from synclab.planner.probe import value_bytes_of

VARIABLE = "SYNCLAB_LIVE"
LOG_SECONDS = 30.0
"""The seconds between two sets of logged metrics."""
_SITUATION_SECONDS = 0.1
# After the first line, the pauses grow by this factor, from the shortest to the longest.
_PAUSE_GROWTH = 3
_SHORTEST_PAUSE = 300.0
_LONGEST_PAUSE = 3600.0


def watch(sync: Synchroniser) -> None:
    """Give a training the live view, unless the user has turned it off. The ranks need not agree on that."""
    mode = os.environ.get(VARIABLE) or "on"
    require(mode in ("on", "quiet", "off"), VARIABLE, mode, "'on', 'quiet' or 'off'")
    if mode != "off":
        sync.watcher = LiveView(sync.algorithm, sync.records, prints=mode == "on")


class LiveView(Watcher):
    """Hears of each step from the synchroniser, and shows the job's status.

    It only reads what the reporter's thread has found, and so never waits.
    """

    def __init__(self, algorithm: Algorithm, records: Records, *, prints: bool) -> None:
        self._algorithm = algorithm
        self._replica = algorithm.replica
        self._records = records
        self._prints = prints
        self._reporter: Reporter | None = None
        self._status: Status | None = None
        """The latest status that has a step time."""
        self._next_situation = 0.0
        self._next_log = 0.0
        self._last_line: float | None = None
        self._pause = _SHORTEST_PAUSE
        self._named: list[int | None] = []
        """What the last printed line named: the slow host, and each host's site."""

    def metrics(self) -> dict[str, float]:
        return {} if self._status is None else self._status.metrics()

    def start(self) -> None:
        replica = self._replica
        if self._reporter is None:
            self._meter = Meter(replica.shares, replica.group.node)
            start = Status(secrets.token_hex(4), "", replica.step, 0.0)
            summary = Summary(start, Layout.of(replica.parameters()), value_bytes_of(replica))
            self._reporter = Reporter(replica, self._meter, summary, situation_of(self._algorithm))
        self._meter.restart()

    def after_step(self) -> None:
        if (reporter := self._reporter) is None:
            return
        self._meter.count_step()
        now = time.monotonic()
        if now < self._next_situation:
            return
        self._next_situation = now + _SITUATION_SECONDS
        before = reporter.situation
        situation = reporter.situation = situation_of(self._algorithm)
        if (situation.method, situation.ranks) != (before.method, before.ranks):
            self._meter.restart()
        status = reporter.status
        if status is None or status is self._status or status.step_seconds is None:
            return
        self._status = status
        if not self._replica.group.is_leader:
            return
        # A very slow worker may have yet to end its first batch. A dedicated server has none.
        untimed = sum(host.speed is None for host in status.hosts)
        if self._prints and len(status.hosts) > 1 and untimed <= int(situation.spec.dedicated):
            self._print_if_due(status, now)
        if now >= self._next_log:
            self._next_log = now + LOG_SECONDS
            self._records.log(status.metrics(), self._replica.step)

    def close(self, *, finished: bool) -> None:
        reporter = self._reporter
        self._reporter = None
        if reporter is not None:
            reporter.close(None if finished else _current_error())

    def _print_if_due(self, status: Status, now: float) -> None:
        """Print the first line at once and later ones ever more rarely, but sooner for a new bottleneck."""
        slow_host = status.slow_host
        named = [None if slow_host is None else slow_host.number, *(host.site for host in status.hosts)]
        if self._last_line is not None:
            pause = self._pause if named == self._named else _SHORTEST_PAUSE
            if now - self._last_line < pause:
                return
            self._pause = min(_PAUSE_GROWTH * self._pause, _LONGEST_PAUSE)
        self._last_line = now
        self._named = named
        # The terminal may be gone, or may not take a host's name.
        with suppress(OSError, ValueError):
            self._replica.say(wording.line(status))


def _current_error() -> str | None:
    """One line on the error that is ending the training, or None. It works in an exit handler too."""
    error = sys.exception() or getattr(sys, "last_value", None)
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return None
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line:.500}".removesuffix(": ")
