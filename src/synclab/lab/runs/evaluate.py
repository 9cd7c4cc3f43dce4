"""Scores a model in one process, so that every sample counts once."""

import math
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import LightningDataModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

from synclab._checks import unknown
from synclab.lab.config.components import build
from synclab.lab.config.spec import Task
from synclab.lab.errors import UsageError
from synclab.lab.runs.folder import Evaluation, RunFolder

QUIET: dict[str, Any] = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


class Scorer:
    def __init__(self, task: Task, data: LightningDataModule) -> None:
        self._task, self._data = task, data
        self._module = build(task.model, "task.model")
        # The plain environment stops Lightning from taking itself for a rank of a SLURM or torchrun job.
        self._trainer = Trainer(accelerator="cpu", devices=1, plugins=[LightningEnvironment()], **QUIET)

    def score(self, state_dict: dict[str, Any], split: Literal["val", "test"]) -> float | None:
        """The task's metric, or None where the model or the metric is not a number."""
        self._module.load_state_dict(state_dict)
        if not all(parameter.isfinite().all() for parameter in self._module.parameters()):
            return None
        run = self._trainer.validate if split == "val" else self._trainer.test
        logged = {
            k: v for each in run(self._module, datamodule=self._data, verbose=False) for k, v in each.items()
        }
        if f"{split}_{self._task.metric}" not in logged:
            metrics = [key.removeprefix(f"{split}_") for key in logged if key.startswith(f"{split}_")]
            raise UsageError(f"task.metric: {unknown('metric', self._task.metric, metrics)}")
        value = logged[f"{split}_{self._task.metric}"]
        return value if math.isfinite(value) else None


def evaluate(path: Path) -> Evaluation:
    """Score a run's saved checkpoint on the test split."""
    folder = RunFolder(path)
    if folder.read_result().status != "ok":
        return Evaluation()
    task = folder.read_spec().task
    checkpoint = torch.load(folder.checkpoint, weights_only=True)
    return Evaluation(
        value=Scorer(task, build(task.data, "task.data")).score(checkpoint["state_dict"], "test")
    )
