"""The order of an epoch's samples, on which all ranks agree so that any rank can train on any of them."""

import copy
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset

from synclab.balance.loaders import Indices

Gather = Callable[[Any], list[Any]]
"""Gathers a value from every rank, in rank order. None stands for a lost rank."""
Pool = Callable[[int, int], Indices]
"""Maps a global batch's index and one of its slots, one for each rank, to samples. There may be none."""
# Ranks that share a data set draw different samples, apart from some padding: at least this share is
# distinct.
_LEAST_DISTINCT = 0.75


class WholeBatches(DistributedSampler[Any]):
    """Deals whole batches to the ranks in turn, and pads the last, as Hugging Face's Trainer does."""

    deals_batches = True

    def __init__(self, plain: DistributedSampler[Any], batches: BatchSampler) -> None:
        super().__init__(plain.dataset, plain.num_replicas, plain.rank, plain.shuffle, plain.seed)
        self.run = batches.batch_size
        """How many consecutive samples go to one rank."""
        steps = len(batches.sampler) / (batches.batch_size * self.num_replicas)  # type: ignore[arg-type]
        self.num_samples = self.run * (math.floor(steps) if batches.drop_last else math.ceil(steps))

    def __iter__(self) -> Iterator[Any]:
        order = _order_of(self, self.seed, self.epoch, self.num_samples * self.num_replicas)
        starts = range(self.rank * self.run, len(order), self.run * self.num_replicas)
        return (index for start in starts for index in order[start : start + self.run])


def is_seeded(sampler: object) -> bool:
    """Whether the sampler's seed and epoch alone decide what every rank draws."""
    return type(sampler) in (DistributedSampler, WholeBatches)


def _order_of(sampler: Any, seed: int, epoch: int, count: int) -> Indices:
    """The first ``count`` samples of a seeded sampler's order over all ranks, repeated if it is shorter."""
    whole: Any = DistributedSampler(sampler.dataset, 1, 0, sampler.shuffle, seed)
    whole.set_epoch(epoch)
    return list(itertools.islice(itertools.cycle(whole), count))


def has_indices(loader: object) -> bool:
    """Whether ``loader`` is a DataLoader that fetches batches by their samples' indices."""
    return (
        isinstance(loader, DataLoader)
        and not isinstance(loader.dataset, IterableDataset)
        and loader.batch_sampler is not None
    )


def has_own_iteration(loader: object) -> bool:
    """Whether a subclass of ``DataLoader`` has its own ``__iter__``, which may change or prefetch batches."""
    return isinstance(loader, DataLoader) and type(loader).__iter__ is not DataLoader.__iter__


def unsplittable_reason(loader: object, workers: int) -> str | None:
    """Why the loader's batches cannot be split anew, or None. It completes "The training loader ..."."""
    if not isinstance(loader, DataLoader):
        return f"is a {type(loader).__name__}, not a DataLoader"
    if isinstance(loader.dataset, IterableDataset):
        return "reads an iterable data set"
    if type(loader.batch_sampler) is not BatchSampler:
        return "has a custom batch sampler"
    sampler = loader.batch_sampler.sampler
    if not isinstance(sampler, DistributedSampler) or sampler.num_replicas != workers:
        return "gives this rank a shard of its own (it has no DistributedSampler over all ranks)"
    if is_seeded(sampler):
        return None
    if not (hasattr(sampler, "dataset") and hasattr(sampler, "drop_last")):
        return "has a sampler that does not say what it draws from"
    if abs(len(sampler) * workers - len(sampler.dataset)) >= workers:  # type: ignore[arg-type]
        return "has a sampler that leaves out or repeats samples"
    return None


