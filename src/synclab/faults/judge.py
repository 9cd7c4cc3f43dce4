"""Decides whether a fixed job is stuck, and words the error that names the rank at fault.

The heartbeat monitor calls it with each rank's ``Reading``. It has no threads and sends nothing.
"""

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from synclab.faults.heartbeat import HoldUps
from synclab.faults.progress import Reading, State

BEATS_PER_TIMEOUT = 20
# The share of the time-out after which a rank is blamed. A fault is noticed up to two beats after it began.
_ALARM = (BEATS_PER_TIMEOUT - 2) / BEATS_PER_TIMEOUT
_MOST_LISTED = 8
_ADVICE = "If that is normal for this job, raise the timeout."


class Verdict(NamedTuple):
    """The decision to stop the job, with the sentence that says why."""

    text: str
    delay: float = 0.0
    """The seconds before a rank is interrupted, because it may be about to raise the same error itself."""


class Judge:
    """Names the rank for which a fixed job stops. ``period`` is the seconds between two heartbeats."""

    def __init__(self, timeout: float, period: float) -> None:
        self.limit = round(_ALARM * timeout / period)
        """The beats after which a rank counts as lost."""
        self._span = f"{_ALARM * timeout:g} s"
        self._hold_ups = HoldUps[int]()
        self._all_waited = 0
        """For how many beats in a row all ranks have been waiting."""
        self.stuck: set[int] = set()
        """The ranks that have held up the others for ``limit`` beats."""
        self.spared: Container[int] = ()
        """The ranks that are never blamed, because the job can go on without them."""

    def consider(self, readings: Mapping[int, Reading], whereabouts: Mapping[int, str]) -> Verdict | None:
        """Return a verdict if a rank is stuck, or if all wait for each other. Call it once in each beat.

        Args:
            readings: The latest reading of each rank that is still there.
            whereabouts: For each rank, the function and line in which its training thread stands.
        """
        self.stuck = self._hold_ups.count(readings, self.limit)
        if any(rank not in self.spared for rank in self.stuck):
            # Blame the rank that is furthest behind, even if it seems to wait: its backward pass may hang.
            still = (rank for rank, reading in readings.items() if reading.state != State.MOVING)
            suspects = (rank for rank in still if rank not in self.spared)
            beats = self._hold_ups.beats
            rank = min(suspects, key=lambda rank: (readings[rank].place, -beats.get(rank, -1)))
            return Verdict(f"Rank {rank} has stood still for {self._span}, in {whereabouts[rank]}. {_ADVICE}")
        # A server that trains on nothing itself would wait for ever for spared ranks that are all stuck.
        states = {reading.state for rank, reading in readings.items() if rank not in self.stuck}
        self._all_waited = self._all_waited + 1 if states == {State.WAITING} else 0
        if self._all_waited >= self.limit:
            return Verdict(
                f"All ranks have waited for each other for {self._span}: a link is cut, or they call "
                f"different collectives. {_places(whereabouts, readings)} {_ADVICE}"
            )
        return None

    def silent(self, ranks: Iterable[int]) -> Verdict:
        """The verdict for ranks whose heartbeats have stopped."""
        first, *others = sorted(ranks)
        text = f"Rank {first} has not answered for {self._span}: it is frozen, or cut off."
        if len(others) == 1:
            text += f" Neither has rank {others[0]}."
        elif others:
            text += f" Neither have ranks {_listed(others)}."
        return Verdict(text)

    def cut_off(self, rank: int) -> Verdict:
        """The verdict of a rank that hears nobody, and so cannot tell whose link is at fault."""
        if rank == 0:
            other = "any other rank"
            cause = "its own link is cut, or they are frozen"
        else:
            other = "rank 0"
            cause = "rank 0 is frozen, or the link of either is cut"
        return Verdict(f"Rank {rank} has not heard from {other} for {self._span}: {cause}.")


def _places(whereabouts: Mapping[int, str], ranks: Iterable[int]) -> str:
    """Sentences that say which ranks stand in which place."""
    by_place: dict[str, list[int]] = {}
    for rank in sorted(ranks):
        by_place.setdefault(whereabouts[rank], []).append(rank)
    return " ".join(f"In {place}: rank {_listed(them)}." for place, them in by_place.items())


def _listed(ranks: list[int]) -> str:
    text = ", ".join(map(str, ranks[:_MOST_LISTED]))
    hidden = len(ranks) - _MOST_LISTED
    return f"{text} and {hidden} more" if hidden > 0 else text
