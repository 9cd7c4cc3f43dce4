"""Lightning's small collectives in a single one-way trip each, where gloo's own take four to eight.

On a link with high latency, the trips are most of their cost. A ``Mailbox`` saves them by sending each rank's
value straight to the others. Its ``gather`` is an all-gather, so gathering None is a barrier.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._mailbox import Mailbox, Tag, default_mailbox
from synclab._upstream import timeout_of_default_group

_NO_LIMIT = timedelta(days=10_000)
# The name of a barrier that can be skipped: Lightning's barrier "run-stage" follows, with no user code
# in between.
_BEFORE_ANOTHER_BARRIER = "_CheckpointConnector.resume_end"


class MailboxCollectives:
    """A strategy's collectives, with barriers, broadcasts, boolean decisions and int64 sums sent by mailbox.

    Only a scalar is summed here. The rest is left to ``stock``, Lightning's own ``DDPStrategy`` methods, so
    that sums of floats are bitwise equal to those under DDP.
    """

    def __init__(self, mailbox: Mailbox, stock: Any) -> None:
        self._mailbox = mailbox
        self._stock = stock
        self._timeout = timeout_of_default_group(torch.device("cpu"))

    def barrier(self, name: str | None = None, *_: object, **__: object) -> None:
        if name != _BEFORE_ANOTHER_BARRIER:
            self._mailbox.gather(None, self._timeout, "barrier")

    def broadcast(self, value: Any, source: int) -> Any:
        return self._mailbox.broadcast(value, source, self._timeout)

    def reduce(self, tensor: Any, group: Any, reduce_op: Any) -> Any:
        is_count = isinstance(tensor, Tensor) and tensor.dtype == torch.int64 and tensor.dim() == 0
        if is_count and group is None and (reduce_op == "sum" or reduce_op is dist.ReduceOp.SUM):
            return tensor.fill_(sum(self._mailbox.gather(tensor.item(), self._timeout, "sum")))
        return self._stock.reduce(tensor, group, reduce_op)

    def reduce_boolean_decision(self, decision: bool, unanimous: bool) -> bool:
        votes = self._mailbox.gather(bool(decision), self._timeout, "vote")
        return all(votes) if unanimous else any(votes)

    def all_gather(self, tensor: Tensor, group: Any, sync_grads: bool) -> Any:
        return self._stock.all_gather(tensor, group, sync_grads)


@contextmanager
def waiting_without_limit() -> Iterator[None]:
    """A context for Lightning's ``prepare_data``, which may take hours: it ends in a barrier with no timeout.

    It replaces Lightning's ``_InfiniteBarrier``, which would make a new process group for that.
    """
    try:
        yield
    finally:
        if (mailbox := default_mailbox(Tag.VALUES)) is not None:
            mailbox.gather(None, _NO_LIMIT, "barrier")
