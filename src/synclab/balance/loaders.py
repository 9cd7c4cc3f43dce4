"""Fetching chosen samples through the user's own DataLoader."""

import io
import math
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

from synclab._upstream import with_batch_sampler

Indices = list[Any]


def length(loader: Any) -> float:
    try:
        return len(loader)
    except TypeError:
        return math.inf


def set_epoch(loader: Any, epoch: int) -> None:
    batches = getattr(loader, "batch_sampler", None)
    for part in (loader, getattr(loader, "dataset", None), batches, getattr(batches, "sampler", None)):
        if hasattr(part, "set_epoch"):
            part.set_epoch(epoch)  # type: ignore[union-attr]


def loaded_aside(loader: DataLoader[Any], indices: Indices, collate: Callable[[Any], Any]) -> Any:
    """One batch with another ``collate`` function, past those that are on their way."""
    twin = with_batch_sampler(loader, [indices])
    # A data set that is read by workers may open files, which later workers must not inherit.
    vars(twin).update(num_workers=min(loader.num_workers, 1), persistent_workers=False, pin_memory=False)
    vars(twin).update(collate_fn=collate, generator=torch.Generator())
    (batch,) = twin
    return batch


class _Handed:
    """A batch sampler that gives what it was last handed."""

    batches: Iterator[Indices]

    def __iter__(self) -> Iterator[Indices]:
        return self.batches


class Redirected:
    """Stands in for a training loader, and loads the batches that a strategy names.

    It starts at the first batch, not at ``iter()``, which Lightning calls before the epoch is set.
    """

    loader: DataLoader[Any]
    _handed: _Handed
    _twin: list[DataLoader[Any]]
    _batches: Callable[["Redirected"], Iterator[Any]] | None
    _length: int | None

    def __init__(
        self,
        loader: DataLoader[Any],
        batches: Callable[["Redirected"], Iterator[Any]] | None = None,
        length: int | None = None,
    ) -> None:
        vars(self).update(loader=loader, _handed=_Handed(), _twin=[], _batches=batches, _length=length)

    def __getattr__(self, name: str) -> Any:
        if name == "loader":
            raise AttributeError(name)
        return getattr(self.loader, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.loader, name, value)

    def __len__(self) -> int:
        return len(self.loader) if self._length is None else self._length

    def __iter__(self) -> Iterator[Any]:
        yield from self.loader if self._batches is None else self._batches(self)

    @property
    def lookahead(self) -> int:
        """How many batches are named before they are needed."""
        return self.loader.num_workers * (self.loader.prefetch_factor or 0)

    def load(self, batches: Iterator[Indices], *, in_mid_epoch: bool = False) -> Iterator[Any]:
        # Made late, after Lightning has set the workers' seeding, and kept for persistent workers.
        if not self._twin:
            self._twin.append(with_batch_sampler(self.loader, self._handed))
        self._handed.batches = batches
        # Starting a loader draws a number, which an unbroken run does at the start of the epoch alone.
        with torch.random.fork_rng(devices=[], enabled=in_mid_epoch):
            started = iter(self._twin[0])
        yield from started

    def load_aside(self, indices: Indices) -> Callable[[slice], Any]:
        """Past the batches that are on their way. What it returns makes a batch of some of the samples."""
        fetched = loaded_aside(self.loader, indices, _pickled)

        def batch_of(part: slice) -> Any:
            samples = pickle.loads(fetched)
            if len(indices[part]) == len(indices):
                return self.loader.collate_fn(samples)
            if isinstance(samples, list) and len(samples) == len(indices):
                return self.loader.collate_fn(samples[part])
            # The data set's __getitems__ makes the batch itself, so only it can make a smaller one.
            return self.load_aside(indices[part])(slice(None))

        return batch_of


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A view would drag the whole data set along."""
        is_tensor = isinstance(value, torch.Tensor)
        return value.clone().__reduce_ex__(pickle.DEFAULT_PROTOCOL) if is_tensor else NotImplemented


def _pickled(samples: list[Any]) -> bytes:
    _Pickler(stream := io.BytesIO()).dump(samples)
    return stream.getvalue()
