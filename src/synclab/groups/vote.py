"""Finds out whether all ranks have stopped at one place in a script, and holds up none that has not."""

import json
import math
import time
import uuid

import torch.distributed as dist

from synclab.groups.base import ReplicaGroup

Position = tuple[int, int]
"""The steps that a rank has taken, and the places that it has passed since the last."""
_FIRST_PAUSE = 0.0002
_LONGEST_PAUSE = 0.01


class Vote:
    """Each rank notes its position in the job's store. All ranks that vote at one position get one result."""

    def __init__(self, group: ReplicaGroup) -> None:
        """All ranks make it together."""
        assert dist.group.WORLD is not None
        name = group.broadcast(f"synclab/{uuid.uuid4().hex}")
        self._store = dist.PrefixStore(name, dist.group.WORLD.get_group_store())
        self._rank = group.rank
        self._size = group.size
        self._write((-1, 0), None)
        # Reading a key that does not exist yet would wait for it.
        self._store.check([f"position/{self._rank}"])
        group.gather(None)

    def note(self, position: Position) -> None:
        """This rank has gone on to there. It waits for no answer."""
        self._write(position, None)

    def leave(self) -> None:
        self._write((math.inf, 0), None)

    def all_meet(self, position: Position, *, wants_to: bool, patience: float) -> bool:
        """Whether all ranks vote at this position within ``patience`` seconds, and any ``wants_to`` meet."""
        self._write(position, wants_to)
        key = "result/{}/{}".format(*position)
        deadline = time.monotonic() + patience
        pause = _FIRST_PAUSE
        while (result := self._count(position)) is None and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        # The first result holds: a rank that has seen all votes may have gone on, and one may have given up.
        return self._store.compare_set(key, "", "meet" if result else "apart") == b"meet"

    def _count(self, position: Position) -> bool | None:
        """None while a rank is still on its way."""
        notes = map(json.loads, self._store.multi_get([f"position/{rank}" for rank in range(self._size)]))
        votes = []
        for place, vote in notes:
            if tuple(place) > position:
                return False
            votes.append(vote if tuple(place) == position else None)
        return None if None in votes else any(votes)

    def _write(self, position: tuple[float, int], vote: bool | None) -> None:
        self._store.set(f"position/{self._rank}", json.dumps([position, vote]))
