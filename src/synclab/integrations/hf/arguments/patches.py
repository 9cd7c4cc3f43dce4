"""The changes to ``TrainingArguments``. tests/integrations/test_hf.py fails when a private name changes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, wraps
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from synclab.integrations import enabled

_OF_LAUNCHERS = """RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE PMI_SIZE OMPI_COMM_WORLD_SIZE
    MV2_COMM_WORLD_SIZE""".split()  # noqa: SIM905


def is_deferred(arguments: Any) -> bool:
    """Whether these arguments are of one of several ranks, and have started no process group."""
    return isinstance(getattr(arguments, "distributed_state", None), SimpleNamespace)


def defer_process_group(kind: Any) -> None:
    own_setup = kind._setup_devices.func
    own_turns = kind.main_process_first

    @wraps(own_setup)
    def set_up_devices(arguments: Any) -> torch.device:
        is_node = os.environ.get("SYNCLAB_SECRET") and os.environ.get("WORLD_SIZE", "").strip().isdecimal()
        is_fixed = enabled.new_algorithm is not None and not enabled.new_algorithm().elastic
        if not is_node or is_fixed or dist.is_initialized() or arguments.deepspeed or arguments.fsdp:
            return torch.device(own_setup(arguments))
        with _as_one_process():
            device = torch.device(own_setup(arguments))
        arguments.distributed_state = _state_from_environment(arguments.distributed_state)
        arguments._n_gpu = min(arguments._n_gpu, 1)
        if device.type == "cuda":
            device = torch.device("cuda", arguments.local_process_index % torch.cuda.device_count())
            torch.cuda.set_device(device)
        return device

    @wraps(own_turns)
    def main_process_first(arguments: Any, *more: Any, **keywords: Any) -> Any:
        return nullcontext() if is_deferred(arguments) else own_turns(arguments, *more, **keywords)

    kind._setup_devices = cached_property(set_up_devices)
    kind._setup_devices.__set_name__(kind, "_setup_devices")
    kind.main_process_first = main_process_first


def start_process_group_late(kind: Any) -> None:
    """In any Trainer, so that one without an elastic algorithm trains as it would without synclab."""
    own = kind.create_accelerator_and_postprocess

    @wraps(own)
    def create_accelerator(trainer: Any) -> None:
        arguments = trainer.args
        is_elastic = getattr(getattr(trainer, "synclab_algorithm", None), "elastic", False)
        if is_deferred(arguments) and not is_elastic:
            vars(arguments)["_setup_devices"] = type(arguments)._setup_devices.func.__wrapped__(arguments)
        elif is_deferred(arguments):
            state = arguments.distributed_state
            state.distributed_type = type(state.distributed_type)("NO")
        with _as_one_process() if is_deferred(arguments) else nullcontext():
            own(trainer)

    kind.create_accelerator_and_postprocess = create_accelerator


def _state_from_environment(alone: Any) -> SimpleNamespace:
    """Stands in for Accelerate's state. A checkpoint pickles it, so its class is none of ours."""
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
    hidden = {name: os.environ.pop(name) for name in _OF_LAUNCHERS if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
