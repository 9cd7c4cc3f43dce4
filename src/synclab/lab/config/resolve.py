"""Fits runs to this machine, and refuses those that could not start on it."""

import json
import os
from dataclasses import replace
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch.nn.parameter import is_lazy

from synclab._checks import is_a, unknown
from synclab.core.spec import Spec
from synclab.integrations.lightning.packages import package_of
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.host import automatic_cpu_workers, emulation_unavailable_reason
from synclab.lab.config.components import build, check_keywords, spec_of
from synclab.lab.config.derive import completed
from synclab.lab.config.slowness import with_links
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import Run
from synclab.lab.config.task import Task
from synclab.lab.errors import UsageError
from synclab.lab.tasks.sources import catalogue_of_sources
from synclab.routes.point_to_point import PointToPoint


def check(runs: list[Run]) -> list[int]:
    """Make the checks that hold on any machine. Returns each model's number of trained parameters."""
    for run in runs:
        _check_finish_line(run)
    return _check_components([run.spec for run in runs])


def resolve(runs: list[Run]) -> tuple[list[Run], str | None]:
    """The runs with every ``auto`` settled, and the reason if some cannot be emulated here."""
    sizes = check(runs)
    wanted = [
        run for run in runs if run.spec.cluster.launcher == "emulated" and run.spec.timing != "predicted"
    ]
    no_emulation_reason = emulation_unavailable_reason() if wanted else None
    resolved = []
    for run in runs:
        update = {"cluster": with_devices(run.spec.cluster), "timing": _timing(run.spec, no_emulation_reason)}
        resolved.append(run.spec.model_copy(update=update))
    specs = map(with_links, completed(resolved), sizes)
    runs = [replace(run, spec=spec) for run, spec in zip(runs, specs, strict=True)]
    _check_same_devices([run for run in runs if run.trial is not None])
    return runs, no_emulation_reason


def _check_finish_line(run: Run) -> None:
    """Refuse a cluster or a tuning that does not go with the task's ``steps`` or ``target``."""
    task = run.spec.task
    cluster = run.spec.cluster
    if task.steps is None:
        if cluster.network.changes:
            raise UsageError(
                f"network.changes go by shares of a training's steps, and {task.name!r} has a target in "
                "their place. Set task.steps, or remove the changes."
            )
        return
    if cluster.spans_hosts:
        raise UsageError(
            f"The time to DDP's quality is searched for on one machine, and {cluster.name!r} has launcher: "
            f"{cluster.launcher}. Set task.steps=null and a task.target."
        )
    if run.trial is None:
        return
    for key in run.trial.values:
        if key.startswith("task."):
            raise UsageError(
                f"tune: {key} would move DDP's final loss, which is the finish line of {task.name!r}. "
                "Sweep it with algorithm=ddp, and tune keys under algorithm."
            )


def _check_same_devices(tuned: list[Run]) -> None:
    """Refuse trials whose derived step times differ, since each would then run on other hardware."""
    step_times: dict[str, object] = {}
    for run in tuned:
        assert run.trial is not None
        if step_times.setdefault(run.trial.entrant, run.spec.task.step_time) != run.spec.task.step_time:
            raise UsageError(
                f"The tuned values change the work in a step of {run.spec.task.name!r}, and with it the "
                "emulated devices. State task.step_time, so that all trials have the same."
            )


