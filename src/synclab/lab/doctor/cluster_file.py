"""Writes the doctor's measurements as a cluster file, and reads an existing one to compare them with."""

from pathlib import Path
from typing import Any

import yaml

from synclab.lab.cluster.description import Cluster
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.sweep import expand
from synclab.lab.doctor.findings import Finding
from synclab.lab.errors import UsageError
from synclab.lab.files import write_text

# Devices above this share of the fastest count as equal: two timings of one device can differ by as much.
_SAME_SPEED = 0.9


def describe(cluster: Cluster, speeds: list[float], network: dict[str, Any], hosts: list[str]) -> str:
    """The text of the cluster file. ``network`` holds the entries under that key, and may be empty."""
    devices = cluster.devices
    entries: dict[str, Any] = {"launcher": cluster.launcher, "nodes": cluster.nodes}
    entries["devices_per_node"] = devices if len(set(devices)) > 1 else devices[0]
    # GPUs are found without being named, and so the emulator takes the file too.
    if cluster.accelerator == "cpu":
        entries["accelerator"] = "cpu"
    if min(speeds) < _SAME_SPEED:
        entries["speeds"] = speeds
    if network:
        entries["network"] = network
    if cluster.launcher == "slurm":
        entries["slurm"] = cluster.slurm.model_dump(exclude_none=True) if cluster.slurm else {}
        # Nodes that are alike may as well be any of the partition's.
        if "speeds" not in entries and "sites" not in network and len(set(devices)) == 1:
            entries["slurm"].pop("hosts", None)
    Cluster.checked(entries)
    flat = not any(isinstance(value, list | dict) for value in entries.values())
    text = yaml.safe_dump(entries, sort_keys=False, default_flow_style=False if flat else None)
    return f"# Measured by synclab doctor on {', '.join(hosts)}.\n{text}"


def find(name: str) -> Path | None:
    """The cluster file that this name selects, be it the project's or a packaged one."""
    try:
        return Catalogue().path("cluster", name)
    except UsageError:
        return None


def read(name: str) -> Cluster:
    """The cluster file of that name. Raises a UsageError if it cannot be used."""
    (run,) = expand(Catalogue(), {"cluster": [name]})
    return run.spec.cluster


def save(text: str, path: Path, host: str) -> Finding:
    try:
        write_text(path, text)
    except OSError as error:
        return Finding("PROBLEM", "file", f"{path} cannot be written on {host}: {error.strerror}.")
    return Finding("ok", "file", f"wrote {path} on {host}")
