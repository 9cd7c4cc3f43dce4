"""Loads the batches of a rank where ranks take unequal numbers of steps.

One step of the cluster has a *slot* for each rank, which is the batches of one optimiser step. A fast rank
takes several slots, each in a *turn* of its own, and a slow one may take none. A step's *span* is its range
of batch indices, which has several under gradient accumulation.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from synclab.balance.ledger import Pool
from synclab.balance.loaders import Batch, Indices, Redirected

Turns = Iterator[int | None]
"""For each step: the slots that this rank takes, then None."""


@dataclass(frozen=True)
class Turn:
    """One optimiser step of this rank: its batches, their number, and their samples in all."""

    batches: Iterator[Batch]
    count: int
    samples: int


class PooledFeed:
    """Loads whichever of the cluster's batches fall to this rank, where any rank can load any sample."""

    ran_out = False

    def __init__(self, loader: Redirected, pool: Pool, turns: Turns, spans: Iterator[range]) -> None:
        # The loader reads the schedule ahead of training, so each gets an iterator of its own.
        self._due, ahead = itertools.tee(self._schedule(pool, turns, spans, loader.lookahead > 0))
        self._loaded = loader.load(indices for entry in ahead if entry is not None for indices in entry[0])

    def turns_of_step(self, span: range) -> Iterator[Turn]:
        """Yield this rank's turns in the cluster's next step. A turn's unread batches are dropped."""
        for batches, wanted in iter(self._due.__next__, None):
            loaded = itertools.islice(self._loaded, len(batches))
            if wanted:
                yield Turn(loaded, len(batches), sum(map(len, batches)))
            for _ in loaded:
                pass

    @staticmethod
    def _schedule(
        pool: Pool, turns: Turns, spans: Iterator[range], prefetches: bool
    ) -> Iterator[tuple[list[Indices], bool] | None]:
        """For each step: the samples of each turn's batches and whether to train on them, and then None."""
        for span in spans:
            idle = True
            for slot in iter(turns.__next__, None):
                in_slot = [pool(index, slot) for index in span]
                batches = [indices for indices in in_slot if indices]
                if batches:
                    idle = False
                    yield batches, True
            # A loader that got no batch for this step would look further ahead than the plans reach.
            if idle and prefetches:
                yield [pool(0, 0)], False
            yield None


class OwnStream:
    """Loads this rank's own batches, where samples cannot move. Each epoch goes on where the last one ended.

    ``fetch`` returns the loader's next batch or raises StopIteration, and ``restart`` starts the loader
    again.
    """

    def __init__(self, fetch: Callable[[], Batch], restart: Callable[[], object]) -> None:
        self._fetch = fetch
        self._restart = restart
        self._turns: Turns = iter(())
        self._fresh = True
        """Whether the loader was started in this epoch."""
        self._ends_epoch = False
        self.ran_out = False

    def begin_epoch(self, turns: Turns, *, sized: bool) -> None:
        """Start an epoch. Unless it is ``sized``, it ends when a loader that started in it runs out."""
        if self.ran_out:
            self._restart()
        self._turns = turns
        self._ends_epoch = not sized
        self._fresh = self._fresh or self.ran_out
        self.ran_out = False

    def end_epoch(self) -> None:
        self._fresh = False

    def turns_of_step(self, span: range) -> Iterator[Turn]:
        """Yield this rank's turns in the cluster's next step."""
        for _ in iter(self._turns.__next__, None):
            batches = list(itertools.islice(self._batches(), len(span)))
            if batches:
                yield Turn(iter(batches), len(batches), sum(map(samples_in, batches)))

    def _batches(self) -> Iterator[Batch]:
        """Yield batches, and restart the loader at its end, unless it is empty or its end is the epoch's."""
        restarted = False
        while not self.ran_out:
            with suppress(StopIteration):
                while True:
                    batch = self._fetch()
                    restarted = False
                    yield batch
            if restarted or (self._fresh and self._ends_epoch):
                self.ran_out = True
            else:
                self._restart()
                self._fresh = True
                restarted = True


def samples_in(batch: Batch) -> int:
    """A batch's number of samples: the length of its first tensor, or of its first list of plain values."""
    if isinstance(batch, Mapping):
        return samples_in(next(iter(batch.values()), None))
    if isinstance(batch, list | tuple) and batch:
        return len(batch) if isinstance(batch[0], str | bytes | int | float) else samples_in(batch[0])
    shape = getattr(batch, "shape", ())
    return shape[0] if shape else 1
