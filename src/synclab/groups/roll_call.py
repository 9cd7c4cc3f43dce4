"""A barrier that raises an error, instead of hanging, when some rank makes another call or trains on.

Integrations put it before calls that every rank must make, such as saving a checkpoint. A script that makes
such a call on one rank only would otherwise wait until the time-out.
"""

import json
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

import torch.distributed as dist

from synclab._background import await_daemon_thread
from synclab.groups.base import ReplicaGroup
from synclab.groups.elastic.roll_call import ElasticRollCall
from synclab.groups.step_counts import StepCounts

_SECONDS_BETWEEN_NOTES = 1.0
_FIRST_PAUSE = 0.0002
_LONGEST_PAUSE = 0.05
# After a question the thread polls faster for a while: a loop that has skipped one step may well skip more,
# and all ranks wait for the answers.
_SECONDS_BETWEEN_ANSWERS = 0.02
_SECONDS_ON_ALERT = 5.0


def roll_call_of(
    group: ReplicaGroup, position: Callable[[], tuple[int, int]]
) -> "RollCall | ElasticRollCall":
    """The roll call for this kind of group. ``position`` returns this rank's steps and batches so far."""
    return ElasticRollCall(group) if group.is_elastic else RollCall(group, position)


class RollCall:
    """The roll call of a fixed group, through the job's key-value store. All ranks create it together.

    A background thread publishes this rank's position once a second, so a training step pays nothing. The
    same thread answers the other ranks' questions to ``step_counts``.
    """

    def __init__(self, group: ReplicaGroup, position: Callable[[], tuple[int, int]]) -> None:
        assert dist.group.WORLD is not None
        name = group.broadcast(f"synclab/{uuid.uuid4().hex}")
        self._store = dist.PrefixStore(name, dist.group.WORLD.get_group_store())
        self._group = group
        self._position = position
        self._barriers = 0
        self.step_counts: StepCounts | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._note_positions, name="synclab-roll-call", daemon=True)
        self._thread.start()

    def count_steps(self, steps: Callable[[], int]) -> StepCounts:
        """Start answering questions about this rank's ``steps``. All ranks call this together."""
        self.step_counts = StepCounts(self._group, self._store, steps)
        return self.step_counts

    def barrier(self, call: str, advice: str) -> None:
        """Wait until all ranks have reached ``call`` at the same step.

        Raises a RuntimeError that ends with ``advice`` if a rank reaches another call, or trains on.
        """
        rank = self._group.rank
        step, batches = self._position()
        own_call = f"{call} at step {step}"
        self._barriers += 1
        self._store.set(f"{self._barriers}/{rank}", own_call)
        for other, their_call in self._await_calls(own_call, step, batches).items():
            if their_call != own_call:
                raise RuntimeError(
                    f"Rank {rank} came to {own_call}, but rank {other} to {their_call}. {advice}"
                )

    def close(self) -> None:
        self._closing.set()
        await_daemon_thread(self._thread)

    def _await_calls(self, own_call: str, own_step: int, own_batches: int) -> dict[int, str]:
        """Wait until all ranks have reached this barrier, or one is at another call or has trained on.

        Returns what those ranks came to. A question to the store costs a round trip, so it covers all ranks.
        """
        keys = [f"{self._barriers}/{rank}" for rank in range(self._group.size)]
        pause = _FIRST_PAUSE
        next_look = time.monotonic() + _SECONDS_BETWEEN_NOTES
        while not self._store.check(keys):
            if time.monotonic() > next_look:
                for rank, key in enumerate(keys):
                    step = self._step_if_ahead(rank, own_step, own_batches)
                    # Asked second, since the rank may have passed this barrier properly in the meantime.
                    if self._store.check([key]):
                        if (call := self._store.get(key).decode()) != own_call:
                            return {rank: call}
                    elif step is not None:
                        return {rank: f"more training, at step {step}"}
                next_look = time.monotonic() + _SECONDS_BETWEEN_NOTES
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return {rank: call.decode() for rank, call in enumerate(self._store.multi_get(keys))}

    def _step_if_ahead(self, rank: int, own_step: int, own_batches: int) -> int | None:
        """The step that ``rank`` has published, or None unless it has trained further than this rank."""
        key = f"position/{rank}"
        if not self._store.check([key]):
            return None
        step, batches = json.loads(self._store.get(key))
        return int(step) if step > own_step or batches > own_batches else None

    def note_position(self) -> None:
        """Publish this rank's steps and batches now."""
        self._store.set(f"position/{self._group.rank}", json.dumps(self._position()))

    def _note_positions(self) -> None:
        # The store fails when rank 0 is gone. The heartbeat monitor reports that.
        with suppress(dist.DistError):
            pause = _SECONDS_BETWEEN_NOTES
            alert_until = 0.0
            while not self._closing.wait(pause):
                self.note_position()
                if self.step_counts is not None and self.step_counts.answer():
                    alert_until = time.monotonic() + _SECONDS_ON_ALERT
                is_alert = time.monotonic() < alert_until
                pause = _SECONDS_BETWEEN_ANSWERS if is_alert else _SECONDS_BETWEEN_NOTES
