"""Lightning's checkpoint files: writing them atomically, explaining damage, and finding the last one."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synclab.core.saving import damage_report, write_whole
from synclab.groups.base import ReplicaGroup
from synclab.integrations.lightning.patches import numbers_its_files

if TYPE_CHECKING:
    from pytorch_lightning import Trainer
    from pytorch_lightning.plugins import CheckpointIO


class AtomicCheckpointIO:
    """Wraps Lightning's checkpoint plugin during a save, so that a local file is replaced atomically.

    The stock plugin writes to the temporary folder and moves the file. Where that is another file system, the
    move is a copy over the old checkpoint, which a kill or a full disk leaves in pieces.

    While a write lasts, the fault monitor of ``group`` counts this rank as making progress, not as stuck.
    """

    def __init__(self, plugin: CheckpointIO, group: ReplicaGroup | None) -> None:
        self._plugin = plugin
        self._writing = nullcontext if group is None else group.progress.writing

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: object = None
    ) -> None:
        name = os.fspath(path).removeprefix("file://")
        # Compared by name, since pytorch_lightning and lightning.pytorch each have a class of their own.
        stock = type(self._plugin).save_checkpoint.__qualname__ == "TorchCheckpointIO.save_checkpoint"
        with self._writing():
            if stock and storage_options is None and "://" not in name:
                write_whole(checkpoint, Path(name).expanduser())
            else:
                self._plugin.save_checkpoint(checkpoint, path, storage_options=storage_options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plugin, name)


def local_path_of(trainer: Trainer, path: str | Path) -> Path:
    """The local path for the checkpoint at ``path``, beside which each rank saves its own state.

    For a URL, it is the URL's file name in ``default_root_dir``, or in the working directory if that is a URL
    too.
    """
    name = os.fspath(path).removeprefix("file://")
    if "://" not in name:
        return Path(name).expanduser()
    root = trainer.default_root_dir
    return Path("" if "://" in root else root, Path(name).name)


def trained_weights_in(checkpoint: Mapping[str, Any]) -> Mapping[str, object]:
    """The weights from which training resumes. ``WeightAveraging`` stores them beside its average."""
    weights: Mapping[str, object] = checkpoint.get("current_model_state") or checkpoint.get("state_dict", {})
    return weights


def explained(error: Exception, path: Path) -> Exception:
    """The error to raise when loading ``path`` has failed: a report if it is cut short, else ``error``."""
    # A checkpoint is a zip file, which lacks its directory if a copy or a write was cut short.
    if not path.is_file() or zipfile.is_zipfile(path):
        return error
    return ValueError(damage_report(path, filter(zipfile.is_zipfile, path.parent.glob(f"*{path.suffix}"))))


def claim_last_path(trainer: Trainer) -> str:
    """Choose the path of the checkpoint that a job saves when a signal stops it.

    It is named as by ``ModelCheckpoint(save_last=True)`` and becomes that callback's ``last_model_path``, so
    that ``ckpt_path="last"`` finds it. All ranks must call this, since ``file_exists`` broadcasts.
    """
    savers = _model_checkpoints(trainer)
    if not savers:
        return _default_last_path(trainer)
    saver = next((saver for saver in savers if saver.save_last), savers[0])
    path = saver.last_model_path
    version = 0
    # Keep a path that this job wrote or resumed from. Otherwise take the first free one of last.ckpt,
    # last-v1.ckpt and so on, unless the user has told Lightning to overwrite another job's file.
    while not path or (version and numbers_its_files(saver) and saver.file_exists(path, trainer)):
        path = saver.format_checkpoint_name({}, saver.CHECKPOINT_NAME_LAST, ver=version or None)
        version += 1
    saver.last_model_path = path
    return str(path)


def find_earlier_last(trainer: Trainer) -> str | None:
    """The fallback for ``ckpt_path="last"``: the newest last checkpoint where Lightning does not look.

    A logger numbers its folder anew at each start, so a restarted job's own checkpoint folder is empty.
    """
    savers = _model_checkpoints(trainer)
    found = [] if savers else [Path(_default_last_path(trainer))]
    for saver in savers:
        if saver.dirpath is None and trainer.loggers and isinstance(trainer.loggers[0].version, int):
            logger = trainer.loggers[0]
            versions = Path(logger.save_dir or trainer.default_root_dir, str(logger.name))
            found += versions.glob(
                f"version_*/checkpoints/{saver.CHECKPOINT_NAME_LAST}*{saver.FILE_EXTENSION}"
            )
    newest = max(filter(Path.is_file, found), key=os.path.getmtime, default=None)
    return None if newest is None else str(newest)


def _model_checkpoints(trainer: Trainer) -> list[Any]:
    """The checkpoint callbacks that keep a last checkpoint, as ``ModelCheckpoint`` does."""
    return [saver for saver in trainer.checkpoint_callbacks if hasattr(saver, "last_model_path")]


def _default_last_path(trainer: Trainer) -> str:
    # The folder may be a URL.
    return f"{trainer.default_root_dir}/checkpoints/last.ckpt"
