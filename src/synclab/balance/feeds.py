"""The batches of a rank that takes any number of turns in each of the cluster's steps."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from synclab.balance.ledger import Pool
from synclab.balance.loaders import Indices, Redirected

Turns = Iterator[int | None]
"""For each step: the slots that this rank takes, then None."""


@dataclass(frozen=True)
class Turn:
    """One optimiser step of this rank's."""

    batches: Iterator[Any]
    count: int
    samples: int


class PooledFeed:
    """Loads whichever of the cluster's batches fall to this rank."""

    ran_out = False

    def __init__(self, loader: Redirected, pool: Pool, turns: Turns, spans: Iterator[range]) -> None:
        self._due, ahead = itertools.tee(self._schedule(pool, turns, spans, loader.lookahead > 0))
        self._loaded = loader.load(indices for entry in ahead if entry is not None for indices in entry[0])

    def turns_of_step(self, span: range) -> Iterator[Turn]:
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
        for span in spans:
            idle = True
            for slot in iter(turns.__next__, None):
                if batches := [indices for index in span if (indices := pool(index, slot))]:
                    idle = False
                    yield batches, True
            # A loader that got no batch for this step would look further ahead than the plans reach.
            if idle and prefetches:
                yield [pool(0, 0)], False
            yield None


class OwnStream:
    """This rank's own batches, taken up in each epoch where the last one left off."""

    def __init__(self, fetch: Callable[[], Any], restart: Callable[[], Any]) -> None:
        self._fetch = fetch
        self._restart = restart
        self._turns: Turns = iter(())
        self._fresh = True
        self._ends_epoch = False
        self.ran_out = False

    def begin_epoch(self, turns: Turns, *, sized: bool) -> None:
        """A stream of unknown length ends the epoch by running out, if it started in that epoch."""
        if self.ran_out:
            self._restart()
        self._turns = turns
        self._ends_epoch = not sized
        self._fresh = self._fresh or self.ran_out
        self.ran_out = False

    def end_epoch(self) -> None:
        self._fresh = False

    def turns_of_step(self, span: range) -> Iterator[Turn]:
        for _ in iter(self._turns.__next__, None):
            batches = list(itertools.islice(self._batches(), len(span)))
            if batches:
                yield Turn(iter(batches), len(batches), sum(map(samples_in, batches)))

    def _batches(self) -> Iterator[Any]:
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
                self._fresh = restarted = True


def samples_in(batch: Any) -> int:
    """The length of the batch's first tensor, or of its first list of plain values."""
    if isinstance(batch, Mapping):
        return samples_in(next(iter(batch.values()), None))
    if isinstance(batch, list | tuple) and batch:
        return len(batch) if isinstance(batch[0], str | bytes | int | float) else samples_in(batch[0])
    shape = getattr(batch, "shape", ())
    return shape[0] if shape else 1
