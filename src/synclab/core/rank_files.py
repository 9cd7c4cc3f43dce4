"""Each rank's part of a checkpoint, which it writes to its own disk while training goes on."""

import copy
import warnings
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from synclab._tensors import bytes_in, copied_to, mapped
from synclab._upstream import writes_to
from synclab.core.saving import write_whole

FOLDER = "synclab-ranks"
# Less is written at once: that takes a moment, and no kill can then part it from its checkpoint.
BACKGROUND_BYTES = 1 << 24


class RankFiles:
    """A checkpoint's name leads to a folder. In it, a mark tells one save under that name from the next."""

    def __init__(self, rank: int) -> None:
        self._rank, self._writer = rank, ThreadPoolExecutor(1, "synclab-checkpoint")
        self._last_job: Future[None] | None = None
        self._copies: dict[tuple[int, int], tuple[weakref.ref[Tensor], Tensor]] = {}
        self._step = -1

    def __reduce__(self) -> tuple[Any, ...]:
        return RankFiles, (self._rank,)

    def write(self, checkpoint: Path, mark: str, state: Any, step: int) -> None:
        """Returns once ``state`` may change again. The copies of one step at most are held in host memory."""
        if step != self._step:
            self.wait()
        # Two checkpoints of one step, such as the best and the last, share their copies.
        copies = dict(self._copies)

        def copied(tensor: Tensor) -> Tensor:
            if (key := (id(tensor), writes_to(tensor))) not in copies or copies[key][0]() is not tensor:
                copies[key] = weakref.ref(tensor), copied_to("cpu", tensor)
            return copies[key][1]

        snapshots, path = [mapped(copied, state)], self._path(checkpoint, mark)
        # An optimiser may also keep objects of its own.
        snapshots[0] = copy.deepcopy(snapshots[0], {id(each): each for _, each in copies.values()})
        self._copies, self._step = copies, step

        def job() -> None:
            try:
                write_whole(snapshots.pop(), path)
            except OSError as error:
                problem = f"Rank {self._rank} could not save its own part of {checkpoint}: {error}"
                warnings.warn(f"{problem}. Resuming from it will start from the agreed model.", stacklevel=1)
            copies.clear()

        self._submit(job)
        if bytes_in(state) < BACKGROUND_BYTES:
            self.wait()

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
