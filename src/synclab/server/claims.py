"""The counter from which workers claim the epoch's batches."""

from synclab.server.members import Members
from synclab.server.messages import Message

NONE_LEFT = -1


class Claims:
    """Slots are numbered through the epoch, one for each rank in each of the cluster's steps.

    A request holds the epoch's number, the first open step, the last step, and a wish to cut the epoch
    short. The answer holds a slot and the last step. A cut falls on the next slot's step, which no
    worker can have passed.
    """

    def __init__(self, members: Members) -> None:
        self._members = members
        self._epoch = -1
        self._next = self._last_step = 0

    def claim(self, _rank: int, request: Message) -> Message:
        with self._members.changed:
            self._hear(request)
            slot = NONE_LEFT if self._exhausted() or request.numbers[0] < self._epoch else self._next
            self._next += slot != NONE_LEFT
            self._members.changed.notify_all()
            return Message(numbers=(slot, self._last_step))

    def follow(self, _rank: int, request: Message) -> Message:
        """For a rank that does not train: answers once the others have claimed beyond its open step."""
        members = self._members
        with members.changed:
            self._hear(request)

            def passed() -> bool:
                if max(members.present, default=0) < members.first_trainer:
                    raise RuntimeError("every worker was lost")
                return self._exhausted() or self._next > (request.numbers[1] + 1) * members.workers

            members.wait_until(passed)
            return Message(numbers=(NONE_LEFT, self._last_step))

    def _hear(self, request: Message) -> None:
        epoch, open_step, last_step, wants_cut = request.numbers
        if epoch > self._epoch:
            self._epoch, self._next, self._last_step = epoch, open_step * self._members.workers, last_step
        if wants_cut and epoch == self._epoch:
            self._last_step = min(self._last_step, self._next // self._members.workers)

    def _exhausted(self) -> bool:
        return self._next >= (self._last_step + 1) * self._members.workers
