"""Finds the Trainer's place in its data again, after a checkpoint."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import transformers

from synclab._upstream import shadowed
from synclab.balance.loaders import length


def skipping_batches_with(trainer: Any, skip: Callable[[Any, int], Any]) -> AbstractContextManager[None]:
    if hasattr(trainer, "get_resumed_dataloader"):
        return shadowed(trainer, get_resumed_dataloader=skip)
    return shadowed(transformers.trainer, skip_first_batches=skip)


def saved_trainer_state(checkpoint: str | None) -> Any:
    path = Path(checkpoint or "", transformers.trainer.TRAINER_STATE_NAME)
    return transformers.TrainerState.load_from_json(path) if checkpoint and path.is_file() else None


def keeping_place_in_data(trainer: Any, checkpoint: str | None) -> Any:
    """The Trainer finds its place from its count of steps, which misleads on another number of ranks."""
    saved = saved_trainer_state(checkpoint)
    if saved is None or trainer.args.ignore_data_skip:
        return nullcontext()
    place = []
    count = trainer.set_initial_training_values
    restore = trainer._init_training_state

    def set_initial_training_values(args: Any, loader: Any) -> Any:
        epochs, in_epoch, *others, batches, steps = count(args, loader)
        if math.isfinite(length(loader)):
            # Rounded down, so that a few samples come twice and none is left out.
            epoch, index = divmod(math.floor(saved.epoch * batches + 1e-6), batches)
            step = index // args.gradient_accumulation_steps
            place.extend([epoch, step * args.gradient_accumulation_steps])
            if args.max_steps < 0:
                steps += saved.global_step - (epoch * in_epoch + step)
            else:
                epochs = epoch + math.ceil((step + steps - saved.global_step) / in_epoch)
        return epochs, in_epoch, *others, batches, steps

    def init_training_state(*arguments: Any, **keywords: Any) -> Any:
        by_steps = restore(*arguments, **keywords)
        return tuple(place) or by_steps

    own = {
        "set_initial_training_values": set_initial_training_values,
        "_init_training_state": init_training_state,
    }
    return shadowed(trainer, **own)


def checkpoint_folder(trainer: Any, trial: Any) -> Path:
    return Path(trainer._get_output_dir(trial=trial), f"checkpoint-{trainer.state.global_step}")
