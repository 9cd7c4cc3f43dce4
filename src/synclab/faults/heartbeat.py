"""The failure detector of both replica groups: when to beat, who is silent, and who holds up the others.

What follows from its findings is the group's policy. The fixed group stops the job (``monitor.py``), and the
elastic group evicts the member (``groups/elastic/membership.py``). Each sends its beats over its own
connections.
"""

import threading
import time
from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

from synclab.faults.progress import Reading, State

Rank = TypeVar("Rank", bound=Hashable)


class Heartbeat:
    """Schedules this process's beats, and times the silence of its peers. A peer may also be a link.

    A process that has stood still for half the ``timeout`` could not listen meanwhile. It then times every
    silence anew, so that a whole job can be suspended.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        now = time.monotonic()
        self._last_beat = now
        self.next_beat = now
        """When the next beat is due, on the monotonic clock."""
        self._listening_since = now
        self._expected_since: dict[Hashable, float] = {}
        self._heard_at: dict[Hashable, float] = {}
        self._lock = threading.Lock()

    @property
    def since_last_beat(self) -> float:
        """The seconds since this process's last beat."""
        return time.monotonic() - self._last_beat

    @property
    def has_stood_still(self) -> bool:
        """Whether this process has missed so many beats that the silences are void until its next one."""
        return self.since_last_beat > self._timeout / 2

    def beat(self, period: float) -> None:
        """Note a beat, and schedule the next."""
        now = time.monotonic()
        if self.has_stood_still:
            self._listening_since = now
        self._last_beat = now
        # Beats that were missed are not made up for: the others may have stood still too.
        self.next_beat = max(self.next_beat + period, now + period / 2)

    def expect(self, peer: Hashable) -> None:
        """Time a peer's silence from now."""
        self._expected_since[peer] = time.monotonic()

    def hear(self, peer: Hashable, moment: float | None = None) -> None:
        """Note a sign of life, from now or from an earlier ``moment``. Any thread may call it."""
        if moment is None:
            moment = time.monotonic()
        with self._lock:
            self._heard_at[peer] = max(moment, self._heard_at.get(peer, moment))

    def silence(self, peer: Hashable) -> float:
        """The seconds since a peer's last sign of life. An unknown peer is timed from this call."""
        now = time.monotonic()
        expected_since = self._expected_since.setdefault(peer, now)
        return now - max(expected_since, self._listening_since, self._heard_at.get(peer, expected_since))


class HoldUps(Generic[Rank]):
    """Counts the beats for which each rank has held up the others by staying busy in its own code.

    A beat counts only if another rank is moving, waiting or further ahead. So all ranks together may compile
    or load data for any length of time.
    """

    def __init__(self) -> None:
        self.beats: dict[Rank, int] = {}
        """The count of each rank that is busy now."""

    def count(self, readings: Mapping[Rank, Reading], limit: int) -> set[Rank]:
        """Call once in each beat. Returns the ranks that are stuck: those that have reached ``limit``."""
        all_busy = all(reading.state == State.BUSY for reading in readings.values())
        # On a GPU a rank waits wherever it next reads a result, and shows that only by being ahead.
        front = max((reading.place for reading in readings.values()), default=0)
        counts = {}
        for rank, reading in readings.items():
            if reading.state == State.BUSY:
                holds_up_others = not all_busy or reading.place < front
                counts[rank] = self.beats.get(rank, 0) + int(holds_up_others)
        self.beats = counts
        return {rank for rank, beats in counts.items() if beats >= limit}
