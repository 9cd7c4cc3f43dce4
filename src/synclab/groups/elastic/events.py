"""Who left and who joined, for the log and for the experiment's tracker."""

import logging
from dataclasses import dataclass

from synclab.groups.elastic.views import View, rank_of

log = logging.getLogger("synclab")


@dataclass(frozen=True)
class Event:
    kind: str
    rank: int
    text: str


class Events:
    """Logs each event at once, and keeps it until it is taken."""

    def __init__(self) -> None:
        self._kept: list[Event] = []

    def record(self, kind: str, rank: int, text: str) -> None:
        log.warning("synclab: %s.", text)
        self._kept.append(Event(kind, rank, text))

    def record_losses(self, before: View, view: View) -> None:
        for name in before.names:
            if name not in view.names:
                reason = view.reasons.get(name, "it did not answer")
                self.record("left", rank_of(name), f"rank {rank_of(name)} has left: {reason}")
        for one, other, port in set(view.broken) ^ set(before.broken):
            state = "is down" if (one, other, port) in view.broken else "is in use again"
            if {one, other} <= set(view.names):
                text = f"the link of ranks {rank_of(one)} and {rank_of(other)} on port {port} {state}"
                self.record("link", rank_of(one), text)

    def take(self) -> list[Event]:
        # Another thread may be adding one.
        return [self._kept.pop(0) for _ in range(len(self._kept))]
