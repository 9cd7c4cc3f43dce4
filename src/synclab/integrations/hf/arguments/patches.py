"""The changes to ``TrainingArguments``. tests/integrations/test_hf.py fails when a private name changes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, wraps
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

from synclab.integrations import enabled

if TYPE_CHECKING:
    from transformers import Trainer, TrainingArguments

_LAUNCHER_VARIABLES = (
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "LOCAL_WORLD_SIZE",
    "PMI_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
)


def is_deferred(arguments: TrainingArguments) -> bool:
    """Whether these arguments belong to one of several ranks, and have put off starting the process group."""
    return isinstance(getattr(arguments, "distributed_state", None), SimpleNamespace)


def defer_process_group(cls: type[TrainingArguments]) -> None:
    """Patch the class so that it reads its rank from the environment, and starts no process group."""
    stock_setup = cls._setup_devices.func
    stock_main_process_first = cls.main_process_first

    @wraps(stock_setup)
    def set_up_devices(arguments: TrainingArguments) -> torch.device:
        is_node = os.environ.get("SYNCLAB_SECRET") and os.environ.get("WORLD_SIZE", "").strip().isdecimal()
        is_fixed = enabled.new_algorithm is not None and not enabled.new_algorithm().elastic
        if not is_node or is_fixed or dist.is_initialized() or arguments.deepspeed or arguments.fsdp:
            return torch.device(stock_setup(arguments))
        with _as_one_process():
            device = torch.device(stock_setup(arguments))
        arguments.distributed_state = _state_from_environment(arguments.distributed_state)
        arguments._n_gpu = min(arguments._n_gpu, 1)
        if device.type == "cuda":
            device = torch.device("cuda", arguments.local_process_index % torch.cuda.device_count())
            torch.cuda.set_device(device)
        return device

    @wraps(stock_main_process_first)
    def main_process_first(arguments: TrainingArguments, *more: Any, **keywords: Any) -> Any:
        return (
            nullcontext()
            if is_deferred(arguments)
            else stock_main_process_first(arguments, *more, **keywords)
        )

    cls._setup_devices = cached_property(set_up_devices)
    cls._setup_devices.__set_name__(cls, "_setup_devices")
    cls.main_process_first = main_process_first


def start_process_group_late(cls: type[Trainer]) -> None:
    """Patch every Trainer to start the deferred process group, unless its algorithm is elastic."""
    stock = cls.create_accelerator_and_postprocess

    @wraps(stock)
    def create_accelerator(trainer: Trainer) -> None:
        arguments = trainer.args
        is_elastic = getattr(getattr(trainer, "synclab_algorithm", None), "elastic", False)
        if is_deferred(arguments) and not is_elastic:
            vars(arguments)["_setup_devices"] = type(arguments)._setup_devices.func.__wrapped__(arguments)
        elif is_deferred(arguments):
            state = arguments.distributed_state
            state.distributed_type = type(state.distributed_type)("NO")
        with _as_one_process() if is_deferred(arguments) else nullcontext():
            stock(trainer)

    cls.create_accelerator_and_postprocess = create_accelerator


def _state_from_environment(alone: Any) -> SimpleNamespace:
    """A stand-in for Accelerate's state, from that of a single process and the launcher's variables.

    A checkpoint pickles it, so its class must be one that loads without synclab.
    """
    several = "MULTI_GPU" if alone.device.type == "cuda" else "MULTI_CPU"
    return SimpleNamespace(
        # Subclasses of the arguments adapt to several ranks by this, as in dropping a short last batch.
        distributed_type=type(alone.distributed_type)(several),
        device=alone.device,
        num_processes=int(os.environ["WORLD_SIZE"]),
        process_index=int(os.environ.get("RANK", 0)),
        local_process_index=int(os.environ.get("LOCAL_RANK", 0)),
    )


@contextmanager
def _as_one_process() -> Iterator[None]:
    """Hide the launcher's variables, so that Accelerate takes this for a job of one process."""
    hidden = {name: os.environ.pop(name) for name in _LAUNCHER_VARIABLES if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
