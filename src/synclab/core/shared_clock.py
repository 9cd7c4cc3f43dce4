"""A common step count for ranks that take unequal numbers of optimiser steps.

Epochs, schedules and checkpoints then follow the cluster's progress. Model averaging with ``balance="steps"``
uses ``StepBalance``, and the algorithms with a server use ``Claiming``.
"""

import itertools
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from synclab.balance.feeds import OwnStream, PooledFeed, Turn, Turns
from synclab.balance.ledger import draw_pool, has_indices
from synclab.balance.loaders import Redirected
from synclab.balance.step_counts import REPORT_PERIOD, StepCounts
from synclab.core.shares import Epoch, Shares
from synclab.groups.base import ReplicaGroup


class SharedClock(Shares, ABC):
    """Counts steps of the cluster, each as many batches as there are ranks, whoever trains on them.

    Every rank passes through every such step, and takes any number of *turns* in it. A turn is one optimiser
    step of its own, on the batch in one *slot* of the step. A subclass's ``deal`` assigns the slots.

    A rank sets ``wants_early_sync`` to end the dealt steps early, such as for a validation. The subclass then
    sets ``last_step`` to a step that no rank has passed, and all ranks synchronise there.
    """

    moves_samples = True
    """Whether a rank may train on batches that the sampler would give to another."""

    def __init__(self, group: ReplicaGroup) -> None:
        super().__init__(group)
        self.epochs_begun = 0
        self.last_step = 0
        self._samples = 0
        self.wants_early_sync = False
        self.takes_turns = True

    @abstractmethod
    def deal(self, steps: range, lookahead: int) -> Turns:
        """This rank's slots in each of the remaining ``steps``. It must get at least one in the first.

        ``lookahead`` is the number of batches that the loader prefetches.
        """

    def take_turn(self, turn: Turn) -> Iterator[Turn]:
        """Yield the turn for the loop to train on. A subclass may add work before and after it."""
        yield turn

    def after_turns(self, step: int) -> None:
        """Called in every step, whether or not this rank had a turn."""

    def cannot_cut(self, reason: str) -> None:
        raise ValueError(reason)

    def wrap(self, loader: Any, *, may_resume: bool, runs_micro_batches: bool = False) -> Any:
        return Redirected(loader) if has_indices(loader) else loader

    def begin_epoch(self, epoch: Epoch) -> None:
        has_new_loader = self._has_new_loader(epoch)
        super().begin_epoch(epoch)
        assert epoch.stream is not None
        group = self.group
        loader = epoch.loader
        sized = math.isfinite(epoch.batches)
        self._epoch = epoch
        self.epochs_begun += 1
        end = math.ceil(epoch.batches / epoch.accumulate) if sized else sys.maxsize // group.size
        steps = range(epoch.first_index // epoch.accumulate, end)
        self.last_step = end - 1
        self.wants_early_sync = False
        movable = isinstance(loader, Redirected) and self.moves_samples
        pool = draw_pool(loader.loader, group.rank, group.size, group.gather) if movable else None
        if pool is not None and has_new_loader and not self._deals_one_data_set:
            # A batch sampler of the user's own has only now turned out to deal from one data set.
            self._require_equal_copies(group.gather(self._new_summary()))
        turns = self.deal(steps, 0 if pool is None else loader.lookahead)
        self._feed: PooledFeed | OwnStream = epoch.stream
        if pool is not None and group.trains:
            self._feed = PooledFeed(loader, pool, turns, self.spans(steps.start))
        else:
            epoch.stream.begin_epoch(turns, sized=sized)

    def spans(self, first_step: int) -> Iterator[range]:
        """The batch indices of each step from ``first_step`` on."""
        batches = self._epoch.batches
        accumulate = self._epoch.accumulate
        starts = itertools.count(first_step * accumulate, accumulate)
        for start in itertools.takewhile(lambda start: start < batches, starts):
            yield range(start, int(min(start + accumulate, batches)))

    def turns(self, span: range) -> Iterator[Turn]:
        """Yield and time this rank's turns in the step with these batch indices."""
        with self.group.progress.stepping():
            for turn in self._feed.turns_of_step(span):
                if self.takes_turns:
                    for taken in self.take_turn(turn):
                        self.stopwatch.resume()
                        yield taken
                        self.stopwatch.lap(int(self.group.trains))
                    self._samples += turn.samples
        self.wants_early_sync |= self._feed.ran_out

    def end_step(self, step: int) -> bool:
        """End a step, and return whether it was the last before all ranks synchronise."""
        self.after_turns(step)
        if step >= self.last_step and isinstance(self._feed, OwnStream):
            self._feed.end_epoch()
        return step >= self.last_step

    def end_batch(self) -> int:
        samples = self._samples
        self._samples = 0
        return samples

    def close(self) -> None:
        super().close()
        self._feed = None  # type: ignore[assignment]
        self._epoch = None  # type: ignore[assignment]


class StepBalance(SharedClock):
    """Deals turns in proportion to the ranks' speeds.

    Speed reports are read one period after they are posted, so ranks may drift that far apart without
    waiting.
    """

    def __init__(self, group: ReplicaGroup, starts_round_in: Callable[[int], bool]) -> None:
        super().__init__(group)
        self.stopwatch.enabled = True
        self._counts = StepCounts(group.rank, group.size)
        self._starts_round_in = starts_round_in
        self._until_report = REPORT_PERIOD

    def deal(self, steps: range, lookahead: int) -> Turns:
        self._lookahead = max(self.group.gather(lookahead))
        self._step = steps.start
        # A request to stop in the last report was about the last epoch.
        if (reports := self.speeds.collect()) is not None:
            self._counts.consider(reports, 0)
        return self._counts.turns(steps, lambda step: self._starts_round_in(step - self._step))

    def after_turns(self, step: int) -> None:
        self._step = step + 1
        self._until_report -= 1
        if self._until_report > 0:
            return
        if (reports := self.speeds.collect()) is not None:
            self._counts.consider(reports, step + 1 + self._lookahead)
            if reports.stops.any():
                self.last_step = step
        self.speeds.post(stop=self.wants_early_sync)
        self._until_report = self._counts.report_period
