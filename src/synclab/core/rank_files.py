"""The files in which each rank keeps its own part of a checkpoint, on its own disk."""

import warnings
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from synclab._tensors import local, mapped
from synclab.core.algorithm import State
from synclab.core.saving import write_whole

FOLDER = "synclab-ranks"


class RankFiles:
    """One rank's files: ``synclab-ranks/<checkpoint name>/rank<rank>-<mark>.pt`` beside the checkpoint.

    The *mark* is a random id that tells one save from the next under the same checkpoint name.
    """

    def __init__(self, rank: int) -> None:
        self._rank = rank

    def write(self, checkpoint: Path, mark: str, state: State) -> None:
        """Write the file. A failure only warns, since the checkpoint can be resumed without it."""
        try:
            write_whole(mapped(_compact, state), self._path(checkpoint, mark))
        except OSError as error:
            problem = f"Rank {self._rank} could not save its own part of {checkpoint}: {error}"
            warnings.warn(f"{problem}. Resuming from it will start from the agreed model.", stacklevel=1)

    def read(self, checkpoint: Path, mark: str, *, weights_only: bool = True) -> State | None:
        """The file's contents, or None if it is missing or damaged."""
        expected = self._path(checkpoint, mark)
        # If the checkpoint's name holds a score, each rank may have known it under a name of its own.
        for path in expected.parent.parent.glob(f"*/{expected.name}"):
            try:
                state: State = torch.load(path, "cpu", weights_only=weights_only)
                return state
            except Exception as error:
                warnings.warn(f"{path} cannot be read: {error}", stacklevel=1)
        return None

    def discard(self, checkpoint: Path, *, but: str = "") -> None:
        """Delete this rank's files for checkpoints of this name, except the one with the mark ``but``."""
        spared = self._path(checkpoint, but)
        with suppress(OSError):
            for path in set(spared.parent.glob(self._path(checkpoint, "*").name)) - {spared}:
                path.unlink()
            if not but:
                spared.parent.rmdir()

    def _path(self, checkpoint: Path, mark: str) -> Path:
        # A search for checkpoints by their suffix must not find the folder.
        return checkpoint.parent / FOLDER / checkpoint.name.replace(".", "_") / f"rank{self._rank}-{mark}.pt"


def _compact(tensor: Tensor) -> Tensor:
    """The local tensor, copied if it is a view, since ``torch.save`` would store a view's whole storage."""
    own = local(tensor)
    is_view = not own.is_sparse and own.untyped_storage().nbytes() > own.nbytes
    return own.to("cpu", copy=True) if is_view else own
