"""The ledger: which samples the cluster trains on in an epoch, whichever rank takes them."""

import copy
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset

from synclab.balance.loaders import Indices

Gather = Callable[[Any], list[Any]]
"""Every rank's value, in rank order. None stands for a lost rank."""
Pool = Callable[[int, int], Indices]
"""The samples of a batch index and a slot, of which there is one for each rank. It may be empty."""


class WholeBatches(DistributedSampler[Any]):
    """Deals a batch to each rank in turn, and fills up the last ones, as Hugging Face's Trainer does."""

    deals_batches = True

    def __init__(self, plain: DistributedSampler[Any], batches: BatchSampler) -> None:
        super().__init__(plain.dataset, plain.num_replicas, plain.rank, plain.shuffle, plain.seed)
        self.run, steps = batches.batch_size, len(batches.sampler) / (batches.batch_size * self.num_replicas)  # type: ignore[arg-type]
        self.num_samples = self.run * (math.floor(steps) if batches.drop_last else math.ceil(steps))

    def __iter__(self) -> Iterator[Any]:
        order = _order_of(self, self.seed, self.epoch, self.num_samples * self.num_replicas)
        starts = range(self.rank * self.run, len(order), self.run * self.num_replicas)
        return (index for start in starts for index in order[start : start + self.run])


def is_seeded(sampler: object) -> bool:
    """Whether its seed and epoch alone decide what every rank draws."""
    return type(sampler) in (DistributedSampler, WholeBatches)


def _order_of(sampler: Any, seed: int, epoch: int, count: int) -> Indices:
    whole: Any = DistributedSampler(sampler.dataset, 1, 0, sampler.shuffle, seed)
    whole.set_epoch(epoch)
    return list(itertools.islice(itertools.cycle(whole), count))


def has_indices(loader: object) -> bool:
    return (
        isinstance(loader, DataLoader)
        and not isinstance(loader.dataset, IterableDataset)
        and loader.batch_sampler is not None
    )


def obstacle_to_cutting(loader: Any, workers: int) -> str | None:
    """Why the ranks' batches are not parts of one order of samples, if they are not."""
    if not isinstance(loader, DataLoader):
        return f"is a {type(loader).__name__}, not a DataLoader"
    if isinstance(loader.dataset, IterableDataset):
        return "reads an iterable data set"
    if type(loader.batch_sampler) is not BatchSampler:
        return "has a custom batch sampler"
    sampler = loader.batch_sampler.sampler
    if not isinstance(sampler, DistributedSampler) or sampler.num_replicas != workers:
        return "gives this rank a shard of its own (it has no DistributedSampler over all ranks)"
    if not is_seeded(sampler) and abs(len(sampler) * workers - len(sampler.dataset)) >= workers:  # type: ignore[arg-type]
        return "has a sampler that leaves out or repeats samples"
    return None


class Ledger:
    """An epoch's samples in global batches of ``batch_size × workers``. Rank 0 decides their order."""

    def __init__(self, loader: Any, workers: int, *, pads: bool = False) -> None:
        """With ``pads``, it holds the repeats that make a DistributedSampler's shards equal, as under DDP."""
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
        if self._pads:
            return len(self._sampler) * self._workers
        count = len(self._sampler.dataset)
        return count - (count % self._workers if self._even_shards else 0)

    def __len__(self) -> int:
        whole, rest = divmod(self.samples, self.global_size)
        return whole + (1 if rest and not self._whole_batches else 0)

    def draw(self, rank: int, gather: Gather) -> str | None:
        """Fix this epoch's order, or say why there is none. ``rank`` is 0 on the first that is there."""
        sampler = self._sampler
        seeded = is_seeded(self._sampler)
        count = len(self._sampler.dataset)
        own = None if rank > 0 else (sampler.seed, sampler.epoch) if seeded else _whole_epoch(sampler)
        offers = [offer for offer in gather((count, own)) if offer is not None]
        if len({each for each, _ in offers}) > 1:
            return "The ranks hold different data sets"
        drawn = offers[0][1]
        if not seeded and len(drawn) < min(count, self.samples):
            return f"{type(sampler).__name__} gives a rank its own samples alone"
        self.adopt(drawn)
        return None

    def adopt(self, drawn: Any) -> None:
        self.drawn = drawn
        sampler = self._sampler
        order = _order_of(sampler, drawn[0], drawn[1], self.samples) if is_seeded(sampler) else drawn
        self._order = list(itertools.islice(itertools.cycle(order), self.samples))

    def own_batch(self, index: int, rank: int) -> Indices:
        """What the rank's own loader would give."""
        samples = self.global_batch(index)
        if getattr(self._sampler, "deals_batches", False):
            size = -(-len(samples) // self._workers)
            return samples[rank * size :][:size]
        return samples[rank :: self._workers]

    def global_batch(self, index: int) -> Indices:
        return self._order[index * self.global_size : (index + 1) * self.global_size]

    def slot(self, index: int, slot: int) -> Indices:
        samples = self.global_batch(index)
        if len(samples) < self.global_size and not self._whole_batches:
            # BatchNorm cannot train on one sample. In an epoch's first step, though, every rank needs a turn.
            spread = self.batch_size == 1 or index == 0
            slots = self._workers if spread else min(self._workers, max(1, len(samples) // 2))
            return samples[slot::slots] if slot < slots else []
        own = samples[slot * self.batch_size : (slot + 1) * self.batch_size]
        return own if len(own) == self.batch_size else []


def draw_pool(loader: Any, rank: int, workers: int, gather: Gather) -> Pool | None:
    """The epoch's batches, if any rank can load any of them. Otherwise each must keep to its own."""
    if obstacle_to_cutting(loader, workers) is None:
        ledger = Ledger(loader, workers)
        return None if ledger.draw(rank, gather) else ledger.slot
    if not has_indices(loader) or type(loader.batch_sampler) is BatchSampler:
        return None
    if not hasattr(loader.dataset, "__len__") or not hasattr(loader.batch_sampler, "__len__"):
        return None
    offers = gather((len(loader.dataset), [list(map(_plain, batch)) for batch in loader.batch_sampler]))
    batches: list[list[Indices]] = [[] if offer is None else offer[1] for offer in offers]
    named = [index for of_rank in batches for batch in of_rank for index in batch]
    # Ranks that share a data set name different samples of it, apart from some padding.
    if len({offer[0] for offer in offers if offer is not None}) > 1 or len(set(named)) < 0.75 * len(named):
        return None
    return lambda index, slot: batches[slot][index] if index < len(batches[slot]) else []


def _whole_epoch(sampler: Any) -> Indices:
    """From a copy that takes itself for the only rank. One that has drawn already gives too few, or fails."""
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


def _plain(index: Any) -> Any:
    try:
        return operator.index(index)
    except TypeError:
        return index
