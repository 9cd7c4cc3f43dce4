"""Hashes of the code and the data behind a run, and which of them have changed since."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

import synclab
from synclab._source import source_hash

_SYNCLAB = Path(synclab.__file__).resolve().parent
_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
# Every run hashes anew, so more than this would hold each of them up.
_MOST_BYTES = 2**30
_MOST_FILES = 100_000
# The command itself, in a process and in its forks.
_SCRIPTS = ("__main__", "__mp_main__")
DATA = "sha256.data."
"""In a result's ``environment``, the prefix of the keys for the hashes of its data files."""
SOURCE = "sha256.synclab"
"""In a result's ``environment``, the key for the hash of synclab's source."""


@cache
def of_synclab() -> str:
    """SHA-256 of synclab's source files at the first call. A later edit does not reach imported code."""
    return source_hash()


def is_own(file: Path) -> bool:
    """Whether this is the user's code, and not that of Python, of synclab or of an installed package."""
    if {"site-packages", "dist-packages"} & set(file.parts) or not file.is_file():
        return False
    return not any(map(file.resolve().is_relative_to, (_SYNCLAB, _STANDARD)))


def of_own_code() -> dict[str, str]:
    """SHA-256 of each of the user's modules that this process has imported, by its path."""
    here = Path.cwd()
    hashes = {}
    for name, module in list(sys.modules.items()):
        # Through its dictionary, since getattr makes a lazy module import what it stands for.
        location = getattr(module, "__dict__", {}).get("__file__")
        if name in _SCRIPTS or not isinstance(location, str):
            continue
        file = Path(location)
        if is_own(file):
            shown = file.relative_to(here) if file.is_relative_to(here) else file
            hashes[str(shown)] = _of_file(file)
    return hashes


def of_data(name: str) -> str | None:
    """SHA-256 of a file or folder, or None if ``name`` is neither, as most arguments of a data module are."""
    with suppress(OSError, ValueError, RuntimeError):
        path = Path(name).expanduser()
        if path.is_file() and path.stat().st_size <= _MOST_BYTES:
            return _of_file(path)
        # A folder that holds the results would differ from run to run.
        if not path.exists() or Path("results").resolve().is_relative_to(path.resolve()):
            return None
        files = list(islice(_files_in(path), _MOST_FILES + 1)) if path.is_dir() else [path]
        if 0 < len(files) <= _MOST_FILES:
            return _of_listing(files, path)
    return None


class Changes:
    """Compares recorded hashes with the files as they are now, and hashes each file once."""

    def __init__(self) -> None:
        self._now: dict[str, str | None] = {}

    def among(self, recorded: dict[str, str]) -> list[str]:
        """The paths that have changed. An absent one has not: the run may be from another machine."""
        for name in recorded.keys() - self._now.keys():
            self._now[name] = of_data(name)
        return [name for name, digest in recorded.items() if self._now[name] not in (None, digest)]


def _files_in(folder: Path) -> Iterator[Path]:
    """The files under a folder, without hidden ones, in the same order on every machine."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, files)


def _of_listing(files: list[Path], root: Path) -> str:
    """SHA-256 of the files' names with their hashes, or with their sizes if they are too large to read."""
    is_small = sum(file.stat().st_size for file in files) <= _MOST_BYTES
    lines = []
    for file in files:
        mark = _of_file(file) if is_small else file.stat().st_size
        lines.append(f"{mark}  {file.relative_to(root).as_posix()}\n")
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def _of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
