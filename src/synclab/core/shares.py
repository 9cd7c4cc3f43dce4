"""Which samples of a step fall to this rank."""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from synclab._piggyback import Piggyback
from synclab._upstream import with_batch_sampler
from synclab.balance.deals import Held, Part
from synclab.balance.feeds import OwnStream
from synclab.balance.ledger import has_indices
from synclab.balance.loaders import Redirected
from synclab.balance.speeds import Speeds
from synclab.balance.stopwatch import Stopwatch
from synclab.balance.trial import LossOf
from synclab.core import copies
from synclab.groups.base import ReplicaGroup, ViewChange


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
    held_batches: int = 0
    """How many of the first batches the loop holds already, as its own loader gave them."""


def batch_size_of(loader: Any) -> int | None:
    return getattr(getattr(loader, "batch_sampler", None), "batch_size", None)


class Shares:
    """Each rank keeps to the batches of its own loader."""

    can_balance = False
    own_data = False
    """Whether each node holds data that only it has, so that no sample may move."""
    has_cut = False
    """Whether the ranks have had batches of unequal sizes."""

    def __init__(self, group: ReplicaGroup) -> None:
        self.group = group
        self.stopwatch = Stopwatch(group.device, enabled=False)
        self.speeds = Speeds(self.stopwatch, group.start_gather)
        self._loader: Any = None
        self._compared_data: Any = None
        """The data set whose copies the ranks have last compared."""
        self._first_index = 0
        self._started: set[int] = set()
        self.waiting: deque[Part] = deque()
        """The micro-batches that this rank has yet to train on before its gradient is complete."""
        self.held: list[Held] = []
        """In an elastic group: this rank's samples since gradients were last averaged."""

    def start(self, step: int) -> None:
        """Training begins, or is taken up, after that many steps. ``load_state_dict`` may follow."""

    def wrap(self, loader: Any, *, resumed: bool, splits: bool = False) -> Any:
        """What to train on in place of this rank's loader. A loop that ``splits`` runs ``further`` too."""
        # A loader with a state of its own knows where it was.
        usable = has_indices(loader) and not hasattr(loader, "state_dict")
        skips = resumed and usable and hasattr(loader.batch_sampler, "__len__")
        return Redirected(loader, self._rest_of_epoch) if skips else loader

    @property
    def batch_size(self) -> int | None:
        """Of the training loader, if it has one."""
        return batch_size_of(self._loader)

    def cannot_cut(self, reason: str) -> None:
        """The training loop has met something that needs equal batches."""

    def return_to_equal(self, reason: str) -> None:
        """As ``cannot_cut``, from the first batch that is yet to be fetched. All ranks call it together."""

    @property
    def deals_batches(self) -> bool:
        """Whether it names the samples of this epoch's batches."""
        return False

    @property
    def needs_reduction(self) -> bool:
        """Whether batches stay equal only because nobody has said how the loss adds up its samples."""
        return False

    def begin_epoch(self, epoch: Epoch) -> None:
        self._first_index = epoch.first_index
        self._started = set()
        self.stopwatch.forget()
        if not self._has_new_loader(epoch):
            return
        self._loader = epoch.loader
        compares = self._deals_one_data_set and self.group.size > 1
        with_summaries = Piggyback(self._gather_before_epoch, self._new_summary() if compares else None)
        counts = [count for count in with_summaries(epoch.batches) if count is not None]
        self._require_equal_copies(with_summaries.extras)
        if len(set(counts)) > 1:
            raise RuntimeError(
                f"The ranks hold different numbers of training batches ({counts}), so some would wait "
                f"for ever. Give them equal shards (DistributedSampler does), or limit all to {min(counts)}. "
                "If each node holds data of its own, set own_data=True."
            )

    def count(self, batch: Any) -> None:
        """See ``Synchroniser.note_batch``."""

    def begin_batch(self, index: int, *, syncs_gradients: bool) -> None:
        self.stopwatch.resume()

    def supervise(self, step: Callable[[Any], Any]) -> Any:
        """Runs a batch's forward pass: ``step(None)``, or ``step(batch)`` on another that is yet to move."""
        return step(None)

    @property
    def wants_loss(self) -> bool:
        return False

    @property
    def is_in_trial(self) -> bool:
        return False

    def show_loss(self, loss_of: LossOf, loss: torch.Tensor | None) -> bool:
        """Before a batch's backward pass, on all ranks: its ``loss``, and what gives that for any batch.

        Returns whether the pass counts. If not, the batch should not have been cut, and whole ones wait.
        """
        return True

    def between_steps(self) -> None:
        """On all ranks, before a step's first batch is fetched."""

    def around_loop_collective(self) -> AbstractContextManager[None]:
        """Around a collective of the training loop's. Waiting for the slowest is not this rank's work."""
        return self.stopwatch.paused()

    def further(self, index: int) -> list[Any]:
        """The micro-batches that follow the one that the loader gave for that batch."""
        return []

    def next_micro_batch(self) -> Any:
        """The next that is ``waiting``, or else a filler."""
        raise NotImplementedError

    def total(self, own: float, count: Callable[[Any], float], indices: range) -> float:
        """The ranks' sum of what each has found by ``count`` in its share of these batches."""
        return float(self.group.start_gather(np.array([own], float))().sum())

    def part_weight(self) -> float:
        """Of the current micro-batch, in this rank's share. ``loss_weight`` includes it."""
        return 1.0

    def is_filler(self, index: int) -> bool:
        """Whether this rank has no share in that batch, and trains on it at a weight of 0."""
        return False

    def loss_weight(self) -> float:
        return 1.0

    def sample_weight(self) -> float:
        """Of each sample in this rank's batch, as a multiple of the mean one's in the global batch."""
        return 1.0

    def fraction(self) -> float:
        """This rank's, of the cluster's latest batch. Devices that train as one replica have equal ones."""
        return 1 / self.group.size

    def end_batch(self) -> float:
        """The weight of this rank's part in it."""
        self.stopwatch.lap(1)
        return 1

    @property
    def can_redeal(self) -> bool:
        """Whether a lost rank's samples can go to the others within the step."""
        return False

    def cannot_split(self) -> None:
        """The training loop cannot run micro-batches after all. All ranks find that in the same step."""

    def held_weight(self) -> float:
        """Of the ``held`` samples, as a multiple of an equal share."""
        return 1.0

    def gaps(self, held: Collection[Held]) -> list[Held]:
        """The samples since gradients were last averaged that are not among these."""
        return []

    def take_over(self, gaps: list[Held], takers: list[int]) -> None:
        """Add this rank's share of them to those that are ``waiting``."""

    def end_reduction(self) -> None:
        self.held = []

    def end_local_step(self, steps_between_averages: float, agreed: bool) -> None:
        """In an elastic group whose replicas train alone."""

    def facts(self) -> dict[str, str]:
        """What a node that joins must have in common with the others."""
        return {"the batch size": str(self.batch_size)}

    def settle(self) -> None:
        """Before the view changes."""
        self.speeds.collect()

    def regroup(self) -> None:
        """The group has other ranks now. This sends nothing."""
        self.speeds.forget_reports()

    def on_view(self, change: ViewChange) -> None:
        self.regroup()

    def hand_over(self) -> dict[str, Any]:
        # Made anew, since a data set may change with the epochs.
        compares = self._deals_one_data_set and self.group.is_leader
        return {"summary": copies.summary_of(self._loader) if compares else None}

    def join(self, state: dict[str, Any]) -> None:
        if state["summary"] is None:
            return
        summaries = {"the job": state["summary"], "this node": copies.summary_of(self._loader)}
        if reason := copies.difference(summaries):
            raise ValueError(f"This node was refused, since it holds other data: {reason}. {copies.ADVICE}")

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def close(self) -> None:
        """Let go of the loader, and so of its workers."""
        self._loader = None
        self._compared_data = None

    @property
    def _deals_one_data_set(self) -> bool:
        return not self.own_data and copies.deals_one_data_set(self._loader, self.group.job_size)

    def _new_summary(self) -> copies.Summary | None:
        """Of the loader's data set. None if the ranks have compared that one already."""
        if self._loader.dataset is self._compared_data:
            return None
        self._compared_data = self._loader.dataset
        return copies.summary_of(self._loader)

    def _require_equal_copies(self, summaries: list[copies.Summary | None]) -> None:
        if reason := copies.difference({f"rank {rank}": each for rank, each in enumerate(summaries)}):
            raise ValueError(
                f"The ranks hold different data sets, and samples are dealt as if from one: {reason}. "
                f"{copies.ADVICE}"
            )

    def _has_new_loader(self, epoch: Epoch) -> bool:
        return epoch.loader is not self._loader or epoch.reloaded

    def _gather_before_epoch(self, value: Any) -> list[Any]:
        return self.group.gather(value)

    def _rest_of_epoch(self, redirected: Redirected) -> Iterator[Any]:
        """Leaves out what was done before the checkpoint, without loading it."""
        loader = redirected.loader
        cycles = id(redirected) in self._started
        self._started.add(id(redirected))
        if cycles or not (done := self._first_index % len(loader)):
            return iter(loader)
        # Starting a loader draws a number, which the unbroken run did before the checkpoint.
        with torch.random.fork_rng(devices=[]):
            rest = list(itertools.islice(loader.batch_sampler or (), done, None))
            return iter(with_batch_sampler(loader, rest))
