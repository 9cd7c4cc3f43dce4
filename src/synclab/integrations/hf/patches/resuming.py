"""Restores the Trainer's place in its data from a checkpoint, also on another number of ranks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import transformers

from synclab._upstream import shadowed
from synclab.balance.loaders import length
from synclab.integrations.aliases import Batch, Loader

if TYPE_CHECKING:
    from transformers import Trainer, TrainerState, TrainingArguments


def skipping_batches_with(
    trainer: Trainer, skip: Callable[[Loader, int], Iterator[Batch]]
) -> AbstractContextManager[None]:
    """A context in which ``skip(loader, count)`` skips the batches that a resumed epoch has done."""
    if hasattr(trainer, "get_resumed_dataloader"):
        return shadowed(trainer, get_resumed_dataloader=skip)
    return shadowed(transformers.trainer, skip_first_batches=skip)


def saved_trainer_state(checkpoint: str | None) -> TrainerState | None:
    path = Path(checkpoint or "", transformers.trainer.TRAINER_STATE_NAME)
    return transformers.TrainerState.load_from_json(path) if checkpoint and path.is_file() else None


def keeping_place_in_data(trainer: Trainer, checkpoint: str | None) -> AbstractContextManager[None]:
    """A context in which the Trainer resumes at the saved fraction of an epoch.

    The stock Trainer goes by its count of steps, which gives the wrong place on another number of ranks.
    """
    saved = saved_trainer_state(checkpoint)
    if saved is None or trainer.args.ignore_data_skip:
        return nullcontext()
    place = []
    stock_values = trainer.set_initial_training_values
    restore = trainer._init_training_state

    def set_initial_training_values(args: TrainingArguments, loader: Loader) -> Any:
        epochs, steps_per_epoch, *others, batches, steps = stock_values(args, loader)
        if math.isfinite(length(loader)):
            # Rounded down, so that a few samples come twice and none is left out.
            epoch, index = divmod(math.floor(saved.epoch * batches + 1e-6), batches)
            step = index // args.gradient_accumulation_steps
            place.extend([epoch, step * args.gradient_accumulation_steps])
            if args.max_steps < 0:
                steps += saved.global_step - (epoch * steps_per_epoch + step)
            else:
                epochs = epoch + math.ceil((step + steps - saved.global_step) / steps_per_epoch)
        return epochs, steps_per_epoch, *others, batches, steps

    def init_training_state(*arguments: Any, **keywords: Any) -> Any:
        by_steps = restore(*arguments, **keywords)
        return tuple(place) or by_steps

    replacements = {
        "set_initial_training_values": set_initial_training_values,
        "_init_training_state": init_training_state,
    }
    return shadowed(trainer, **replacements)


def checkpoint_folder(trainer: Trainer, trial: object) -> Path:
    """The folder in which the Trainer saves at its current step."""
    return Path(trainer._get_output_dir(trial=trial), f"checkpoint-{trainer.state.global_step}")
