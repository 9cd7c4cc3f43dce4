"""The checkpoint file of a hand-written loop. Only the leader needs to have it on its disk."""

import os
import uuid
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from synclab.core import sharded
from synclab.core.saving import damage_report, send_checkpoint, write_whole
from synclab.core.stored_optimizers import load_optimizer, state_holder
from synclab.groups.base import ReplicaGroup
from synclab.integrations.aliases import Scheduler

FILE_NAME = "checkpoint.pt"
FILE_VERSION = 1


def path_in(folder: str | os.PathLike[str]) -> Path:
    """The path of the checkpoint file in ``folder``."""
    return Path(folder, FILE_NAME).expanduser()


def stored(
    module: nn.Module,
    optimizers: Sequence[Optimizer],
    scheduler: Scheduler | None,
    scaler: torch.amp.GradScaler | None,
    step: int,
    epoch: int,
    batches: int,
    accumulate: int,
    entry: dict[str, Any] | None,
) -> dict[str, Any]:
    """The contents of a checkpoint.

    ``batches`` counts the finished batches of the epoch, over all ranks. ``accumulate`` is the number of
    batches in a step, and ``entry`` the algorithm's state.
    """
    return {
        "version": FILE_VERSION,
        "model": module.state_dict(),
        "optimizers": [state_holder(optimizer).state_dict() for optimizer in optimizers],
        "scheduler": scheduler and scheduler.state_dict(),
        "scaler": scaler and scaler.state_dict(),
        "step": step,
        "epoch": epoch,
        "batches": batches,
        "accumulate": accumulate,
        "synclab": entry,
    }


def restore(
    saved: dict[str, Any] | None,
    path: Path,
    module: nn.Module,
    optimizers: Sequence[Optimizer],
    scheduler: Scheduler | None,
    scaler: torch.amp.GradScaler | None,
) -> dict[str, Any]:
    """Load the contents of the checkpoint at ``path`` into the loop's objects, and return them."""
    if saved is None or "synclab" not in saved:
        raise FileNotFoundError(
            f"Rank 0 has no {path} from synclab. Give load the folder that save was given."
        )
    if saved["version"] > FILE_VERSION:
        raise RuntimeError(
            f"{path} has format {saved['version']}, which is newer than this one. Upgrade synclab."
        )
    module.load_state_dict(sharded.for_module(saved["model"], module))
    # Optimisers that the loop added later come last in the file, and it has yet to make them again.
    for optimizer, state in zip(optimizers, saved["optimizers"][: len(optimizers)], strict=True):
        if state:
            load_optimizer(optimizer, state)
    for part, state in ((scheduler, saved["scheduler"]), (scaler, saved["scaler"])):
        if part is not None and state:
            part.load_state_dict(state)
    return saved


def read_own(path: Path) -> dict[str, Any] | None:
    """The checkpoint on this rank's disk, or None. A damaged file raises an error that lists whole ones."""
    try:
        return torch.load(path, "cpu", weights_only=True) if path.is_file() else None
    except Exception as error:
        if zipfile.is_zipfile(path):
            raise ValueError(
                f"{path} is damaged, or holds more than tensors and plain values: {error}"
            ) from None
        others = filter(zipfile.is_zipfile, path.parent.parent.glob(f"*/{path.name}"))
        raise ValueError(damage_report(path, (other.parent for other in others))) from None


def read_from_leader(group: ReplicaGroup, path: Path, module: nn.Module) -> dict[str, Any] | None:
    """The leader's checkpoint, or None if it has none. Ranks that lack it get it over the network."""
    saved = None
    problem = None
    try:
        saved = read_own(path)
    except ValueError as error:
        problem = str(error)
    marks = group.gather((problem, saved and saved.get("id", "none")))
    problem, mark = marks[group.leader]
    if problem is not None:
        raise ValueError(problem)
    if len(set(marks)) == 1 or mark is None:
        return saved if mark else None
    return send_checkpoint(group, group.leader, saved, "model", module)


def write_on_leader(group: ReplicaGroup, path: Path, saved: dict[str, Any], *, alone: bool = False) -> None:
    """Write the checkpoint on the leader. All ranks return once it is whole, or all raise."""
    problem = None
    try:
        if group.is_leader:
            with group.progress.writing():
                write_whole({**saved, "id": uuid.uuid4().hex}, path)
    except OSError as error:
        problem = f"Rank {group.job_rank} could not write {path}: {error}"
    if not alone:
        problem = group.broadcast(problem, group.leader)
    if problem is not None:
        raise OSError(problem)
