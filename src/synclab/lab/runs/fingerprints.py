"""Hashes of the code and the data behind a run, and which of them have changed since."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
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
SOURCE = "sha256.synclab"


def of_synclab() -> str:
    return source_hash()


def is_own(file: Path) -> bool:
    """Whether this is the user's code, and not that of Python, of synclab or of an installed package."""
    if {"site-packages", "dist-packages"} & set(file.parts) or not file.is_file():
        return False
    return not any(map(file.resolve().is_relative_to, (_SYNCLAB, _STANDARD)))


def of_own_code() -> dict[str, str]:
    """Of the user's modules that this process has imported, by their paths."""
    # By their dictionaries, since at getattr lazy modules import what they stand for.
    modules = (
        getattr(module, "__dict__", {}) for name, module in list(sys.modules.items()) if name not in _SCRIPTS
    )
    files = (Path(each["__file__"]) for each in modules if isinstance(each.get("__file__"), str))
    here = Path.cwd()
    return {
        str(file.relative_to(here) if file.is_relative_to(here) else file): _of_content([file])
        for file in filter(is_own, files)
    }


def of_data(name: str) -> str | None:
    """Of a file or a folder. None for what is neither, as most arguments of a data module are."""
    with suppress(OSError, ValueError, RuntimeError):
        path = Path(name).expanduser()
        if path.is_file() and path.stat().st_size <= _MOST_BYTES:
            return _of_content([path])
        # A folder that holds the results would differ from run to run.
        if not path.exists() or Path("results").resolve().is_relative_to(path.resolve()):
            return None
        files = list(islice(_files_in(path), _MOST_FILES + 1)) if path.is_dir() else [path]
        if 0 < len(files) <= _MOST_FILES:
            whole = sum(file.stat().st_size for file in files) <= _MOST_BYTES
            marks = (_of_content([file]) if whole else file.stat().st_size for file in files)
            listing = (
                f"{mark}  {file.relative_to(path).as_posix()}\n"
                for mark, file in zip(marks, files, strict=True)
            )
            return hashlib.sha256(os.fsencode("".join(listing))).hexdigest()
    return None


class Changes:
    """Compares hashes with the files as they are now. An absent one passes, as on a reader's machine."""

    def __init__(self) -> None:
        self._now: dict[str, str | None] = {}

    def among(self, recorded: dict[str, str]) -> list[str]:
        for name in recorded.keys() - self._now.keys():
            self._now[name] = of_data(name)
        return [name for name, digest in recorded.items() if self._now[name] not in (None, digest)]


def _files_in(folder: Path) -> Iterator[Path]:
    """In one order on every machine, and without hidden ones."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, files)


def _of_content(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()
