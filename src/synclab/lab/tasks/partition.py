"""Splits a training set into non-IID shards, one for each worker, as ``task.partition`` asks."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils import data as torch_data
from torch.utils.data import BatchSampler, DataLoader

from synclab._checks import unknown
from synclab._upstream import with_batch_sampler
from synclab.balance.ledger import has_indices
from synclab.lab.config.task import Partition
from synclab.lab.errors import UsageError

Integers = NDArray[np.int64]
FORMAT = 1
_LABEL_KEYS = ("label", "labels", "target", "targets", "y")
_WHOLE_SAMPLERS = (torch_data.SequentialSampler, torch_data.RandomSampler, torch_data.DistributedSampler)
_FITTING_ROUNDS = 200
_LABELS_AT_ONCE = 256


class Shards:
    """The workers' shards of a training loader's samples. Every rank computes the same shards by itself."""

    def __init__(self, loader: Any, partition: Partition, workers: int, seed: int) -> None:
        self._loader = loader
        self._partition = partition
        self._seed = seed
        self._samples = samples_of(loader)
        if len(self._samples) < workers:
            raise UsageError(f"task.partition: {len(self._samples)} samples cannot fill {workers} shards.")
        if partition.by == "kind":
            labels = [kinds_of(loader)[self._samples]]
        else:
            size = max(loader.batch_sampler.batch_size, _LABELS_AT_ONCE)
            batches = BatchSampler(self._samples.tolist(), size, drop_last=False)
            labels = [labels_in(batch, partition.label) for batch in with_batch_sampler(loader, batches)]
        self._names, self._classes = np.unique(np.concatenate(labels), return_inverse=True)
        self._places = deal(self._classes, partition, workers, seed)

    def loader(self, worker: int) -> DataLoader[Any]:
        """A copy of the training loader that draws from one worker's shard."""
        sampler = _Shuffled(self._samples[self._places[worker]], (self._seed, worker))
        size = self._loader.batch_sampler.batch_size
        drop_last = self._loader.batch_sampler.drop_last
        batches = BatchSampler(sampler, size, drop_last and len(sampler) >= size)
        return with_batch_sampler(self._loader, batches)

    def record(self) -> dict[str, Any]:
        """Each shard's size, label counts and hash, for the run's folder."""

        def described(places: Integers) -> dict[str, Any]:
            classes, counts = np.unique(self._classes[places], return_counts=True)
            indices = np.sort(self._samples[places]).astype("<i8")
            return {
                "samples": len(places),
                "labels": dict(zip(map(str, self._names[classes]), counts.tolist(), strict=True)),
                "indices_sha256": hashlib.sha256(indices.tobytes()).hexdigest(),
            }

        settings = self._partition.model_dump(
            exclude=None if self._partition.by == "dirichlet" else {"alpha"}
        )
        workers = [described(places) for places in self._places]
        return {"format": FORMAT, **settings, "seed": self._seed, "workers": workers}


