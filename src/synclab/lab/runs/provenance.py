"""What a run needs beside its config to be repeated: the code, the data and the machine."""

import hashlib
import os
import platform
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

import synclab
from synclab.lab.cluster.host import cores
from synclab.lab.config.spec import flatten
from synclab.lab.config.task import Task
from synclab.lab.files import SHIPPED
from synclab.lab.tasks.sources import catalogue_of_sources

_PACKAGES = ("synclab", "torch", "pytorch-lightning", "lightning", "numpy", "scikit-learn", "triton")
# Every run hashes anew, so a larger file would hold each of them up.
_LARGEST_HASHED = 2**30


def provenance(task: Task) -> dict[str, str]:
    return {**_versions(), **_code(), **_data(task), **_machine()}


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else _processor()


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    if torch.version.cuda:
        found["cuda"] = torch.version.cuda
    return {f"version.{name}": number for name, number in found.items()}


def _code() -> dict[str, str]:
    """A wheel has no commit, and a clone may have changes, so the source is hashed as well."""
    found = {"sha256.synclab": _digest(sorted(Path(synclab.__file__).parent.rglob("*.py")))}
    if (SHIPPED / ".git").exists():
        found["commit.synclab"] = _commit(SHIPPED)
    if Path.cwd().resolve() != SHIPPED:
        found["commit.project"] = _commit(Path.cwd())
    return {key: value for key, value in found.items() if value}


def _commit(folder: Path) -> str:
    command = ["git", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=10).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _data(task: Task) -> dict[str, str]:
    """A shipped data set has just been checked against its hashes."""
    hashes = dict(catalogue_of_sources()[task.dataset].files) if task.dataset else {}
    for value in flatten(task.data).values():
        for text in value if isinstance(value, list) else [value]:
            # Most arguments name no file.
            with suppress(OSError, TypeError, ValueError, RuntimeError):
                path = Path(text).expanduser()
                if path.is_file() and path.stat().st_size <= _LARGEST_HASHED:
                    hashes[text] = _digest([path])
    return {f"sha256.data.{name}": digest for name, digest in hashes.items()}


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()


def _machine() -> dict[str, str]:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return {
        "platform": platform.platform(),
        "processor": _processor(),
        "cores": str(cores()),
        "memory": f"{memory / 2**30:.0f} GiB",
        "host": platform.node(),
    }


def _processor() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    except OSError:
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
