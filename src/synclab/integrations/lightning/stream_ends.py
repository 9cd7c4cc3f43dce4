"""Notices loaders without a length that end at different batches, without holding the ranks in step."""

import json
import time
import uuid

import torch.distributed as dist

from synclab.groups.fixed import FixedGroup

_LONGEST_PAUSE = 0.05


class StreamEnds:
    """Raises an error, in place of a hang, when the ranks' loaders end at different batches.

    Every rank writes its place to the job's store, which needs no reply, and reads the others' only at its
    own last batch. Lightning fetches such loaders one batch ahead, so a rank knows that batch in advance.
    """

    def __init__(self, group: FixedGroup) -> None:
        name = group.broadcast(f"synclab/{uuid.uuid4().hex}")
        assert dist.group.WORLD is not None
        self._store = dist.PrefixStore(name, dist.group.WORLD.get_group_store())
        self._timeout = group.limit.total_seconds()
        # Both are [epoch, batches]: where this rank is, and where its loader last ended.
        self._place = [-1, 0]
        self._end = self._place
        self._post()

    def reach(self, epoch: int, batches: int, *, last: bool) -> None:
        """Post this rank's place. At the ``last`` batch, wait until all ranks have ended there too."""
        self._place = [epoch, batches]
        if last:
            self._end = self._place
        self._post()
        if last:
            for rank in range(dist.get_world_size()):
                self._await_end_of(rank)

    def end_epoch(self, epoch: int) -> None:
        """Cover an epoch in which this rank's loader gave no batch."""
        if self._place[0] != epoch:
            self.reach(epoch, 0, last=True)

    def _post(self) -> None:
        self._store.set(str(dist.get_rank()), json.dumps([self._place, self._end]))

    def _await_end_of(self, rank: int) -> None:
        deadline = time.monotonic() + self._timeout
        pause = 0.001
        while time.monotonic() < deadline:
            place, end = json.loads(self._store.get(str(rank)))
            if end == self._end:
                return
            if place >= self._end or end[0] == self._end[0]:
                raise RuntimeError(
                    f"The ranks hold different numbers of training batches: rank {dist.get_rank()}'s loader "
                    f"ends after {self._end[1]}, and rank {rank}'s does not. Some would wait for ever. Set "
                    "Trainer(limit_train_batches=...) to what the shortest holds, or use "
                    "ModelAveragingStrategy(balance='steps'), which takes streams of any length. If each "
                    "node holds data of its own, set own_data=True."
                )
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        raise RuntimeError(f"Rank {rank} did not reach the end of the epoch within {self._timeout:.0f} s.")
