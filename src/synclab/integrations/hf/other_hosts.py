"""Brings rank 0's checkpoint of the Trainer to the hosts that share no disk with it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch.distributed as dist
from transformers.trainer import TRAINER_STATE_NAME

from synclab.core.rank_files import FOLDER

Value = TypeVar("Value")

_BYTES_AT_ONCE = 1 << 26


def has_checkpoint(folder: str | Path) -> bool:
    return Path(folder, TRAINER_STATE_NAME).is_file()


def from_rank_zero(value: Value) -> Value:
    """Rank 0's ``value``, or this rank's own where there is no process group."""
    parcel = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(parcel, 0)
    return parcel[0]


@contextmanager
def local_copy(checkpoint: str) -> Iterator[str]:
    """Yield the checkpoint's folder, or on a host that lacks it a temporary copy of rank 0's."""
    folder = Path(checkpoint)
    has_it: list[Any] = [has_checkpoint(folder)]
    if dist.is_initialized():
        has_it *= dist.get_world_size()
        dist.all_gather_object(has_it, has_checkpoint(folder))
    if all(has_it) or not has_it[0]:
        yield checkpoint
        return
    with ExitStack() as stack:
        copy = None
        if not has_it[dist.get_rank()]:
            # Beside the checkpoint, since the temporary folder may be too small for a model.
            folder.parent.mkdir(parents=True, exist_ok=True)
            parent = stack.enter_context(tempfile.TemporaryDirectory(prefix="synclab-", dir=folder.parent))
            copy = Path(parent, folder.name)
            copy.mkdir()
            for own in folder.glob("rng_state*"):
                shutil.copy(own, copy)
        _send_files(folder, copy)
        yield str(copy or checkpoint)


def _send_files(folder: Path, copy: Path | None) -> None:
    """Broadcast rank 0's files, except its per-rank state.

    A rank that needs them writes them into ``copy``.
    """
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    for name in from_rank_zero([path for path in paths if path.parts[0] != FOLDER]):
        with ExitStack() as stack:
            source = stack.enter_context((folder / name).open("rb")) if dist.get_rank() == 0 else None
            target = None
            if copy is not None:
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                target = stack.enter_context((copy / name).open("wb"))
            while chunk := from_rank_zero(None if source is None else source.read(_BYTES_AT_ONCE)):
                if target is not None:
                    target.write(chunk)