def _check_components(specs: list[RunSpec]) -> list[int]:
    """Build and check each distinct model, data module and strategy. Returns the models' sizes."""
    built: dict[str, Any] = {}
    sizes = []
    for spec in specs:
        task = spec.used_task
        algorithm = spec.algorithm
        if task.dataset is not None and task.dataset not in catalogue_of_sources():
            raise UsageError(f"task.dataset: {unknown('data set', task.dataset, catalogue_of_sources())}")
        if algorithm.strategy is None and algorithm.scope != "device":
            raise UsageError("algorithm.strategy: null trains on one device, so it needs scope: device.")
        parts = {
            "task.model": task.model,
            "task.data": task.data,
            "algorithm.strategy": spec.strategy_config(),
        }
        keys = [json.dumps(component, sort_keys=True) for component in parts.values()]
        for key, (where, component) in zip(keys, parts.items(), strict=True):
            if key not in built:
                built[key] = build(component, where)
        model, data, strategy = (built[key] for key in keys)
        _check_task(task, model, data)
        stated = spec_of(strategy) or Spec()
        _check_shards(spec, stated)
        _check_faults(spec, stated)
        _check_wiring(spec, stated.route)
        trained = [weight for weight in model.parameters() if weight.requires_grad and not is_lazy(weight)]
        sizes.append(sum(weight.numel() for weight in trained))
    return sizes


def _check_task(task: Task, model: object, data: object) -> None:
    for key, part, wanted in (("model", model, "LightningModule"), ("data", data, "LightningDataModule")):
        if package_of(type(part)) is None or not is_a(part, wanted):
            raise UsageError(f"task.{key}: {type(part).__name__} is not a {wanted}.")
    if task.trainer:
        check_keywords(Trainer, task.trainer, "task.trainer")
    if (metrics := getattr(model, "metric_names", None)) is not None:
        if task.metric not in metrics:
            raise UsageError(f"task.metric: {unknown('metric', task.metric, metrics)}")
        if task.metric == "accuracy" and task.target is not None and not 0 <= task.target <= 1:
            raise UsageError(
                f"task.target: an accuracy lies between 0 and 1, as 0.87 does, not {task.target:g}."
            )


def _check_shards(spec: RunSpec, stated: Spec) -> None:
    partition = spec.task.partition
    if partition is None or spec.own_data or spec.mismatch_of_data:
        return
    if stated.balance == "batch":
        raise UsageError(
            f"The algorithm {spec.algorithm.name!r} moves samples between workers, and task.partition gives "
            "each its own. Leave it out; diloco_steps balances unequal devices and keeps to the shards."
        )


def _check_faults(spec: RunSpec, stated: Spec) -> None:
    """Refuse a run that its cluster's faults would end, or an elastic one whose goodput is undefined."""
    cluster = spec.cluster
    name = spec.algorithm.name
    if not spec.elastic:
        if cluster.has_faults:
            raise UsageError(
                f"The cluster {cluster.name!r} has faults, and one would end a run of {name!r}. Take an "
                "algorithm with strategy.elastic: true, such as elastic_sync or elastic_diloco."
            )
        return
    if stated.one_shot:
        raise UsageError(
            f"Goodput is counted between models that the nodes share, and those of {name!r} share "
            "none until the end. Give it rounds."
        )
    struck = {fault.node for fault in cluster.faults}
    if not cluster.coordinator and (0 in struck or (cluster.churn and 0 not in cluster.churn.spare)):
        raise UsageError(
            f"The faults of {cluster.name!r} can strike node 0, and without a coordinator that ends the job. "
            "Add coordinator: true, or spare node 0."
        )


def _check_wiring(spec: RunSpec, route: object) -> None:
    """Refuse a route that does not fit the switches: its ranks would wait for peers out of their reach."""
    if spec.cluster.launcher != "emulated":
        return
    if spec.algorithm.wiring is not None and spec.algorithm.wiring.ports > 1 and spec.cluster.network.sites:
        raise UsageError(
            f"The algorithm {spec.algorithm.name!r} needs several ports, and the nodes of "
            f"{spec.cluster.name!r} have one, since it has sites. Leave it out."
        )
    cluster = spec.used_cluster
    names = cluster.network.port_names
    where = f"The algorithm {spec.algorithm.name!r} on {cluster.name!r}"
    try:
        wired = [cluster.network.switches(cluster.nodes, port) for port in range(len(names))]
        if not isinstance(route, PointToPoint):
            return
        for port, interface in enumerate(route.interfaces):
            needed = route.switches(port, cluster.nodes)
            if interface is not None and interface not in names:
                raise ValueError(unknown("network interface", interface, names))
            # Nodes forward what is sent to a first port, so that one reaches everyone.
            if interface not in (None, names[0]):
                switches = [set(switch) for switch in wired[names.index(str(interface))]]
                if not all(any(switch.issuperset(group) for switch in switches) for group in needed):
                    raise ValueError(
                        f"{interface} does not reach its peers in a {cluster.wiring_in_words()}."
                    )
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None


