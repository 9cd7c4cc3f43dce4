"""Whole checkpoints, and the place of the last one."""

import os
import zipfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from synclab.core.saving import damage_report, write_whole
from synclab.groups.base import ReplicaGroup


class WholeWrites:
    """Stands in for Lightning's checkpoint plugin during a save.

    The stock one writes to the temporary folder and moves the file. Where that is another file system,
    the move is a copy over the old checkpoint, which a kill or a full disk leaves in pieces.
    """

    def __init__(self, plugin: Any, group: ReplicaGroup | None) -> None:
        self._plugin = plugin
        self._writing = nullcontext if group is None else group.progress.writing

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        name = os.fspath(path).removeprefix("file://")
        stock = type(self._plugin).save_checkpoint.__qualname__ == "TorchCheckpointIO.save_checkpoint"
        with self._writing():
            if stock and storage_options is None and "://" not in name:
                write_whole(checkpoint, Path(name).expanduser())
            else:
                self._plugin.save_checkpoint(checkpoint, path, storage_options=storage_options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plugin, name)


def place_on_disk(trainer: Any, path: Any) -> Path:
    """Beside it go the ranks' own files. For a checkpoint at a URL, they stay on the nodes."""
    name = os.fspath(path).removeprefix("file://")
    root = trainer.default_root_dir
    return Path("" if "://" in root else root, Path(name).name) if "://" in name else Path(name).expanduser()


def explained(error: Exception, path: Path) -> Exception:
    """A checkpoint is a zip file, which lacks its directory if a copy or a write was cut short."""
    if not path.is_file() or zipfile.is_zipfile(path):
        return error
    return ValueError(damage_report(path, filter(zipfile.is_zipfile, path.parent.glob(f"*{path.suffix}"))))


def claim_last(trainer: Any) -> str:
    """Where ``ModelCheckpoint(save_last=True)`` would save now. All ranks must call this."""
    savers = _savers(trainer)
    if not savers:
        return _without_saver(trainer)
    saver = next((each for each in savers if each.save_last), savers[0])
    path = saver.last_model_path
    version = 0
    # A file of that name which this job neither wrote nor resumed from belongs to another.
    while not path or (version and saver.file_exists(path, trainer)):
        path = saver.format_checkpoint_name({}, saver.CHECKPOINT_NAME_LAST, ver=version or None)
        version += 1
    saver.last_model_path = path
    return str(path)


def earlier_last(trainer: Any) -> str | None:
    """The newest last checkpoint in the places where Lightning does not look.

    A logger numbers its folder anew at each start, so a restarted job's own checkpoint folder is empty.
    """
    savers = _savers(trainer)
    found = [] if savers else [Path(_without_saver(trainer))]
    for saver in savers:
        if saver.dirpath is None and trainer.loggers and isinstance(trainer.loggers[0].version, int):
            logger = trainer.loggers[0]
            versions = Path(logger.save_dir or trainer.default_root_dir, str(logger.name))
            found += versions.glob(
                f"version_*/checkpoints/{saver.CHECKPOINT_NAME_LAST}*{saver.FILE_EXTENSION}"
            )
    newest = max(filter(Path.is_file, found), key=os.path.getmtime, default=None)
    return None if newest is None else str(newest)


def _savers(trainer: Any) -> list[Any]:
    return [each for each in trainer.checkpoint_callbacks if hasattr(each, "last_model_path")]


def _without_saver(trainer: Any) -> str:
    # The folder may be a URL.
    return f"{trainer.default_root_dir}/checkpoints/last.ckpt"
