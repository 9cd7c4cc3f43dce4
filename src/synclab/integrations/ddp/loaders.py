"""Watches a DDP script's loader iterators, so that synclab can find the one that it trains on."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader

from synclab._tensors import mapped
from synclab.integrations.aliases import Batch


@dataclass
class Progress:
    """How far a pass over a loader has come.

    It outlives the iterator, since a script may prefetch to the end.
    """

    fetched: int = 0
    is_exhausted: bool = False


class WatchedPass:
    """A loader's iterator that counts its batches, and whose source ``switch_to`` can replace."""

    def __init__(self, loader: DataLoader[Any], own: Iterator[Batch], watch: "LoaderWatch") -> None:
        self.loader = loader
        self.progress = Progress()
        self._first_tensors: list[weakref.ref[torch.Tensor]] = []
        self._batches = own
        self._watch = watch

    @property
    def is_first_batch_held(self) -> bool:
        """Whether the script still holds a tensor of the first batch, and so has not skipped it."""
        return any(tensor() is not None for tensor in self._first_tensors)

    def switch_to(self, batches: Iterator[Batch]) -> None:
        self._batches = batches

    def __iter__(self) -> "WatchedPass":
        return self

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __next__(self) -> Batch:
        try:
            with self._watch.fetching(self):
                batch = next(self._batches)
        except StopIteration:
            self.progress.is_exhausted = True
            raise
        if not self.progress.fetched:
            mapped(lambda tensor: self._first_tensors.append(weakref.ref(tensor)), batch)
        self.progress.fetched += 1
        return batch

    def __len__(self) -> int:
        return len(self.loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_batches"), name)


class LoaderWatch:
    """Wraps new loader iterators, and remembers those that have given a batch since the last forward pass."""

    def __init__(self) -> None:
        self.is_on = True
        """False once the batches must stay the script's own."""
        self._thread = threading.current_thread()
        self._fresh: weakref.WeakSet[WatchedPass] = weakref.WeakSet()
        self._is_fetching = False

    def watch(self, loader: DataLoader[Any], batches: Iterator[Batch]) -> Iterator[Batch]:
        """Wrap a new iterator, unless it is another thread's or was made inside a fetch, unseen by the
        script.
        """
        is_watched = self.is_on and not self._is_fetching and threading.current_thread() is self._thread
        return WatchedPass(loader, batches, self) if is_watched else batches

    def fresh(self) -> list[WatchedPass]:
        """The unfinished passes that the script still holds, and has fetched from since ``forget``."""
        return [watched for watched in self._fresh if not watched.progress.is_exhausted]

    def forget(self) -> None:
        self._fresh.clear()

    @contextmanager
    def fetching(self, batches: WatchedPass) -> Iterator[None]:
        if threading.current_thread() is self._thread:
            self._fresh.add(batches)
        before = self._is_fetching
        self._is_fetching = True
        try:
            yield
        finally:
            self._is_fetching = before
