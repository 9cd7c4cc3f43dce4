"""Takes a training loop through the cluster's steps, where ranks take unequal numbers of their own.

Integrations reach this module as ``Synchroniser.cluster_steps``. ``SharedClock`` explains steps and turns.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from synclab.balance.feeds import Turn
from synclab.core.shared_clock import SharedClock


@dataclass
class ClusterStep:
    """One step of the cluster, as this rank sees it."""

    span: range
    """The indices of the step's batches in the epoch."""
    turns: Iterator[Turn]
    """This rank's optimiser steps within it. There may be none."""
    is_last: bool = False
    """Set when the step is over: whether the dealt steps end here, and all ranks synchronise."""


class ClusterSteps:
    """The integration's interface to a ``SharedClock``. Every rank passes through every step, in order."""

    def __init__(self, clock: SharedClock) -> None:
        self._clock = clock
        self._accumulate = 1

    @property
    def takes_turns(self) -> bool:
        """False while this rank is told to ``sit_out``."""
        return self._clock.takes_turns

    def begin_epoch(self, accumulate: int) -> None:
        """The synchroniser calls this, once the clock has dealt the turns."""
        self._accumulate = accumulate
        self._clock.wants_early_sync = not self._clock.takes_turns

    def span_of(self, index: int) -> range:
        """The batch indices of the step that holds this one."""
        return next(self._clock.spans(index // self._accumulate))

    @contextmanager
    def step(self, index: int) -> Iterator[ClusterStep]:
        """Context for the step that holds batch ``index``. The caller trains on all its ``turns`` inside."""
        span = self.span_of(index)
        step = ClusterStep(span, self._clock.turns(span))
        yield step
        step.is_last = self._clock.end_step(index // self._accumulate)

    def end_undealt_step(self) -> None:
        """End a first step that all ranks have taken on their own batches, before any epoch has begun."""
        self._clock.after_turns(0)

    def request_sync(self) -> None:
        """Ask all ranks to synchronise, at the first step that none of them has passed."""
        self._clock.wants_early_sync = True

    def sync_after(self, index: int) -> None:
        """Synchronise after the step that holds batch ``index``. All ranks call this together."""
        self._clock.last_step = index // self._accumulate

    def sit_out(self) -> None:
        """Take no turns until ``take_part``, and ask all ranks to synchronise."""
        self._clock.takes_turns = False
        self.request_sync()

    def take_part(self) -> None:
        self._clock.takes_turns = True
