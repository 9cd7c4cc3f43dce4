"""Fills in what a task file leaves out: the step time of emulated devices, and the snapshots' interval."""

import json
import math
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from synclab.lab.cluster.host import cores
from synclab.lab.config.rehearsal import RehearsalResult, rehearse
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.task import Measured, StepTime, Task
from synclab.lab.errors import UsageError
from synclab.lab.files import exclusively, write_text
from synclab.lab.units import format_duration

Timings = dict[str, dict[str, Any]]
"""The measured CPU step of each model, with the host's cores, under ``RehearsalResult.work``."""
TIMINGS = Path("results", "step_times.json")
FORMAT = 1
# The host keeps up while the models take a third of its cores, and no core starts over 40 steps a second.
_HEADROOM = 3.0
_SECONDS_FOR_EACH_RANK = 0.025
# Clusters up to this size share one step time, so that their runs can be compared across studies.
_USUAL_WORKERS = 4
# As in the reference setting. A CPU's own share is mostly Python's, and would hide the devices' speeds.
_FIXED_SHARE = 0.2
_SNAPSHOTS = 100
_BATCHES_OF_A_STREAM = 50


def completed(specs: list[RunSpec]) -> list[RunSpec]:
    """The runs with their tasks' missing values filled in, from a rehearsal of each task that needs one.

    A model is timed once in a working folder, so that later plans get the same figures and keep their runs.
    """
    if not any(map(_is_incomplete, specs)):
        return specs
    stored = _read_timings()
    found = dict[str, RehearsalResult]()
    fresh = set[str]()
    for spec in filter(_is_incomplete, specs):
        if _identity(spec) not in found:
            steps = spec.cluster.launcher == "emulated"
            rehearsal = rehearse(spec, steps=steps, timed_already=stored)
            found[_identity(spec)] = rehearsal
            if rehearsal.cpu_step is not None:
                stored = _store(spec.task, rehearsal)
                fresh.add(rehearsal.work)

    # One step time for all of a task's clusters, or a sweep over nodes would change the devices too.
    speeds: dict[str, set[tuple[float, ...]]] = defaultdict(lambda: {(1.0,) * _USUAL_WORKERS})
    for spec in filter(_needs_step_time, specs):
        speeds[spec.task.name].add(tuple(worker.speed for worker in spec.cluster.workers))

    def complete(spec: RunSpec) -> RunSpec:
        task = spec.task
        rehearsal = found[_identity(spec)]
        update: dict[str, Any] = {"measured": Measured(batch_size=rehearsal.batch_size)}
        if task.steps is None:
            update["snapshot_samples"] = task.snapshot_samples or _snapshot_samples(task, rehearsal)
        if _needs_step_time(spec):
            cpu_step = stored[rehearsal.work]["cpu_step_s"]
            host_cores = stored[rehearsal.work]["cores"]
            seconds = max(_emulated_step(cpu_step, host_cores, devices) for devices in speeds[task.name])
            update["step_time"] = split_step_time(seconds, rehearsal.batch_size)
            update["measured"] = Measured.model_validate(
                {"batch_size": rehearsal.batch_size, "cpu_step": format_duration(cpu_step)}
            )
            if rehearsal.work in fresh:
                fresh.remove(rehearsal.work)
                _announce(task, cpu_step, seconds)
        return spec.model_copy(update={"task": task.model_copy(update=update)})

    return [complete(spec) if _is_incomplete(spec) else spec for spec in specs]


def _emulated_step(cpu_step: float, host_cores: int, speeds: tuple[float, ...]) -> float:
    """Seconds for a step of a device of speed 1, such that the host keeps up with devices of these speeds."""
    # Slower devices work in the same bursts, so they count in full.
    crowding = max(*speeds, sum(max(1.0, speed) for speed in speeds) / host_cores)
    return max(_HEADROOM * cpu_step, _SECONDS_FOR_EACH_RANK) * crowding


def split_step_time(seconds: float, batch_size: int) -> StepTime:
    """A step of so many seconds, divided into a fixed part and a part for each sample."""
    parts = {"fixed": _FIXED_SHARE * seconds, "per_sample": (1 - _FIXED_SHARE) * seconds / batch_size}
    return StepTime.model_validate({key: f"{value:.3g} s" for key, value in parts.items()})


def _snapshot_samples(task: Task, rehearsal: RehearsalResult) -> int:
    batches = rehearsal.batches * task.epochs / _SNAPSHOTS
    return rehearsal.batch_size * (math.ceil(batches) if math.isfinite(batches) else _BATCHES_OF_A_STREAM)


def _needs_step_time(spec: RunSpec) -> bool:
    return spec.cluster.launcher == "emulated" and spec.task.step_time is None


def _is_incomplete(spec: RunSpec) -> bool:
    """Whether the run's task needs a rehearsal."""
    task = spec.task
    unknown = not (task.snapshot_samples or task.steps) or not isinstance(task.data.get("batch_size"), int)
    # A shipped task with unequal shards is known to work, and its data may have to be fetched first.
    is_shipped = task.data["_target_"].startswith("synclab.")
    has_untried_shards = task.partition is not None and not (is_shipped and task.partition.is_unequal)
    return unknown or _needs_step_time(spec) or has_untried_shards


def _identity(spec: RunSpec) -> str:
    """A key that is equal for runs that can share a rehearsal."""
    return json.dumps([spec.task.model_dump(), spec.cluster.launcher], sort_keys=True)


def _announce(task: Task, cpu_step: float, seconds: float) -> None:
    print(
        f"A step of {task.name!r} takes {cpu_step * 1e3:.3g} ms on this CPU (measured; see {TIMINGS}). "
        f"Emulated devices will take {seconds * 1e3:.0f} ms; task.step_time states your own.",
        file=sys.stderr,
    )


def _read_timings() -> Timings:
    try:
        content = json.loads(TIMINGS.read_text(encoding="utf-8"))
        if content["format"] > FORMAT:
            raise UsageError(f"{TIMINGS} has format {content['format']}. Upgrade synclab.")
        timings: Timings = content["models"]
        if not all(timing["cpu_step_s"] >= 0 and timing["cores"] >= 1 for timing in timings.values()):
            raise ValueError
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{TIMINGS} is damaged. Delete it to time the models again.") from None
    return timings


def _store(task: Task, rehearsal: RehearsalResult) -> Timings:
    """Add a timing to the file, and return all. If another command stored one first, that one holds."""
    timing = {"task": task.name, "batch_size": rehearsal.batch_size, "cores": cores()}
    timing["cpu_step_s"] = float(f"{rehearsal.cpu_step:.3g}")
    TIMINGS.parent.mkdir(exist_ok=True)
    with exclusively(TIMINGS.with_name(f".{TIMINGS.stem}.lock")):
        timings = {rehearsal.work: timing} | _read_timings()
        write_text(TIMINGS, json.dumps({"format": FORMAT, "models": timings}, indent=1))
    return timings
