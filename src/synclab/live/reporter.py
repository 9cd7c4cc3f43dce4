"""The thread that sends a rank's reports to the leader, brings the job's status back, and writes it down.

Both travel as notes on the heartbeat's connections. No rank waits for one, and ranks need not be in step.
"""

import json
import logging
import queue
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from synclab.core.algorithm import Replica
from synclab.live.files import StatusFile, this_process
from synclab.live.meter import Meter, Report
from synclab.live.situation import Situation
from synclab.live.status import Status, as_row, from_row
from synclab.live.summary import Summary

SHORTEST_PERIOD = 5.0
"""The seconds between two reports, on links that are fast enough."""
_LONGEST_PERIOD = 300.0
# The longest period on a link of unknown rate, which may be fast and merely idle.
_IDLE_PERIOD = 60.0
# The share of the slowest link that the leader's notes may take.
_LINK_SHARE = 0.005
# The headers of a note's packet and of its acknowledgement.
_HEADER_BYTES = 150
_OVERDUE_PERIODS = 3
_CLOSING_SECONDS = 2.0
_REPORT = "report"
_ANSWER = "answer"
log = logging.getLogger("synclab")


class Reporter:
    """A rank's reporting thread. On the leader it also computes the status, and answers each report.

    The training thread keeps ``situation`` up to date, and reads ``status``.
    """

    def __init__(self, replica: Replica, meter: Meter, summary: Summary, situation: Situation) -> None:
        self.situation = situation
        self.status: Status | None = None
        """The job's latest status. Only the leader and one rank of each other node get one."""
        self._replica = replica
        self._group = replica.group
        self._meter = meter
        self._summary = summary
        self._process = this_process(replica.group.job_rank)
        self._file = StatusFile()
        self._period = SHORTEST_PERIOD
        self._reports: dict[int, tuple[Report, float]] = {}
        """On the leader: each rank's latest report, and when it came."""
        self._unanswered: set[int] = set()
        self._notes: queue.SimpleQueue[tuple[int, Any] | None] = queue.SimpleQueue()
        """The notes that have arrived, each with its sender. None ends the thread."""
        self._has_warned = False
        self._group.on_note = lambda sender, note: self._notes.put((sender, note))
        self._thread = threading.Thread(target=self._run, name="synclab-live", daemon=True)
        self._thread.start()

    def close(self, error: str | None) -> None:
        """End the thread. The status file is removed, or after an ``error`` stays and names it."""
        self._group.on_note = None
        self._process = replace(self._process, error=error)
        self._notes.put(None)
        self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        try:
            self._serve()
        finally:
            if self._process.error is None:
                with suppress(OSError):
                    self._file.remove(self._process, self.status)
            else:
                self._write()
                self._file.release()

    def _serve(self) -> None:
        self._write()
        due = time.monotonic() + self._period
        while True:
            try:
                arrival = self._notes.get(timeout=max(due - time.monotonic(), 0))
                if arrival is None:
                    return
                self._handle_note(*arrival)
            except queue.Empty:
                self._report()
                due = time.monotonic() + self._period

    def _handle_note(self, sender: int, note: Any) -> None:
        # A host with another version of synclab may write its notes otherwise.
        with suppress(ValueError, TypeError):
            kind, *content = note
            if kind == _REPORT:
                self._reports[sender] = from_row(Report, content), time.monotonic()
                self._unanswered.add(sender)
            elif kind == _ANSWER:
                period, row = content
                self._period = float(period)
                if row is not None:
                    self.status = self._summary.latest = Status.of(row)
                    self._write()

    def _report(self) -> None:
        situation = self.situation
        report = self._meter.report(self._group.own_address, situation.spec.every)
        if situation.leader == self._process.rank:
            self._reports[self._process.rank] = report, time.monotonic()
            self._publish_status(situation)
        elif situation.leader is not None:
            self._group.send_note(situation.leader, [_REPORT, *as_row(report)])

    def _publish_status(self, situation: Situation) -> None:
        """On the leader: compute the status, write it down, and answer the ranks that have reported."""
        now = time.monotonic()
        self._reports = {rank: self._reports[rank] for rank in situation.ranks if rank in self._reports}
        reports = {rank: report for rank, (report, _) in self._reports.items()}
        if not reports:
            return
        ages = {rank: now - moment for rank, (_, moment) in self._reports.items()}
        silences = {rank: age for rank, age in ages.items() if age > _OVERDUE_PERIODS * self._period}
        since_step = time.perf_counter() - self._meter.last_step
        status = self.status = self._summary.update(
            situation, reports, silences, self._replica.step, since_step
        )
        self._write()
        row = as_row(status)
        first_ranks = {reports[rank].node: rank for rank in sorted(reports, reverse=True)}
        sent_bytes = (len(first_ranks) - 1) * len(json.dumps(row)) + len(reports) * _HEADER_BYTES
        if status.step_seconds is not None:
            self._period = period_for(sent_bytes, status)
        # Only answers are sent, so nothing piles up for a rank that is frozen.
        for rank in self._unanswered & reports.keys():
            gets_status = rank in first_ranks.values()
            self._group.send_note(rank, [_ANSWER, self._period, row if gets_status else None])
        self._unanswered.clear()

    def _write(self) -> None:
        try:
            self._file.write(self._process, self.status)
        except OSError as error:
            if not self._has_warned:
                log.warning("synclab: `synclab status` will not show this job. %s", error)
            self._has_warned = True


def period_for(sent_bytes: int, status: Status) -> float:
    """The seconds between two reports, at which the leader's ``sent_bytes`` hardly load a link."""
    rates = list(filter(None, (status.rate_between_sites, *(host.rate for host in status.hosts))))
    # A link can carry at least what it does carry.
    traffic = [host.traffic for host in status.hosts if host.traffic]
    if rates:
        period = min(sent_bytes / (_LINK_SHARE * min(rates)), _LONGEST_PERIOD)
    elif traffic:
        period = min(sent_bytes / (_LINK_SHARE * min(traffic)), _IDLE_PERIOD)
    else:
        period = 0.0
    return max(round(period, 1), SHORTEST_PERIOD)
