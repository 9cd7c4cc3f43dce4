"""Sets up the replica group and the synchroniser for a model, in every integration but Lightning's."""

import os
import socket
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from synclab._checks import is_a, require, require_timeout, unknown
from synclab._upstream import timeout_of_default_group
from synclab.balance.trial import LossOf
from synclab.core.algorithm import Algorithm, Replica
from synclab.core.shares import Shares
from synclab.core.synchroniser import Synchroniser
from synclab.faults.restarts import store_of_this_attempt
from synclab.groups import preflight
from synclab.groups.base import ReplicaGroup
from synclab.groups.elastic.admission import from_environment
from synclab.groups.elastic.group import ElasticGroup
from synclab.groups.fixed import FixedGroup, gather_from_all
from synclab.live.watching import watch
from synclab.net.address import choose_gloo_interface

_FRAMEWORK_WRAPPERS = "AcceleratedOptimizer", "_FabricOptimizer", "LightningOptimizer"


def join(
    module: nn.Module,
    algorithm: Algorithm,
    replay_step: Callable[[Callable[[], None]], None],
    scaler: torch.amp.GradScaler | None,
    timeout: timedelta | None,
    ddp_arguments: dict[str, Any],
    loss_of: LossOf | str = Replica.loss_of,
    progress: int | None = None,
) -> Synchroniser:
    """Connect to the job's other ranks, compare settings with them, and return the model's synchroniser.

    ``replay_step`` and ``loss_of`` are those of ``Replica``. Where ranks may have loaded different
    checkpoints, ``progress`` is the step of this rank's, and the furthest wins.
    """
    require_usable(module, algorithm, ddp_arguments)
    device = next(module.parameters()).device
    group = _group_for(algorithm, device, timeout)
    try:
        facts = preflight.of_algorithm(algorithm) | preflight.of_arguments(object, ddp_arguments)
        group.start(facts, algorithm.spec().patience, kill_launched=lambda: None)
        if progress is not None:
            group.keep_furthest(progress)
        say = partial(_say, group)
        replica = Replica(module, group, Shares(group), replay_step, say, scaler, loss_of=loss_of)
        ddp_arguments = ddp_arguments | {"init_sync": False}
        wrap = partial(DistributedDataParallel, **ddp_arguments)
        sync = Synchroniser(algorithm, replica, wrap, ddp_arguments.get("broadcast_buffers", True))
        watch(sync)
        return sync
    except BaseException as error:
        group.report_error(error)
        group.close(finished=False)
        raise


def require_usable(module: nn.Module, algorithm: Algorithm, ddp_arguments: dict[str, Any]) -> None:
    """Raise unless the model is bare and has parameters, and the algorithm and DDP's arguments are valid."""
    require(isinstance(algorithm, Algorithm), "algorithm", algorithm, "an object such as algorithms.Auto()")
    require(
        isinstance(module, nn.Module) and any(True for _ in module.parameters()),
        "model",
        module,
        "a module with parameters",
    )
    if any(isinstance(layer, DistributedDataParallel) for layer in module.modules()):
        raise ValueError(
            "The model is already wrapped for distributed training, and synclab takes that wrapper's place. "
            "Pass the bare model: without DistributedDataParallel, fabric.setup or accelerator.prepare."
        )
    known = preflight.parameters_of(DistributedDataParallel).keys() - {"module", "process_group"}
    for name in ddp_arguments.keys() - known:
        raise TypeError(unknown("argument", name, known | {"scaler", "scheduler", "timeout"}))


def unwrapped(part: Any, name: str) -> Any:
    """The optimiser or scheduler inside wrappers, such as Accelerate's, that keep it under ``name``.

    A wrapper that is an optimiser in its own right, such as Lookahead, stays on.
    """
    while hasattr(part, name) and (not isinstance(part, Optimizer) or is_a(part, *_FRAMEWORK_WRAPPERS)):
        part = getattr(part, name)
    return part


def _group_for(algorithm: Algorithm, device: torch.device, timeout: timedelta | None) -> ReplicaGroup:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if algorithm.elastic:
        return ElasticGroup(device, from_environment(algorithm.coordinator, timeout), algorithm.spec().route)
    _start_process_group(device, require_timeout(timeout))
    return FixedGroup(device, *_find_node(device), timeout or timeout_of_default_group(device))


def _say(group: ReplicaGroup, text: str) -> None:
    if group.is_leader:
        print(text, flush=True)


def _start_process_group(device: torch.device, timeout: timedelta) -> None:
    """Start the default process group from torchrun's variables, unless there is one."""
    if dist.is_initialized():
        return
    missing = [
        name for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT") if name not in os.environ
    ]
    if missing:
        raise RuntimeError(
            f"There is no process group, and {missing[0]} is not set. Start the script with torchrun, as in "
            "`torchrun --nproc-per-node 2 train.py`, or call torch.distributed.init_process_group first."
        )
    rank = int(os.environ["RANK"])
    size = int(os.environ["WORLD_SIZE"])
    choose_gloo_interface()
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(
        backend, timeout=timeout, store=store_of_this_attempt(timeout), rank=rank, world_size=size
    )


def _find_node(device: torch.device) -> tuple[int, str]:
    """This node's number, and the first node's address. Several nodes may share one host name."""
    given = next(filter(None, map(os.environ.get, ("GROUP_RANK", "NODE_RANK", "SLURM_NODEID"))), None)
    own = socket.gethostname(), given
    places = gather_from_all(own, device)
    nodes = list(dict.fromkeys(places))
    return nodes.index(own), os.environ.get("MASTER_ADDR", places[0][0] if len(nodes) > 1 else "127.0.0.1")
