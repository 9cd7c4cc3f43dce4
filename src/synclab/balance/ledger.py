"""The ledger: which samples the cluster trains on in an epoch, whichever rank takes them."""

import copy
import operator
from collections.abc import Callable
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset

from synclab.balance.loaders import Indices

Gather = Callable[[Any], list[Any]]
"""Every rank's value, in rank order. None stands for a lost rank."""
Pool = Callable[[int, int], Indices]
"""The samples of a batch index and a slot, of which there is one for each rank. It may be empty."""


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
    if abs(len(sampler) * workers - len(sampler.dataset)) >= workers:  # type: ignore[arg-type]
        return "has a sampler that leaves out or repeats samples"
    return None


class Ledger:
    """An epoch's samples in global batches of ``batch_size × workers``. Rank 0 decides their order."""

    def __init__(self, loader: Any, workers: int) -> None:
        self._sampler = loader.batch_sampler.sampler
        self._workers = workers
        self._even_shards: bool = self._sampler.drop_last
        self._whole_batches: bool = loader.batch_sampler.drop_last
        self.batch_size: int = loader.batch_sampler.batch_size
        self.global_size: int = workers * self.batch_size
        self._order: Indices = []

    @property
    def samples(self) -> int:
        """Without the repeats that make a DistributedSampler's shards equal."""
        count = len(self._sampler.dataset)
        return count - (count % self._workers if self._even_shards else 0)

    def __len__(self) -> int:
        whole, rest = divmod(self.samples, self.global_size)
        return whole + (1 if rest and not self._whole_batches else 0)

    def draw(self, rank: int, gather: Gather) -> bool:
        """Fix this epoch's order. False if the ranks hold data sets of different sizes."""
        whole = copy.copy(self._sampler)
        whole.num_replicas, whole.rank = 1, 0
        whole.num_samples = whole.total_size = len(whole.dataset)
        # Lightning wraps a custom sampler, and would shuffle the order that it chose.
        if type(whole).__name__ == "DistributedSamplerWrapper":
            whole.shuffle = False
        seeded = type(whole) is DistributedSampler
        own = None if rank > 0 else (whole.seed, whole.epoch) if seeded else list(map(_plain, whole))
        offers = [offer for offer in gather((self.samples, own)) if offer is not None]
        if len({samples for samples, _ in offers}) > 1:
            return False
        if seeded:
            whole.seed, whole.epoch = offers[0][1]
        self._order = list(whole) if seeded else offers[0][1]
        if len(self._order) < self.samples:
            raise RuntimeError(
                f"{type(whole).__name__} gave {len(self._order)} of its {self.samples} samples when asked "
                "for the whole epoch. Let it shard by its rank and num_replicas attributes."
            )
        del self._order[self.samples :]
        return True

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
        return ledger.slot if ledger.draw(rank, gather) else None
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


def _plain(index: Any) -> Any:
    try:
        return operator.index(index)
    except TypeError:
        return index
