"""Turns a loader over all the data into this rank's."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler, SequentialSampler

from synclab._checks import is_a
from synclab._upstream import with_batch_sampler
from synclab.balance.feeds import OwnStream
from synclab.balance.ledger import WholeBatches, has_indices
from synclab.balance.loaders import Redirected, length, set_epoch
from synclab.core.rng_state import seeded
from synclab.groups.base import ReplicaGroup


def own_shard(loader: Any, group: ReplicaGroup, seed: int, *, by_batch: bool = False) -> Any:
    """``distributed`` over the ranks that the job started with."""
    return distributed(loader, group.job_rank % group.job_size, group.job_size, seed, by_batch=by_batch)


def seeded_whole(loader: Any, seed: int) -> Any:
    """All of a node's own data, in an order that follows the ``seed``."""
    refuse_if_sharded(loader)
    is_plain = has_indices(loader) and math.isfinite(length(loader)) and has_plain_order(loader)
    return distributed(loader, 0, 1, seed) if is_plain else loader


def shard_of_node(loader: Any, group: ReplicaGroup, seed: int) -> Any:
    """This device's part of its node's own data, for an evaluation."""
    nodes = group.nodes
    if nodes is None or nodes.devices == 1:
        return loader
    return distributed(loader, nodes.place, nodes.devices, seed)


def refuse_if_sharded(loader: Any) -> None:
    if is_a(loader, "DataLoaderShard", "DataLoaderDispatcher", "_FabricDataLoader"):
        raise ValueError(
            "This loader is sharded already, and synclab deals the samples itself. Pass the bare loader: "
            "without accelerator.prepare or fabric.setup_dataloaders."
        )


def distributed(loader: Any, rank: int, size: int, seed: int, *, by_batch: bool = False) -> Any:
    """As with a ``DistributedSampler``. A loader that has one already stays as it is.

    ``by_batch`` deals whole batches in turn, not samples.
    """
    refuse_if_sharded(loader)
    if not has_indices(loader) or math.isinf(length(loader)):
        return _EveryNth(loader, rank, size)
    batches = loader.batch_sampler
    sampler: Any = getattr(batches, "sampler", None)
    if hasattr(batches, "num_replicas") or hasattr(sampler, "num_replicas"):
        return loader
    if type(batches) is not BatchSampler:
        return with_batch_sampler(loader, _ShardOf(batches, size, rank, seed))
    if has_plain_order(loader):
        own: Any = DistributedSampler(loader.dataset, size, rank, type(sampler) is RandomSampler, seed)
        own = WholeBatches(own, batches) if by_batch else own
    else:
        own = _ShardOf(sampler, size, rank, seed, batches.batch_size if by_batch else 1)
    return with_batch_sampler(loader, BatchSampler(own, batches.batch_size, batches.drop_last))


def has_plain_order(loader: Any) -> bool:
    """Whether it takes each sample once, in turn or shuffled, so that a batch's samples are not related."""
    if type(loader.batch_sampler) is not BatchSampler:
        return False
    sampler: Any = loader.batch_sampler.sampler
    shuffles = type(sampler) is RandomSampler and not sampler.replacement
    return (shuffles or type(sampler) is SequentialSampler) and len(sampler) == len(loader.dataset)


def seed_of(loader: Any) -> int:
    generator = getattr(loader, "generator", None)
    return 0 if generator is None else int(generator.initial_seed() % 2**32)


def rest_of(loader: Any, first_index: int) -> Iterator[Any]:
    """A redirected loader leaves out the earlier batches itself, without loading them."""
    if first_index >= length(loader):
        return iter(())
    return iter(loader) if isinstance(loader, Redirected) else itertools.islice(loader, first_index, None)


def own_stream(loader: Any, batches: Iterator[Any] | None = None) -> OwnStream:
    """It goes on from ``batches``, and then starts the loader again."""
    current = [batches]

    def fetch() -> Any:
        current[0] = current[0] or iter(loader)
        return next(current[0])  # type: ignore[arg-type]

    return OwnStream(fetch, lambda: current.__setitem__(0, None))


@dataclass(frozen=True)
class Shard:
    """What a loop iterates over, in place of its loader."""

    begin_pass: Callable[[], Iterator[Any]]
    count: Callable[[], int]
    owner: object

    def __iter__(self) -> Iterator[Any]:
        return self.begin_pass()

    def __len__(self) -> int:
        return self.count()


class _ShardOf(DistributedSampler[Any]):
    """Of what another sampler draws, in runs of ``run`` items. All ranks draw it from the same seed."""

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
    """Of a stream that all ranks read. The last few batches, which would not go round, are left out."""

    def __init__(self, loader: Any, rank: int, size: int) -> None:
        self._loader = loader
        self._rank = rank
        self._size = size

    def __len__(self) -> int:
        return len(self._loader) // self._size

    def __iter__(self) -> Iterator[Any]:
        return (row[self._rank] for row in zip(*[iter(self._loader)] * self._size, strict=False))

    def set_epoch(self, epoch: int) -> None:
        set_epoch(self._loader, epoch)
