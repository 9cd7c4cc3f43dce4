"""Decides which samples of each step this rank trains on, and how much its loss counts.

``Shares`` is both the interface and the default, in which each rank keeps its own loader's batches.
``BatchBalance`` sizes batches by speed, and ``SharedClock`` lets fast ranks take more steps. The synchroniser
calls whichever the algorithm has put into ``Replica.shares``.
"""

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
    """An epoch, or the rest of one after a resume, as the training loop describes it."""

    loader: Any
    """The loader that ``Shares.wrap`` returned."""
    first_index: int
    batches: float
    """The number of batches in the whole epoch. Infinite if the loader has no length."""
    accumulate: int = 1
    reloaded: bool = False
    read_ahead: int = 0
    """How many batches the training loop takes before it trains on the first."""
    stream: OwnStream | None = None
    """This rank's own batches, for when ranks take unequal steps and their samples cannot move."""
    held_batches: int = 0
    """How many of the first batches the loop holds already, as its own loader gave them."""


def batch_size_of(loader: object) -> int | None:
    """The batch size of a loader's batch sampler, or None if it has none."""
    return getattr(getattr(loader, "batch_sampler", None), "batch_size", None)


class Shares:
    """The default division of samples: each rank trains on its own loader's batches, with equal weight.

    Many methods are hooks that do nothing here. To *cut* a batch is to give the ranks unequal parts of it,
    and a *trial* is a test of whether the loss allows that.
    """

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
        self._compared_data: object = None
        """The data set whose copies the ranks have last compared."""
        self._first_index = 0
        self._started: set[int] = set()
        """The ids of the resumed loaders that have been iterated, and have nothing more to skip."""
        self.waiting: deque[Part] = deque()
        """The micro-batches that this rank has yet to train on before its gradient is complete."""
        self.held: list[Held] = []
        """In an elastic group: this rank's samples since gradients were last averaged."""

    def start(self, step: int) -> None:
        """Called when training starts or resumes at ``step``. ``load_state_dict`` may follow."""

    def wrap(self, loader: Any, *, may_resume: bool, runs_micro_batches: bool = False) -> Any:
        """The loader to train on in place of this rank's own.

        With ``may_resume``, it skips the batches before a checkpoint, if one is loaded.
        ``runs_micro_batches`` says that the loop can run a batch as several micro-batches.
        """
        # A loader with a state of its own knows where it was.
        usable = has_indices(loader) and not hasattr(loader, "state_dict")
        skips = may_resume and usable and hasattr(loader.batch_sampler, "__len__")
        return Redirected(loader, self._rest_of_epoch) if skips else loader

    @property
    def batch_size(self) -> int | None:
        """The training loader's batch size, if it has one."""
        return batch_size_of(self._loader)

    def cannot_cut(self, reason: str) -> None:
        """Record that the training loop does something that needs equal batches."""

    def return_to_equal(self, reason: str) -> None:
        """As ``cannot_cut``, from the first batch that is yet to be fetched. All ranks call it together."""

    @property
    def deals_batches(self) -> bool:
        """Whether this object, and not the loader's sampler, chooses the samples of this epoch's batches."""
        return False

    @property
    def needs_stated_reduction(self) -> bool:
        """Whether batches stay equal only because nobody has said how the loss adds up its samples."""
        return False

    def begin_epoch(self, epoch: Epoch) -> None:
        """Begin an epoch. For a new loader, check that the ranks have the same data and number of batches."""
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
        """Inspect a batch that the loop has fetched, while it is still on the host."""

    def begin_batch(self, index: int, *, syncs_gradients: bool) -> None:
        self.stopwatch.resume()

    def supervise(self, step: Callable[[Any], Any]) -> Any:
        """Run a batch's forward pass: ``step(None)`` for the loop's batch, or ``step(batch)`` for another."""
        return step(None)

    @property
    def wants_loss(self) -> bool:
        """Whether a plain loop is to call ``show_loss`` for the current batch."""
        return False

    @property
    def is_in_trial(self) -> bool:
        """Whether the current passes belong to a trial, and not to training."""
        return False

    def show_loss(self, loss_of: LossOf, loss: torch.Tensor | None) -> bool:
        """Take a plain loop's ``loss``, and a function that computes it for any batch.

        All ranks call this before the backward pass. It returns whether that pass counts. If not, the batch
        should not have been cut, and whole batches are ``waiting`` in its place.
        """
        return True

    def between_steps(self) -> None:
        """Called on all ranks before a step's first batch is fetched."""

    def around_loop_collective(self) -> AbstractContextManager[None]:
        """Context for a collective that the loop itself calls, so that it is not timed as computation."""
        return self.stopwatch.paused()

    def further(self, index: int) -> list[Any]:
        """The micro-batches that follow the one that the loader gave for that batch."""
        return []

    def next_micro_batch(self) -> Any:
        """The next micro-batch that is ``waiting``, or else a filler."""
        raise NotImplementedError

    def total(self, own: float, count: Callable[[Any], float], indices: range) -> float:
        """Sum a count, such as of tokens, over all ranks' parts of the batches at ``indices``.

        ``own`` is this rank's count. ``count`` computes it for a batch that a lost rank has left.
        """
        return float(self.group.start_gather(np.array([own], float))().sum())

    def part_weight(self) -> float:
        """The current micro-batch's fraction of this rank's share. ``loss_weight`` includes it."""
        return 1.0

    def is_filler(self, index: int) -> bool:
        """Whether this rank has no share in that batch, and trains on it at a weight of 0."""
        return False

    def loss_weight(self) -> float:
        """Factor for this micro-batch's loss, so that the ranks' mean gradient is the global batch's."""
        return 1.0

    def sample_weight(self) -> float:
        """The weight of each of this rank's samples, relative to the mean weight in the global batch."""
        return 1.0

    def fraction(self) -> float:
        """This rank's fraction of the latest global batch. The devices of one replica have equal ones."""
        return 1 / self.group.size

    def end_batch(self) -> float:
        """End the batch, and return this rank's weight in it."""
        self.stopwatch.lap(1)
        return 1

    @property
    def can_redeal(self) -> bool:
        """Whether a lost rank's samples can go to the others within the step."""
        return False

    def cannot_split(self) -> None:
        """Record that the loop cannot run micro-batches after all. All ranks find that in the same step."""

    def held_weight(self) -> float:
        """The weight of the ``held`` samples, as a multiple of an equal share."""
        return 1.0

    def gaps(self, held: Collection[Held]) -> list[Held]:
        """The spans of samples, dealt since gradients were last averaged, that ``held`` does not cover."""
        return []

    def take_over(self, gaps: list[Held], takers: list[int]) -> None:
        """Divide the ``gaps`` among the ranks ``takers``, and add this rank's part to ``waiting``."""

    def end_reduction(self) -> None:
        """Called when gradients have been averaged, so that no held sample can be lost any more."""
        self.held = []

    def end_local_step(self, steps_between_averages: float, agreed: bool) -> None:
        """Called after each step in an elastic group whose replicas train alone."""

    def facts(self) -> dict[str, str]:
        """What a node that joins must have in common with the others."""
        return {"the batch size": str(self.batch_size)}

    def settle(self) -> None:
        """Wait for the speed reports that are in flight. Called before the view changes."""
        self.speeds.collect()

    def regroup(self) -> None:
        """Adapt to the group's new members, without communication."""
        self.speeds.forget_reports()

    def on_view(self, change: ViewChange) -> None:
        """Called on all ranks together, between two steps, when the group's members have changed."""
        self.regroup()

    def hand_over(self) -> dict[str, Any]:
        """The state that a joining node's ``join`` needs."""
        # The summary is made anew, since a data set may change with the epochs.
        compares = self._deals_one_data_set and self.group.is_leader
        return {"summary": copies.summary_of(self._loader) if compares else None}

    def join(self, state: dict[str, Any]) -> None:
        """On a joining node: take up the job's state, and raise if this node holds other data."""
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
        """A summary of the loader's data set, or None if the ranks have compared that one already."""
        if self._loader.dataset is self._compared_data:
            return None
        self._compared_data = self._loader.dataset
        return copies.summary_of(self._loader)

    def _require_equal_copies(self, summaries: list[copies.Summary | None]) -> None:
        if reason := copies.difference({f"rank {rank}": summary for rank, summary in enumerate(summaries)}):
            raise ValueError(
                f"The ranks hold different data sets, and samples are dealt as if from one: {reason}. "
                f"{copies.ADVICE}"
            )

    def _has_new_loader(self, epoch: Epoch) -> bool:
        return epoch.loader is not self._loader or epoch.reloaded

    def _gather_before_epoch(self, value: Any) -> list[Any]:
        return self.group.gather(value)

    def _rest_of_epoch(self, redirected: Redirected) -> Iterator[Any]:
        """Iterate over the loader. The first time, skip the batches before the checkpoint unloaded."""
        loader = redirected.loader
        if id(redirected) in self._started:
            return iter(loader)
        self._started.add(id(redirected))
        done = self._first_index % len(loader)
        if not done:
            return iter(loader)
        # Starting a loader draws a random number, which the unbroken run did before the checkpoint.
        with torch.random.fork_rng(devices=[]):
            rest = list(itertools.islice(loader.batch_sampler or (), done, None))
            return iter(with_batch_sampler(loader, rest))
