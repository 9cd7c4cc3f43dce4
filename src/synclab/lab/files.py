"""The laboratory's file helpers: the shipped files' place, atomic writes, a full disk, and locks."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from synclab import _whole_files
from synclab.lab.errors import UsageError

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the workflow inside the package; a checkout has it at the root.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]
# Snakemake and MLflow write small files too, and have no clear words for a full disk.
_LEAST_SPACE = 2**20


class DiskFull(UsageError):
    """The disk has no space left. That is no fault of a run, so it is never recorded as its result."""

    _WORDS = "has no space left"

    @classmethod
    def shows_in(cls, text: str) -> bool:
        """Whether an error that has passed between processes as text says that a disk is full."""
        system_words = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full"
        return any(words in text for words in (cls._WORDS, *system_words))

    @classmethod
    def at(cls, path: Path) -> "DiskFull":
        """The error for the disk that holds ``path``."""
        return cls(
            f"The disk that holds {path.absolute()} {cls._WORDS}. Free some, and run the same command again: "
            "finished runs are kept."
        )


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """A path to write to, which becomes ``path`` only once the block has succeeded."""
    with explaining_full_disk(path), _whole_files.replacing(path, durable=durable) as partial:
        try:
            yield partial
        except RuntimeError:
            # torch.save does not say why a write failed, and the space is about to be free again.
            require_space(path)
            raise


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with replacing(path, durable=True) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    """Turn the block's errors for lack of space into ``DiskFull``."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        if _whole_files.lack_of_space(error) is None:
            raise
        raise DiskFull.at(path) from None


def require_space(path: Path) -> None:
    """Raise ``DiskFull`` if the disk of ``path``, which need not exist yet, is all but full."""
    existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    disk = os.statvfs(existing)
    # Root may use the reserved blocks. Some network file systems report no sizes at all.
    blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
    lacks_bytes = disk.f_blocks > 0 and blocks * disk.f_frsize < _LEAST_SPACE
    lacks_inodes = disk.f_files > 0 and disk.f_ffree == 0
    if lacks_bytes or lacks_inodes:
        raise DiskFull.at(path)


@contextmanager
def exclusively(path: Path, waiting_for: str | None = None) -> Iterator[None]:
    """Hold a file lock, which ends with the process. A wait for it is announced, given ``waiting_for``."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if waiting_for:
            print(f"Waiting for {waiting_for} to end.", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def machine_to_ourselves() -> AbstractContextManager[None]:
    """The lock that keeps one user's timed runs from overlapping, whichever command started them."""
    lock = Path(tempfile.gettempdir(), f"synclab-{os.getuid()}.lock")
    return exclusively(lock, waiting_for="another timed run on this machine")
