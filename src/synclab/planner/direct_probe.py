"""Measures a link's rate and latency, with rounds in which every rank sends one message to each peer.

A round takes ``hop + (bytes - burst) / rate``. A hop is the one-way latency, and the burst is what a
token-bucket shaper has saved up. Rounds grow until two in a row are long. The rate is the slope between those
two, which cancels the burst. If the second was not both larger and slower, the rate is its bytes over its
time, since the first has spent the burst. ``probe`` uses this for the native route.
"""

import math
import statistics
import time
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from synclab._mailbox import Mailbox, Tag
from synclab.groups.base import ReplicaGroup

# Sizes are what one rank sends in a round. The first takes half a second at 60 kbit/s.
_FIRST_BYTES = 4096
# More than a shaper's usual burst. A quick round of this size shows a fast link, so the next may be much
# larger.
_BURST_BYTES = 1 << 16
# The factor by which rounds then grow.
_MOST_GROWTH = 4
# The bytes that a new TCP connection sends without waiting for an acknowledgement. TCP doubles its window
# with each round trip.
_INITIAL_WINDOW = 12_000
# With a longer hop than this, rounds must be few, since each costs two hops.
_FAR_SECONDS = 0.02
# A round is long, and so tells the rate, if its transfer takes this long.
_LONG_SECONDS = 0.03
# After a transfer that took longer than this, the next round shrinks to take this long.
_AMPLE_SECONDS = 0.3
# On a far link, rounds more than double only as long as they are expected to stay within this time.
_MOST_SECONDS = 1.0


def measure_directly(mailbox: Mailbox, most_bytes: int, timeout: timedelta) -> tuple[float, float]:
    """The bytes a second and seconds a hop of the default process group. All ranks get the same answer.

    A rank sends at most ``most_bytes`` in a round.
    """
    peers = mailbox.peers
    search = RateSearch(len(peers), most_bytes)
    timings = None
    while True:
        inbox = torch.empty(len(peers), search.most_message_bytes(), dtype=torch.uint8, device="cpu")
        works: list[Any] = [
            dist.irecv(row, peer, tag=Tag.PROBE) for row, peer in zip(inbox, peers, strict=True)
        ]
        # Gloo sends only once the receiver has told it of a posted receive. Those notices travel during this
        # gather, so the round itself takes one trip.
        start = time.perf_counter()
        reports = mailbox.gather(timings, timeout, "link probe")
        gathered = time.perf_counter()
        if timings is not None:
            gathers, rounds = zip(*reports, strict=True)
            # A rank that comes late waits less than a hop, and makes the others wait longer.
            search.note(statistics.fmean(gathers), statistics.fmean(rounds))
        # A posted receive cannot be withdrawn, so the last round sends one byte.
        nbytes = search.message_bytes if search.rate is None else 1
        message = torch.zeros(nbytes, dtype=torch.uint8, device="cpu")
        works += [dist.isend(message, peer, tag=Tag.PROBE) for peer in peers]
        if search.rate is not None:
            mailbox.finish_later(works)
            return search.rate, search.hop
        for work in works:
            work.wait(timeout)
        timings = gathered - start, time.perf_counter() - gathered


def measure_by_gathers(group: ReplicaGroup, most_bytes: int) -> tuple[float, float]:
    """As ``measure_directly``, inside an exchange of an elastic group, whose gather sends to each peer."""
    search = RateSearch(max(group.size - len(group.lost) - 1, 1), most_bytes)
    # The first messages make the connections.
    group.gather(None)
    timings = None
    while search.rate is None:
        start = time.perf_counter()
        reports = group.gather(timings)
        gathered = time.perf_counter()
        if timings is not None:
            gathers, rounds = zip(*reports, strict=True)
            search.note(statistics.fmean(gathers), statistics.fmean(rounds))
        if search.rate is None:
            group.gather(torch.zeros(search.message_bytes, dtype=torch.uint8, device="cpu"))
            timings = gathered - start, time.perf_counter() - gathered
    return search.rate, search.hop


class RateSearch:
    """Chooses the size of each round from the times of the earlier ones, until it knows the ``rate``.

    It sends nothing itself. All ranks feed it the same times, and so agree on the sizes.
    """

    def __init__(self, peers: int, most_bytes: int) -> None:
        self.rate: float | None = None
        """The bytes a second, once they are known."""
        self.hop = math.inf
        """The shortest time seen, which is taken for the latency."""
        self._peers = peers
        self._most_bytes = most_bytes
        self._bytes = _FIRST_BYTES
        self._last_bytes = 0
        self._last_seconds = 0.0

    @property
    def message_bytes(self) -> int:
        """The size of the message to each peer in the current round."""
        return self._bytes // self._peers

    def most_message_bytes(self) -> int:
        """An upper bound on ``message_bytes`` after the next ``note``, for posting receives ahead of it."""
        return max(_MOST_GROWTH * (self.message_bytes + 1), _INITIAL_WINDOW)

    def note(self, gather_seconds: float, seconds: float) -> None:
        """Record the times of a round and of the small gather before it, and size the next round."""
        self.hop = min(self.hop, gather_seconds, seconds)
        transfer = seconds - self.hop
        last_transfer = self._last_seconds - self.hop
        if min(transfer, last_transfer) >= _LONG_SECONDS:
            self.rate = self._rate_of_long_rounds(transfer, last_transfer)
        elif self._last_bytes == self._bytes == self._most_bytes:
            # On a very fast link the difference drowns in noise.
            best = min(seconds, self._last_seconds)
            self.rate = self._bytes / max(best - self.hop, 0.1 * best)
        self._last_bytes = self._bytes
        self._last_seconds = seconds
        self._bytes = min(max(int(self._growth(seconds) * self._bytes), _FIRST_BYTES), self._most_bytes)

    def _growth(self, seconds: float) -> float:
        """The factor from the size of a round that took ``seconds`` to that of the next."""
        transfer = seconds - self.hop
        if transfer >= _AMPLE_SECONDS:
            return _AMPLE_SECONDS / transfer
        if transfer >= _LONG_SECONDS:
            return 1.5 if transfer > _AMPLE_SECONDS / 3 else 2.0
        if self.hop > _FAR_SECONDS:
            # Jump to TCP's first window for each peer, unless that would take too long: with many peers on a
            # narrow link, a hop is long because of the headers, and not of the distance.
            return max(2.0, min(self._peers * _INITIAL_WINDOW / self._bytes, _MOST_SECONDS / seconds))
        return 1.5 if self._bytes < _BURST_BYTES else _MOST_GROWTH

    def _rate_of_long_rounds(self, transfer: float, last_transfer: float) -> float:
        """The rate from the slope between two long rounds, kept within what the last one allows."""
        if self._bytes <= self._last_bytes or transfer <= last_transfer:
            # The link idled for two hops, in which a shaper saves up and a plain link does not.
            return self._bytes / (transfer + self.hop)
        slope = (self._bytes - self._last_bytes) / (transfer - last_transfer)
        return min(max(slope, self._bytes / (transfer + 2 * self.hop)), self._bytes / transfer)
