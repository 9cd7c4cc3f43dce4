"""The order in which a rank goes through its node's data, again and again."""

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from synclab.balance.feeds import samples_in
from synclab.balance.ledger import has_indices, is_seeded
from synclab.balance.loaders import Indices, length, set_epoch
from synclab.core.rng_state import seeded

# Between the seeds of two nodes, so that their passes do not come to the same ones.
_SEED_GAP = 1_000_003


class Holding(NamedTuple):
    """All that the other nodes learn of a rank's data."""

    samples: float
    """Its part of the node's. Infinite where the loader has no length."""
    batch_size: int
    drops_last: bool = False
    can_cut: bool = False
    """Whether a batch may be any number of its samples."""


def batches_in_epoch(holdings: Sequence[Holding]) -> int:
    """As many as DDP takes for the pooled data, with the same global batch."""
    batches = sum(each.samples for each in holdings) / sum(each.batch_size for each in holdings)
    rounded = math.floor if all(each.drops_last for each in holdings) else math.ceil
    # A device's part of its node's samples may be a fraction.
    return max(1, rounded(round(batches, 6)))


@dataclass(frozen=True)
class Device:
    """Where a rank stands among those that share its data."""

    node: int
    """A number that its node's devices have in common."""
    place: int = 0
    devices: int = 1


class OwnOrder:
    """Pass follows pass without end, each in the order that the loader's sampler draws for it.

    A position counts this rank's samples from the start of training, or its batches where the loader makes
    those in a way of its own.
    """

    def __init__(self, loader: Any, device: Device) -> None:
        self._loader = loader
        self._device = device
        self.has_indices = has_indices(loader) and math.isfinite(length(loader))
        self._can_cut = self.has_indices and type(loader.batch_sampler) is BatchSampler
        self._pass = lru_cache(maxsize=2)(self._draw)
        self._stream: tuple[int, Iterator[Any]] | None = None
        """Of a loader without indices: the position that it has reached, and its batches from there on."""
        self.holding = self._count()
        self.unit = self.holding.batch_size if self._can_cut else 1
        """By which one of the loader's batches moves the position."""

    def take(self, position: int, count: int) -> Indices:
        """The samples from that position on, or the lists of them that are the loader's batches."""
        taken: Indices = []
        while len(taken) < count:
            number, start = divmod(position + len(taken), self._pass_length)
            # A sampler's passes may differ in length.
            order = self._pass(number)
            stop = min(self._pass_length, start + count - len(taken))
            taken += [order[place % len(order)] for place in range(start, stop)]
        return taken

    def indices_from(self, position: int) -> Iterator[Indices]:
        """Of batches of the loader's own size."""
        for start in itertools.count(position, self.unit):
            taken = self.take(start, self.unit)
            yield taken if self._can_cut else taken[0]

    def batch_at(self, position: int) -> Any:
        """Of a loader without indices. It reads on from the last one if it can, and else up to there."""
        if self._stream is None or self._stream[0] != position:
            self._stream = position, self._batches_from(position)
        batches = self._stream[1]
        self._stream = position + 1, batches
        return next(batches)

    def _count(self) -> Holding:
        loader = self._loader
        drops_last = bool(getattr(getattr(loader, "batch_sampler", None), "drop_last", False))
        if self.has_indices:
            first = self._pass(0)
            self._pass_length = len(first)
            if self._can_cut:
                return Holding(len(first), loader.batch_sampler.batch_size, drops_last, can_cut=True)
            samples = sum(map(len, first))
            return Holding(samples, round(samples / max(len(first), 1)))
        batches = length(loader)
        if not 0 < batches < math.inf:
            return Holding(batches, 1)
        if isinstance(loader, DataLoader) and loader.batch_size:
            return Holding(length(loader.dataset) / self._device.devices, loader.batch_size, drops_last)
        with seeded(0):
            size = samples_in(next(iter(loader)))
        return Holding(batches * size / self._device.devices, size)

    def _draw(self, number: int) -> Indices:
        """This device's part of a pass. The node's devices all draw the same."""
        device = self._device
        batches = self._loader.batch_sampler
        sampler = _whole(batches.sampler if self._can_cut else batches)
        epoch = number + _SEED_GAP * device.node if is_seeded(sampler) else number
        set_epoch(sampler, epoch)
        set_epoch(getattr(sampler, "sampler", None), epoch)
        with seeded(number + _SEED_GAP * device.node):
            return list(sampler)[device.place :: device.devices]

    def _batches_from(self, position: int) -> Iterator[Any]:
        """The node's devices all read the stream, and take its batches in turn."""
        device = self._device
        first_pass, skipped = divmod(position * device.devices + device.place, len(self._loader))

        def of_node() -> Iterator[Any]:
            for number in itertools.count(first_pass):
                set_epoch(self._loader, number)
                has_batches = False
                for batch in self._loader:
                    has_batches = True
                    yield batch
                if not has_batches:
                    raise RuntimeError(
                        "The training loader gave no batch when it was started again. With own_data=True a "
                        "node may go through its data several times, so let __iter__ begin anew."
                    )

        return itertools.islice(of_node(), skipped, None, device.devices)


def _whole(sampler: Any) -> Any:
    """One that draws all of the node's data, where this one was told to leave most to the other ranks."""
    if is_seeded(sampler):
        return DistributedSampler(sampler.dataset, 1, 0, sampler.shuffle, sampler.seed)
    inner = getattr(sampler, "sampler", None)
    if isinstance(sampler, BatchSampler) and isinstance(inner, DistributedSampler) and is_seeded(inner):
        twin = copy.copy(sampler)
        twin.sampler = _whole(inner)
        return twin
    for part in (sampler, inner):
        if getattr(part, "num_replicas", 1) > 1:
            raise ValueError(
                f"{type(part).__name__} would leave most of this node's own data to other ranks, which do "
                "not have it. With own_data=True, give it num_replicas=1 and rank=0."
            )
    return sampler
