"""Decides, from the ranks' readings, which one holds up the job."""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from synclab.faults.heartbeat import HoldUps
from synclab.faults.progress import Reading, State

BEATS_PER_TIMEOUT = 20
# A fault shows up to two beats late.
_ALARM = (BEATS_PER_TIMEOUT - 2) / BEATS_PER_TIMEOUT
_ADVICE = "If that is normal for this job, raise the timeout."


class Verdict(NamedTuple):
    text: str
    delay: float = 0.0
    """Seconds for which a rank goes on, because it may be about to raise the same error itself."""


class Judge:
    """Names the rank for which a fixed job stops, and says why."""

    def __init__(self, timeout: float, period: float) -> None:
        self.limit = round(_ALARM * timeout / period)
        """The beats after which a rank counts as lost."""
        self._span = f"{_ALARM * timeout:g} s"
        self._hold_ups = HoldUps[int]()
        self._all_waited = 0
        self.stuck: set[int] = set()
        self.spared: Container[int] = ()
        """The job goes on without these."""

    def consider(self, readings: Mapping[int, Reading], whereabouts: Mapping[int, str]) -> Verdict | None:
        """Call once in each beat, with the ranks that are still there."""
        self.stuck = self._hold_ups.count(readings, self.limit)
        if any(rank not in self.spared for rank in self.stuck):
            # The one that is furthest behind may stand in a backward pass, and so look as if it waited.
            still = (rank for rank, reading in readings.items() if reading.state != State.MOVING)
            suspects = (rank for rank in still if rank not in self.spared)
            beats = self._hold_ups.beats
            rank = min(suspects, key=lambda rank: (readings[rank].place, -beats.get(rank, -1)))
            return Verdict(f"Rank {rank} has stood still for {self._span}, in {whereabouts[rank]}. {_ADVICE}")
        states = {reading.state for reading in readings.values()}
        self._all_waited = self._all_waited + 1 if states == {State.WAITING} else 0
        if self._all_waited >= self.limit:
            return Verdict(
                f"All ranks have waited for each other for {self._span}: a link is cut, or they call "
                f"different collectives. {_places(whereabouts, readings)} {_ADVICE}"
            )
        return None

    def silent(self, ranks: Iterable[int]) -> Verdict:
        first, *others = sorted(ranks)
        also = f" Neither {'have ranks' if others[1:] else 'has rank'} {_listed(others)}." if others else ""
        return Verdict(f"Rank {first} has not answered for {self._span}: it is frozen, or cut off.{also}")

    def cut_off(self, rank: int) -> Verdict:
        """For a rank that hears nobody, and so cannot tell whose link is at fault."""
        other = "any other rank" if rank == 0 else "rank 0"
        cause = "its own link is cut, or they are frozen"
        if rank > 0:
            cause = "rank 0 is frozen, or the link of either is cut"
        return Verdict(f"Rank {rank} has not heard from {other} for {self._span}: {cause}.")


def _places(whereabouts: Mapping[int, str], ranks: Iterable[int]) -> str:
    by_place: dict[str, list[int]] = {}
    for rank in sorted(ranks):
        by_place.setdefault(whereabouts[rank], []).append(rank)
    return " ".join(f"In {place}: rank {_listed(them)}." for place, them in by_place.items())


def _listed(ranks: list[int]) -> str:
    return ", ".join(map(str, ranks[:8])) + (f" and {len(ranks) - 8} more" if ranks[8:] else "")
