"""The ideal: DDP's steps on a free network, with perfect balance."""

import statistics

from synclab.lab.config.spec import RunSpec
from synclab.lab.runs.folder import Result


def ideal_seconds(spec: RunSpec, ddp: Result, steps: int) -> float:
    """The ideal's time for ``steps``. On real devices, their speeds are read from DDP's result."""
    last = ddp.curve[-1]
    if spec.timing == "measured":
        return steps * statistics.harmonic_mean([worker.compute / last.step for worker in ddp.workers])
    assert spec.task.step_time is not None
    seconds = 0.0
    devices = spec.speeds_over_time()
    for _ in range(steps):
        seconds += spec.task.step_time.seconds(last.samples / last.step, devices, seconds)
    return seconds
