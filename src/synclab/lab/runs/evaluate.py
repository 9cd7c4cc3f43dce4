"""Scores a model on the validation or the test split, in one process so that every sample counts once."""

import math
import re
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, LightningModule, Trainer, seed_everything
from pytorch_lightning.plugins.environments import LightningEnvironment

from synclab._checks import unknown
from synclab.integrations.lightning.packages import package_of
from synclab.lab.config.packages import lightning
from synclab.lab.config.task import Task
from synclab.lab.errors import UsageError
from synclab.lab.runs.fitting import do_nothing, prepared_data, seeded_module, trainer_for
from synclab.lab.runs.folder import Evaluation, RunFolder

Split = Literal["val", "test"]
_SCORING_FLAGS = ("precision", "inference_mode", "limit_val_batches", "limit_test_batches")


class Scorer:
    """Scores weights with the task's own ``validation_step`` or ``test_step``.

    The first score changes ``data``, so ranks that are to use it must be forked before.
    """

    def __init__(self, task: Task, data: Any, seed: int = 0) -> None:
        self._task = task
        self._data = data
        self._seed = seed
        self._module = seeded_module(task, seed)
        self._loader = _WeightLoader()
        self._set_up: set[str] = set()
        self._setup = data.setup
        flags = {key: task.trainer[key] for key in _SCORING_FLAGS if key in task.trainer}
        # The plain environment stops Lightning from taking itself for a rank of a SLURM or torchrun job.
        flags |= {"accelerator": "cpu", "devices": 1, "plugins": [LightningEnvironment()]}
        self._trainer = trainer_for(self._module, data, callbacks=[self._loader], **flags)

    def can_score(self, split: Split) -> bool:
        """Whether the task has both a step and a data loader for this split."""
        overrides = lightning(str(package_of(type(self._module)))).utilities.model_helpers.is_overridden
        step = "validation_step" if split == "val" else "test_step"
        loader = f"{split}_dataloader"
        return bool(overrides(step, self._module)) and any(
            overrides(loader, owner) for owner in (self._data, self._module)
        )

    def score(self, state_dict: dict[str, torch.Tensor], split: Split) -> float | None:
        """The task's metric, or None where the model or the metric is not a number."""
        trained = (state_dict.get(name) for name, _ in self._module.named_parameters())
        if not all(tensor is None or tensor.isfinite().all() for tensor in trained):
            return None
        self._set_up_data("fit")
        if split == "test":
            self._set_up_data("test")
        self._loader.state_dict_to_load = state_dict
        run = self._trainer.validate if split == "val" else self._trainer.test
        run(self._module, datamodule=self._data, verbose=False)
        return self._logged(self._task.metric, split, "task.metric")

    def score_with_loss(self, state_dict: dict[str, torch.Tensor]) -> tuple[float | None, float | None]:
        """The task's metric and the loss, on the validation split."""
        value = self.score(state_dict, "val")
        where = "task.steps compares losses, so validation_step must log val_loss"
        return value, None if value is None else self._logged("loss", "val", where)

    def _logged(self, metric: str, split: Split, where: str) -> float | None:
        """The value that the module logged for ``metric``. If it logged none, the error begins ``where``."""
        logged = self._trainer.callback_metrics
        name = next((name for name in _names(metric, split) if name in logged), None)
        if name is None:
            metrics = [key.removeprefix(f"{split}_") for key in logged]
            raise UsageError(f"{where}: {unknown(f'{split} metric', metric, metrics)}")
        return float(logged[name]) if math.isfinite(logged[name]) else None

    def _set_up_data(self, stage: str) -> None:
        """Call the data's ``setup`` once for a stage. Many make their validation split only under "fit"."""
        if stage not in self._set_up:
            self._set_up.add(stage)
            self._data.trainer = self._trainer
            self._data.setup = do_nothing
            self._data.teardown = do_nothing
            seed_everything(self._seed, verbose=False)
            self._setup(stage=stage)


class _WeightLoader(Callback):
    """Loads the weights late, since a module may make its layers in ``setup`` or ``configure_model``."""

    state_dict_to_load: dict[str, torch.Tensor]

    def on_validation_start(self, _trainer: Trainer, module: LightningModule) -> None:
        module.load_state_dict(self.state_dict_to_load)

    def on_test_start(self, _trainer: Trainer, module: LightningModule) -> None:
        module.load_state_dict(self.state_dict_to_load)


def _names(metric: str, split: Split) -> list[str]:
    """What a module may have logged the metric as, the likeliest first."""
    names = [f"{split}_{metric}", f"{split}/{metric}"]
    if split == "test":
        # A metric called valid_acc is test_acc there.
        names.append(re.sub(r"(?<![a-z])(val(id(ation)?)?|dev|eval)(?![a-z])", "test", metric))
    return [*names, metric]


def evaluate(path: Path) -> Evaluation:
    """Score a run's saved checkpoint on the test split, if the task has one."""
    folder = RunFolder(path)
    if folder.read_result().status != "ok":
        return Evaluation()
    spec = folder.read_spec()
    scorer = Scorer(spec.used_task, prepared_data(spec.used_task), spec.seed)
    if not scorer.can_score("test"):
        return Evaluation()
    checkpoint = torch.load(folder.checkpoint, weights_only=True)
    return Evaluation(value=scorer.score(checkpoint["state_dict"], "test"))
