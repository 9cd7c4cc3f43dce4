"""A loop's checkpoint, which only the leader needs to have on its disk."""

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
from synclab.groups.base import ReplicaGroup

FILE_NAME = "checkpoint.pt"
FILE_VERSION = 1


def path_in(folder: str | os.PathLike[str]) -> Path:
    return Path(folder, FILE_NAME).expanduser()


def stored(
    module: nn.Module,
    optimizers: Sequence[Optimizer],
    scheduler: Any,
    scaler: Any,
    step: int,
    epoch: int,
    batches: int,
    accumulate: int,
    entry: dict[str, Any] | None,
) -> dict[str, Any]:
    """A loop's checkpoint. ``batches`` are those of the epoch that all ranks together have behind them."""
    return {
        "version": FILE_VERSION,
        "model": module.state_dict(),
        "optimizers": [each.state_dict() for each in optimizers],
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
    scheduler: Any,
    scaler: Any,
) -> dict[str, Any]:
    if saved is None or "synclab" not in saved:
        raise FileNotFoundError(
            f"Rank 0 has no {path} from synclab. Give load the folder that save was given."
        )
    if saved["version"] > FILE_VERSION:
        raise RuntimeError(
            f"{path} has format {saved['version']}, which is newer than this one. Upgrade synclab."
        )
    module.load_state_dict(sharded.for_module(saved["model"], module))
    # Those that the loop added later come last, and it has yet to make them again.
    states = zip(optimizers, saved["optimizers"][: len(optimizers)], strict=True)
    parts = [(each, sharded.for_optimizer(state, each)) for each, state in states]
    for part, state in (*parts, (scheduler, saved["scheduler"]), (scaler, saved["scaler"])):
        if part is not None and state:
            part.load_state_dict(state)
    return saved


def read_own(path: Path) -> dict[str, Any] | None:
    try:
        return torch.load(path, "cpu", weights_only=True) if path.is_file() else None
    except Exception as error:
        if zipfile.is_zipfile(path):
            raise ValueError(
                f"{path} is damaged, or holds more than tensors and plain values: {error}"
            ) from None
        others = filter(zipfile.is_zipfile, path.parent.parent.glob(f"*/{path.name}"))
        raise ValueError(damage_report(path, (each.parent for each in others))) from None


def read_from_leader(group: ReplicaGroup, path: Path, module: nn.Module) -> dict[str, Any] | None:
    """Its file, or None if it has none. Ranks that lack the same one get it over the network."""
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
    """Returns, or raises, on all ranks once the file is whole."""
    problem = None
    try:
        if group.is_leader:
            with group.progress.writing():
                write_whole({**saved, "id": uuid.uuid4().hex}, path)
    except OSError as error:
        problem = f"Rank {group.job_rank} could not write {path}: {error}"
    if (problem := problem if alone else group.broadcast(problem, group.leader)) is not None:
        raise OSError(problem)
