"""Reads the Linux kernel's counters of network bytes and of time spent waiting for a CPU core.

Reports take an emulated node's traffic from here, and the pacer the time by which other ranks delayed it.
"""

from contextlib import suppress
from pathlib import Path


def port_bytes() -> dict[str, int]:
    """Bytes sent from each data port of this thread's node."""
    return {port: sent for port, (sent, _) in port_traffic().items()}


def port_traffic() -> dict[str, tuple[int, int]]:
    """Bytes sent and received on each data port, headers included."""
    return {name: counts for name, counts in interface_traffic().items() if name.startswith("eth")}


def interface_traffic() -> dict[str, tuple[int, int]]:
    """Bytes sent and received on every interface of this thread's namespace."""
    lines = Path("/proc/thread-self/net/dev").read_text().splitlines()[2:]
    rows = (line.replace(":", " ").split() for line in lines)
    return {row[0]: (int(row[9]), int(row[1])) for row in rows}


def queued_seconds(task: Path = Path("/proc/thread-self")) -> float:
    """How long a thread has been ready to run but without a core. 0 where the kernel does not say."""
    with suppress(OSError):
        return int((task / "schedstat").read_bytes().split()[1]) / 1e9
    return 0.0


def queued_seconds_by_thread() -> dict[str, float]:
    """``queued_seconds`` for every thread of this process, by thread id."""
    return {task.name: queued_seconds(task) for task in Path("/proc/self/task").iterdir()}
