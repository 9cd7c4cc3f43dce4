"""Which workers still take part."""

import threading
import warnings
from collections.abc import Callable


class Closed(Exception):
    """The node is shutting down."""


class Members:
    """A silent worker is passed over, and may come back. It is dropped once it holds up the others.

    The node's small state is guarded by ``changed``, which callers hold, except those of ``hear``.
    """

    def __init__(self, workers: int, *, dedicated: bool) -> None:
        self.changed = threading.Condition()
        self.workers = workers
        self.first_trainer = int(dedicated)
        self.present = set(range(workers))
        self.dropped: set[int] = set()
        self.closed = False
        self._silent: set[int] = set()

    @property
    def training(self) -> set[int]:
        return {rank for rank in self.present - self._silent if rank >= self.first_trainer}

    def hear(self, rank: int, *, alive: bool) -> None:
        """The heartbeat monitor's word on a worker."""
        with self.changed:
            if alive == (rank in self._silent):
                self._silent ^= {rank}
                self.changed.notify_all()

    def leave(self, rank: int, cause: str | None = None) -> None:
        if rank not in self.present:
            return
        self.present.remove(rank)
        self.changed.notify_all()
        if cause is not None and not self.closed:
            self.dropped.add(rank)
            warnings.warn(f"Rank {rank} {cause}. The others go on without it.", RuntimeWarning, stacklevel=1)

    def drop_silent(self, among: set[int]) -> None:
        for rank in among & self._silent:
            self.leave(rank, "has stopped responding")

    def wait_until(self, holds: Callable[[], bool]) -> None:
        self.changed.wait_for(lambda: self.closed or holds())
        if self.closed:
            raise Closed
