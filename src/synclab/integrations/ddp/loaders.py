"""Finds the loader from which a script takes its training batches, so that synclab can deal them instead."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch.utils.data import DataLoader


class WatchedBatches:
    """A script's pass over a loader. It gives the loader's own batches, until others take their place."""

    def __init__(
        self, loader: DataLoader[Any], own: Iterator[Any], on_batch: Callable[["WatchedBatches"], None]
    ) -> None:
        self.loader = loader
        self.fetched = 0
        self._own: Any = own
        self._next: Callable[[], Any] = own.__next__
        self._on_batch = on_batch

    def go_on_with(self, next_batch: Callable[[], Any]) -> None:
        self._next = next_batch
        # That ends its workers.
        self._own = None

    def __iter__(self) -> "WatchedBatches":
        return self

    def __next__(self) -> Any:
        batch = self._next()
        self.fetched += 1
        self._on_batch(self)
        return batch

    def __len__(self) -> int:
        return len(self.loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_own"), name)


class LoaderWatch:
    """Notes the passes over loaders that have given a batch since the last forward pass."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()
        self._fresh: weakref.WeakSet[WatchedBatches] = weakref.WeakSet()
        self.is_on = True

    def watch(self, loader: DataLoader[Any], batches: Iterator[Any]) -> Iterator[Any]:
        is_watched = self.is_on and threading.current_thread() is self._thread
        return WatchedBatches(loader, batches, self._note_batch) if is_watched else batches

    def take_fresh(self) -> list[WatchedBatches]:
        fresh = list(self._fresh)
        self._fresh.clear()
        return fresh

    @contextmanager
    def off(self) -> Iterator[None]:
        """While synclab runs a loader itself."""
        was_on, self.is_on = self.is_on, False
        try:
            yield
        finally:
            self.is_on = was_on

    def _note_batch(self, batches: WatchedBatches) -> None:
        if threading.current_thread() is self._thread:
            self._fresh.add(batches)