class Ledger:
    """An epoch's samples in global batches of ``batch_size × workers``. Rank 0 decides their order.

    With ``pads``, it includes the repeats that make a DistributedSampler's shards equal, as under DDP.
    """

    def __init__(self, loader: Any, workers: int, *, pads: bool = False) -> None:
        self._sampler = loader.batch_sampler.sampler
        self._pads = pads
        self._workers = workers
        self._even_shards: bool = self._sampler.drop_last
        self._whole_batches: bool = loader.batch_sampler.drop_last
        self.batch_size: int = loader.batch_sampler.batch_size
        self.global_size: int = workers * self.batch_size
        self._order: Indices = []
        self.drawn: Any = None
        """What the order follows from: a seed and an epoch, or else the samples themselves."""

    @property
    def samples(self) -> int:
        """The number of samples in the epoch."""
        if self._pads:
            return len(self._sampler) * self._workers
        count = len(self._sampler.dataset)
        return count - (count % self._workers if self._even_shards else 0)

    def __len__(self) -> int:
        whole, rest = divmod(self.samples, self.global_size)
        return whole + (1 if rest and not self._whole_batches else 0)

    def draw(self, rank: int, gather: Gather) -> str | None:
        """Agree on this epoch's order. Returns why that is impossible, or None.

        All ranks call this. The one that passes a ``rank`` of 0 decides, and must be the first in the gather.
        """
        sampler = self._sampler
        seeded = is_seeded(self._sampler)
        count = len(self._sampler.dataset)
        own = None
        if rank == 0:
            own = (sampler.seed, sampler.epoch) if seeded else _whole_epoch(sampler)
        offers = [offer for offer in gather((count, own)) if offer is not None]
        if len({length for length, _ in offers}) > 1:
            return "The ranks hold different data sets"
        drawn = offers[0][1]
        if not seeded and len(drawn) < min(count, self.samples):
            return f"{type(sampler).__name__} gives a rank its own samples alone"
        self.adopt(drawn)
        return None

    def adopt(self, drawn: Any) -> None:
        """Set the order from the deciding rank's ``drawn``."""
        self.drawn = drawn
        sampler = self._sampler
        order = _order_of(sampler, drawn[0], drawn[1], self.samples) if is_seeded(sampler) else drawn
        self._order = list(itertools.islice(itertools.cycle(order), self.samples))

    def own_batch(self, index: int, rank: int) -> Indices:
        """The samples that the rank's own loader would give as batch ``index``."""
        samples = self.global_batch(index)
        if getattr(self._sampler, "deals_batches", False):
            size = -(-len(samples) // self._workers)
            return samples[rank * size :][:size]
        return samples[rank :: self._workers]

    def global_batch(self, index: int) -> Indices:
        return self._order[index * self.global_size : (index + 1) * self.global_size]

    def slot(self, index: int, slot: int) -> Indices:
        """One slot's samples of batch ``index``, for balancing by steps. A short batch leaves some empty."""
        samples = self.global_batch(index)
        if len(samples) < self.global_size and not self._whole_batches:
            # BatchNorm cannot train on one sample. In an epoch's first step, though, every rank needs a turn.
            spread = self.batch_size == 1 or index == 0
            slots = self._workers if spread else min(self._workers, max(1, len(samples) // 2))
            return samples[slot::slots] if slot < slots else []
        own = samples[slot * self.batch_size : (slot + 1) * self.batch_size]
        return own if len(own) == self.batch_size else []


def draw_pool(loader: Any, rank: int, workers: int, gather: Gather) -> Pool | None:
    """Agree on the epoch's batches, if any rank can load any of them. None if each must keep to its own."""
    if unsplittable_reason(loader, workers) is None:
        ledger = Ledger(loader, workers)
        return None if ledger.draw(rank, gather) else ledger.slot
    # With a custom batch sampler, the ranks pool the batches that their own samplers draw.
    if not has_indices(loader) or type(loader.batch_sampler) is BatchSampler:
        return None
    if not hasattr(loader.dataset, "__len__") or not hasattr(loader.batch_sampler, "__len__"):
        return None
    offers = gather((len(loader.dataset), [list(map(_plain, batch)) for batch in loader.batch_sampler]))
    batches: list[list[Indices]] = [[] if offer is None else offer[1] for offer in offers]
    named = [index for of_rank in batches for batch in of_rank for index in batch]
    lengths = {offer[0] for offer in offers if offer is not None}
    if len(lengths) > 1 or len(set(named)) < _LEAST_DISTINCT * len(named):
        return None
    return lambda index, slot: batches[slot][index] if index < len(batches[slot]) else []


def _whole_epoch(sampler: Any) -> Indices:
    """A custom sampler's order over all ranks, from a copy that is told that it is the only rank.

    A sampler that has drawn its rank's samples already gives too few, or none.
    """
    whole = copy.copy(sampler)
    whole.num_replicas = 1
    whole.rank = 0
    whole.num_samples = whole.total_size = len(whole.dataset)
    # Lightning wraps a custom sampler, and would shuffle the order that it chose.
    if type(whole).__name__ == "DistributedSamplerWrapper":
        whole.shuffle = False
    try:
        return list(map(_plain, whole))
    except (AssertionError, IndexError):
        return []


def _plain(index: Any) -> object:
    """``index`` as a Python int if it is any kind of integer, and else as it is."""
    try:
        return operator.index(index)
    except TypeError:
        return index
