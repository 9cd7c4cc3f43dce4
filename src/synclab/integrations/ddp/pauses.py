"""Puts the replicas' mean in place whenever a DDP script turns from training to validating or saving."""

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
    becomes this rank's own estimate of the mean, which lies between the last common weights and its own, and
    no other rank waits or sends anything.
    """

    def __init__(self, sync: Synchroniser, listener: StepListener, align_ranks: Callable[[], None]) -> None:
        """``align_ranks`` brings all ranks to the same step, ready for a consensus."""
        self._sync = sync
        self._listener = listener
        self._align_ranks = align_ranks
        self._vote = Vote(sync.group)
        self._position: Position = (0, 0)
        self._voted_at: Position | None = None
        self._streaks: dict[Hashable, tuple[int, int]] = {}
        """For each sign of a pause: the last step in which it came, and in how many steps in a row."""
        self._has_mean = False
        self._has_estimate = False

    def go_on(self) -> None:
        """Advance this rank's position, so that ranks that wait in an earlier vote stop waiting."""
        steps, events = self._now()
        self._position = steps, events + 1
        if self._replicas_differ:
            self._vote.note(self._position)

    def begin(self, sign: Hashable, *, wants_model: bool = True) -> None:
        """Begin a pause at a ``sign``.

        Without ``wants_model``, this rank only contributes to the others' mean, as at a barrier while rank 0
        validates.
        """
        if not self._replicas_differ or self._is_routine(sign) or self._has_mean:
            return
        # Autograd must not see the swap, or a pending backward pass would raise. Such a pass then takes part
        # of its gradient at the mean.
        with unseen_by_autograd(self._sync.module):
            all_pause = self._average_if_all_pause(wants_model)
            if not all_pause and wants_model and not self._has_estimate:
                # This may end a step, in which Auto can change to an algorithm with equal replicas.
                self._listener.before_evaluation()
                self._has_estimate = self._replicas_differ
                if self._has_estimate:
                    self._sync.agreement.estimate()

    def end(self) -> None:
        """Resume training from this replica's own weights, or from those that the script has put in."""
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
        # Rank 0 hosts the store, and may have exited.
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
        # Do not average if only some ranks have loaded other weights, such as a best checkpoint or an EMA.
        ballot = Ballot(wants_model, self._sync.agreement.has_edited_weights())
        with self._sync.waiting():
            if not self._vote.agree_to_average(self._voted_at, ballot):
                return False
            self.end()
            self._align_ranks()
            self._has_mean = self._sync.agreement.begin()
        return True
