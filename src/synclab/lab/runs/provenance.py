"""What a run needs beside its config to be repeated: the code, the data and the machine."""

import os
import platform
import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from synclab.lab.cluster.host import cores
from synclab.lab.config.components import import_targets
from synclab.lab.config.spec import RunSpec, flatten
from synclab.lab.config.task import Task
from synclab.lab.files import SHIPPED
from synclab.lab.runs import fingerprints
from synclab.lab.tasks.sources import catalogue_of_sources

_PACKAGES = ("synclab", "torch", "pytorch-lightning", "lightning", "numpy", "scikit-learn", "triton")


def provenance(task: Task) -> dict[str, str]:
    """A result's ``environment``."""
    return {**_versions(), **_code(), **_data(task), **_machine()}


def own_code(spec: RunSpec) -> dict[str, str]:
    """The hashes of the user's modules that a run names, and of those that they import."""
    task = spec.used_task
    import_targets([task.model, task.data, task.trainer, spec.algorithm.strategy])
    return fingerprints.of_own_code()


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
    """The commits, and a hash of synclab's source, since a wheel has no commit and a clone may be edited."""
    found = {fingerprints.SOURCE: fingerprints.of_synclab()}
    if (SHIPPED / ".git").exists():
        found["commit.synclab"] = _commit(SHIPPED)
    if Path.cwd().resolve() != SHIPPED:
        found["commit.project"] = _commit(Path.cwd())
    return {key: value for key, value in found.items() if value}


def _commit(folder: Path) -> str:
    """The folder's git commit, with "-dirty" if it has changes. Empty if there is none."""
    command = ["git", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=10).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _data(task: Task) -> dict[str, str]:
    """The hashes of the task's data set, and of each file or folder that its data's arguments name."""
    # A shipped data set has just been checked against these.
    hashes = dict(catalogue_of_sources()[task.dataset].files) if task.dataset else {}
    for value in flatten(task.data).values():
        arguments = value if isinstance(value, list) else [value]
        for argument in arguments:
            digest = fingerprints.of_data(argument) if isinstance(argument, str) else None
            if digest is not None:
                hashes[argument] = digest
    return {fingerprints.DATA + name: digest for name, digest in hashes.items()}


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
