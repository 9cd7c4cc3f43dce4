"""Workers that claim the epoch's batches from the interaction node's counter, so that fast ones take more."""

from collections.abc import Callable, Iterator

from synclab.balance.feeds import Turn, Turns
from synclab.core.shared_clock import SharedClock
from synclab.groups.base import ReplicaGroup
from synclab.server.claims import NONE_LEFT
from synclab.server.link import Channel
from synclab.server.messages import Kind, Message

_MOST_CLAIMS_AHEAD = 8


class Claiming(SharedClock):
    counter: Channel

    def __init__(self, group: ReplicaGroup, around: Callable[[Turn], Iterator[Turn]], dedicated: bool):
        super().__init__(group)
        self._around = around
        self._dedicated = dedicated
        self._claims_ahead = 1

    def deal(self, steps: range, lookahead: int) -> Turns:
        # Claims that were still ahead when the last epoch was cut.
        self.counter.skip_answers()
        return self._claim(steps, lookahead) if self.group.trains else self._follow(steps)

    def take_turn(self, turn: Turn) -> Iterator[Turn]:
        return self._around(turn) if self.group.trains else iter([turn])

    def _request(self, kind: Kind, open_step: int) -> Message:
        return Message(kind, (self.epochs_begun, open_step, self.last_step, self.wants_cut))

    def _claim(self, steps: range, lookahead: int) -> Turns:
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
            # Claims queue behind models on a busy link. A loader's first ones come all at once.
            if step > steps.start + lookahead and counter.answer_is_late:
                self._claims_ahead = min(self._claims_ahead + 1, _MOST_CLAIMS_AHEAD)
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
        yield from (0, None)
        for step in steps[1:]:
            self.last_step = self.counter.ask(self._request(Kind.FOLLOW, step)).numbers[1]
            yield None
