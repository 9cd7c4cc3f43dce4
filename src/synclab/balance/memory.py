"""How much more fits a device's memory."""

import math
import re
from contextlib import suppress
from pathlib import Path

import torch

_USABLE = 0.8
_CGROUP = Path("/sys/fs/cgroup")


def spare_bytes(device: torch.device, ranks_on_host: int) -> float:
    """Beside this rank's peak so far. Infinite where the system does not say."""
    if device.type == "cuda":
        usable = _USABLE * (torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device))
        return usable - torch.cuda.max_memory_allocated(device)
    free = math.inf
    with suppress(OSError):
        free = 1024 * _field(Path("/proc/meminfo"), "MemAvailable:")
    # A container's limit. Where there is none, the file says "max".
    with suppress(OSError, ValueError):
        free = min(free, int((_CGROUP / "memory.max").read_text()) - _field(_CGROUP / "memory.stat", "anon"))
    return _USABLE * free / ranks_on_host


def batches_that_fit(device: torch.device, reserve_bytes: int) -> float:
    """How many times the batch so far would fit a GPU, beside ``reserve_bytes`` of new state."""
    if device.type != "cuda":
        return math.inf
    held = torch.cuda.memory_allocated(device)
    activations = max(torch.cuda.max_memory_allocated(device) - held, 1)
    room = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - held - reserve_bytes
    return max(1.0, _USABLE * room / activations)


def _field(path: Path, name: str) -> float:
    found = re.search(rf"^{name}\s+(\d+)", path.read_text(), re.MULTILINE)
    return int(found[1]) if found else math.inf
