"""Notices a meeting that not all ranks come to, which would otherwise last until the time-out."""

import json
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

import torch.distributed as dist

from synclab._background import see_off
from synclab.groups.base import ReplicaGroup
from synclab.groups.elastic.roll_call import ElasticRollCall
from synclab.groups.step_counts import StepCounts

_SECONDS_BETWEEN_NOTES = 1.0
_LONGEST_PAUSE = 0.05
# A loop that has skipped one step may well skip more, and all wait for the answers.
_SECONDS_BETWEEN_ANSWERS = 0.02
_SECONDS_ON_ALERT = 5.0


def roll_call_of(
    group: ReplicaGroup, position: Callable[[], tuple[int, int]]
) -> "RollCall | ElasticRollCall":
    """``position`` gives this rank's steps and batches so far."""
    return ElasticRollCall(group) if group.is_elastic else RollCall(group, position)


class RollCall:
    """A thread notes this rank's steps and batches in the job's store, so a training step does nothing.

    It also answers the other ranks' questions about its ``step_counts``.
    """

    def __init__(self, group: ReplicaGroup, position: Callable[[], tuple[int, int]]) -> None:
        assert dist.group.WORLD is not None
        name = group.broadcast(f"synclab/{uuid.uuid4().hex}")
        self._store = dist.PrefixStore(name, dist.group.WORLD.get_group_store())
        self._group = group
        self._position = position
        self._meetings = 0
        self.step_counts: StepCounts | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._note_positions, name="synclab-roll-call", daemon=True)
        self._thread.start()

    def count_steps(self, steps: Callable[[], int]) -> StepCounts:
        """All ranks call this."""
        self.step_counts = StepCounts(self._group, self._store, steps)
        return self.step_counts

    def meet(self, call: str, advice: str) -> None:
        """Returns once all ranks have made the same call at the same step."""
        rank = self._group.rank
        own = self._position()
        self._meetings = self._meetings + 1
        self._store.set(f"{self._meetings}/{rank}", f"{call} at step {own[0]}")
        for other in range(self._group.size):
            if (theirs := self._call_of(other, own)) != f"{call} at step {own[0]}":
                raise RuntimeError(
                    f"Rank {rank} came to {call} at step {own[0]}, but rank {other} to {theirs}. {advice}"
                )

    def close(self) -> None:
        self._closing.set()
        see_off(self._thread)

    def _call_of(self, rank: int, own: tuple[int, int]) -> str:
        key = f"{self._meetings}/{rank}"
        noted = f"position/{rank}"
        pause = 0.0002
        while not self._store.check([key]):
            if pause == _LONGEST_PAUSE and self._store.check([noted]):
                step, batches = json.loads(self._store.get(noted))
                # One that has passed this meeting has called first.
                if (step > own[0] or batches > own[1]) and not self._store.check([key]):
                    return f"more training, at step {step}"
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return self._store.get(key).decode()

    def note_position(self) -> None:
        self._store.set(f"position/{self._group.rank}", json.dumps(self._position()))

    def _note_positions(self) -> None:
        # Without the store, rank 0 is gone, which is for the heartbeats to say.
        with suppress(dist.DistError):
            pause = _SECONDS_BETWEEN_NOTES
            alert_until = 0.0
            while not self._closing.wait(pause):
                self.note_position()
                if self.step_counts is not None and self.step_counts.answer():
                    alert_until = time.monotonic() + _SECONDS_ON_ALERT
                is_alert = time.monotonic() < alert_until
                pause = _SECONDS_BETWEEN_ANSWERS if is_alert else _SECONDS_BETWEEN_NOTES
