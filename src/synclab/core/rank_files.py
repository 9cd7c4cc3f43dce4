"""Each rank's part of a checkpoint, which it writes to its own disk while training goes on."""

import copy
import warnings
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synclab._tensors import bytes_in, copied_to, local, mapped
from synclab._upstream import writes_to
from synclab.core.saving import write_whole

FOLDER = "synclab-ranks"
_ALIGNMENT = 64


class RankFiles:
    """A checkpoint's name leads to a folder. In it, a mark tells one save under that name from the next."""

    def __init__(self, rank: int) -> None:
        self._rank, self._writer = rank, ThreadPoolExecutor(1, "synclab-checkpoint")
        self._last_job: Future[None] | None = None
        self._copies: dict[tuple[int, int], tuple[weakref.ref[Tensor], Tensor]] = {}
        self._step = -1
        self._room = np.empty(0, np.uint8)
        """Kept from one checkpoint to the next, since fresh pages take longer than the copying."""

    def __reduce__(self) -> tuple[Any, ...]:
        return RankFiles, (self._rank,)

    def snapshot(self, state: Any, step: int) -> Any:
        """A copy in host memory. Those of one step at most are held at a time."""
        size = bytes_in(state, _ALIGNMENT)
        if step != self._step:
            self.wait()
            self._copies = {}
            self._room = self._room if len(self._room) >= size else np.empty(size, np.uint8)
        # Pages that stay empty cost nothing.
        room = self._room if step != self._step else np.empty(size, np.uint8)
        # Two checkpoints of one step, such as the best and the last, share their copies.
        copies = self._copies = dict(self._copies)

        def copied(tensor: Tensor) -> Tensor:
            nonlocal room
            if (own := local(tensor)).is_sparse or not own.numel():
                return copied_to("cpu", own)
            if (key := (id(tensor), writes_to(tensor))) not in copies or copies[key][0]() is not tensor:
                place, room = room[: own.nbytes], room[bytes_in(own, _ALIGNMENT) :]
                twin = torch.from_numpy(place).view(own.dtype).view(own.shape)
                copies[key] = weakref.ref(tensor), twin.copy_(own)
            return copies[key][1]

        self._step, plain = step, mapped(copied, state)
        # An optimiser may also keep objects of its own.
        return copy.deepcopy(plain, {id(each): each for _, each in copies.values()})

    def write(self, checkpoint: Path, mark: str, snapshot: Any) -> None:
        snapshots, copies, path = [snapshot], self._copies, self._path(checkpoint, mark)

        def job() -> None:
            try:
                write_whole(snapshots.pop(), path)
            except OSError as error:
                problem = f"Rank {self._rank} could not save its own part of {checkpoint}: {error}"
                warnings.warn(f"{problem}. Resuming from it will start from the agreed model.", stacklevel=1)
            copies.clear()

        self._submit(job)

    def read(self, checkpoint: Path, mark: str, *, weights_only: bool = True) -> Any:
        """None if it is missing or damaged."""
        self.wait()
        if (path := self._path(checkpoint, mark)).is_file():
            try:
                return torch.load(path, "cpu", weights_only=weights_only)
            except Exception as error:
                warnings.warn(f"{path} cannot be read: {error}", stacklevel=1)
        return None

    def discard(self, checkpoint: Path, *, but: str = "") -> None:
        """This rank's files for the checkpoints that have had this name."""

        def job() -> None:
            spared = self._path(checkpoint, but)
            with suppress(OSError):
                for path in set(spared.parent.glob(self._path(checkpoint, "*").name)) - {spared}:
                    path.unlink()
                if not but:
                    spared.parent.rmdir()

        self._submit(job)

    def wait(self) -> None:
        job, self._last_job = self._last_job, None
        if job is not None:
            job.result()

    def close(self) -> None:
        """Waits, and leaves no thread. Writing still works afterwards."""
        self._writer.shutdown()
        self._room, self._step = np.empty(0, np.uint8), -1
        self._writer = ThreadPoolExecutor(1, "synclab-checkpoint")
        self.wait()

    def _submit(self, job: Callable[[], None]) -> None:
        earlier = self._last_job

        def in_turn() -> None:
            job()
            if earlier is not None:
                earlier.result()

        self._last_job = self._writer.submit(in_turn)

    def _path(self, checkpoint: Path, mark: str) -> Path:
        # A search for checkpoints by their suffix must not find the folder.
        return checkpoint.parent / FOLDER / checkpoint.name.replace(".", "_") / f"rank{self._rank}-{mark}.pt"