def _timing(spec: RunSpec, no_emulation_reason: str | None) -> str:
    """How the run is timed here: measured, emulated or predicted."""
    possible = ["emulated", "predicted"] if spec.cluster.launcher == "emulated" else ["measured"]
    network = spec.cluster.network
    predicted = spec.cluster.launcher == "emulated" and (no_emulation_reason or spec.timing == "predicted")
    # A prediction from the ranks' payloads knows neither where they went nor what was lost.
    if predicted and (network.sites or network.loss):
        fix = no_emulation_reason or "Remove timing: predicted, or ask synclab plan."
        raise UsageError(f"The sites or the loss of {spec.cluster.name!r} need emulated links. {fix}")
    if spec.timing == "auto":
        return possible[-1] if no_emulation_reason else possible[0]
    if spec.timing not in possible:
        choices = " or ".join(possible)
        raise UsageError(
            f"timing: launcher: {spec.cluster.launcher} gives {choices} times, not {spec.timing}."
        )
    if spec.timing == "emulated" and no_emulation_reason:
        raise UsageError(f"timing: emulated is not possible here. {no_emulation_reason}")
    return spec.timing


def with_devices(cluster: Cluster) -> Cluster:
    """The cluster with its ``auto`` accelerator and device count replaced by what this machine has."""
    # A login node says nothing about the devices of a SLURM job, which checks them itself.
    if cluster.launcher in ("emulated", "slurm"):
        return cluster
    gpus = torch.cuda.device_count()
    accelerator = cluster.accelerator
    if accelerator == "auto":
        accelerator = "gpu" if gpus else "cpu"
    devices = cluster.devices_per_node
    if devices == "auto":
        devices = max(gpus, 1) if accelerator == "gpu" else automatic_cpu_workers()
    cluster = cluster.model_copy(update={"accelerator": accelerator, "devices_per_node": devices})
    node = _torchrun_node(cluster) if cluster.launcher == "torchrun" else 0
    if accelerator == "gpu" and cluster.devices[node] > gpus:
        raise UsageError(
            f"The cluster {cluster.name!r} needs {cluster.devices[node]} GPUs on this machine, which has "
            f"{gpus}. cluster=local uses what is here."
        )
    return cluster


def _torchrun_node(cluster: Cluster) -> int:
    """This process's node. Raises a UsageError unless torchrun started the ranks as the cluster has them."""
    size = len(cluster.workers)
    if os.environ.get("WORLD_SIZE") != str(size) or "RANK" not in os.environ:
        counts = cluster.devices
        per_node = counts[0] if len(set(counts)) == 1 else f"({'|'.join(map(str, counts))})"
        raise UsageError(
            f"The cluster {cluster.name!r} has {size} ranks, which torchrun must start. On each host run: "
            f"torchrun --nnodes {cluster.nodes} --nproc-per-node {per_node} --node-rank NUMBER "
            f"--master-addr FIRST_HOST --no-python synclab train cluster={cluster.name} ..."
        )
    worker = cluster.workers[int(os.environ["RANK"])]
    if os.environ.get("LOCAL_RANK") != str(worker.local_rank):
        raise UsageError(
            f"torchrun's ranks are not laid out as in {cluster.name!r}: {cluster.devices} a node."
        )
    return worker.node
