"""The interaction node's record of which workers are present, silent or dropped."""

import threading
import warnings
from collections.abc import Callable


class Closed(Exception):
    """Raised in a waiting service when the interaction node shuts down."""


class Members:
    """The workers' status. A silent one is passed over, and is dropped for good once it holds others up.

    The condition ``changed`` guards this and the services' small state. Callers must hold it, except for
    ``hear``. With ``dedicated``, rank 0 only serves, and does not train.
    """

    def __init__(self, workers: int, *, dedicated: bool) -> None:
        self.changed = threading.Condition()
        self.workers = workers
        """How many ranks the job has, a dedicated rank 0 included."""
        self.first_trainer = int(dedicated)
        """The lowest rank that trains."""
        self.present = set(range(workers))
        """The ranks that have neither left nor been dropped. Some may be silent."""
        self.dropped: set[int] = set()
        self.closed = False
        self._silent: set[int] = set()

    @property
    def training(self) -> set[int]:
        """The ranks that train, and are present and not silent."""
        return {rank for rank in self.present - self._silent if rank >= self.first_trainer}

    def hear(self, rank: int, *, alive: bool) -> None:
        """Record the heartbeat monitor's finding on whether a worker is responsive."""
        with self.changed:
            if alive and rank in self._silent:
                self._silent.remove(rank)
                self.changed.notify_all()
            elif not alive and rank not in self._silent:
                self._silent.add(rank)
                self.changed.notify_all()

    def leave(self, rank: int, cause: str | None = None) -> None:
        """Remove a worker. With a ``cause`` it counts as dropped, and a warning says why."""
        if rank not in self.present:
            return
        self.present.remove(rank)
        self.changed.notify_all()
        if cause is not None and not self.closed:
            self.dropped.add(rank)
            warnings.warn(f"Rank {rank} {cause}. The others go on without it.", RuntimeWarning, stacklevel=1)

    def drop_silent(self, among: set[int]) -> None:
        """Drop those of these workers that are silent."""
        for rank in among & self._silent:
            self.leave(rank, "has stopped responding")

    def wait_until(self, holds: Callable[[], bool]) -> None:
        """Wait until ``holds()``. Raises ``Closed`` if the node shuts down."""
        self.changed.wait_for(lambda: self.closed or holds())
        if self.closed:
            raise Closed
