"""Estimates the free memory of a device and of its host, for batch-size limits and for ``Auto``'s choice."""

import math
import re
from contextlib import suppress
from pathlib import Path

import torch

# The share of the free memory that is counted on. The rest is a margin for fragmentation and other processes.
_USABLE = 0.8
_STATUS = Path("/proc/self/status")
_CGROUP = Path("/sys/fs/cgroup")


def spare_device_bytes(device: torch.device) -> float:
    """The bytes that this rank could allocate on a GPU, on top of its peak so far."""
    usable = _USABLE * (torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device))
    return usable - torch.cuda.max_memory_allocated(device)


def spare_host_bytes(ranks_on_host: int) -> float:
    """This rank's share of the host's free bytes, on top of its peak so far. Infinite if it is not known."""
    free = math.inf
    below_peak = 0.0
    with suppress(OSError):
        free = 1024 * _field(Path("/proc/meminfo"), "MemAvailable:")
        below_peak = 1024 * (_field(_STATUS, "VmHWM:") - _field(_STATUS, "VmRSS:"))
    # A container's limit. Where there is none, the file says "max".
    with suppress(OSError, ValueError):
        free = min(free, int((_CGROUP / "memory.max").read_text()) - _field(_CGROUP / "memory.stat", "anon"))
    # A sandbox may not tell the peak.
    return _USABLE * free / ranks_on_host - (below_peak if math.isfinite(below_peak) else 0.0)


def batches_that_fit(device: torch.device, reserve_bytes: int) -> float:
    """How many times the batch so far would fit a GPU, beside ``reserve_bytes`` of new state."""
    if device.type != "cuda":
        return math.inf
    held = torch.cuda.memory_allocated(device)
    activations = max(torch.cuda.max_memory_allocated(device) - held, 1)
    room = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - held - reserve_bytes
    return max(1.0, _USABLE * room / activations)


def _field(path: Path, name: str) -> float:
    """The number after ``name`` in one of the kernel's status files, or infinity if there is none."""
    found = re.search(rf"^{name}\s+(\d+)", path.read_text(), re.MULTILINE)
    return int(found[1]) if found else math.inf
