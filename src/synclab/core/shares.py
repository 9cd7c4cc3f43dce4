"""Which samples of a step fall to this rank: equal shares, or batch sizes by speed."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from synclab._checks import require
from synclab._upstream import with_batch_sampler
from synclab.balance.batch_sizes import BatchSizes, CannotCut
from synclab.balance.feeds import OwnStream
from synclab.balance.ledger import has_indices
from synclab.balance.loaders import Redirected
from synclab.balance.memory import batches_that_fit
from synclab.balance.speeds import Speeds
from synclab.balance.step_counts import REPORT_PERIOD
from synclab.balance.stopwatch import Stopwatch
from synclab.core.group import ReplicaGroup

_WEIGHT_MEMORY = 20
# Copies of the trained parameters that may be yet to come: the optimiser's, and an algorithm's.
_RESERVED_COPIES = 6


@dataclass(frozen=True)
class Epoch:
    """What is left of one pass by the whole cluster."""

    loader: Any
    """As ``Shares.wrap`` returned it."""
    first_index: int
    batches: float
    """Infinite where the loader has no length."""
    accumulate: int = 1
    reloaded: bool = False
    read_ahead: int = 0
    """How many batches the training loop takes before it trains on the first."""
    stream: OwnStream | None = None
    """Where ranks take unequal steps: this rank's own batches, in case that its samples cannot move."""


class Shares:
    """Each rank keeps to the batches of its own loader."""

    def __init__(self, group: ReplicaGroup) -> None:
        self.group, self.stopwatch = group, Stopwatch(group.device, enabled=False)
        self.speeds = Speeds(self.stopwatch, group.start_gather)
        self._loader: Any = None
        self._first_index = 0
        self._started: set[int] = set()
        self.part = 0
        """Which of the current batch's micro-batches is being trained on."""

    def wrap(self, loader: Any, *, resumed: bool, splits: bool = False) -> Any:
        """What to train on in place of this rank's loader. A loop that ``splits`` runs ``further`` too."""
        # A loader with a state of its own knows where it was.
        usable = has_indices(loader) and not hasattr(loader, "state_dict")
        skips = resumed and usable and hasattr(loader.batch_sampler, "__len__")
        return Redirected(loader, self._rest_of_epoch) if skips else loader

    def cannot_cut(self, reason: str) -> None:
        """The training loop has met something that needs equal batches."""

    def begin_epoch(self, epoch: Epoch) -> None:
        self._first_index, self._started = epoch.first_index, set()
        self.stopwatch.forget()
        if epoch.loader is self._loader and not epoch.reloaded:
            return
        self._loader = epoch.loader
        counts = [count for count in self.group.gather(epoch.batches) if count is not None]
        if len(set(counts)) > 1:
            raise RuntimeError(
                f"The ranks hold different numbers of training batches ({counts}), so some would wait "
                f"for ever. Give them equal shards (DistributedSampler does), or limit all to {min(counts)}."
            )

    def count(self, batch: Any) -> None:
        """Call with each batch before it moves, since reading a number from a GPU makes the host wait."""

    def begin_batch(self, index: int, *, syncs_gradients: bool) -> None:
        pass

    def further(self, index: int) -> list[Any]:
        """The micro-batches that follow the one that the loader gave for that batch."""
        return []

    def part_weight(self) -> float:
        """Of the micro-batch ``part``, in this rank's share. ``loss_weight`` includes it."""
        return 1.0

    def is_filler(self, index: int) -> bool:
        """Whether this rank has no share in that batch, and trains on it at a weight of 0."""
        return False

    def loss_weight(self) -> float:
        return 1.0

    def fraction(self) -> float:
        """This rank's, of the cluster's latest batch. Devices that train as one replica have equal ones."""
        return 1 / self.group.size

    def end_batch(self) -> int:
        """The weight of this rank's part in it."""
        return 1

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def close(self) -> None:
        """Let go of the loader, and so of its workers."""
        self._loader = None

    def _rest_of_epoch(self, redirected: Redirected) -> Iterator[Any]:
        """Leaves out what was done before the checkpoint, without loading it."""
        loader, cycles = redirected.loader, id(redirected) in self._started
        self._started.add(id(redirected))
        if cycles or not (done := self._first_index % len(loader)):
            return iter(loader)
        # Starting a loader draws a number, which the unbroken run did before the checkpoint.
        with torch.random.fork_rng(devices=[]):
            rest = list(itertools.islice(loader.batch_sampler or (), done, None))
            return iter(with_batch_sampler(loader, rest))


def needs_balance(group: ReplicaGroup, caps: int | Sequence[int] | None) -> bool:
    """A device alone has nothing to balance, but its batch may still be too large."""
    return group.size > 1 or isinstance(caps, int)


