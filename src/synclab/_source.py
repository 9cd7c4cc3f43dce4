"""Identifies this copy of synclab by version, commit and source hash, so that hosts can compare theirs."""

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
    """The version that the build took from git. In an editable install it may be out of date."""
    try:
        return metadata.version("synclab")
    except metadata.PackageNotFoundError:
        return "0+unknown"


def source_hash() -> str:
    """SHA-256 of the package's Python files. It is the same in a clone and in a wheel built from it."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def identity() -> str:
    """The source hash and its origin, for hosts to compare.

    Only the hash must match, since a host may lack git or have an older install of the same source.
    """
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
