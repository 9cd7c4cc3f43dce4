"""What finished runs in the working folder say about a task."""

import math
import statistics
from contextlib import suppress
from pathlib import Path

from synclab.lab.config.spec import RunSpec
from synclab.lab.config.task import Task
from synclab.lab.errors import UsageError
from synclab.lab.planning.candidates import Candidate
from synclab.lab.runs.folder import Result, RunFolder

_TASK_IDENTITY = {"model", "data", "trainer", "partition", "metric", "target", "steps"}


class History:
    """The finished runs under ``results/`` that trained the same model on the same data as ``task``."""

    def __init__(self, task: Task | None) -> None:
        self._runs: list[tuple[RunSpec, Result]] = []
        if task is None:
            return
        wanted = task.model_dump(include=_TASK_IDENTITY)
        for path in sorted(Path("results").glob("*/runs/*/result.json")):
            # Skip a run that cannot be read. Its own study reports it.
            with suppress(UsageError):
                folder = RunFolder(path.parent)
                spec = folder.read_spec()
                result = folder.read_result()
                same = spec.task.model_dump(include=_TASK_IDENTITY) == wanted
                if same and result.status in ("ok", "diverged"):
                    self._runs.append((spec, result))

    def samples_to_target(self, candidate: Candidate, workers: int, *, exact: bool) -> float | None:
        """The median samples that a candidate needed on ``workers`` devices, or None if no run tells.

        It is infinite if at least half of the runs missed the target. DDP's runs count for an ``exact``
        candidate, which makes the same updates.
        """
        counts = []
        for spec, result in self._runs:
            is_same_method = _used_the_same_method(spec, candidate) or (exact and _is_ddp(spec))
            is_comparable = is_same_method and _trained_alike(spec, candidate.spec, workers)
            if is_comparable and not _gave_up_sooner(spec.task, result, candidate.spec.task):
                counts.append(_samples_to_target(result))
        return statistics.median(counts) if counts else None

    def batch_seconds(self, *, on_gpus: bool) -> float | None:
        """The fastest real device's time for one of the task's own batches: the runs' median, or None."""
        times = []
        for spec, result in self._runs:
            is_measured = spec.timing == "measured" and (spec.cluster.accelerator == "gpu") == on_gpus
            kept_batch_size = not spec.algorithm.timing_dependent and not spec.algorithm.data
            if is_measured and kept_batch_size and result.workers:
                times.append(min(worker.compute for worker in result.workers) / result.curve[-1].step)
        return statistics.median(times) if times else None


def _trained_alike(spec: RunSpec, planned: RunSpec, workers: int) -> bool:
    """Whether a run had that many workers, and the same model and data after its algorithm's overrides."""
    task = spec.used_task
    is_same_task = task.model == planned.used_task.model and task.data == planned.used_task.data
    return is_same_task and len(spec.used_cluster.workers) == workers


def _gave_up_sooner(task: Task, result: Result, planned: Task) -> bool:
    """Whether a run missed the target in a shorter training than is planned, and so tells nothing."""
    if result.at_target is not None or result.status == "diverged":
        return False
    if task.steps is None:
        return task.epochs < planned.epochs
    return task.search.longest < planned.search.longest


def _samples_to_target(result: Result) -> float:
    if (end := result.at_target) is None:
        return math.inf
    if result.quality is None:
        return end.samples
    return end.samples * result.quality.share_of_training


def _used_the_same_method(spec: RunSpec, candidate: Candidate) -> bool:
    # On another cluster, Auto may have chosen another method.
    same_choice = not candidate.is_auto or spec.cluster == candidate.spec.cluster
    return same_choice and spec.algorithm.strategy == candidate.spec.algorithm.strategy


def _is_ddp(spec: RunSpec) -> bool:
    """Whether a run made DDP's updates. One with no strategy is DDP on a single device."""
    strategy = spec.algorithm.strategy
    return strategy is None or strategy["_target_"].endswith(".DDPStrategy")
