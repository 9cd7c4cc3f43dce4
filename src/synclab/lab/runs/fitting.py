"""Puts a task's module, data and flags into a Trainer of the Lightning package that the module uses."""

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, seed_everything

from synclab._checks import is_a
from synclab.integrations.lightning.packages import package_of
from synclab.lab.config.components import build
from synclab.lab.config.numbers import with_numbers
from synclab.lab.config.packages import lightning, rebind
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.task import Task
from synclab.lab.errors import UsageError
from synclab.lab.files import exclusively, write_text
from synclab.lab.tasks.partition import Shards

QUIET: dict[str, Any] = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def prepared_data(task: Task) -> Any:
    """The data module, prepared once. Emulated nodes share a disk, and would all write to it at once."""
    data = build(task.data, "task.data")
    with exclusively(Path(tempfile.gettempdir(), f"synclab-{os.getuid()}-data.lock")):
        data.prepare_data()
    data.prepare_data = do_nothing
    return data


def prepare_data(specs: list[RunSpec]) -> None:
    """Let tasks that fetch their own data do so here, for nodes that may have no way out."""
    own = [spec.used_task for spec in specs if spec.task.dataset is None]
    for task in {repr(task.data): task for task in own}.values():
        prepared_data(task)


def seeded_module(task: Task, seed: int) -> Any:
    """The task's LightningModule, of either Lightning package, with the seed's initial weights."""
    seed_everything(seed, verbose=False)
    return build(task.model, "task.model")


def trainer_for(module: Any, data: Any, **flags: Any) -> Any:
    """A Trainer of the module's Lightning package. The data, callbacks and plugins may be of the other."""
    package = package_of(type(module))
    assert package is not None, "checked when a run is planned"
    rebind(data, package)
    for key in flags.keys() & {"callbacks", "plugins"}:
        flags[key] = [rebind(part, package) for part in flags[key]]
    trainer = lightning(package).Trainer
    try:
        return trainer(**{**QUIET, **with_numbers(trainer, flags)})
    except (TypeError, ValueError) as error:
        raise UsageError(f"task.trainer: {error}") from None


def do_nothing(*_: object, **__: object) -> None:
    pass


def fit(
    spec: RunSpec,
    data: Any,
    scratch: Path,
    strategy: dict[str, Any] | None,
    before_fit: Callable[[], None] = do_nothing,
    **flags: Any,
) -> Any:
    """Train as one rank, without validating, and return the module.

    ``flags`` are the Trainer's arguments that say where to train. The task's own are added to them.
    """
    task = spec.used_task
    module = seeded_module(task, spec.seed)
    package = package_of(type(module))
    task_flags = build(task.trainer, "task.trainer", package)
    for key in ("callbacks", "plugins"):
        of_task = task_flags.pop(key, None) or []
        if not isinstance(of_task, list):
            of_task = [of_task]
        flags[key] = [*flags.get(key, ()), *of_task]
    flags["callbacks"].append(_WithoutValidation())
    if task.partition is not None and (spec.own_data or not task.partition.is_unequal):
        task_flags["use_distributed_sampler"] = False
        _give_shards(spec, data, scratch, serving=int((strategy or {}).get("dedicated_node") is True))
    lab_flags = {"max_epochs": task.epochs, "limit_val_batches": 0, "num_sanity_val_steps": 0}
    if task.steps is not None:
        lab_flags |= {"max_epochs": -1, "max_steps": task.steps}
    # With one of these present, Lightning adds no ModelCheckpoint.
    saver = lightning(str(package)).callbacks.Checkpoint
    callbacks = (rebind(callback, str(package)) for callback in flags["callbacks"])
    lab_flags["enable_checkpointing"] = any(isinstance(callback, saver) for callback in callbacks)
    chosen = build(strategy, "algorithm.strategy", package) or "auto"
    trainer = trainer_for(module, data, strategy=chosen, **{**task_flags, **lab_flags, **flags})
    # DDP does the same. So a random split in setup() is one and the same for all algorithms and for scoring.
    seed_everything(spec.seed, verbose=False)
    before_fit()
    trainer.fit(module, datamodule=data)
    return module


def _give_shards(spec: RunSpec, data: Any, scratch: Path, serving: int) -> None:
    """Make ``data`` load this rank's shard of the task's partition.

    The first ``serving`` ranks do not train. They still count batches, so they get the first worker's shard.
    """
    whole = data.train_dataloader
    partition = spec.task.partition
    assert partition is not None

    def train_dataloader() -> Any:
        trainer = data.trainer
        rank = trainer.global_rank
        workers = trainer.world_size - serving
        if spec.own_data and trainer.num_nodes > 1:
            # A node's devices share its data.
            rank = trainer.node_rank
            workers = trainer.num_nodes
        shards = Shards(whole(), partition, workers, spec.seed)
        if trainer.global_rank == 0:
            write_text(scratch / "partition.json", json.dumps(shards.record(), indent=1))
        return shards.loader(max(0, rank - serving))

    data.train_dataloader = train_dataloader


class _WithoutValidation(Callback):
    """Disarms whatever watches a validation metric: the ranks log none, as the launcher does the scoring."""

    def on_fit_start(self, trainer: Any, _module: object) -> None:
        trainer.callbacks = [
            callback
            for callback in trainer.callbacks
            if not is_a(callback, "EarlyStopping", "ModelCheckpoint")
        ]
        for scheduler in trainer.lr_scheduler_configs:
            scheduler.strict = False
