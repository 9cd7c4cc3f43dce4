"""Makes all ranks resume from one checkpoint. Only rank 0 writes them, so it sends its own to the others."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from synclab.core.saving import digests_of, send_checkpoint
from synclab.groups.base import ReplicaGroup
from synclab.integrations.lightning.patches import before_resuming

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class Resumption:
    """Checks that the ranks resume from the same step, and sends the checkpoint to those that lack it."""

    def __init__(self, trainer: Trainer, group: ReplicaGroup) -> None:
        self._trainer = trainer
        self._group = group
        self.has_resumed = False
        self._follows_rank_zero: bool | None = None
        """Whether an older file on another rank gives way to rank 0's.

        None unless all ranks are loading together.
        """
        before_resuming(trainer, self._choose)

    def load(self, read: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The checkpoint that all ranks resume from. ``read`` loads this rank's file, and may fail."""
        follows = self._follows_rank_zero
        self._follows_rank_zero = None
        if follows is None:
            return read()
        checkpoint = {}
        failure = None
        try:
            checkpoint = read()
        except Exception as error:
            failure = error
        group = self._group
        # Each rank reports the step and fingerprint of its file, or its error as a string.
        own = repr(failure) if failure else _mark(checkpoint)
        marks = group.gather(own)
        source = 0
        if group.admits_nodes and (readable := [mark for mark in marks if not isinstance(mark, str)]):
            # A node that could read none gets the furthest. One with an older checkpoint joins the others.
            group.keep_furthest(failure is not None or own == max(readable))
            marks = group.gather(own)
            source = next((rank for rank, mark in enumerate(marks) if not isinstance(mark, str)), 0)
        first = marks[source]
        if isinstance(first, str):
            cause = RuntimeError(f"Rank 0 could not load its checkpoint: {first}")
            raise failure if failure and group.rank == 0 else cause
        for rank, mark in enumerate(marks):
            # An older "last" is left over from an earlier job. A newer one must not be passed over.
            if isinstance(mark, str):
                continue
            conflicts = mark[0] > first[0] if follows else mark[0] != first[0]
            if conflicts:
                raise _mismatch(f"Rank 0 would resume from step {first[0]}", rank, mark[0])
        self.has_resumed = True
        if len(set(marks)) == 1:
            return checkpoint
        return send_checkpoint(group, source, checkpoint, "state_dict", self._trainer.lightning_module)

    def _choose(self, path: str | Path | None) -> str | Path | None:
        """The path that this rank should try: its own, or rank 0's where it found no "last" checkpoint
        itself.
        """
        self._group.keep_furthest(bool(path))
        paths = self._group.gather(str(path) if path else None)
        if not any(paths):
            return None
        follows = paths[0] is not None and self._is_found_by_lightning(paths[0])
        if None in paths and not follows:
            rank = next(rank for rank, given in enumerate(paths) if given)
            raise _mismatch(f"Rank {rank} would resume from {paths[rank]}", paths.index(None), 0)
        self._follows_rank_zero = follows
        return path or paths[0]

    def _is_found_by_lightning(self, path: str) -> bool:
        """Whether this is a file that ``ckpt_path="last"`` or a requeue finds, each rank on its own disk."""
        savers = self._trainer.checkpoint_callbacks
        names = [getattr(saver, "CHECKPOINT_NAME_LAST", "last") for saver in savers]
        names += [PurePath(saver.ckpt_path).stem for saver in savers if hasattr(saver, "ckpt_path")]
        return PurePath(path).name.startswith(("last", "hpc_ckpt_", *names))


def _mismatch(first_clause: str, other_rank: int, step: int) -> ValueError:
    advice = "Give all the same ckpt_path. Only rank 0 needs to have the file."
    return ValueError(f"{first_clause}, but rank {other_rank} from step {step}. {advice}")


def _mark(checkpoint: dict[str, Any]) -> tuple[int, str]:
    """A checkpoint's step, and a fingerprint that tells it from another run's."""
    digests = digests_of(checkpoint.get("state_dict", {})).values()
    # Two runs may have saved one agreed model, with other states of their ranks.
    own = (checkpoint.get("synclab") or {}).get("mark", "")
    return checkpoint.get("global_step", 0), "".join(digest[:4] for digest in digests) + own
