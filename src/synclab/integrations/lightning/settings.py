"""Checks a strategy's arguments, and lists the Trainer's settings that must be equal on all ranks."""

import inspect
from typing import TYPE_CHECKING, Any

from torch.nn.parallel import DistributedDataParallel

from synclab._checks import unknown
from synclab.groups import preflight

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

_HOOK_ARGUMENTS = {"ddp_comm_hook", "ddp_comm_state", "ddp_comm_wrapper", "model_averaging_period"}
_TRAINER_FLAGS = (
    "accumulate_grad_batches",
    "check_val_every_n_epoch",
    "gradient_clip_val",
    "max_epochs",
    "max_steps",
    "min_epochs",
    "min_steps",
    "num_sanity_val_steps",
    "reload_dataloaders_every_n_epochs",
    "val_check_interval",
)
"""The Trainer's settings that must be equal on all ranks."""


def check_arguments(strategy: type, arguments: dict[str, Any]) -> None:
    """Refuse hooks and unknown keywords now. ``DDPStrategy`` takes any, and fails late or never."""
    title = strategy.__name__
    for name in _HOOK_ARGUMENTS:
        if arguments.get(name) is not None:
            advice = (
                "Use ModelAveragingStrategy(every=)" if name == "model_averaging_period" else "Use codec="
            )
            raise ValueError(f"{title} does its own synchronising and cannot take {name}. {advice}.")
    known = set()
    for owner in (*strategy.__mro__, DistributedDataParallel):
        for parameter in inspect.signature(owner.__init__).parameters.values():  # type: ignore[misc]
            if parameter.default is not parameter.empty:
                known.add(parameter.name)
    if strange := arguments.keys() - known:
        raise TypeError(unknown(f"{title} argument", min(strange), known - _HOOK_ARGUMENTS))


def facts_of(trainer: "Trainer") -> preflight.Facts:
    """The Trainer's settings that all ranks must share, by the names that an error shows."""
    # A val_check_interval in time leaves no attribute of that name.
    facts = {f"Trainer's {flag}": repr(getattr(trainer, flag, None)) for flag in _TRAINER_FLAGS}
    # Hosts may differ in how they compute, as long as they store and scale alike.
    weight_precision = "32-true" if trainer.precision.endswith("mixed") else trainer.precision
    return facts | {
        "the precision of the weights": weight_precision,
        "validation": "on" if trainer.limit_val_batches else "off",
        "loss scaling": "off" if getattr(trainer.precision_plugin, "scaler", None) is None else "on",
        "the number of checkpoint callbacks": str(len(trainer.checkpoint_callbacks)),
        "automatic_optimization": str(trainer.lightning_module.automatic_optimization),
    }