class BatchBalance(Shares):
    """Cuts each global batch by speed. While gradients are synchronised, each loss counts by its share.

    An ``optional`` one only times the devices until it is told to follow their speeds, and keeps batches
    equal where they cannot be cut.
    """

    def __init__(
        self,
        group: ReplicaGroup,
        module: nn.Module,
        caps: int | Sequence[int] | None = None,
        weigh: Callable[[Any], float | Tensor] | None = None,
        *,
        optional: bool = False,
    ) -> None:
        super().__init__(group)
        self.stopwatch.enabled, self.follows, self.optional = True, not optional, optional
        self.sizes: BatchSizes | None = BatchSizes(group.rank, group.size, caps, self.stopwatch)
        self.sizes.pads = optional
        self.obstacle: str | None = None
        self._weigh, self._in_rounds = weigh, False
        self._counted = self._work = self._work_per_sample = 0.0
        self._factor: float | None = 1.0
        self._module, self._parts, self._of_replica, self._knows_memory = module, [1.0], 0.0, caps is not None
        self.next_index = self._samples = self._own = self._until_report = 0
        if any(isinstance(layer, nn.SyncBatchNorm) for layer in module.modules()):
            self.obstacle = "SyncBatchNorm makes all wait for the slowest, and so hides the devices' speeds."
            if not optional:
                warnings.warn(f"{self.obstacle} Use plain BatchNorm or GroupNorm.", stacklevel=2)

    def cannot_cut(self, reason: str) -> None:
        if not self.optional:
            raise CannotCut(reason)
        self.obstacle = self.obstacle or reason

    def wrap(self, loader: Any, *, resumed: bool, splits: bool = False) -> Any:
        try:
            if self.sizes is not None and not (self.optional and self.obstacle):
                # SyncBatchNorm would pair one rank's second micro-batch with another's next step.
                self.sizes.splits = splits and not self.obstacle
                return self.sizes.recut(loader, self._rest_of_epoch)
        except CannotCut as obstacle:
            self.cannot_cut(str(obstacle))
        return super().wrap(loader, resumed=resumed)

    def begin_epoch(self, epoch: Epoch) -> None:
        super().begin_epoch(epoch)
        if self.sizes is None:
            return
        if self.optional:
            self.obstacle = next(filter(None, self.group.gather(self.obstacle)), None)
        try:
            if not (self.optional and self.obstacle):
                self.sizes.begin_epoch(epoch.loader, epoch.first_index, self.group.gather, epoch.read_ahead)
                return
        except CannotCut as obstacle:
            self.cannot_cut(str(obstacle))
        if not self.sizes.holds(getattr(epoch.loader, "batch_size", None) or 0):
            raise CannotCut(
                f"max_batch_size is below the loader's batch size, and batches stay whole. {self.obstacle}"
            )
        self.sizes.gave_up = True
        self.sizes, self._factor, self._own, self._work, self._parts, self.part = None, 1.0, 1, 1.0, [1.0], 0
        if self.follows:
            self.follows = self.stopwatch.enabled = False

    def count(self, batch: Any) -> None:
        if self._weigh is not None:
            weight = self._counted = float(self._weigh(batch))
            require(0 <= weight < math.inf, "What batch_weight returns", weight, "a number of 0 or more")

    def begin_batch(self, index: int, *, syncs_gradients: bool) -> None:
        self.next_index = index + 1
        self.stopwatch.resume()
        if self.sizes is None:
            return
        shares = self.sizes.shares(index)
        self._samples, self._own = sum(shares), shares[self.group.rank]
        self._work = self._counted if self._weigh and self._own else self._own
        self.part, self._parts = 0, [1.0]
        self.sizes.micro_batches.pop(index - 1, None)
        if parts := self.sizes.micro_batches.get(index):
            works = [float(self._weigh(batch)) if self._weigh else size for batch, size in parts]
            self._work, self._parts = sum(works), [each / (sum(works) or 1) for each in works]
        replica = [self.group.rank] if self.group.nodes is None else self.group.nodes.own
        self._of_replica = sum(shares[rank] for rank in replica) / len(replica)
        self._in_rounds, self._until_report = not syncs_gradients, self._until_report - 1
        if self.follows and syncs_gradients:
            self._hear_reports()
            if self._weigh or self._until_report <= 0:
                self.speeds.post(weight=self._work)
        share = self._own and self._own / (
            self._samples / self.group.size if syncs_gradients else self._of_replica
        )
        self._factor = None if self._weigh else share

    def further(self, index: int) -> list[Any]:
        return (
            [] if self.sizes is None else [batch for batch, _ in self.sizes.micro_batches.get(index, ())][1:]
        )

    def part_weight(self) -> float:
        return self._parts[self.part]

    def is_filler(self, index: int) -> bool:
        return self.sizes is not None and not self.sizes.shares(index)[self.group.rank]

    def loss_weight(self) -> float:
        if self._factor is None:
            # The others' weights have travelled during the forward pass.
            total = self._hear_reports()
            self._factor = self.group.size * self._work / total if total else 1.0
        return self._factor * self.part_weight()

    def fraction(self) -> float:
        cuts = self.sizes is not None and self._samples
        return self._of_replica / self._samples if cuts else super().fraction()

    def end_batch(self) -> int:
        self.stopwatch.lap(self._work)
        if not self._knows_memory and self.sizes is not None:
            self._limit_to_memory(self.sizes)
        # A report is read a period later, so that ranks may drift that far apart.
        if self.follows and self._in_rounds and self.next_index % REPORT_PERIOD == 0:
            self._hear_reports()
            self.speeds.post(weight=self._work)
        return self._own

    def state_dict(self) -> dict[str, Any]:
        return {} if self.sizes is None else {"sizes": self.sizes.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.sizes is not None and "sizes" in state:
            self.sizes.load_state_dict(state["sizes"])

    def _limit_to_memory(self, sizes: BatchSizes) -> None:
        """After the first batch, and so before any share has grown."""
        values = sum(each.numel() for each in self._module.parameters() if each.requires_grad)
        room = batches_that_fit(self.group.device, 4 * _RESERVED_COPIES * values) * max(self._own, 1)
        sizes.limit(np.maximum(np.floor(self.group.gather(room)), sizes.batch_size))
        self._knows_memory = True

    def _hear_reports(self) -> float:
        """The sum of their weights."""
        reports = self.speeds.collect()
        if reports is None or self.sizes is None or not (total := math.fsum(reports.weights)):
            return 0.0
        if self._weigh is not None:
            step = 1 / _WEIGHT_MEMORY if self._work_per_sample else 1.0
            self._work_per_sample += step * (total / self._samples - self._work_per_sample)
        self._until_report = self.sizes.consider(reports, self.next_index, self._work_per_sample or 1.0) - 1
        return total
