"""The doctor's checks of one machine: versions, devices, network settings, data and disks."""

import os
import platform
import re
import shutil
import socket
import tempfile
from importlib.metadata import distributions
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel

from synclab._checks import unknown
from synclab._versions import untested_torch
from synclab.integrations.lightning.launching import slurm_tasks
from synclab.integrations.lightning.patches import TESTED_VERSIONS
from synclab.lab.cluster.host import cores, emulation_unavailable_reason
from synclab.lab.cluster.placement import under_srun
from synclab.lab.cluster.rendezvous import in_words, library_versions
from synclab.lab.doctor.findings import Finding
from synclab.lab.tasks.sources import catalogue_of_sources, missing_files
from synclab.lab.units import format_bytes
from synclab.net.address import (
    VARIABLES,
    address_of_host_name,
    interface_for_gloo,
    interfaces,
    is_loopback,
    listen,
    named_by,
)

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
        lightning = {package.name: package.version for package in distributions(name="lightning")}
        return cls(
            host=socket.gethostname(),
            versions=library_versions() | lightning | {"Python": platform.python_version()},
            cores=cores(),
            gpus=torch.cuda.device_count(),
            has_driver=Path("/proc/driver/nvidia/version").exists(),
            interfaces=interfaces(),
            own_address=address_of_host_name(),
            variables={name: os.environ[name] for name in VARIABLES if os.environ.get(name)},
        )

    def versions_in_words(self) -> str:
        return in_words(self.versions)

    def check_devices(self) -> Finding:
        text = f"{self.host} has {self.cores} cores and {self.gpus} GPUs"
        if self.has_driver and not self.gpus:
            fix = "Install a CUDA build of PyTorch that the driver supports, and check CUDA_VISIBLE_DEVICES."
            return Finding("note", "devices", f"{text} that PyTorch can use, despite an NVIDIA driver. {fix}")
        return Finding("ok", "devices", text)

    def check_variables(self, *, has_peers: bool) -> list[Finding]:
        """Problems with the variables that name a network interface, such as ``GLOO_SOCKET_IFNAME``."""
        problems = []
        for variable, value in self.variables.items():
            named = named_by(variable, value, self.interfaces)
            if missing := [name for name in named if name not in self.interfaces]:
                problems.append(f"{variable}={value}: {unknown('interface', missing[0], self.interfaces)}")
            elif not named or (has_peers and all(map(is_loopback, self.interfaces[named[0]]))):
                outward = [name for name, own in self.interfaces.items() if not all(map(is_loopback, own))]
                advice = f"Choose from {', '.join(outward)}." if outward else "Unset it."
                problems.append(f"{variable}={value} leads to no other host. {advice}")
        return [Finding("PROBLEM", "interfaces", f"On {self.host}, {problem}") for problem in problems]

    def check_versions(self) -> list[Finding]:
        texts = [untested_torch(self.versions["torch"])]
        for name in ("pytorch-lightning", "lightning"):
            if name in self.versions and ".".join(self.versions[name].split(".")[:2]) not in TESTED_VERSIONS:
                fix = f"If it fails, install '{name}=={TESTED_VERSIONS[-1]}.*'."
                texts.append(f"synclab is not tested with {name} {self.versions[name]}. {fix}")
        return [Finding("note", "versions", f"On {self.host}, {text}") for text in texts if text]

    def check_cpus(self, ranks: int) -> list[Finding]:
        """Under srun, a finding if this node's ranks may use too few of the job's CPUs."""
        if not under_srun() or not (tasks := slurm_tasks()):
            return []
        usable = self.cores * tasks[int(os.environ.get("SLURM_NODEID", 0))]
        # SLURM writes 8, 8, 4 as 8(x2),4.
        of_nodes = re.findall(r"(?<![x\d])\d+", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
        held = min(map(int, of_nodes), default=usable)
        if usable >= ranks and 2 * usable > held:
            return []
        text = (
            f"On {self.host}, srun lets {ranks} ranks use {usable} CPUs, and the job has {held} on a node. "
            "Give srun --cpus-per-task, or unset SLURM_CPUS_PER_TASK and SLURM_TRES_PER_TASK before it."
        )
        return [Finding("PROBLEM" if usable < ranks else "note", "cpus", text)]

    def gloo_address(self, routed: str) -> str:
        """Where gloo listens under synclab's commands, given the address that leads to the other hosts."""
        named = self.variables.get("GLOO_SOCKET_IFNAME", "").split(",")[0] or interface_for_gloo(routed)
        return self.interfaces.get(named or "", [routed])[0]

    def interface_of(self, address: str) -> str:
        """The name of the interface with this address, or a placeholder for messages."""
        return next(
            (name for name, addresses in self.interfaces.items() if address in addresses), "INTERFACE"
        )

    def check_address(self, routed: str) -> list[Finding]:
        """A note if gloo would listen on another address than ``routed``, which leads to the other hosts."""
        texts = []
        interface = self.interface_of(routed)
        if (used := self.gloo_address(routed)) != routed:
            label = ""
            # Only an IPv4 address can have a label.
            if ":" not in routed:
                label = f"give it a label such as {interface}:1 and set GLOO_SOCKET_IFNAME to that, or "
            texts.append(
                f"{self.host} meets the others as {routed}, but gloo takes an interface's first address, "
                f"{used}. If they cannot reach that: {label}make the name {self.host} "
                f"resolve to {routed} and leave GLOO_SOCKET_IFNAME unset."
            )
        elif "GLOO_SOCKET_IFNAME" not in self.variables and self.own_address != routed:
            texts.append(
                f"The name {self.host} resolves to {self.own_address or 'nothing'}, where gloo would listen, "
                f"but it meets the others as {routed}. synclab's commands get round that; your own scripts "
                f"need GLOO_SOCKET_IFNAME={interface} on this host."
            )
        return [Finding("note", "interfaces", text) for text in texts]

    def check_ports(self, address: str) -> list[Finding]:
        """A problem if this host cannot listen on a port of the system's choice, or on one of synclab's."""
        try:
            for ports in ([0], None):
                listen(address, ports).close()
        except (OSError, ValueError) as error:
            return [Finding("PROBLEM", "ports", f"On {self.host}: {error}")]
        return []


def check_emulation() -> Finding:
    reason = emulation_unavailable_reason()
    if reason:
        return Finding("note", "emulation", f"Times will be predicted, not emulated. {reason}")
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
        if free >= _ENOUGH_BYTES:
            findings.append(Finding("ok", "disk", text))
        else:
            findings.append(Finding("PROBLEM", "disk", f"{text}. Free 1 GB."))
    return findings
