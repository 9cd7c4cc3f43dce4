"""How faithful and how heavy the emulator is. Run it on an idle machine: python benchmarks/emulator.py"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch
import torch.distributed as dist

from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.launcher import Job
from synclab.lab.cluster.rank_context import RankContext

MESSAGE_BYTES = 4_000_000
CLUSTER = Cluster(nodes=4)


def time_all_reduces(context: RankContext) -> list[float]:
    values = torch.zeros(MESSAGE_BYTES // 4)
    times = []
    for _ in range(10):
        dist.barrier(group=context.control)
        start = time.monotonic()
        dist.all_reduce(values)
        times.append(time.monotonic() - start)
    return times[1:]


def all_reduce_against_its_bound() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        by_rank = Job(CLUSTER, time_all_reduces, shaped=True, scratch=Path(scratch)).results()
    bound = 2 * (CLUSTER.nodes - 1) / CLUSTER.nodes * MESSAGE_BYTES / CLUSTER.network.bytes_per_second
    ratios = sorted(max(times) / bound for times in zip(*by_rank, strict=True))
    spread = f"{ratios[0]:.3f} to {ratios[-1]:.3f}"
    print(f"Stock all-reduce of 4 MB: {statistics.median(ratios):.3f}× ({spread}) its link bound (emulated)")


def peak_memory() -> None:
    """Proportional set sizes, so that pages which the forks share count once."""
    synclab = Path(sys.executable).with_name("synclab")
    launcher = psutil.Popen([synclab, "train", "task.target=0.8"], stderr=subprocess.DEVNULL)
    peak = 0
    while launcher.poll() is None:
        with suppress(psutil.Error):
            family = [launcher, *launcher.children(recursive=True)]
            peak = max(peak, sum(process.memory_full_info().pss for process in family))
        time.sleep(1)
    if launcher.returncode != 0:
        raise SystemExit("The run failed.")
    print(f"Four DDP ranks on Fashion-MNIST, with their launcher: {peak / 1e9:.2f} GB at the peak (measured)")


if __name__ == "__main__":
    all_reduce_against_its_bound()
    peak_memory()
