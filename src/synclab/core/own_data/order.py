"""The endless order in which a rank reads its node's data with ``own_data=True``. Used by ``OwnBalance``."""

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from synclab.balance.feeds import samples_in
from synclab.balance.ledger import has_indices, is_seeded
from synclab.balance.loaders import Batch, Indices, length, samplers_of, set_epoch, set_epoch_on
from synclab.core.rng_state import seeded

# The distance between two nodes' seeds. Each pass adds 1, and two nodes must not reach the same seed.
_SEED_GAP = 1_000_003
# The names under which samplers keep the number of ranks that they divide the data among.
_SHARD_COUNTS = ("num_replicas", "world_size", "dp_size", "num_processes")


class Holding(NamedTuple):
    """How much data a rank holds, and how it is batched. Other nodes learn nothing else of that data."""

    samples: float
    """The rank's part of its node's samples. Infinite if the loader has no length."""
    batch_size: int
    drops_last: bool = False
    can_cut: bool = False
    """Whether a batch may be any number of its samples."""


def batches_in_epoch(holdings: Sequence[Holding]) -> int:
    """The length of an epoch: as many batches as DDP takes for the pooled data at the same global batch."""
    batches = sum(holding.samples for holding in holdings) / sum(holding.batch_size for holding in holdings)
    rounded = math.floor if all(holding.drops_last for holding in holdings) else math.ceil
    # A device's part of its node's samples may be a fraction.
    return max(1, rounded(round(batches, 6)))


@dataclass(frozen=True)
class Device:
    """A rank's ``place`` among the ``devices`` of its node, which divide that node's data among them."""

    node: int
    """A number that its node's devices have in common."""
    place: int = 0
    devices: int = 1


class OwnOrder:
    """An endless sequence of passes over a rank's data, each in the order that the loader's sampler draws.

    A position counts this rank's samples from the start of training, or its batches where the loader makes
    those in a way of its own.
    """

    def __init__(self, loader: Any, device: Device) -> None:
        self._loader = loader
        self._device = device
        self.has_indices = has_indices(loader) and math.isfinite(length(loader))
        if not self.has_indices:
            _refuse_shards(*samplers_of(loader))
        self._can_cut = self.has_indices and type(loader.batch_sampler) is BatchSampler
        self._pass = lru_cache(maxsize=2)(self._draw)
        self._stream: tuple[int, Iterator[Batch]] | None = None
        """For a loader without indices: the position that it has reached, and its batches from there on."""
        self.holding = self._count()
        self.unit = self.holding.batch_size if self._can_cut else 1
        """How far one of the loader's batches advances the position."""

    def take(self, position: int, count: int) -> Indices:
        """``count`` sample indices from ``position`` on, or lists of them if batches cannot be cut."""
        taken: Indices = []
        while len(taken) < count:
            number, start = divmod(position + len(taken), self._pass_length)
            # A sampler's passes may differ in length.
            order = self._pass(number)
            stop = min(self._pass_length, start + count - len(taken))
            taken += [order[place % len(order)] for place in range(start, stop)]
        return taken

    def indices_from(self, position: int) -> Iterator[Indices]:
        """Yield, without end, the indices of batches of the loader's own size from ``position`` on."""
        for start in itertools.count(position, self.unit):
            taken = self.take(start, self.unit)
            yield taken if self._can_cut else taken[0]

    def batch_at(self, position: int) -> Batch:
        """The batch at ``position`` of a loader without indices. A jump reads that pass from its start."""
        if self._stream is None or self._stream[0] != position:
            self._stream = position, self._batches_from(position)
        batches = self._stream[1]
        self._stream = position + 1, batches
        return next(batches)

    def _count(self) -> Holding:
        """Count this rank's samples and find its batch size, as exactly as the loader allows."""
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
        """This device's indices in pass ``number``. A node's devices draw one order, and take turns in it."""
        device = self._device
        batches = self._loader.batch_sampler
        sampler = _unsharded(batches.sampler if self._can_cut else batches)
        # A DistributedSampler ignores the global seed, so its epoch carries the node's offset.
        epoch = number + _SEED_GAP * device.node if is_seeded(sampler) else number
        # The data set is left out: it keeps the training's epoch, which a pass does not change.
        set_epoch_on((sampler, *samplers_of(sampler)), epoch)
        with seeded(number + _SEED_GAP * device.node):
            return list(sampler)[device.place :: device.devices]

    def _batches_from(self, position: int) -> Iterator[Batch]:
        """This device's batches from ``position`` on. A node's devices read one stream, and take turns."""
        device = self._device
        first_pass, skipped = divmod(position * device.devices + device.place, len(self._loader))

        def node_batches() -> Iterator[Batch]:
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

        return itertools.islice(node_batches(), skipped, None, device.devices)


def _unsharded(sampler: Any) -> Any:
    """A version of ``sampler`` that draws all of the node's data, and not only one rank's shard of it."""
    if is_seeded(sampler):
        return DistributedSampler(sampler.dataset, 1, 0, sampler.shuffle, sampler.seed)
    inner = getattr(sampler, "sampler", None)
    if isinstance(sampler, BatchSampler) and isinstance(inner, DistributedSampler) and is_seeded(inner):
        unsharded = copy.copy(sampler)
        unsharded.sampler = _unsharded(inner)
        return unsharded
    _refuse_shards(sampler, inner)
    return sampler


def _refuse_shards(*samplers: object) -> None:
    for sampler, name in itertools.product(samplers, _SHARD_COUNTS):
        ranks = getattr(sampler, name, 1)
        if isinstance(ranks, Real) and float(ranks) > 1:
            raise ValueError(
                f"{type(sampler).__name__} would leave most of this node's own data to other ranks, which do "
                f"not have it. With own_data=True, give it {name}=1 and rank=0, or use another sampler."
            )
