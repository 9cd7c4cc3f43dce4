"""The server's side of backup workers: synchronous steps that do not wait for the slowest gradients.

From Chen et al., "Revisiting Distributed Synchronous SGD" (https://arxiv.org/abs/1604.00981).
"""

import torch
from torch import Tensor

from synclab._tensors import as_bytes
from synclab.server.members import Members
from synclab.server.messages import Message, no_bytes

# A late worker catches up from the stored means. This many steps behind, it holds up the others.
MAX_LAG = 16
DTYPES = (torch.float32, torch.float64)


class Gradients:
    """The service that averages the first M − b gradients of each step, for M workers and b ``backups``.

    A request's numbers are the step, an index into ``DTYPES``, and a *cut*: the number plus one of an epoch
    that the worker wants to end early, or 0. Its payload is the gradient, or empty if the worker has none.

    The answer's payload is the mean. Its numbers are whether this worker's gradient is in the mean, the first
    step that is still open, and the cut that takes effect at this step.
    """

    def __init__(self, members: Members, backups: int) -> None:
        self._members = members
        self._wanted = members.workers - members.first_trainer - backups
        self._open = 0
        """The step whose gradients are being collected."""
        self._arrived: dict[int, Tensor] = {}
        """The open step's gradients by rank, in the order of their arrival."""
        self._answered: set[int] = set()
        """The workers that have reported for the open step, with a gradient or without."""
        self._cut = 0
        self._closed: dict[int, tuple[Tensor, set[int], int]] = {}
        """For each step that some rank has yet to fetch: the mean, the ranks in it, and the cut."""
        self._next_of = dict.fromkeys(range(members.workers), 0)
        """The step that each rank will ask for next."""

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
            oldest = min(self._next_of[other] for other in self._members.present)
            self._closed = {number: kept for number, kept in self._closed.items() if number >= oldest}
            self._members.changed.notify_all()
            return Message(numbers=(rank in used, self._open, cut), payload=mean)

    def _behind(self) -> set[int]:
        """The ranks that lag so far that no further step may close."""
        return {rank for rank in self._members.present if self._open - self._next_of[rank] >= MAX_LAG}

    def _try_to_close(self) -> bool:
        """Average the open step's gradients and open the next step, if possible. Returns whether it did."""
        members = self._members
        if max(members.present, default=0) < members.first_trainer:
            raise RuntimeError("every worker was lost")
        members.drop_silent(self._behind())
        all_have_answered = bool(self._answered) and members.training <= self._answered
        enough = len(self._arrived) >= self._wanted or all_have_answered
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
        self._open += 1
        self._arrived = {}
        self._answered = set()
        self._cut = 0
        members.changed.notify_all()
        return True
