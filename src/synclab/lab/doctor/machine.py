"""The checks of one machine."""

import os
import platform
import shutil
import socket
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel

from synclab._checks import unknown
from synclab.lab.cluster.host import cores, emulation_obstacle
from synclab.lab.cluster.meeting import LIBRARIES, interfaces, is_loopback
from synclab.lab.doctor.findings import Finding
from synclab.lab.tasks.sources import catalogue_of_sources, missing_files
from synclab.lab.units import format_bytes

# Room for the shipped data sets and a study's checkpoints.
_ENOUGH_BYTES = 10**9


class Machine(BaseModel):
    """What one host tells the others about itself."""

    host: str
    versions: dict[str, str]
    cores: int
    gpus: int
    has_driver: bool
    interfaces: dict[str, list[str]]
    own_address: str | None
    """What the host's name resolves to, which is where gloo listens unless it is told otherwise."""
    variables: dict[str, str]

    @classmethod
    def here(cls) -> Self:
        try:
            own_address = str(socket.getaddrinfo(socket.gethostname(), None)[0][4][0])
        except OSError:
            own_address = None
        names = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")
        return cls(
            host=socket.gethostname(),
            versions={name: version(name) for name in LIBRARIES} | {"Python": platform.python_version()},
            cores=cores(),
            gpus=torch.cuda.device_count(),
            has_driver=Path("/proc/driver/nvidia/version").exists(),
            interfaces=interfaces(),
            own_address=own_address,
            variables={name: os.environ[name] for name in names if os.environ.get(name)},
        )

    def versions_in_words(self) -> str:
        return ", ".join(f"{name} {number}" for name, number in self.versions.items())

    def check_devices(self) -> Finding:
        text = f"{self.host} has {self.cores} cores and {self.gpus} GPUs"
        if self.has_driver and not self.gpus:
            fix = "Install a CUDA build of PyTorch that the driver supports, and check CUDA_VISIBLE_DEVICES."
            return Finding("note", "devices", f"{text} that PyTorch can use, despite an NVIDIA driver. {fix}")
        return Finding("ok", "devices", text)

    def check_variables(self, *, has_peers: bool) -> list[Finding]:
        problems = []
        for variable, value in self.variables.items():
            named = self._named_by(variable, value)
            if missing := [name for name in named if name not in self.interfaces]:
                problems.append(f"{variable}={value}: {unknown('interface', missing[0], self.interfaces)}")
            elif not named or (has_peers and all(map(is_loopback, self.interfaces[named[0]]))):
                choices = ", ".join(self.interfaces)
                problems.append(f"{variable}={value} leads to no other host. Choose from {choices}.")
        return [Finding("PROBLEM", "interfaces", f"On {self.host}, {problem}") for problem in problems]

    def check_name(self, interface: str | None) -> list[Finding]:
        if "GLOO_SOCKET_IFNAME" in self.variables or not is_loopback(self.own_address or "::1"):
            return []
        text = (
            f"The name {self.host} resolves to {self.own_address or 'nothing'}, so other hosts cannot reach "
            f"gloo there. synclab's commands get round that; your own scripts need "
            f"GLOO_SOCKET_IFNAME={interface or 'INTERFACE'} on this host."
        )
        return [Finding("note", "interfaces", text)]

    def _named_by(self, variable: str, value: str) -> list[str]:
        words = value.split(",")
        if variable.startswith("GLOO"):
            return words
        # NCCL takes prefixes, whole names after "=", and exclusions after "^".
        excluding, exact = value.startswith("^"), value.removeprefix("^").startswith("=")
        words = value.lstrip("^=").split(",")
        matching = [
            name for name in self.interfaces if (name in words if exact else name.startswith(tuple(words)))
        ]
        others = [name for name in self.interfaces if name not in matching]
        # It takes loopback last.
        return sorted(
            others if excluding else matching, key=lambda name: is_loopback(self.interfaces[name][0])
        )


def check_emulation() -> Finding:
    obstacle = emulation_obstacle()
    if obstacle:
        return Finding("note", "emulation", f"Times will be predicted, not emulated. {obstacle}")
    return Finding("ok", "emulation", "private networks with shaped links can be built")


def check_data() -> list[Finding]:
    findings = []
    for source in catalogue_of_sources().values():
        folder = Path("data", source.name)
        absent = [name for name in source.files if not (folder / name).is_file()]
        if not (missing := missing_files(source, folder)):
            findings.append(Finding("ok", "data", f"{source.name} is here"))
        else:
            state = "is not here yet" if missing == absent else f"is damaged in {folder}"
            findings.append(Finding("note", "data", f"{source.name} {state}; the first run on it fetches it"))
    return findings


def check_disks() -> list[Finding]:
    findings = []
    for folder in (Path.cwd(), Path(tempfile.gettempdir())):
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            text = f"{folder} cannot be written to ({error.strerror}). Work in another folder."
            findings.append(Finding("PROBLEM", "disk", text))
            continue
        free = shutil.disk_usage(folder).free
        text = f"{format_bytes(free)} free in {folder}"
        enough = free >= _ENOUGH_BYTES
        findings.append(
            Finding("ok", "disk", text) if enough else Finding("PROBLEM", "disk", f"{text}. Free 1 GB.")
        )
    return findings
