"""Takes a training loop through the cluster's steps, where ranks take unequal numbers of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from synclab.balance.feeds import Turn
from synclab.core.shared_clock import SharedClock


@dataclass
class ClusterStep:
    span: range
    """The indices of the step's batches in the epoch."""
    turns: Iterator[Turn]
    """This rank's optimiser steps within it. There may be none."""
    is_last: bool = False
    """Known once it is over: whether all ranks meet after it, and the epoch's deal ends."""


class ClusterSteps:
    """Every rank passes through every step, in order."""

    def __init__(self, clock: SharedClock) -> None:
        self._clock = clock
        self._accumulate = 1

    @property
    def takes_turns(self) -> bool:
        return self._clock.takes_turns

    def begin_epoch(self, accumulate: int) -> None:
        """The synchroniser calls this, once the clock has dealt the turns."""
        self._accumulate = accumulate
        self._clock.wants_cut = not self._clock.takes_turns

    def span_of(self, index: int) -> range:
        """The batch indices of the step that holds this one."""
        return next(self._clock.spans(index // self._accumulate))

    @contextmanager
    def step(self, index: int) -> Iterator[ClusterStep]:
        """The step that holds the batch of this index. The caller trains on all its ``turns`` in here."""
        span = self.span_of(index)
        step = ClusterStep(span, self._clock.turns(span))
        yield step
        step.is_last = self._clock.end_step(index // self._accumulate)

    def end_undealt_step(self) -> None:
        """After a first step that all ranks have taken on their own batches, before any epoch has begun."""
        self._clock.after_turns(0)

    def ask_to_meet(self) -> None:
        """All ranks are to meet, at the first step that none of them has passed."""
        self._clock.wants_cut = True

    def meet_after(self, index: int) -> None:
        """Make the step that holds this batch the last. All ranks call this together."""
        self._clock.last_step = index // self._accumulate

    def sit_out(self) -> None:
        """This rank takes no turns until it is told to ``take_part``, and asks the others to meet."""
        self._clock.takes_turns = False
        self.ask_to_meet()

    def take_part(self) -> None:
        self._clock.takes_turns = True
