"""Which synclab this is: its version, its commit, and a hash of its source."""

import hashlib
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_GIT_SECONDS = 10


@cache
def version() -> str:
    """As the build found it in git. In a clone that was installed as editable, it may be out of date."""
    try:
        return metadata.version("synclab")
    except metadata.PackageNotFoundError:
        return "0+unknown"


def source_hash() -> str:
    """Of the Python files as they are now. It is the same in a clone and in a wheel that is built from it."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def identity() -> str:
    """What hosts tell each other. They compare only the hash, since one may lack git or a new install."""
    return f"{source_hash()[:8]} (from {_commit_of_clone() or f'version {version()}'})"


def without_origin(text: str) -> str:
    """The part of an ``identity`` that must be the same on all hosts."""
    return text.partition(" (from ")[0]


def _commit_of_clone() -> str | None:
    clone = _PACKAGE.parents[1]
    if _PACKAGE.parent.name == "src" and (clone / ".git").exists():
        command = ["git", "rev-parse", "--short=9", "HEAD"]
        with suppress(OSError, subprocess.SubprocessError):
            found = subprocess.run(command, cwd=clone, capture_output=True, timeout=_GIT_SECONDS, check=True)
            return f"commit {found.stdout.decode().strip()}"
    return None
