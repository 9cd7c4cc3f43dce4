"""Tries a task for a few steps in one process, to learn what its file leaves out and to find mistakes."""

import hashlib
import json
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.data import extract_batch_size

from synclab.lab.config.components import blame
from synclab.lab.config.spec import RunSpec, flatten
from synclab.lab.config.task import Task
from synclab.lab.errors import UsageError
from synclab.lab.runs.evaluate import Scorer
from synclab.lab.runs.fitting import fit, prepared_data
from synclab.lab.tasks.partition import kinds_of, labels_in, samples_of

_WARM_UP = 2
_TIMED_STEPS = 10
_TIMED_SECONDS = 5.0


@dataclass(frozen=True)
class RehearsalResult:
    """What a rehearsal learnt about a task."""

    batch_size: int
    batches: float
    """The batches in an epoch of one worker that has all the data. Infinite for a stream."""
    work: str
    """A hash of what a step computes, which is the same for all learning rates and seeds."""
    cpu_step: float | None
    """The CPU seconds of a step, or None if it was not timed."""


def rehearse(spec: RunSpec, *, steps: bool, timed_already: Container[str]) -> RehearsalResult:
    """Try a run's task on one CPU, or raise a UsageError that says how it failed.

    Args:
        spec: The run.
        steps: Whether to train and score. If not, only a batch is loaded, as suits a model for GPUs.
        timed_already: The values of ``RehearsalResult.work`` that need no timing.
    """
    task = spec.task
    watcher = _Watcher(task, steps, timed_already)
    # Only the task: no shards, and none of the algorithm's changes to it.
    plain = spec.algorithm.model_copy(update={"model": {}, "data": {}})
    alone = spec.model_copy(
        update={"task": task.model_copy(update={"partition": None}), "algorithm": plain, "seed": 0}
    )
    try:
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
            data = prepared_data(task)
            brief = task.model_copy(update={"trainer": task.trainer | {"limit_val_batches": 1}})
            scorer = Scorer(brief, data)
            if not scorer.can_score("val"):
                raise UsageError("A race needs a validation_step that logs the metric, and a val_dataloader.")
            place: dict[str, Any] = {"accelerator": "cpu", "devices": 1, "plugins": [LightningEnvironment()]}
            with suppress(_SeenEnough):
                fit(alone, data, Path(scratch), None, callbacks=[watcher], **place)
            if not watcher.batch_size:
                raise UsageError("Its training loader gives no batch.")
            if steps and task.steps:
                scorer.score_with_loss(watcher.weights)
            elif steps:
                scorer.score(watcher.weights, "val")
    except Exception as error:
        raise UsageError(f"The task {task.name!r} failed a trial on one CPU. {blame(error)}") from None
    times = watcher.times[_WARM_UP:] or watcher.times[-1:]
    cpu_step = statistics.median(times) if watcher.timing else None
    return RehearsalResult(watcher.batch_size, watcher.batches, watcher.work, cpu_step)


class _SeenEnough(Exception):
    """Ends a rehearsal that needs only the first batch."""


class _Watcher(Callback):
    """Examines the first batch, times the steps, and stops the training once it has enough."""

    def __init__(self, task: Task, steps: bool, timed_already: Container[str]) -> None:
        self._task = task
        self._steps = steps
        self._timed_already = timed_already
        self.batch_size = 0
        self.timing = False
        self.times: list[float] = []

    def on_train_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, _index: int
    ) -> None:
        if not self.batch_size:
            self.batch_size = extract_batch_size(batch)
            self.batches = trainer.num_training_batches
            self.work = self._name_work(module)
            if self._task.partition is not None:
                # These raise if the data cannot be sharded.
                samples_of(trainer.train_dataloader)
                if self._task.partition.by == "kind":
                    kinds_of(trainer.train_dataloader)
                else:
                    labels_in(batch, self._task.partition.label)
            if not self._steps:
                raise _SeenEnough
            self.timing = self._task.step_time is None and self.work not in self._timed_already
        self._began = time.process_time()

    def on_train_batch_end(self, trainer: Trainer, *_: object) -> None:
        self.times.append(time.process_time() - self._began)
        timed = self.times[_WARM_UP:]
        trainer.should_stop |= not self.timing or len(timed) >= _TIMED_STEPS or sum(timed) > _TIMED_SECONDS

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.weights = module.state_dict()
        for scheduler in trainer.lr_scheduler_configs:
            if scheduler.reduce_on_plateau and scheduler.monitor not in trainer.callback_metrics:
                print(
                    f"The scheduler of {self._task.name!r} watches {scheduler.monitor!r}, which training "
                    "does not see in a race, so it will leave the learning rate alone.",
                    file=sys.stderr,
                )

    def _name_work(self, module: LightningModule) -> str:
        """Hash what a step computes. Floats among the settings, such as rates, cost no time and stay out."""
        task = self._task
        given = flatten({"model": task.model, "data": task.data, "precision": task.trainer.get("precision")})
        settings = {key: value for key, value in given.items() if not isinstance(value, float)}
        shapes = [(*parameter.shape, parameter.requires_grad) for parameter in module.parameters()]
        described = json.dumps([settings, shapes, self.batch_size], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:12]
