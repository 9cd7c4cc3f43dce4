"""The subclass of ``transformers.Trainer`` that trains with an algorithm."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import transformers
from transformers.trainer_utils import EvalLoopOutput, PredictionOutput, TrainOutput

from synclab._checks import require
from synclab._upstream import shadowed
from synclab.core.algorithm import Algorithm
from synclab.core.sharded import ADVICE_ON_SHARDING
from synclab.integrations import enabled
from synclab.integrations.hf import shards
from synclab.integrations.hf.arguments.patches import is_deferred
from synclab.integrations.hf.damage import newest_intact, refuse_if_damaged
from synclab.integrations.hf.other_hosts import from_rank_zero, local_copy
from synclab.integrations.hf.own_evaluation import gather_on_process_group, keeping_to_own_data, pooled_scores
from synclab.integrations.hf.patches.resuming import keeping_place_in_data
from synclab.integrations.hf.patches.training import Training, shards_over_all_nodes
from synclab.integrations.hf.versions import too_old_reason, warn_if_untested


class SyncedTrainer(transformers.Trainer):
    """A Trainer that trains with its ``synclab_algorithm``. Without one, it is the stock Trainer.

    It has no constructor, so that ``synclab.enable`` can mix it into a Trainer of any class.
    """

    synclab_algorithm: Algorithm | None = None
    is_taken_over = False
    """Whether ``synclab.enable`` has given it the algorithm, and not the user."""
    gather_scores = staticmethod(gather_on_process_group)
    """Gathers an evaluation's metrics under ``own_data=True``. Training swaps in its own group's gather."""
    _own_folder: str | None = None
    """The checkpoint folder that the user named, with this rank's state. The Trainer may read a copy of
    rank 0's."""

    def train(
        self, resume_from_checkpoint: str | bool | None = None, *more: Any, **keywords: Any
    ) -> TrainOutput:
        """Train as the stock Trainer does.

        ``resume_from_checkpoint=True`` takes the newest checkpoint that is not damaged.
        """
        self._check_setup()
        checkpoint = resume_from_checkpoint
        if self.synclab_algorithm is not None and checkpoint is True:
            newest = from_rank_zero(newest_intact(Path(self.args.output_dir or "")))
            # If there is none, the stock Trainer raises its own error.
            checkpoint = str(newest) if newest else True
        if self.synclab_algorithm is None or not checkpoint or checkpoint is True:
            return super().train(checkpoint, *more, **keywords)
        with local_copy(checkpoint) as folder, shadowed(self, _own_folder=checkpoint):
            return super().train(folder, *more, **keywords)

    def evaluate(self, *arguments: Any, **keywords: Any) -> Any:
        with keeping_to_own_data(self) if self._has_own_data else nullcontext():
            return super().evaluate(*arguments, **keywords)

    def predict(self, *arguments: Any, **keywords: Any) -> PredictionOutput:
        with keeping_to_own_data(self) if self._has_own_data else nullcontext():
            return super().predict(*arguments, **keywords)

    def evaluation_loop(self, *arguments: Any, **keywords: Any) -> EvalLoopOutput:
        output = super().evaluation_loop(*arguments, **keywords)
        if self._has_own_data and output.metrics is not None:
            output.metrics.update(pooled_scores(output.metrics, output.num_samples or 0, self.gather_scores))
        return output

    def save_model(self, *arguments: Any, **keywords: Any) -> None:
        """Save the model with unsharded tensors. For a sharded model, all ranks must call this."""
        with shards.saving_whole(self, self.model):
            super().save_model(*arguments, **keywords)

    @property
    def _has_own_data(self) -> bool:
        return self.synclab_algorithm is not None and self.synclab_algorithm.own_data

    def _check_setup(self) -> None:
        """Check the setup. A Trainer that was taken over drops its algorithm if it cannot use one."""
        if (algorithm := self.synclab_algorithm) is None:
            return
        warn_if_untested()
        name = type(self).__name__
        if self.is_taken_over and shards_over_all_nodes(self):
            enabled.say(f"{name} stays as it is. {ADVICE_ON_SHARDING}")
            self.synclab_algorithm = None
        elif self.is_taken_over and self.args.world_size == 1 and not algorithm.elastic:
            enabled.say(
                f"{name} stays as it is, since it counts one rank. Start several with torchrun, and on CPUs "
                "set use_cpu=True."
            )
            self.synclab_algorithm = None
        self._refuse_process_group_if_elastic()

    def _refuse_process_group_if_elastic(self) -> None:
        is_elastic = self.synclab_algorithm is not None and self.synclab_algorithm.elastic
        if is_elastic and self.args.world_size > 1 and not is_deferred(self.args):
            raise ValueError(
                "These TrainingArguments have started a process group, which a restarted node would wait in "
                "vain to join. Set SYNCLAB_SECRET, and import synclab before you make them: they then "
                "start none."
            )

    def _load_from_checkpoint(self, resume_from_checkpoint: str, *more: Any, **keywords: Any) -> Any:
        if self.synclab_algorithm is not None:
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
        if (algorithm := self.synclab_algorithm) is None:
            return super()._inner_training_loop(*arguments, **keywords)
        # Only a Trainer that did not ask for synclab is announced.
        announced_name = type(self).__name__ if self.is_taken_over else None
        enabled.note_takeover(announced_name, algorithm, self.is_world_process_zero())
        checkpoint = keywords.get("resume_from_checkpoint")
        # While it is entered, ``Training`` patches this Trainer to use the algorithm in place of DDP.
        with Training(self, algorithm, checkpoint, self._own_folder), keeping_place_in_data(self, checkpoint):
            return super()._inner_training_loop(*arguments, **keywords)


class Trainer(SyncedTrainer):
    """``transformers.Trainer``, which synchronises its ranks with ``algorithm`` in place of DDP.

    Start the script with torchrun, and on CPUs set ``use_cpu=True``. To combine it with another subclass of
    the Trainer, write ``class Mine(synclab.hf.Trainer, trl.SFTTrainer): pass``.

    Args:
        *arguments: The positional arguments of ``transformers.Trainer``.
        algorithm: An object from ``synclab.algorithms``, or your own. With None, this is the stock Trainer.
        **keywords: The keyword arguments of ``transformers.Trainer``. Training arguments that ask for
            ``fsdp``, ``deepspeed`` or tensor parallelism are refused: use FSDP2 inside each node instead.
    """

    def __init__(self, *arguments: Any, algorithm: Algorithm | None = None, **keywords: Any) -> None:
        usable = algorithm is None or isinstance(algorithm, Algorithm)
        require(usable, "algorithm", algorithm, "an object such as synclab.algorithms.Auto()")
        if algorithm is not None and (reason := too_old_reason()):
            raise ImportError(f"{reason} Upgrade it, or run the stock Trainer under `synclab wrap`.")
        self.synclab_algorithm = algorithm
        super().__init__(*arguments, **keywords)
        self._refuse_process_group_if_elastic()
