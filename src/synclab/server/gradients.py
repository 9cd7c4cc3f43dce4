"""Synchronous steps that do not wait for the last few gradients."""

import torch
from torch import Tensor

from synclab._tensors import as_bytes
from synclab.server.members import Members
from synclab.server.messages import Message, no_bytes

# A late worker catches up from the stored means. Further behind than this, it holds up the others.
MAX_LAG = 16
DTYPES = (torch.float32, torch.float64)


class Gradients:
    """A step's mean is that of the first M − b gradients to arrive.

    A request holds the step, the dtype, and one more than the number of the epoch that it wishes to cut.
    It has no payload if the worker has no gradient. The answer holds the mean, whether this gradient is
    in it, the first step still open, and the epoch that is cut at this step, likewise.
    """

    def __init__(self, members: Members, backups: int) -> None:
        self._members = members
        self._wanted = members.workers - members.first_trainer - backups
        self._open = 0
        self._arrived: dict[int, Tensor] = {}
        self._answered: set[int] = set()
        self._cut = 0
        self._closed: dict[int, tuple[Tensor, set[int], int]] = {}
        self._next_of = dict.fromkeys(range(members.workers), 0)

    def __call__(self, rank: int, request: Message) -> Message:
        step, dtype, cut, _ = request.numbers
        with self._members.changed:
            self._cut = max(self._cut, cut)
            if step == self._open and rank >= self._members.first_trainer:
                self._answered.add(rank)
                if request.payload.numel():
                    self._arrived[rank] = request.payload.view(DTYPES[dtype])
            self._members.wait_until(lambda: step < self._open or self._try_to_close())
            if rank not in self._members.present:
                return Message()
            mean, used, cut = self._closed[step]
            self._next_of[rank] = step + 1
            oldest = min(self._next_of[each] for each in self._members.present)
            self._closed = {number: kept for number, kept in self._closed.items() if number >= oldest}
            self._members.changed.notify_all()
            return Message(numbers=(rank in used, self._open, cut), payload=mean)

    def _behind(self) -> set[int]:
        return {rank for rank in self._members.present if self._open - self._next_of[rank] >= MAX_LAG}

    def _try_to_close(self) -> bool:
        members = self._members
        if max(members.present, default=0) < members.first_trainer:
            raise RuntimeError("every worker was lost")
        members.drop_silent(self._behind())
        enough = len(self._arrived) >= self._wanted or (self._answered and members.training <= self._answered)
        if not enough or self._behind():
            return False
        # In rank order, so that the sum does not depend on who came first.
        used = sorted(list(self._arrived)[: self._wanted])
        mean = no_bytes()
        if used:
            total = self._arrived[used[0]]
            for rank in used[1:]:
                total.add_(self._arrived[rank])
            mean = as_bytes(total.div_(len(used)))
        self._closed[self._open] = mean, set(used), self._cut
        self._open = self._open + 1
        self._arrived = {}
        self._answered = set()
        self._cut = 0
        members.changed.notify_all()
        return True
