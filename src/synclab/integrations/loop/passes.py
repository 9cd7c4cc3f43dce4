"""Hands a loop the batches of one epoch, and tells the synchroniser where each batch and step ends.

A *turn* is one run of the loop's body, from getting a batch to asking for the next.
"""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from typing import Any

from torch.optim import Optimizer

from synclab.balance.loaders import length
from synclab.core.algorithm import State
from synclab.core.cluster_steps import ClusterSteps
from synclab.core.shares import Epoch
from synclab.core.synchroniser import Synchroniser
from synclab.groups.roll_call import roll_call_of
from synclab.integrations.aliases import Batch, Loader, Scheduler
from synclab.integrations.loop.schedule import ClusterSchedule
from synclab.integrations.loop.sharding import own_stream, rest_of
from synclab.integrations.loop.step_listener import StepListener

_END = object()


class EqualPasses:
    """Passes over the data in which all ranks get the same number of batches."""

    def __init__(self, sync: Synchroniser, optimizers: list[Optimizer], scheduler: Scheduler | None) -> None:
        self._sync = sync
        self.handed_out = 0
        self.roll_call = roll_call_of(sync.group, lambda: (sync.step, self.handed_out))
        self.listener = StepListener(
            sync, optimizers, self.roll_call.count_steps, self._after_step, scheduler
        )
        self.index = 0
        """The index of the epoch's first unfinished batch."""
        self.accumulate = 0
        """The number of batches in a step, or 0 while that is not known."""
        self._is_open = False
        """Whether the synchroniser has been told of a batch's start, and not yet of its end."""

    @property
    def has_open_batch(self) -> bool:
        """Whether the loop has got a batch, and has neither stepped nor asked for the next."""
        return self._is_open

    def batches(self, loader: Loader, place: Callable[[], State]) -> Generator[Batch, None, State | None]:
        """Yield the rest of the epoch. On a node that joins, return the job's ``place`` at once instead."""
        sync = self._sync
        sync.begin_epoch(Epoch(loader, self.index, length(loader)))
        batches = rest_of(loader, self.index)
        while True:
            if self.index < length(loader) and (ahead := sync.between_steps(place)) is not None:
                return ahead
            if (batch := next(batches, _END)) is _END:
                return None
            sync.note_batch(batch)
            sync.begin_batch(self.index)
            self._is_open = True
            watch = self.listener.loss_watch
            with nullcontext() if self.listener.takes_micro_batches else watch.around_turn(batch):
                yield from self._hand_out(batch)
            while self.listener.open_step.is_open:
                yield from self._hand_out(sync.next_micro_batch())
            self._end_turn()

    def begin_own_batch(self, between_steps: Callable[[], None]) -> None:
        """Begin a batch at a forward pass of a loop that draws its own, unless one awaits its backward."""
        if self.listener.in_batch and not self.listener.has_gradients:
            return
        self.end_own_batch()
        between_steps()
        self.begin_batch()

    def end_own_batch(self) -> None:
        if self.listener.in_batch:
            self.listener.end_batch()
        self._end_turn()

    def begin_batch(self) -> None:
        """Begin a batch that the loop has fetched itself."""
        self._sync.begin_batch(self.index)
        self._is_open = True
        self._begin_turn()

    def leave(self) -> None:
        """Note that the loop has left the pass before the epoch's end."""
        self.listener.in_batch = False
        if self.listener.has_gradients:
            self._end_batch()

    def _begin_turn(self) -> None:
        self.listener.begin_batch()
        self.handed_out += 1
        self._sync.note_progress(self._sync.step)

    def _hand_out(self, batch: Batch) -> Iterator[Batch]:
        self._begin_turn()
        yield batch
        self.listener.end_batch()

    def _end_turn(self) -> None:
        """End the batch when the loop asks for its next."""
        if self._is_open and (self.listener.awaits_backward or not self.listener.has_gradients):
            # It has skipped this one or fetches ahead, so the time so far is not that of a batch.
            self._sync.stopwatch.extend_lap()
        self._end_batch()

    def _end_batch(self) -> None:
        if self._is_open:
            self._is_open = False
            self.index += 1
            self._sync.end_batch()

    def _after_step(self) -> None:
        self._end_batch()
        self._sync.reach_step(self._sync.step + 1)
        self._sync.stopwatch.resume()


