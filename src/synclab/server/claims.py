"""The interaction node's counter from which workers claim batches, so that faster workers take more."""

from synclab.server.members import Members
from synclab.server.messages import Message

NONE_LEFT = -1
"""Stands for the slot in an answer that gives none."""


class Claims:
    """Hands out the *slots* of an epoch in order. With M ranks, slot s is batch s % M of step s // M.

    A request's numbers are the epoch, the first step that is still open, the epoch's last step, and whether
    the worker wants to end the epoch early. An answer's are a slot and the last step. An early end falls on
    the step of the next slot, which no worker can have passed.
    """

    def __init__(self, members: Members) -> None:
        self._members = members
        self._epoch = -1
        self._next = 0
        self._last_step = 0

    def claim(self, _rank: int, request: Message) -> Message:
        """Answer with the next slot, or with ``NONE_LEFT`` if the worker's epoch is used up or over."""
        with self._members.changed:
            self._update(request)
            epoch = request.numbers[0]
            if self._exhausted() or epoch < self._epoch:
                slot = NONE_LEFT
            else:
                slot = self._next
                self._next += 1
            self._members.changed.notify_all()
            return Message(numbers=(slot, self._last_step))

    def follow(self, _rank: int, request: Message) -> Message:
        """For a rank that does not train: answer once a worker has claimed a batch of a later step."""
        members = self._members
        with members.changed:
            self._update(request)

            open_step = request.numbers[1]

            def passed() -> bool:
                if max(members.present, default=0) < members.first_trainer:
                    raise RuntimeError("every worker was lost")
                return self._exhausted() or self._next > (open_step + 1) * members.workers

            members.wait_until(passed)
            return Message(numbers=(NONE_LEFT, self._last_step))

    def _update(self, request: Message) -> None:
        """Begin the request's epoch if it is new, and end it early if the request asks for that."""
        epoch, open_step, last_step, wants_early_sync = request.numbers
        if epoch > self._epoch:
            self._epoch = epoch
            self._next = open_step * self._members.workers
            self._last_step = last_step
        if wants_early_sync and epoch == self._epoch:
            self._last_step = min(self._last_step, self._next // self._members.workers)

    def _exhausted(self) -> bool:
        return self._next >= (self._last_step + 1) * self._members.workers
