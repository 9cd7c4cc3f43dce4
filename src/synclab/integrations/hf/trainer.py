"""``transformers.Trainer`` with one more argument."""

from pathlib import Path
from typing import Any

import transformers

from synclab._checks import require
from synclab.core.algorithm import Algorithm
from synclab.integrations.hf import shards
from synclab.integrations.hf.arguments.patches import is_deferred
from synclab.integrations.hf.damage import newest_whole, refuse_if_damaged
from synclab.integrations.hf.patches import Training, keeping_place_in_data, warn_if_untested


class Trainer(transformers.Trainer):
    """``transformers.Trainer``, which synchronises its ranks with ``algorithm`` in place of DDP.

    Args:
        algorithm: An object from ``synclab.algorithms``, or your own. With None, this is the stock Trainer.
    """

    def __init__(self, *arguments: Any, algorithm: Algorithm | None = None, **keywords: Any) -> None:
        usable = algorithm is None or isinstance(algorithm, Algorithm)
        require(usable, "algorithm", algorithm, "an object such as synclab.algorithms.Auto()")
        warn_if_untested()
        self.algorithm = algorithm
        super().__init__(*arguments, **keywords)
        if (
            algorithm is not None
            and algorithm.elastic
            and self.args.world_size > 1
            and not is_deferred(self.args)
        ):
            raise ValueError(
                "These TrainingArguments have started a process group, which a restarted node would wait in "
                "vain to join. Set SYNCLAB_SECRET, and import synclab before you make them."
            )

    def train(self, resume_from_checkpoint: str | bool | None = None, *more: Any, **keywords: Any) -> Any:
        """With ``resume_from_checkpoint=True`` it takes the newest checkpoint that is whole."""
        looks = self.algorithm is not None and resume_from_checkpoint is True
        if looks and (folder := newest_whole(Path(self.args.output_dir or ""))):
            resume_from_checkpoint = str(folder)
        return super().train(resume_from_checkpoint, *more, **keywords)

    def save_model(self, *arguments: Any, **keywords: Any) -> None:
        """As the Trainer's. For a sharded model, all ranks must call it."""
        with shards.saving_whole(self, self.model):
            super().save_model(*arguments, **keywords)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, *more: Any, **keywords: Any) -> Any:
        if self.algorithm is not None:
            refuse_if_damaged(Path(resume_from_checkpoint))
        with shards.loading_model(self):
            return super()._load_from_checkpoint(resume_from_checkpoint, *more, **keywords)

    def _load_best_model(self) -> None:
        with shards.loading_model(self):
            super()._load_best_model()

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        with shards.loading_optimizer(self):
            super()._load_optimizer_and_scheduler(checkpoint)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        with shards.saving_whole(self, self.optimizer):
            super()._save_optimizer_and_scheduler(output_dir)

    def _inner_training_loop(self, *arguments: Any, **keywords: Any) -> Any:
        if self.algorithm is None:
            return super()._inner_training_loop(*arguments, **keywords)
        checkpoint = keywords.get("resume_from_checkpoint")
        with Training(self, self.algorithm, checkpoint), keeping_place_in_data(self, checkpoint):
            return super()._inner_training_loop(*arguments, **keywords)
