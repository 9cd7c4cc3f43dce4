"""Watches a script's passes over its loaders, so that synclab can deal the batches of one of them."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader

from synclab._tensors import mapped


@dataclass
class Progress:
    """Of one pass. It outlives the pass, whose last batches a script may train on afterwards."""

    fetched: int = 0
    is_exhausted: bool = False


class WatchedPass:
    """It gives the loader's own batches, until others take their place."""

    def __init__(self, loader: DataLoader[Any], own: Iterator[Any], watch: "LoaderWatch") -> None:
        self.loader = loader
        self.progress = Progress()
        self._first_tensors: list[weakref.ref[torch.Tensor]] = []
        self._batches = own
        self._watch = watch

    @property
    def is_first_batch_held(self) -> bool:
        """Whether the script still has a tensor of it."""
        return any(tensor() is not None for tensor in self._first_tensors)

    def go_on_with(self, batches: Iterator[Any]) -> None:
        self._batches = batches

    def __iter__(self) -> "WatchedPass":
        return self

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __next__(self) -> Any:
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
    """Notes the passes from which the training thread fetches."""

    def __init__(self) -> None:
        self.is_on = True
        self._thread = threading.current_thread()
        self._fresh: weakref.WeakSet[WatchedPass] = weakref.WeakSet()
        self._is_fetching = False

    def watch(self, loader: DataLoader[Any], batches: Iterator[Any]) -> Iterator[Any]:
        """A pass that begins within a fetch is synclab's own, or one that the script does not see."""
        is_watched = self.is_on and not self._is_fetching and threading.current_thread() is self._thread
        return WatchedPass(loader, batches, self) if is_watched else batches

    def fresh(self) -> list[WatchedPass]:
        """Those that the script still holds, and has fetched from since ``forget``."""
        return [each for each in self._fresh if not each.progress.is_exhausted]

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
