"""Starts a rank on every device, as training does, to try a collective and time the devices."""

import statistics
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from synclab.kernels.availability import triton_obstacle
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.launcher import Job
from synclab.lab.cluster.rank_context import RankContext

_WARM_UP_SECONDS = 0.3
_WINDOW_SECONDS = 0.2
_WINDOWS = 9


def try_devices(cluster: Cluster) -> list[tuple[str, float, str | None]]:
    """On node 0, each device's name, its speed with the fastest at 1, and what keeps Triton from it."""
    with tempfile.TemporaryDirectory() as scratch:
        found = Job(cluster, _examine, shaped=False, scratch=Path(scratch), name="devices").results()
    fastest = max((rate for _, rate, _ in found), default=1.0)
    return [(name, float(f"{rate / fastest:.2g}"), obstacle) for name, rate, obstacle in found]


def _examine(context: RankContext) -> tuple[str, float, str | None]:
    # In a rank, because the question starts CUDA, after which the doctor could fork none.
    return *try_device(context), triton_obstacle(context.device) if context.device.type == "cuda" else None


def try_device(context: RankContext) -> tuple[str, float]:
    device = context.device
    on_gpu = context.cluster.accelerator == "gpu"
    total = torch.ones(1, device=device)
    dist.all_reduce(total)
    if total.item() != len(context.cluster.workers):
        raise RuntimeError(
            f"an all-reduce of ones over {len(context.cluster.workers)} ranks gave {total.item()}"
        )

    width, batch = (4096, 1024) if on_gpu else (512, 64)
    model = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)).to(device)
    inputs = torch.randn(batch, width, device=device)

    def steps_a_second(seconds: float) -> float:
        start = time.perf_counter()
        steps = 0
        while time.perf_counter() - start < seconds:
            model(inputs).square().mean().backward()
            if on_gpu:
                torch.cuda.synchronize(device)
            steps += 1
        return steps / (time.perf_counter() - start)

    steps_a_second(_WARM_UP_SECONDS)
    # All at once, since devices that share cores, a bus or a power supply do so in training too.
    dist.barrier(group=context.control)
    rate = statistics.median(steps_a_second(_WINDOW_SECONDS) for _ in range(_WINDOWS))
    return torch.cuda.get_device_name(device) if on_gpu else "CPU", rate
