"""Starts a rank on every device, as training does, to try a collective and time the devices."""

import statistics
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from synclab.kernels.availability import triton_unavailable_reason
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.launcher import Job
from synclab.lab.cluster.rank_context import RankContext

_WARM_UP_SECONDS = 0.3
_WINDOW_SECONDS = 0.2
_WINDOWS = 9


def try_devices(cluster: Cluster) -> list[tuple[str, float, str | None]]:
    """For each device: its name, its speed as a share of the fastest, and why Triton cannot run on it.

    All nodes call this, and only node 0 gets the list.
    """
    with tempfile.TemporaryDirectory() as scratch:
        found = Job(cluster, _examine, shaped=False, scratch=Path(scratch), name="devices").results()
    fastest = max((rate for _, rate, _ in found), default=1.0)
    return [(name, float(f"{rate / fastest:.2g}"), no_triton) for name, rate, no_triton in found]


def _examine(context: RankContext) -> tuple[str, float, str | None]:
    # Asking about Triton starts CUDA, after which a process cannot fork. So a rank asks, not the doctor.
    name, speed = try_device(context)
    if context.device.type != "cuda":
        return name, speed, None
    return name, speed, triton_unavailable_reason(context.device)


def try_device(context: RankContext) -> tuple[str, float]:
    """Check an all-reduce, then time a small model. Returns the device's name and its steps a second."""
    device = context.device
    on_gpu = context.cluster.accelerator == "gpu"
    total = torch.ones(1, device=device)
    dist.all_reduce(total)
    if total.item() != len(context.cluster.workers):
        raise RuntimeError(
            f"an all-reduce of ones over {len(context.cluster.workers)} ranks gave {total.item()}"
        )

    width = 4096 if on_gpu else 512
    batch = 1024 if on_gpu else 64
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
