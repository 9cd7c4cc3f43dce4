"""The status files, by which a job's processes tell ``synclab status`` how it stands.

They are JSON, in a folder that only the user can enter. A process holds a POSIX lock on its file. That ends
with the process, and its children do not inherit it, so a file without a lock is that of a dead process.
"""

import json
import os
import secrets
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from synclab.live.status import Status, as_row, from_row

FOLDER_VARIABLE = "SYNCLAB_STATUS_DIR"
_FORMAT = 1
_KEPT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Process:
    """One rank of a job, on this machine."""

    pid: int
    rank: int
    script: str
    folder: str
    """The process's working folder."""
    error: str | None = None
    """The error that ended its training, if it lived to report one."""

    @property
    def program(self) -> tuple[str, str]:
        """What the processes of one job have in common, also across restarts."""
        return self.script, self.folder


@dataclass(frozen=True)
class Entry:
    """The contents of one status file, and whether its process still runs."""

    process: Process
    status: Status | None
    """None until the leader has sent a status, which it does to one rank of each node."""
    is_alive: bool
    age: float
    """The seconds since the file was written."""


def status_folder() -> Path:
    """This user's folder of status files. Raises OSError if another user could read or change it."""
    if not hasattr(os, "getuid"):
        raise OSError("Status files need Linux or macOS.")
    # Not TMPDIR, which differs between a batch job and a login to its node.
    folder = Path(os.environ.get(FOLDER_VARIABLE) or f"/tmp/synclab-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or not _is_private(found):
        raise PermissionError(
            f"{folder} is not a folder that only you can use. Remove it, or set {FOLDER_VARIABLE} to a new "
            "folder, both for the job and for synclab status."
        )
    return folder


class StatusFile:
    """This process's status file. One thread at a time uses it."""

    def __init__(self) -> None:
        self._name = f"{os.getpid()}-{secrets.token_hex(4)}"
        self._path: Path | None = None
        self._descriptor: int | None = None

    def write(self, process: Process, status: Status | None) -> None:
        """Replace the file atomically with one that is locked already."""
        folder = status_folder()
        if self._path is None:
            _remove_dead_files(folder, lambda entry: entry.age > _KEPT_SECONDS)
        partial = folder / f"{self._name}.partial"
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            os.lockf(descriptor, os.F_TLOCK, 0)
            # Keep the descriptor open, since closing it would release the lock.
            with os.fdopen(descriptor, "w", encoding="ascii", closefd=False) as file:
                json.dump([_FORMAT, as_row(process), None if status is None else as_row(status)], file)
            self._path = partial.replace(folder / f"{self._name}.status")
        except OSError:
            os.close(descriptor)
            partial.unlink(missing_ok=True)
            raise
        self.release()
        self._descriptor = descriptor

    def release(self) -> None:
        """Release the lock and leave the file, which then shows a process that has stopped."""
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None

    def remove(self, process: Process, status: Status | None) -> None:
        """Remove the file of a process that has finished, and those of the ranks that its job has lost."""

        def is_lost_rank(entry: Entry) -> bool:
            if entry.status is not None:
                return status is not None and entry.status.job == status.job
            # Without a status it may be another run of the same script, whose error must not be lost.
            return entry.process.program == process.program and entry.process.error is None

        if self._path is not None:
            self._path.unlink(missing_ok=True)
            _remove_dead_files(self._path.parent, is_lost_rank)
        self.release()


def this_process(rank: int) -> Process:
    """Describe this process. The script's arguments are left out, since they may hold a secret."""
    folder = ""
    with suppress(OSError):
        folder = str(Path.cwd())
    return Process(os.getpid(), rank, sys.argv[0] if sys.argv else "", folder)


def read_entries() -> tuple[list[Entry], list[Path]]:
    """The entries of this user's processes on this machine, newest first, and the unreadable files."""
    folder = status_folder()
    entries = []
    unreadable = []
    for path in folder.glob("*.status"):
        try:
            entry = _read(path)
        except FileNotFoundError:
            # Its job has just finished.
            continue
        except (OSError, ValueError, TypeError):
            unreadable.append(path)
            continue
        if entry.is_alive or entry.age < _KEPT_SECONDS:
            entries.append(entry)
    return sorted(entries, key=lambda entry: entry.age), unreadable


def _read(path: Path) -> Entry:
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        is_alive = _is_locked(file.fileno())
        found = os.fstat(file.fileno())
        if not stat.S_ISREG(found.st_mode) or not _is_private(found):
            raise PermissionError(path)
        if not is_alive and found.st_nlink == 0:
            # Its process has replaced it meanwhile.
            return _read(path)
        version, process, status = json.load(file)
    if version != _FORMAT:
        raise ValueError(version)
    age = max(time.time() - found.st_mtime, 0.0)
    return Entry(from_row(Process, process), None if status is None else Status.of(status), is_alive, age)


def _is_locked(descriptor: int) -> bool:
    try:
        os.lockf(descriptor, os.F_TEST, 0)
    except (BlockingIOError, PermissionError):
        return True
    return False


def _is_private(found: os.stat_result) -> bool:
    return found.st_uid == os.getuid() and not found.st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def _remove_dead_files(folder: Path, is_obsolete: Callable[[Entry], bool]) -> None:
    for path in folder.glob("*.status"):
        # To read a file of its own would release this process's lock on it.
        if path.name.startswith(f"{os.getpid()}-"):
            continue
        with suppress(OSError, ValueError, TypeError):
            entry = _read(path)
            if not entry.is_alive and is_obsolete(entry):
                path.unlink()
