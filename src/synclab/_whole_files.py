"""Atomic file writes: a file is complete or absent, even if the process dies or the disk fills."""

import errno
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_OPEN_FILES = Path("/proc/self/fd")


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """A path for this process to write to, which becomes ``path`` only once the block has succeeded.

    A ``durable`` file is on the disk before it replaces the old one, and so outlasts a power cut too.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # Nothing of the name is kept, because Lightning looks for checkpoints by parts of their names.
    stem = f".{zlib.crc32(os.fsencode(path.name)):08x}"
    partial = path.with_name(f"{stem}.{os.getpid()}.partial")
    nameless = _nameless_file(path.parent)
    if nameless is None:
        for leftover in path.parent.glob(f"{stem}.*.partial"):
            leftover.unlink(missing_ok=True)
    try:
        written = partial if nameless is None else _OPEN_FILES / str(nameless)
        yield written
        if durable:
            with written.open("ab") as file:
                os.fsync(file.fileno())
        if nameless is not None:
            partial.unlink(missing_ok=True)
            # Given a dir_fd, Python calls linkat, which follows the symbolic link in /proc. link would not.
            os.link(written, partial, src_dir_fd=nameless)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
        if nameless is not None:
            os.close(nameless)


def lack_of_space(error: BaseException | None) -> OSError | None:
    """The full disk or quota behind an error, if there is one. ``torch.save`` hides it under its own."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return error
        error = error.__cause__ or error.__context__
    return None


def _nameless_file(folder: Path) -> int | None:
    """The descriptor of an ``O_TMPFILE``, which vanishes with this process. None on macOS and NFS."""
    with suppress(AttributeError, OSError):
        if _OPEN_FILES.is_dir():
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
