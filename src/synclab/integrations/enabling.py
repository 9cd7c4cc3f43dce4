"""``synclab.enable``, and the means by which ``synclab wrap`` has every Python process call it.

A framework is patched only once the script imports it, and the library loads only when a model is wrapped.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from synclab._after_import import call_after_import
from synclab.integrations import enabled

if TYPE_CHECKING:
    from synclab.core.algorithm import Algorithm

REQUEST = "SYNCLAB_WRAP"
"""The variable in which ``synclab wrap`` passes the algorithm's name and arguments, as a Python literal."""
_TAKEOVERS = {
    "torch": "synclab.integrations.ddp.patches",
    "transformers.trainer": "synclab.integrations.hf.takeover",
    "pytorch_lightning": "synclab.integrations.lightning.takeover.patches",
    "lightning.pytorch": "synclab.integrations.lightning.takeover.patches",
}
"""For each framework's module, the module whose ``install`` patches it."""
_WHAT_IS_SERVED = (
    "It takes over DistributedDataParallel, Hugging Face's Trainer and Lightning's DDP strategies, in a job "
    "of several ranks such as torchrun starts. For any other loop, call synclab.attach."
)
_INSTEAD_OF_SHARDING = (
    "It cannot carry a model that DeepSpeed or FSDP shards over all nodes: see 'Coming from ZeRO' in "
    "docs/in-your-project.md."
)


def enable(algorithm: Algorithm | None = None) -> None:
    """From now on, this process synchronises with ``algorithm`` wherever it would with DDP.

    That holds for ``DistributedDataParallel``, Hugging Face's Trainers and Lightning's DDP strategies. Call
    it before the script builds any of them.

    Args:
        algorithm: An object from ``synclab.algorithms``, or your own, that has trained no model yet. Each
            model gets a copy of it. ``Auto()`` by default.
    """
    from copy import deepcopy

    from synclab._checks import require
    from synclab.algorithms import Algorithm, Auto

    algorithm = Auto() if algorithm is None else algorithm
    require(isinstance(algorithm, Algorithm), "algorithm", algorithm, "an object such as algorithms.Auto()")
    require(not hasattr(algorithm, "replica"), "algorithm", algorithm, "one that has trained no model yet")
    _enable(partial(deepcopy, deepcopy(algorithm)))


def enable_from_environment() -> None:
    """Enable the algorithm that ``synclab wrap`` asked for, if any. ``sitecustomize`` calls this."""
    if REQUEST not in os.environ:
        return
    if enabled.MARKER not in os.environ:
        marker = os.path.join(os.environ.get("TMPDIR", "/tmp"), f"synclab-wrap-{os.urandom(8).hex()}")  # noqa: PTH118
        os.environ[enabled.MARKER] = marker
        atexit.register(_tell_if_nothing_was_taken_over, marker, os.getpid())
    _enable(partial(algorithm_of, os.environ[REQUEST]))


def algorithm_of(request: str) -> Algorithm:
    """Build the algorithm of a ``REQUEST``.

    Its name is a key of ``BY_NAME``, a class name or ``module:Class``.
    """
    from ast import literal_eval
    from pkgutil import resolve_name

    from synclab._checks import require, unknown
    from synclab.algorithms import BY_NAME, Algorithm
    from synclab.groups.preflight import parameters_of

    name, arguments = literal_eval(request)
    known = BY_NAME | {kind.__name__.lower(): kind for kind in BY_NAME.values()}
    kind = resolve_name(name) if ":" in name else known.get(name.lower())
    if kind is None:
        raise ValueError(unknown("algorithm", name, BY_NAME.keys() - {"synclab"} | {"auto"}))
    require(isinstance(kind, type) and issubclass(kind, Algorithm), name, kind, "a subclass of Algorithm")
    for key in arguments.keys() - parameters_of(kind).keys():
        raise ValueError(unknown(f"{kind.__name__} argument", key, parameters_of(kind)))
    algorithm: Algorithm = kind(**arguments)
    return algorithm


def _enable(new_algorithm: Callable[[], Algorithm]) -> None:
    is_first = enabled.new_algorithm is None
    enabled.new_algorithm = new_algorithm
    if is_first:
        for framework, takeover in _TAKEOVERS.items():
            call_after_import(framework, partial(_take_over, takeover))
        call_after_import("torch", _watch_optimizers)


def _take_over(takeover: str, framework: ModuleType) -> None:
    import_module(takeover).install(framework)


def _watch_optimizers(_torch: ModuleType) -> None:
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    register_optimizer_step_pre_hook(_tell_if_training_without_synclab)


def _tell_if_training_without_synclab(*_: object) -> None:
    """At the first optimiser step, print a notice if nothing has been taken over."""
    if not enabled.has_spoken:
        import torch.distributed as dist

        sharding = {"deepspeed", "torch.distributed.fsdp"} & sys.modules.keys() and dist.is_initialized()
        advice = f"{_WHAT_IS_SERVED} {_INSTEAD_OF_SHARDING}" if sharding else _WHAT_IS_SERVED
        enabled.say(f"this script trains without synclab, which found nothing to take over. {advice}")


def _tell_if_nothing_was_taken_over(marker: str, first_process: int) -> None:
    """When the first process exits, print a notice unless a process on this host has printed one."""
    if os.getpid() != first_process:
        return
    try:
        os.remove(marker)  # noqa: PTH107
    except OSError:
        if not enabled.has_spoken:
            text = f"no process of {sys.argv[0]} on this host had anything to take over. {_WHAT_IS_SERVED}"
            print(f"synclab: {text}", file=sys.stderr)
