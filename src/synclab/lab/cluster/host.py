"""This machine's cores and GPUs, and whether it can emulate a cluster. Checked before a run starts."""

import os
import sys
from pathlib import Path

import torch

from synclab.lab.cluster.children import Child
from synclab.lab.cluster.description import Cluster
from synclab.lab.errors import UsageError

if sys.platform == "linux":
    from synclab.lab.cluster import network


def cores() -> int:
    """The number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def automatic_cpu_workers() -> int:
    """The number of ranks for ``devices_per_node: auto`` on a machine without GPUs."""
    return min(cores(), 8)


def require_gpus(needed: int) -> None:
    if (gpus := torch.cuda.device_count()) < needed:
        raise UsageError(
            f"PyTorch sees {gpus} GPUs on {os.uname().nodename}, which should have {needed}. "
            "Correct the cluster's devices_per_node, or set accelerator: cpu."
        )


def emulation_unavailable_reason() -> str | None:
    """One line on why this machine cannot emulate and how to change that, or None if it can."""
    if sys.platform != "linux":
        return "Emulation needs Linux network namespaces: run on Linux, or in a privileged Linux container."
    probe = Child(lambda: network.build(2, Cluster(nodes=2).network)[0], quiet=True)
    succeeded, error = probe.outcome()
    probe.stop()
    if succeeded:
        return None
    restriction = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
    if restriction.exists() and restriction.read_text().strip() == "1":
        fix = "run 'sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0'"
    else:
        fix = (
            "start the container with --privileged, or raise user.max_user_namespaces and max_net_namespaces"
        )
    return f"Building a private network {error}; to enable emulation, {fix}."
