"""The doctor against known links and speeds. Run it on an idle machine: python benchmarks/doctor.py"""

import os
import statistics
import tempfile
from pathlib import Path

# As in the doctor's own processes. Otherwise a rank's threads would fight over the core that it is pinned to.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import torch
import torch.distributed as dist

from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.launcher import Job
from synclab.lab.cluster.rank_context import RankContext
from synclab.lab.doctor import links
from synclab.lab.doctor.devices import try_device

LINKS = [
    ("10 Mbit/s", "0 ms"),
    ("100 Mbit/s", "0 ms"),
    ("1 Gbit/s", "0 ms"),
    ("100 Mbit/s", "2 ms"),
    ("100 Mbit/s", "20 ms"),
]
REPEATS = 3
RECEIVER = "10.100.0.2"


def time_link(context: RankContext) -> list[float]:
    if context.worker.rank == 0:
        found = []
        for _ in range(REPEATS):
            dist.barrier(group=context.control)
            port = torch.zeros(1, dtype=torch.int64)
            dist.broadcast(port, src=1, group=context.control)
            found.append(links.send(RECEIVER, int(port), 30))
        return found
    found = []
    for _ in range(REPEATS):
        with links.listen(RECEIVER, 30) as listener:
            dist.barrier(group=context.control)
            dist.broadcast(torch.tensor([listener.getsockname()[1]]), src=1, group=context.control)
            found.append(links.receive(listener))
    return found


def time_device(context: RankContext) -> list[float]:
    """Rank 0 has a core to itself, and the other two share one."""
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[context.worker.rank > 0]])
    return [try_device(context)[1] for _ in range(REPEATS)]


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


with tempfile.TemporaryDirectory() as scratch:
    for bandwidth, latency in LINKS:
        cluster = Cluster.checked({"nodes": 2, "network": {"bandwidth": bandwidth, "latency": latency}})
        delays, rates = Job(cluster, time_link, shaped=True, scratch=Path(scratch)).results()
        off = spread([rate / cluster.network.bandwidth - 1 for rate in rates], "+.1%")
        late = spread([1e3 * (delay - cluster.network.latency) for delay in delays], "+.2f")
        print(f"{bandwidth}, {latency}: bandwidth {off}, latency {late} ms", flush=True)
    alone, *sharing = Job(Cluster(nodes=3), time_device, shaped=False, scratch=Path(scratch)).results()
    speeds = [rate / whole for rates in sharing for rate, whole in zip(rates, alone, strict=True)]
    print(f"half a core: speed {spread(speeds, '.2f')}")
