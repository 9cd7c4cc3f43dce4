"""Fetches a data set into ``data/``, from the first source that has it, and checks it by hash."""

import gzip
import hashlib
import shutil
import subprocess
import tempfile
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPException
from pathlib import Path

import yaml

from synclab.lab.errors import UsageError
from synclab.lab.files import SHIPPED, exclusively, replacing

_NETWORK_TIMEOUT = 20
_APT_TIMEOUT = 300


@dataclass(frozen=True)
class Source:
    name: str
    credit: str
    licence: str
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file once decompressed, since publishers compress differently."""
    home: str | None = None
    debian_package: str | None = None
    installed_at: str | None = None


@cache
def catalogue_of_sources() -> dict[str, Source]:
    entries = yaml.safe_load((SHIPPED / "data" / "sources.yaml").read_text(encoding="utf-8"))
    return {name: Source(name=name, **entry) for name, entry in entries.items()}


def fetch(source: Source, root: Path = Path("data")) -> Path:
    """The folder that holds every file of ``source``, decompressed and checked."""
    folder = root / source.name
    if not _missing(source, folder):
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    problems: list[str] = []
    with exclusively(folder / ".lock"), tempfile.TemporaryDirectory() as scratch:
        for label, obtain in _origins(source, root, Path(scratch)):
            try:
                problems += _adopt(source, obtain(), folder)
            except (OSError, HTTPException, subprocess.SubprocessError) as error:
                problems.append(f"{label}: {error}")
            if not _missing(source, folder):
                return folder
    wanted = ", ".join(f"{name}.gz" for name in _missing(source, folder))
    raise UsageError(
        f"The data set {source.name} could not be fetched. Put {wanted} (gzipped or not) in "
        f"{folder.resolve()}; they are published at {source.home}. What was tried: {'; '.join(problems)}"
    )


def fetch_by_name(name: str) -> Path:
    return fetch(catalogue_of_sources()[name])


def _missing(source: Source, folder: Path) -> list[str]:
    return [
        name
        for name, digest in source.files.items()
        if not (folder / name).is_file() or hashlib.sha256((folder / name).read_bytes()).hexdigest() != digest
    ]


def _origins(source: Source, root: Path, scratch: Path) -> Iterator[tuple[str, Callable[[], Path]]]:
    """Each origin, as a function that gives a folder to search."""
    yield "your data folder", lambda: root
    if source.installed_at is not None:
        yield "the installed package", lambda: Path(str(source.installed_at))
    if source.debian_package is not None and shutil.which("apt-get") and shutil.which("dpkg-deb"):
        yield f"apt-get {source.debian_package}", lambda: _unpack_debian(str(source.debian_package), scratch)
    if source.home is not None:
        yield source.home, lambda: _download(source, root / source.name, scratch)


def _adopt(source: Source, origin: Path, folder: Path) -> list[str]:
    """Copy in the missing files that ``origin`` has intact. Returns what was wrong with the others."""
    problems = []
    for name in _missing(source, folder):
        for candidate in filter(Path.is_file, [*origin.rglob(name), *origin.rglob(f"{name}.gz")]):
            content = _decompressed(candidate.read_bytes())
            if hashlib.sha256(content).hexdigest() != source.files[name]:
                problems.append(f"{candidate} is cut short or altered")
                continue
            if (folder / name).exists():
                # It may be the user's own file.
                (folder / name).replace(folder / f"{name}.rejected")
            with replacing(folder / name) as partial:
                partial.write_bytes(content)
            break
    return problems


def _decompressed(content: bytes) -> bytes:
    try:
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error):
        return content


def _unpack_debian(package: str, scratch: Path) -> Path:
    """With lists and a cache of its own, apt needs no root."""
    for folder in ("lists/partial", "cache/archives/partial"):
        (scratch / folder).mkdir(parents=True)
    options = [f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}/cache", "Acquire::Retries=0"]
    options += [f"Acquire::http::Timeout={_NETWORK_TIMEOUT}", "Acquire::Languages=none"]
    apt = ["apt-get", "-qq", *(word for option in options for word in ("-o", option))]

    def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=_APT_TIMEOUT)

    # One unreachable repository fails the update, though another may have the package.
    run(*apt, "update")
    download = run(*apt, "download", package)
    if download.returncode != 0:
        raise OSError(" ".join(download.stderr.strip().splitlines()[-1:]))
    for archive in scratch.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, "unpacked").check_returncode()
    return scratch / "unpacked"


def _download(source: Source, folder: Path, scratch: Path) -> Path:
    downloads = scratch / "downloads"
    downloads.mkdir()
    for name in _missing(source, folder):
        with urllib.request.urlopen(f"{source.home}/{name}.gz", timeout=_NETWORK_TIMEOUT) as response:
            (downloads / f"{name}.gz").write_bytes(response.read())
    return downloads
