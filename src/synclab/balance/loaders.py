"""Loads chosen samples through the user's own DataLoader, with its workers and its ``collate_fn``."""

import io
import math
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

from synclab._upstream import with_batch_sampler

Batch = Any
"""Whatever the user's loader yields."""
Indices = list[Any]
"""Samples, as the keys by which their data set is indexed."""


def length(loader: Any) -> float:
    """``len(loader)``, or infinity if it has none."""
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return math.inf


def set_epoch(loader: object, epoch: int) -> None:
    """Call ``set_epoch`` on the loader, its data set and its samplers, wherever they have it."""
    set_epoch_on((loader, getattr(loader, "dataset", None), *samplers_of(loader)), epoch)


def set_epoch_on(parts: tuple[object, ...], epoch: int) -> None:
    """Call ``set_epoch`` on those of the parts that have it, and on nothing inside them."""
    for part in parts:
        if hasattr(part, "set_epoch"):
            part.set_epoch(epoch)


def samplers_of(loader: object) -> tuple[object, object]:
    """The sampler that a loader draws from, and the one inside that. Either may be None."""
    outer = getattr(loader, "batch_sampler", None)
    if outer is None:
        # With batch_size=None, each item of the plain sampler gives a whole batch.
        outer = getattr(loader, "sampler", None)
    return outer, getattr(outer, "sampler", None)


def loaded_aside(loader: DataLoader[Any], indices: Indices, collate: Callable[[Any], Batch]) -> Batch:
    """Load one batch with this ``collate`` function, without disturbing the loader's own iteration."""
    twin = with_batch_sampler(loader, [indices])
    # A data set that is read by workers may open files, which later workers must not inherit.
    vars(twin).update(num_workers=min(loader.num_workers, 1), persistent_workers=False, pin_memory=False)
    vars(twin).update(collate_fn=collate, generator=torch.Generator())
    (batch,) = twin
    return batch


class _GivenBatches:
    """A batch sampler that yields whatever has been put in ``batches``."""

    batches: Iterator[Indices]

    def __iter__(self) -> Iterator[Indices]:
        return self.batches


class Redirected:
    """Stands in for a training loader, and loads the batches that the balance chooses.

    Iterating over it calls ``batches``, which in turn calls ``load``. That happens at the first batch, not at
    ``iter()``, which Lightning calls before the epoch is set. All other attributes are the loader's.
    """

    loader: DataLoader[Any]
    _given: _GivenBatches
    _twin: list[DataLoader[Any]]
    _batches: Callable[["Redirected"], Iterator[Batch]] | None
    _length: int | None

    def __init__(
        self,
        loader: DataLoader[Any],
        batches: Callable[["Redirected"], Iterator[Batch]] | None = None,
        length: int | None = None,
    ) -> None:
        # __setattr__ writes to the loader, so this object's own attributes bypass it.
        vars(self).update(loader=loader, _given=_GivenBatches(), _twin=[], _batches=batches, _length=length)

    def __getattr__(self, name: str) -> Any:
        if name == "loader":
            raise AttributeError(name)
        return getattr(self.loader, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.loader, name, value)

    def __len__(self) -> int:
        return len(self.loader) if self._length is None else self._length

    def __iter__(self) -> Iterator[Batch]:
        yield from self.loader if self._batches is None else self._batches(self)

    @property
    def lookahead(self) -> int:
        """How many batches the loader prefetches, and so how early their samples must be chosen."""
        return self.loader.num_workers * (self.loader.prefetch_factor or 0)

    def load(self, batches: Iterator[Indices], *, in_mid_epoch: bool = False) -> Iterator[Batch]:
        """Yield the loaded batch for each list of samples in ``batches``."""
        # The copy is made late, since Lightning sets the seeding, and a loop may change the collate_fn.
        if not (self._twin and self.loader.persistent_workers):
            self._twin[:] = [with_batch_sampler(self.loader, self._given)]
        self._given.batches = batches
        # Starting a loader draws a number, which an unbroken run does at the start of the epoch alone.
        with torch.random.fork_rng(devices=[], enabled=in_mid_epoch):
            started = iter(self._twin[0])
        yield from started

    def load_batch(self, indices: Indices) -> Batch:
        """Load one batch outside the iteration."""
        return loaded_aside(self.loader, indices, self.loader.collate_fn)

    def load_aside(self, indices: Indices) -> Callable[[slice], Batch]:
        """Load samples outside the iteration. Returns a function that collates a slice of them afresh."""
        fetched = loaded_aside(self.loader, indices, _pickled)

        def batch_of(part: slice) -> Batch:
            samples = pickle.loads(fetched)
            if len(indices[part]) == len(indices):
                return self.loader.collate_fn(samples)
            if isinstance(samples, list) and len(samples) == len(indices):
                return self.loader.collate_fn(samples[part])
            # The data set's __getitems__ makes the batch itself, so only it can make a smaller one.
            return self.load_aside(indices[part])(slice(None))

        return batch_of


class _Pickler(pickle.Pickler):
    """Pickles tensors as clones, since a view would bring its whole data set along."""

    def reducer_override(self, value: Any) -> Any:
        is_tensor = isinstance(value, torch.Tensor)
        return value.clone().__reduce_ex__(pickle.DEFAULT_PROTOCOL) if is_tensor else NotImplemented


def _pickled(samples: list[Any]) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream).dump(samples)
    return stream.getvalue()
