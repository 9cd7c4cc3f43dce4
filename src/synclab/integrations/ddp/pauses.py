"""Puts the agreed model in place whenever a DDP script turns from training to validating or saving."""

from collections.abc import Callable, Hashable
from contextlib import suppress

import torch.distributed as dist

from synclab._upstream import unseen_by_autograd
from synclab.core.synchroniser import Synchroniser
from synclab.groups.vote import Ballot, Position, Vote
from synclab.integrations.loop.step_listener import StepListener

# A sign that comes in this many steps in a row is part of the step, like updating an EMA, and no pause.
_ROUTINE_STEPS = 3


class Pauses:
    """Handles a script's pauses in training, which matter only while the replicas' weights differ.

    A *sign* of a pause is a call such as ``eval()`` or ``torch.save``, and the pause lasts until the next
    training batch. If all ranks pause, the model becomes their mean, as under ``consensus()``. Otherwise it
    becomes this rank's own estimate of the mean, and no other rank waits or sends anything.
    """

    def __init__(self, sync: Synchroniser, listener: StepListener, align_ranks: Callable[[], None]) -> None:
        """``align_ranks`` brings all ranks to the same step, ready for a consensus."""
        self._sync = sync
        self._listener = listener
        self._align_ranks = align_ranks
        self._vote = Vote(sync.group)
        self._position: Position = (0, 0)
        """The steps taken, and the points passed since the last of them."""
        self._voted_at: Position | None = None
        self._streaks: dict[Hashable, tuple[int, int]] = {}
        """For each sign of a pause: the last step in which it came, and in how many steps in a row."""
        self._has_mean = False
        self._has_estimate = False

    def go_on(self) -> None:
        """Tell ranks that wait in a pause that this one has passed on, to a point that all ranks pass."""
        steps, places = self._now()
        self._position = steps, places + 1
        if self._replicas_differ:
            self._vote.note(self._position)

    def begin(self, sign: Hashable, *, wants_model: bool = True) -> None:
        """Begin a pause at a ``sign``.

        Without ``wants_model``, this rank only contributes to the others' mean.
        """
        if not self._replicas_differ or self._is_routine(sign) or self._has_mean:
            return
        # A forward pass may still await its backward pass, which then takes part of its gradient at the mean.
        with unseen_by_autograd(self._sync.module):
            all_pause = self._average_if_all_pause(wants_model)
            if not all_pause and wants_model and not self._has_estimate:
                self._listener.before_evaluation()
                self._has_estimate = self._replicas_differ
                if self._has_estimate:
                    self._sync.agreement.estimate()

    def end(self) -> None:
        """Resume training from this replica's own weights, unless the script has changed the model."""
        if self._has_mean or self._has_estimate:
            with unseen_by_autograd(self._sync.module):
                self._sync.agreement.end(alone=self._has_estimate)
        self._has_mean = False
        self._has_estimate = False

    def before_step(self) -> None:
        self.go_on()
        self.end()

    def leave(self) -> None:
        """End training. The model keeps the replicas' mean, or else this rank's estimate of it."""
        # Rank 0 may have gone with the store.
        with suppress(dist.DistError):
            if self._replicas_differ and not self._has_mean:
                self._average_if_all_pause(True)
            self._vote.leave()
        if self._replicas_differ and not (self._has_mean or self._has_estimate):
            self._sync.agreement.estimate()

    @property
    def _replicas_differ(self) -> bool:
        return self._sync.running and self._sync.trains_alone

    def _now(self) -> Position:
        return max(self._position, (self._listener.steps_taken(), 0))

    def _is_routine(self, sign: Hashable) -> bool:
        step = self._listener.steps_taken()
        last, count = self._streaks.get(sign, (-2, 0))
        if step != last:
            count = count + 1 if step == last + 1 else 1
        self._streaks[sign] = step, count
        return count >= _ROUTINE_STEPS

    def _average_if_all_pause(self, wants_model: bool) -> bool:
        """Vote on whether all ranks pause here. If they do, put their mean in place and return True."""
        if self._voted_at == self._now():
            return False
        self._voted_at = self._now()
        # A mean would spoil weights that one rank alone has loaded, such as the best ones or their average.
        ballot = Ballot(wants_model, self._sync.agreement.has_edited_weights())
        with self._sync.waiting():
            if not self._vote.agree_to_average(self._voted_at, ballot):
                return False
            self.end()
            self._align_ranks()
            self._has_mean = self._sync.agreement.begin()
        return True
