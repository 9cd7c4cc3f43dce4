"""Times short calls on one device, for ``synclab bench`` and the scripts in benchmarks/."""

import statistics
import time
from collections.abc import Callable

import torch

Call = Callable[[], object]
SECONDS_PER_SAMPLE = 0.01
SAMPLES = 9
# Enough to get past compiling, tuning, and the capture of a graphed step.
_WARM_UP_CALLS = 5
_CALLS_PER_GRAPH = 50


def side_by_side(calls: dict[str, Call], device: torch.device) -> dict[str, float]:
    """The median seconds of each call. They take turns, so that a change in the machine's speed hits all."""

    def seconds(call: Call, repeats: int) -> float:
        wait_for(device)
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait_for(device)
        return (time.perf_counter() - start) / repeats

    repeats = {}
    for name, call in calls.items():
        seconds(call, _WARM_UP_CALLS)
        repeats[name] = max(1, int(SECONDS_PER_SAMPLE / seconds(call, 1)))
    samples = [{name: seconds(call, repeats[name]) for name, call in calls.items()} for _ in range(SAMPLES)]
    return {name: statistics.median(sample[name] for sample in samples) for name in calls}


def without_launches(calls: dict[str, Call], device: torch.device) -> dict[str, float]:
    """As ``side_by_side``, replayed from CUDA graphs: the GPU's own time. The calls must be warm."""
    replays: dict[str, Call] = {}
    for name, call in calls.items():
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(_CALLS_PER_GRAPH):
                call()
        replays[name] = graph.replay
    return {name: seconds / _CALLS_PER_GRAPH for name, seconds in side_by_side(replays, device).items()}


def wait_for(device: torch.device) -> None:
    """Wait until the device has finished all queued work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
