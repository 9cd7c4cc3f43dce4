"""Finds out whether all ranks have stopped at one place in a script, and holds up none that has not."""

import json
import math
import time
import uuid
from typing import NamedTuple

import torch.distributed as dist

from synclab.groups.base import ReplicaGroup

Position = tuple[int, int]
"""The steps that a rank has taken, and the places that it has passed since the last."""
_FIRST_PAUSE = 0.0002
_LONGEST_PAUSE = 0.01
# A rank that neither comes nor goes on for this long may wait for this one, in a way that synclab cannot see.
_PATIENCE_SECONDS = 30.0


class Ballot(NamedTuple):
    wants_mean: bool
    has_edited: bool
    """Whether the script has put weights of its own choice into this rank's model since the last step."""


Note = tuple[Position, Ballot | None]


class Vote:
    """Each rank notes its position in the job's store. All ranks that vote at one position get one result."""

    def __init__(self, group: ReplicaGroup) -> None:
        """All ranks make it together."""
        assert dist.group.WORLD is not None
        name = group.broadcast(f"synclab/{uuid.uuid4().hex}")
        self._store = dist.PrefixStore(name, dist.group.WORLD.get_group_store())
        self._rank = group.rank
        self._size = group.size
        # Reading waits for a key that does not exist yet.
        self._write((-1, 0), None)

    def note(self, position: Position) -> None:
        """This rank has gone on to there. It waits for no answer."""
        self._write(position, None)

    def leave(self) -> None:
        self._write((math.inf, 0), None)

    def all_meet(self, position: Position, ballot: Ballot) -> bool:
        """Whether all ranks vote at this position, one wants the mean, and all or none have edited."""
        self._write(position, ballot)
        notes: list[Note] = []
        deadline = math.inf
        pause = _FIRST_PAUSE
        while (result := _result(notes, position)) is None and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            earlier = notes
            notes = self._read()
            if notes != earlier:
                deadline = time.monotonic() + _PATIENCE_SECONDS
        # The first result holds: a rank that has seen all votes may have gone on, and one may have given up.
        key = "result/{}/{}".format(*position)
        return self._store.compare_set(key, "", "meet" if result else "apart") == b"meet"

    def _read(self) -> list[Note]:
        notes = map(json.loads, self._store.multi_get([f"position/{rank}" for rank in range(self._size)]))
        return [((steps, places), ballot and Ballot(*ballot)) for (steps, places), ballot in notes]

    def _write(self, position: tuple[float, int], ballot: Ballot | None) -> None:
        self._store.set(f"position/{self._rank}", json.dumps([position, ballot]))


def _result(notes: list[Note], position: Position) -> bool | None:
    """None while a rank is still on its way."""
    if any(place > position for place, _ in notes):
        return False
    ballots = [ballot for place, ballot in notes if place == position and ballot is not None]
    if not ballots or len(ballots) < len(notes):
        return None
    return any(each.wants_mean for each in ballots) and len({each.has_edited for each in ballots}) == 1
