"""Records the changes of an elastic job's members and links, for the log and the experiment tracker."""

import logging
from dataclasses import dataclass

from synclab.groups.elastic.views import View, rank_of

log = logging.getLogger("synclab")


@dataclass(frozen=True)
class Event:
    """One change: its ``kind`` ("left", "joined" or "link"), the job rank concerned, and a sentence."""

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
        """Record the members that have left between two views, and the links that went down or came back."""
        for name in before.names:
            if name not in view.names:
                reason = view.reasons.get(name, "it did not answer")
                self.record("left", rank_of(name), f"rank {rank_of(name)} has left: {reason}")
        for link in set(view.broken) ^ set(before.broken):
            first, second, port = link
            state = "is down" if link in view.broken else "is in use again"
            if {first, second} <= set(view.names):
                text = f"the link of ranks {rank_of(first)} and {rank_of(second)} on port {port} {state}"
                self.record("link", rank_of(first), text)

    def take(self) -> list[Event]:
        """Remove and return the events so far."""
        # Popped singly, because the heartbeat thread may be appending.
        return [self._kept.pop(0) for _ in range(len(self._kept))]
