"""Builds the planner's ``Setting`` from a cluster file and a workload, which is a task or a model's size."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from synclab._tensors import bytes_in, trained_tensors
from synclab.codecs import Layout
from synclab.groups.sites import Speed
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.host import cores
from synclab.lab.config.components import build
from synclab.lab.config.task import StepTime, Task
from synclab.lab.planning.links import shape_of
from synclab.planner.probe import coding_speed
from synclab.planner.setting import NodeSite, Setting

# Fitted on emulated clusters: see benchmarks/planner.py.
_LOOP_SECONDS = 4.3e-3
_OPTIMIZER_SECONDS = 2e-9
_HOST_SECONDS_IN_A_HOP = 0.4e-3
_INSIDE_BYTES_PER_SECOND = {"cpu": 1e9, "gpu": 1e10}
_LAYERS = 48
# A guess, for planning on a machine that has no GPU to measure.
_GPU_CODING_SPEED = 100.0


@dataclass(frozen=True)
class Flags:
    """The options of ``synclab plan``. ``parameters`` or ``model`` stands in for a task."""

    parameters: int | None = None
    model: str | None = None
    lora_rank: int | None = None
    step_seconds: float | None = None
    batch_size: int = 1
    memory: tuple[float, ...] = ()
    """A device's free bytes: no value, one for all nodes, or one for each node."""
    host_memory: tuple[float, ...] = ()
    """The free bytes of a node's host, given in the same way."""
    precision: str = "fp32"
    optimizer: str = "adamw"
    integration: str = "lightning"


@dataclass(frozen=True)
class Workload:
    """What the planner needs to know of a training: its trained tensors, its batch and its step time."""

    name: str
    layout: Layout
    batch_size: int
    step_time: StepTime
    accumulate: int = 1
    frozen_bytes: int = 0

    @classmethod
    def of_task(cls, task: Task, batch_size: int, step_time: StepTime) -> "Workload":
        module = build(task.model, "task.model")
        trained = trained_tensors(module)
        layout = Layout.of(trained)
        frozen = bytes_in([weight for weight in module.parameters() if not weight.requires_grad])
        accumulate = task.trainer.get("accumulate_grad_batches", 1)
        return cls(task.name, layout, batch_size, step_time, accumulate, frozen)

    @classmethod
    def of_size(cls, parameters: int, batch_size: int, step_time: StepTime) -> "Workload":
        """A model of this size, made of equal square matrices. Only buckets and PowerSGD depend on shapes."""
        side = max(math.isqrt(parameters // _LAYERS), 1)
        layers, rest = divmod(parameters, side * side)
        shapes: tuple[tuple[int, ...], ...] = ((side, side),) * layers
        if rest:
            shapes += ((rest,),)
        return cls("a model", Layout(tuple(map(str, range(len(shapes)))), shapes), batch_size, step_time)


def setting_of(workload: Workload, cluster: Cluster, *, on_gpus: bool) -> Setting:
    """The setting that ``Auto`` would measure if it trained this workload on this cluster."""
    speeds = np.array([worker.speed for worker in cluster.workers])
    host_speed = 1.0
    if on_gpus:
        host_speed = coding_speed(torch.device("cuda")) if torch.cuda.is_available() else _GPU_CODING_SPEED
    update_seconds = _LOOP_SECONDS + _OPTIMIZER_SECONDS * workload.layout.count / host_speed
    if cluster.launcher == "emulated" and not on_gpus:
        # All ranks exchange at the same moment, on the same few cores.
        host_speed = min(1.0, cores() / len(speeds))
    host_seconds = _HOST_SECONDS_IN_A_HOP / max(host_speed, 1.0) ** 0.5
    if cluster.nodes == 1:
        slowest = Speed(_INSIDE_BYTES_PER_SECOND["gpu" if on_gpus else "cpu"], host_seconds)
        sites: tuple[NodeSite, ...] = ()
    else:
        slowest, sites = shape_of(cluster.network, cluster.nodes, host_seconds)
    return Setting(
        workload.layout,
        workload.batch_size * workload.accumulate,
        slopes=workload.step_time.per_sample / speeds,
        overheads=np.full_like(speeds, workload.step_time.fixed * workload.accumulate),
        devices=tuple(cluster.devices),
        bytes_per_second=slowest.bytes_per_second,
        hop_seconds=slowest.hop_seconds,
        update_seconds=update_seconds,
        host_speed=host_speed,
        on_gpus=on_gpus,
        sites=sites,
    )
