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

_WHAT_IS_LEARNT = {"model", "data", "trainer", "partition", "metric", "target", "steps"}


class History:
    """The finished runs under ``results/`` that trained the same model on the same data as ``task``."""

    def __init__(self, task: Task | None) -> None:
        self._runs: list[tuple[RunSpec, Result]] = []
        if task is None:
            return
        wanted = task.model_dump(include=_WHAT_IS_LEARNT)
        for path in sorted(Path("results").glob("*/runs/*/result.json")):
            # A damaged run is its own study's business.
            with suppress(UsageError):
                folder = RunFolder(path.parent)
                spec = folder.read_spec()
                result = folder.read_result()
                same = spec.task.model_dump(include=_WHAT_IS_LEARNT) == wanted
                if same and result.status in ("ok", "diverged"):
                    self._runs.append((spec, result))

    def samples_to_target(self, candidate: Candidate, workers: int, *, exact: bool) -> float | None:
        """The median samples that a candidate needed on so many workers, or None if it never ran.

        DDP's runs count for an ``exact`` candidate, which makes the same updates.
        """
        counts = [
            _samples_to_target(result)
            for spec, result in self._runs
            if len(spec.used_cluster.workers) == workers
            and spec.used_task.model_dump(include={"model", "data"})
            == candidate.spec.used_task.model_dump(include={"model", "data"})
            and (_used_the_same_method(spec, candidate) or (exact and _is_ddp(spec)))
        ]
        return statistics.median(counts) if counts else None

    def step_seconds(self, *, on_gpus: bool) -> float | None:
        """The fastest real device's step time, as the median over runs with equal batches, or None."""
        steps = [
            min(worker.compute for worker in result.workers) / result.curve[-1].step
            for spec, result in self._runs
            if spec.timing == "measured"
            and result.workers
            and not spec.algorithm.timing_dependent
            and not spec.algorithm.data
            and (spec.cluster.accelerator == "gpu") == on_gpus
        ]
        return statistics.median(steps) if steps else None


def _samples_to_target(result: Result) -> float:
    if (end := result.at_target) is None:
        return math.inf
    return end.samples if result.quality is None else end.samples * result.quality.steps / end.step


def _used_the_same_method(spec: RunSpec, candidate: Candidate) -> bool:
    # On another cluster, Auto may have chosen another method.
    same_choice = not candidate.chooses or spec.cluster == candidate.spec.cluster
    return same_choice and spec.algorithm.strategy == candidate.spec.algorithm.strategy


def _is_ddp(spec: RunSpec) -> bool:
    strategy = spec.algorithm.strategy
    return strategy is None or strategy["_target_"].endswith(".DDPStrategy")
