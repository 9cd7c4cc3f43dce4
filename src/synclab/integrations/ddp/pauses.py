"""Shows a script the agreed model whenever it turns from training to validating or saving."""

from collections.abc import Callable, Hashable
from contextlib import suppress

import torch.distributed as dist

from synclab._upstream import unseen_by_autograd
from synclab.core.synchroniser import Synchroniser
from synclab.groups.vote import Ballot, Position, Vote
from synclab.integrations.loop.step_listener import StepListener

# What a script does in this many steps in a row is a part of its step, as updating an average is.
_STEPS_OF_A_HABIT = 3


class Pauses:
    """A pause lasts until the next training batch, and matters only while the replicas train alone.

    If all ranks come to it, the model is their mean, as under ``consensus()``. Otherwise it is this rank's
    own estimate of that, and no other rank waits or sends anything.
    """

    def __init__(self, sync: Synchroniser, listener: StepListener, meet: Callable[[], None]) -> None:
        """``meet`` makes all ranks ready for a consensus."""
        self._sync = sync
        self._listener = listener
        self._meet = meet
        self._vote = Vote(sync.group)
        self._position: Position = (0, 0)
        self._voted_at: Position | None = None
        self._streaks: dict[Hashable, tuple[int, int]] = {}
        """For each sign of a pause: the last step in which it came, and in how many steps in a row."""
        self._has_mean = False
        self._has_estimate = False

    def go_on(self) -> None:
        """The script passes a place that all ranks pass, and may then wait for them."""
        steps, places = self._now()
        self._position = steps, places + 1
        if self._matters:
            self._vote.note(self._position)

    def begin(self, sign: Hashable, *, wants_model: bool = True) -> None:
        """At a ``sign`` of a pause. A rank that only waits there lends its weights to the others."""
        if not self._matters or self._is_habit(sign) or self._has_mean:
            return
        # A forward pass may still await its backward pass, which then takes part of its gradient at the mean.
        with unseen_by_autograd(self._sync.module):
            if not self._meet_if_all_come(wants_model) and wants_model and not self._has_estimate:
                self._listener.before_evaluation()
                self._has_estimate = self._matters
                if self._has_estimate:
                    self._sync.agreement.estimate()

    def end(self) -> None:
        """Training goes on, from this replica's own weights unless the script has changed the model."""
        if self._has_mean or self._has_estimate:
            with unseen_by_autograd(self._sync.module):
                self._sync.agreement.end(alone=self._has_estimate)
        self._has_mean = False
        self._has_estimate = False

    def before_step(self) -> None:
        self.go_on()
        self.end()

    def leave(self) -> None:
        """For good. The model keeps the mean, or else its estimate."""
        # Rank 0 may have gone with the store.
        with suppress(dist.DistError):
            if self._matters and not self._has_mean:
                self._meet_if_all_come(True)
            self._vote.leave()
        if self._matters and not (self._has_mean or self._has_estimate):
            self._sync.agreement.estimate()

    @property
    def _matters(self) -> bool:
        return self._sync.running and self._sync.trains_alone

    def _now(self) -> Position:
        return max(self._position, (self._listener.steps_taken(), 0))

    def _is_habit(self, sign: Hashable) -> bool:
        step = self._listener.steps_taken()
        last, count = self._streaks.get(sign, (-2, 0))
        if step != last:
            count = count + 1 if step == last + 1 else 1
        self._streaks[sign] = step, count
        return count >= _STEPS_OF_A_HABIT

    def _meet_if_all_come(self, wants_model: bool) -> bool:
        if self._voted_at == self._now():
            return False
        self._voted_at = self._now()
        # A mean would spoil weights that one rank alone has loaded, such as the best ones or their average.
        ballot = Ballot(wants_model, self._sync.agreement.has_edited_weights())
        with self._sync.waiting():
            if not self._vote.all_meet(self._voted_at, ballot):
                return False
            self.end()
            self._meet()
            self._has_mean = self._sync.agreement.begin()
        return True
