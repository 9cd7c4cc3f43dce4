"""``synclab status``: shows the user's jobs on this machine, from the status files that they write."""

import argparse
import socket
import sys

from synclab.lab.commands import Commands
from synclab.lab.errors import UsageError
from synclab.lab.plain_tables import aligned
from synclab.live.files import Entry, read_entries
from synclab.live.wording import conclusions, duration, printable, table

# A job has stalled after this long without a step, and this many of its usual steps.
_STALLED_SECONDS = 30.0
_STALLED_STEPS = 10
_MOST_STOPPED_JOBS = 3

Job = list[Entry]
"""A job's processes on this machine. The first has the newest status, if any has one."""


def add_to(commands: Commands) -> None:
    status = commands.add_parser(
        "status",
        help="show how your jobs on this machine stand",
        description="Shows each host of your running jobs. The exit status is 1 if none is running.",
    )
    status.set_defaults(command=_status, extra=None, words=[])


def _status(_arguments: argparse.Namespace, words: list[str]) -> int:
    if words:
        raise UsageError("synclab status takes no arguments. It shows all your jobs on this machine.")
    try:
        entries, unreadable = read_entries()
    except OSError as error:
        raise UsageError(printable(str(error))) from None
    running = _jobs([entry for entry in entries if entry.is_alive])
    # A job that was started again, or whose other processes go on, has not died.
    going_on = {job[0].process.program for job in running}
    dead = [entry for entry in entries if not entry.is_alive]
    stopped = _jobs([entry for entry in dead if entry.process.program not in going_on])
    paragraphs = [_about_running(job) for job in running]
    if not running:
        paragraphs.append([f"No synclab job of yours is running on {socket.gethostname()}."])
    for place, job in enumerate(stopped[:_MOST_STOPPED_JOBS]):
        paragraphs.append(_about_stopped(job, in_full=place == 0 and not running))
    for path in unreadable:
        paragraphs.append([f"{path} is damaged, or is from another version of synclab."])
    text = "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs)
    encoding = sys.stdout.encoding or "ascii"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 0 if running else 1


def _jobs(entries: list[Entry]) -> list[Job]:
    """Group entries, given newest first, into jobs. One without a status joins a job of the same script."""
    jobs: dict[object, Job] = {}
    for entry in entries:
        if entry.status is not None:
            jobs.setdefault(entry.status.job, []).append(entry)
    for entry in entries:
        if entry.status is None:
            program = entry.process.program
            same = (key for key, job in jobs.items() if job[0].process.program == program)
            jobs.setdefault(next(same, program), []).append(entry)
    return sorted(jobs.values(), key=lambda job: min(entry.age for entry in job))


def _title(entry: Entry) -> str:
    process = entry.process
    return f"{process.script} in {process.folder} (rank {process.rank} is process {process.pid})"


def _about_running(job: Job) -> list[str]:
    lowest = min((entry for entry in job if entry.status is not None), key=_rank_of, default=None)
    if lowest is None:
        return [f"{_title(min(job, key=_rank_of))} is starting. Its first figures take some seconds."]
    return [f"{_title(lowest)} is running.", *_figures(job[0])]


def _about_stopped(job: Job, *, in_full: bool) -> list[str]:
    last = min(job, key=lambda entry: entry.age)
    # The cause is a process that was killed, or else the first to fail. The others' errors follow from it.
    cause = max(job, key=lambda entry: (entry.process.error is None, entry.age))
    if cause.process.error is None:
        lines = [f"{_title(cause)} was killed or has crashed. Its last report is {duration(last.age)} old."]
    else:
        lines = [f"{_title(cause)} stopped {duration(last.age)} ago, with {cause.process.error}"]
    return lines + _figures(job[0]) if in_full else lines


def _rank_of(entry: Entry) -> int:
    return entry.process.rank


def _figures(entry: Entry) -> list[str]:
    if (status := entry.status) is None:
        return []
    pace = "" if status.step_seconds is None else f", {duration(status.step_seconds)} a step"
    lines = [f"{status.method}: step {status.step:,}{pace}, as of {duration(entry.age)} ago."]
    if status.seconds_since_step > max(_STALLED_SECONDS, _STALLED_STEPS * (status.step_seconds or 0)):
        lines.append(f"No step has ended for {duration(status.seconds_since_step)}.")
    return [f"  {line}" for line in (*lines, *aligned(table(status)), *conclusions(status))]