class UnequalPasses(EqualPasses):
    """Passes in which a fast rank takes more optimiser steps than a slow one.

    All ranks take the first step of training together, which shows how many batches the loop accumulates.
    """

    def __init__(
        self,
        sync: Synchroniser,
        optimizers: list[Optimizer],
        steps: ClusterSteps,
        scheduler: Scheduler | None,
    ) -> None:
        super().__init__(sync, optimizers, scheduler)
        self._steps = steps
        self._schedule = ClusterSchedule(scheduler)
        self._stream: tuple[Loader, Any] = None, None
        self._rest: Iterator[Batch] = iter(())
        self._has_stepped = False

    def batches(self, loader: Loader, place: Callable[[], State]) -> Generator[Batch, None, None]:
        self._steps.take_part()
        self._rest = self._turns(loader)
        # A loop's ``break`` closes only this outer generator, so that ``leave`` can finish the inner one.
        return (batch for batch in self._rest)

    def leave(self) -> None:
        """Pass through the cluster's steps without training, until all ranks have heard that this one has
        left.
        """
        self._steps.sit_out()
        for _ in self._rest:
            pass

    def _turns(self, loader: Loader) -> Iterator[Batch]:
        own = iter(loader)
        if self._stream[0] is not loader:
            self._stream = loader, own_stream(loader, own)
        if not self.accumulate:
            # A later step counts as stalled if it takes far longer than this one, which may compile.
            with self._sync.group.progress.stepping(is_first=True):
                has_stepped = yield from self._first_step(own)
            if not has_stepped:
                return
        del own
        # From here on the cluster's shared clock counts the steps.
        self.listener.skipped.close()
        self.index = math.ceil(self.index / self.accumulate) * self.accumulate
        yield from self._dealt_steps(loader)
        # A slow rank may have had no turn in the step at which another broke out of its loop. In the first
        # step that is dealt, all have one, and so get to test the same condition.
        if self.index < length(loader):
            still_training = set(self._sync.group.gather(self._steps.takes_turns))
            if {True, False} <= still_training:
                yield from self._dealt_steps(loader, only_one=True)

    def _dealt_steps(self, loader: Loader, *, only_one: bool = False) -> Iterator[Batch]:
        """Yield this rank's batches in the cluster's steps, to the epoch's end or for ``only_one`` step."""
        self._sync.begin_epoch(
            Epoch(loader, self.index, length(loader), self.accumulate, stream=self._stream[1])
        )
        if only_one:
            self._steps.sync_after(self.index)
        while self.index < length(loader):
            self._schedule.begin_step()
            with self._steps.step(self.index) as step:
                for turn in step.turns:
                    for batch in turn.batches:
                        yield from self._hand_out(batch)
                    self._schedule.undo_turn()
            self._end_step(step.span.stop)
            if step.is_last:
                return

    def _first_step(self, batches: Iterator[Batch]) -> Generator[Batch, None, bool]:
        """Yield batches until the loop steps, to learn how many it accumulates.

        Returns whether it stepped.
        """
        self._schedule.begin_step()
        self._has_stepped = False
        count = 0
        for count, batch in enumerate(batches, start=1):  # noqa: B007
            yield from self._hand_out(batch)
            if self._has_stepped or not self._steps.takes_turns:
                break
        facts = {"the number of batches in the first step": str(count)}
        self._sync.group.require_equal("loops", facts, "Accumulate over as many batches on every rank.")
        if self._has_stepped:
            self.accumulate = count
            self._schedule.undo_turn()
            self._steps.end_undealt_step()
            self._end_step(self.index + count)
        return self._has_stepped

    def _end_step(self, next_index: int) -> None:
        self.index = next_index
        self._schedule.end_step()
        self._sync.end_batch()
        self._sync.reach_step(self._sync.step + 1)

    def _after_step(self) -> None:
        self._has_stepped = True
