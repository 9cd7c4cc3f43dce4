"""Workers claim batches from a counter on the server, so that fast workers take more of an epoch.

The algorithms that have a server, which is also called the interaction node, use this as their ``Shares``.
"""

from collections.abc import Callable, Iterator

from synclab.balance.feeds import Turn, Turns
from synclab.core.shared_clock import SharedClock
from synclab.groups.base import ReplicaGroup
from synclab.server.claims import NONE_LEFT
from synclab.server.link import Channel
from synclab.server.messages import Kind, Message

_MAX_CLAIMS_AHEAD = 8


class Claiming(SharedClock):
    """A ``SharedClock`` whose turns are claimed from the server's ``counter``.

    The counter hands out slots: slot s is the batch of rank s % size in step s // size. ``around`` wraps each
    turn in the algorithm's exchange. A ``dedicated`` server on rank 0 does not train.
    """

    counter: Channel

    def __init__(self, group: ReplicaGroup, around: Callable[[Turn], Iterator[Turn]], dedicated: bool):
        super().__init__(group)
        self._around = around
        self._dedicated = dedicated
        self._claims_ahead = 1

    def deal(self, steps: range, lookahead: int) -> Turns:
        # Drop the answers to claims that were still open when the last epoch ended early.
        self.counter.skip_answers()
        return self._claim(steps, lookahead) if self.group.trains else self._follow(steps)

    def take_turn(self, turn: Turn) -> Iterator[Turn]:
        return self._around(turn) if self.group.trains else iter([turn])

    def _request(self, kind: Kind, open_step: int) -> Message:
        return Message(kind, (self.epochs_begun, open_step, self.last_step, self.wants_early_sync))

    def _claim(self, steps: range, lookahead: int) -> Turns:
        """Yield the slots that this worker gets within each step, and None at the end of each step."""
        counter = self.counter
        rank = self.group.rank
        size = self.group.size
        step = steps.start
        slot = 0
        # Every rank trains in every epoch, so that all have metrics to reduce at its end.
        yield rank
        orphaned = self.group.lost | ({0} if self._dedicated else set())
        if rank == min(set(range(size)) - orphaned):
            yield from sorted(orphaned)
        while slot != NONE_LEFT:
            # On a busy link claims queue behind models, so send more of them ahead. A loader prefetches its
            # first batches all at once, so late answers to those say nothing.
            if step > steps.start + lookahead and counter.answer_is_late:
                self._claims_ahead = min(self._claims_ahead + 1, _MAX_CLAIMS_AHEAD)
            while counter.unanswered <= self._claims_ahead:
                counter.send(self._request(Kind.CLAIM, steps.start + 1))
            slot, last_step, *_ = counter.receive().numbers
            self.last_step = min(self.last_step, last_step)
            while step < (steps.stop if slot == NONE_LEFT else slot // size):
                yield None
                step += 1
            if slot != NONE_LEFT:
                yield slot % size

    def _follow(self, steps: range) -> Turns:
        """The turns of a dedicated server, which only follows the workers' progress through the steps."""
        yield from (0, None)
        for step in steps[1:]:
            self.last_step = self.counter.ask(self._request(Kind.FOLLOW, step)).numbers[1]
            yield None