def deal(classes: Integers, partition: Partition, workers: int, seed: int) -> list[Integers]:
    """Each worker's shard, as positions in ``classes``, which holds each sample's class, counted from 0.

    Fewer than ``workers`` samples are left out, so that the shards have exactly their sizes.
    """
    kinds = int(classes.max()) + 1
    amounts = np.bincount(classes) if partition.by == "kind" else np.array(partition.amounts or [1] * workers)
    if len(amounts) != workers:
        what = "kinds" if partition.by == "kind" else "amounts"
        raise UsageError(
            f"task.partition: {len(amounts)} {what} do not fit {workers} nodes. Give each node one."
        )
    if partition.by == "kind":
        return [np.flatnonzero(classes == kind) for kind in range(kinds)]
    random = np.random.default_rng(seed)
    sizes = (len(classes) * amounts // amounts.sum()).astype(np.int64)
    kept = random.permutation(len(classes))[: sizes.sum()]
    # Sorted by class, with the classes in a random order.
    kept = kept[np.argsort(random.permutation(kinds)[classes[kept]], kind="stable")]
    if partition.by == "label":
        return np.split(kept, sizes.cumsum()[:-1])
    by_class = np.split(kept, np.flatnonzero(np.diff(classes[kept])) + 1)
    return _dirichlet_shards(by_class, sizes, partition.alpha, random)


def _dirichlet_shards(
    by_class: list[Integers], sizes: Integers, alpha: float, random: np.random.Generator
) -> list[Integers]:
    """Shards of the given sizes, among which each class is divided by a Dirichlet draw."""
    counts = np.array([[len(samples)] for samples in by_class])
    shares = random.dirichlet([alpha] * len(sizes), len(by_class)).clip(1e-12)
    # Scaling rows and columns in turn gives the shards their sizes, and keeps the draw's odds ratios.
    for _ in range(_FITTING_ROUNDS):
        shares *= sizes / shares.sum(axis=0)
        shares *= counts / shares.sum(axis=1, keepdims=True)
    ends = shares.cumsum(axis=1)[:, :-1].round().astype(np.int64)
    pieces = [np.split(samples, cuts) for samples, cuts in zip(by_class, ends, strict=True)]
    shards = [random.permutation(np.concatenate(own)) for own in zip(*pieces, strict=True)]
    # Rounding leaves some shards a little too large. Their surplus fills up the others.
    surplus = np.concatenate([shard[size:] for shard, size in zip(shards, sizes, strict=True)])
    extras = np.split(surplus, (sizes - list(map(len, shards))).clip(0).cumsum()[:-1])
    return [
        np.concatenate([shard[:size], extra])
        for shard, size, extra in zip(shards, sizes, extras, strict=True)
    ]


def kinds_of(loader: Any) -> NDArray[Any]:
    """The kind of each sample, from the data set's attribute ``kinds``."""
    if not hasattr(loader.dataset, "kinds"):
        raise UsageError(
            "task.partition: by: kind needs a training set with the attribute kinds, which has an entry for "
            "each sample."
        )
    return np.asarray(loader.dataset.kinds)


def samples_of(loader: Any) -> Integers:
    """The indices that a loader draws from, over all ranks."""
    if not has_indices(loader) or type(loader.batch_sampler) is not BatchSampler:
        raise UsageError(
            "task.partition needs train_dataloader to give one DataLoader with a batch_size, over a data "
            "set that has indices. To shard other data, do it there, by self.trainer.global_rank."
        )
    sampler = loader.batch_sampler.sampler
    if type(sampler) is torch_data.SubsetRandomSampler:
        return np.sort(np.asarray(sampler.indices, np.int64))
    if type(sampler) not in _WHOLE_SAMPLERS:
        raise UsageError(
            f"task.partition would replace the training loader's {type(sampler).__name__}. Remove either."
        )
    return np.arange(len(loader.dataset), dtype=np.int64)


def labels_in(batch: object, key: str | int | None) -> NDArray[Any]:
    """The class of each sample in a batch: under ``key``, or else under a usual name or in second place."""
    if not isinstance(batch, Mapping | list | tuple):
        raise UsageError(f"task.partition finds labels in a tuple or a dict, not a {type(batch).__name__}.")
    parts = dict(batch) if isinstance(batch, Mapping) else dict(enumerate(batch))
    if key is None:
        key = next((usual for usual in (*_LABEL_KEYS, 1) if usual in parts), "label")
    if key not in parts:
        raise UsageError(f"task.partition.label: {unknown('part of a batch', key, map(str, parts))}")
    labels = np.asarray(parts[key])
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1 or (labels.dtype.kind == "f" and (labels != labels.round()).any()):
        raise UsageError(
            f"task.partition needs one class for each sample, and batch[{key!r}] holds {labels.dtype} in the "
            f"shape {labels.shape}. Name another part of the batch with task.partition.label."
        )
    # A copy, since a loader's worker hands each batch over in shared memory that holds a file open.
    return labels.copy()


class _Shuffled:
    """A sampler of the given indices, in an order that depends on the seed and the epoch."""

    def __init__(self, indices: Integers, seed: tuple[int, int]) -> None:
        self._indices = indices
        self._seed = seed
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[int]:
        yield from np.random.default_rng([*self._seed, self._epoch]).permutation(self._indices).tolist()
