"""A vote on whether to average the replicas at a pause in an unchanged DDP script, such as an evaluation.

Averaging is a collective, so it may happen only if all ranks have paused at the same place. A script often
evaluates or saves on one rank alone. The vote finds that out through the job's key-value store, and never
holds up a rank that has not paused. ``integrations/ddp`` uses it.
"""

import json
import math
import time
import uuid
from typing import NamedTuple

import torch.distributed as dist

from synclab.groups.base import ReplicaGroup

Position = tuple[int, int]
"""A rank's steps so far, and its events since the last one: training forward passes and collectives."""
_FIRST_SLEEP = 0.0002
_LONGEST_SLEEP = 0.01
# The vote fails if no rank moves for this long: one may be waiting for this one, where synclab cannot see it.
_PATIENCE_SECONDS = 30.0


class Ballot(NamedTuple):
    """One rank's vote."""

    wants_mean: bool
    """Whether this rank wants the averaged model here."""
    has_edited: bool
    """Whether the script has put weights of its own choice into this rank's model since the last step."""


Note = tuple[Position, Ballot | None]
"""What a rank last wrote to the store: its position, and its ballot if it is voting there."""


class Vote:
    """One rank's end of the vote. All ranks that vote at the same position get the same result."""

    def __init__(self, group: ReplicaGroup) -> None:
        """All ranks create it together."""
        assert dist.group.WORLD is not None
        name = group.broadcast(f"synclab/{uuid.uuid4().hex}")
        self._store = dist.PrefixStore(name, dist.group.WORLD.get_group_store())
        self._rank = group.rank
        self._size = group.size
        # Write at once, because reading a key that does not exist blocks.
        self._write((-1, 0), None)

    def note(self, position: Position) -> None:
        """Publish that this rank has gone on to ``position`` without voting. It does not wait."""
        self._write(position, None)

    def leave(self) -> None:
        """Publish that this rank will never vote again."""
        self._write((math.inf, 0), None)

    def agree_to_average(self, position: Position, ballot: Ballot) -> bool:
        """Vote at ``position``, and return whether to average here.

        That needs all ranks to vote at this position, at least one to want the mean, and either all or none
        to have edited their weights.
        """
        self._write(position, ballot)
        notes: list[Note] = []
        deadline = math.inf
        seconds = _FIRST_SLEEP
        while (result := _result(notes, position)) is None and time.monotonic() < deadline:
            time.sleep(seconds)
            seconds = min(2 * seconds, _LONGEST_SLEEP)
            earlier = notes
            notes = self._read()
            if notes != earlier:
                deadline = time.monotonic() + _PATIENCE_SECONDS
        # Ranks may disagree, as when one has given up waiting. The first to write decides for all.
        key = "result/{}/{}".format(*position)
        return self._store.compare_set(key, "", "meet" if result else "apart") == b"meet"

    def _read(self) -> list[Note]:
        notes: list[Note] = []
        for text in self._store.multi_get([f"position/{rank}" for rank in range(self._size)]):
            (steps, events), ballot = json.loads(text)
            notes.append(((steps, events), None if ballot is None else Ballot(*ballot)))
        return notes

    def _write(self, position: tuple[float, int], ballot: Ballot | None) -> None:
        self._store.set(f"position/{self._rank}", json.dumps([position, ballot]))


def _result(notes: list[Note], position: Position) -> bool | None:
    """The outcome of the vote at ``position``, or None while some rank has yet to get there."""
    if any(reached > position for reached, _ in notes):
        return False
    ballots = [ballot for reached, ballot in notes if reached == position and ballot is not None]
    if not ballots or len(ballots) < len(notes):
        return None
    return (
        any(ballot.wants_mean for ballot in ballots) and len({ballot.has_edited for ballot in ballots}) == 1
    )
