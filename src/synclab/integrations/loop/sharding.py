"""Turns a loader over all the data into this rank's."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)

from synclab._checks import is_a
from synclab._upstream import with_batch_sampler, with_sampler
from synclab.balance.feeds import OwnStream
from synclab.balance.ledger import WholeBatches, has_indices, has_own_iteration
from synclab.balance.loaders import Redirected, length, samplers_of, set_epoch
from synclab.core.rng_state import seeded
from synclab.groups.base import ReplicaGroup
from synclab.integrations.aliases import Batch, Loader


def own_shard(loader: Loader, group: ReplicaGroup, seed: int, *, by_batch: bool = False) -> Loader:
    """This rank's shard of a loader, split over the number of ranks that the job started with."""
    return distributed(loader, group.job_rank % group.job_size, group.job_size, seed, by_batch=by_batch)


def seeded_whole(loader: Loader, seed: int) -> Loader:
    """A loader over all of a node's own data, in an order that follows from ``seed``."""
    refuse_if_sharded(loader)
    is_plain = has_indices(loader) and math.isfinite(length(loader)) and has_plain_order(loader)
    return distributed(loader, 0, 1, seed) if is_plain else loader


def shard_of_node(loader: Loader, group: ReplicaGroup, seed: int) -> Loader:
    """This device's part of its node's own data, for an evaluation."""
    nodes = group.nodes
    if nodes is None or nodes.devices == 1:
        return loader
    return distributed(loader, nodes.place, nodes.devices, seed)


def refuse_if_sharded(loader: Loader) -> None:
    """Raise for a loader that Accelerate or Fabric has sharded."""
    if is_a(loader, "DataLoaderShard", "DataLoaderDispatcher", "_FabricDataLoader"):
        raise ValueError(
            "This loader is sharded already, and synclab deals the samples itself. Pass the bare loader: "
            "without accelerator.prepare or fabric.setup_dataloaders."
        )


def distributed(loader: Loader, rank: int, size: int, seed: int, *, by_batch: bool = False) -> Loader:
    """The shard of ``rank`` among ``size``, as a ``DistributedSampler`` gives it. A loader with one is kept.

    ``by_batch`` gives the ranks whole batches in turn, not single samples.
    """
    refuse_if_sharded(loader)
    if any(hasattr(sampler, "num_replicas") for sampler in samplers_of(loader)):
        return loader
    # A subclass without a batch sampler may make its batches itself, and never ask its sampler.
    if not _is_indexed(loader) or (loader.batch_sampler is None and has_own_iteration(loader)):
        return _EveryNth(loader, rank, size)
    if loader.batch_sampler is None:
        # With batch_size=None, each of the sampler's items gives a whole batch.
        return with_sampler(loader, _ShardOf(loader.sampler, size, rank, seed))
    batches = loader.batch_sampler
    sampler: Any = getattr(batches, "sampler", None)
    if type(batches) is not BatchSampler:
        return with_batch_sampler(loader, _ShardOf(batches, size, rank, seed))
    if has_plain_order(loader):
        own: Any = DistributedSampler(loader.dataset, size, rank, type(sampler) is RandomSampler, seed)
        own = WholeBatches(own, batches) if by_batch else own
    else:
        own = _ShardOf(sampler, size, rank, seed, batches.batch_size if by_batch else 1)
    return with_batch_sampler(loader, BatchSampler(own, batches.batch_size, batches.drop_last))


def _is_indexed(loader: Loader) -> bool:
    """Whether it is a ``DataLoader`` whose sampler draws a known number of keys of its data set."""
    is_stream = not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset)
    return not is_stream and math.isfinite(length(loader))


def has_plain_order(loader: Loader) -> bool:
    """Whether a loader takes each sample once, in order or shuffled, so that batches may be recut."""
    if type(loader.batch_sampler) is not BatchSampler:
        return False
    sampler: Any = loader.batch_sampler.sampler
    shuffles = type(sampler) is RandomSampler and not sampler.replacement
    return (shuffles or type(sampler) is SequentialSampler) and len(sampler) == len(loader.dataset)


def seed_of(loader: Loader) -> int:
    """The seed of a loader's generator, or 0 if it has none."""
    generator = getattr(loader, "generator", None)
    return 0 if generator is None else int(generator.initial_seed() % 2**32)


def rest_of(loader: Loader, first_index: int) -> Iterator[Batch]:
    """A loader's batches from ``first_index`` on. A ``Redirected`` loader skips without loading."""
    if first_index >= length(loader):
        return iter(())
    return iter(loader) if isinstance(loader, Redirected) else itertools.islice(loader, first_index, None)


def own_stream(loader: Loader, batches: Iterator[Batch] | None = None) -> OwnStream:
    """A stream of a loader's batches that can restart. It goes on from the iterator ``batches``, if given."""

    def fetch() -> Batch:
        nonlocal batches
        batches = batches or iter(loader)
        return next(batches)

    def restart() -> None:
        nonlocal batches
        batches = None

    return OwnStream(fetch, restart)


@dataclass(frozen=True)
class Shard:
    """What a loop iterates over, in place of its loader."""

    begin_pass: Callable[[], Iterator[Batch]]
    count: Callable[[], int]
    owner: object

    def __iter__(self) -> Iterator[Any]:
        return self.begin_pass()

    def __len__(self) -> int:
        return self.count()


class _ShardOf(DistributedSampler[Any]):
    """One rank's part of what another sampler draws, in runs of ``run`` items.

    All ranks draw from one seed.
    """

    def __init__(self, sampler: Any, size: int, rank: int, seed: int, run: int = 1) -> None:
        super().__init__(sampler, size, rank, seed=seed)
        self._run = run
        self.deals_batches = run > 1

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        set_epoch(self.dataset, epoch)

    def __iter__(self) -> Iterator[Any]:
        with seeded(self.seed + self.epoch):
            order = list(self.dataset)  # type: ignore[call-overload]
        filled = itertools.islice(itertools.cycle(order), self.total_size)
        while row := list(itertools.islice(filled, self._run * self.num_replicas)):
            run = len(row) // self.num_replicas
            yield from row[self.rank * run :][:run]


class _EveryNth:
    """One rank's batches of a stream that all ranks read. A remainder too short for all is left out."""

    def __init__(self, loader: Loader, rank: int, size: int) -> None:
        self._loader = loader
        self._rank = rank
        self._size = size

    def __len__(self) -> int:
        return len(self._loader) // self._size

    def __iter__(self) -> Iterator[Any]:
        # Zipping one iterator with itself gives rows of consecutive batches, one for each rank.
        batches = iter(self._loader)
        rows = zip(*itertools.repeat(batches, self._size), strict=False)
        return (row[self._rank] for row in rows)

    def set_epoch(self, epoch: int) -> None:
        set_epoch(self._loader, epoch)
