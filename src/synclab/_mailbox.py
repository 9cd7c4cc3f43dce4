"""Small messages between the ranks of a gloo group, each in a single one-way trip.

gloo sends nothing until the receiver has said that it is ready, and its collectives pass data on from rank
to rank. Here every rank sends straight to the others, into receives that were posted ahead of time.
"""

import pickle
import struct
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from enum import IntEnum
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._gateways import gather_through_gateways

_LENGTH = struct.Struct("!Q")
_SLOT_BYTES = 8192
SMALL_BYTES = _SLOT_BYTES - _LENGTH.size
"""The longest message that takes one trip. The rest of a longer one follows when its receiver waits."""
# A receive must have been posted a trip before its message is sent, also where rounds follow closely.
_POSTED_AHEAD = 4
# Beyond this, a message for every peer costs more than gloo's collectives do.
_MAX_RANKS = 64


class Tag(IntEnum):
    """gloo message tags, far from those that users choose. A mailbox also uses the number after its tag."""

    VALUES = 0x53594E00
    NUMBERS = VALUES + 2
    JOINED = VALUES + 4
    PROBE = VALUES + 5
    PAIRS = VALUES + 6
    ROUTES = VALUES + 0x100
    """The first of many, for routes that send over the job's group."""


@dataclass
class _Round:
    """The pending sends and receives of one call, and the messages that have arrived."""

    sends: list[Any]
    receives: dict[int, tuple[Any, Tensor]]
    messages: dict[int, bytes] = field(default_factory=dict)


class Mailbox:
    """Gathers and broadcasts small pickled values over a gloo group. None is the default group.

    Its receives stay posted, so a group must never have two mailboxes with the same tag.
    """

    def __init__(self, group: dist.ProcessGroup | None, tag: Tag) -> None:
        self._group = group
        self._tag = int(tag)
        self.peers = peers_in(group)
        self.sites: Sequence[Sequence[int]] | None = None
        """The ranks of each site behind a slow link, or None.

        All ranks set this between the same two gathers.
        """
        self._posted: dict[int, deque[tuple[Any, Tensor]]] = {peer: deque() for peer in self.peers}
        # gloo stops reading a connection whose next message has lost its buffer, so rounds are kept here.
        self._unfinished: deque[_Round] = deque()

    def start(
        self, message: bytes, to: Sequence[int], senders: Sequence[int]
    ) -> Callable[[timedelta], dict[int, bytes]]:
        """Send ``message`` to the peers ``to``.

        Returns a function that waits for the messages of ``senders``.
        """
        current = _Round([], {peer: self._next_receive(peer) for peer in senders})
        self._unfinished.append(current)
        self._post_ahead()
        parts = []
        if to:
            parts.append(_LENGTH.pack(len(message)) + message[:SMALL_BYTES])
            if len(message) > SMALL_BYTES:
                parts.append(message[SMALL_BYTES:])
        for offset, part in enumerate(parts):
            tensor = torch.frombuffer(bytearray(part), dtype=torch.uint8)
            for peer in to:
                work = dist.isend(tensor, group=self._group, tag=self._tag + offset, group_dst=peer)
                current.sends.append(work)

        def result(timeout: timedelta) -> dict[int, bytes]:
            while any(pending is current for pending in self._unfinished):
                self._finish(self._unfinished.popleft(), timeout)
            return current.messages

        return result

    def finish_later(self, works: list[Any]) -> None:
        """Have the next round wait for these sends and receives, whose contents nobody reads."""
        self._unfinished.append(_Round(works, {}))

    def gather(self, value: Any, timeout: timedelta, call: str = "gather") -> list[Any]:
        """Every rank's value, as a copy. All ranks must name the same ``call``."""
        own = pickle.dumps((call, value))
        if self.sites is None:
            messages = self.start(own, self.peers, self.peers)(timeout)
        else:
            swap = partial(self._swap, call, timeout)
            messages = gather_through_gateways(own, dist.get_rank(self._group), self.sites, swap)
        return [_unpack(messages.get(rank, own), rank, call) for rank in range(len(self.peers) + 1)]

    def broadcast(self, value: Any, source: int, timeout: timedelta) -> Any:
        """The ``source`` rank's value. That rank gets its own object back, and the others a copy."""
        receives = source != dist.get_rank(self._group)
        if receives:
            message = self.start(b"", [], [source])(timeout)[source]
            is_large = not message
        else:
            message = pickle.dumps(("broadcast", value))
            is_large = len(message) > SMALL_BYTES
            self.start(b"" if is_large else message, self.peers, [])(timeout)
        boxed = [message]
        if is_large:
            # gloo's tree spares the source's link a copy for every peer.
            dist.broadcast_object_list(boxed, group=self._group, group_src=source)
        return _unpack(boxed[0], source, "broadcast") if receives else value

    def drain(self, timeout: timedelta) -> None:
        """Finish the rounds whose results nobody has asked for."""
        while self._unfinished:
            self._finish(self._unfinished.popleft(), timeout)

    def _swap(
        self, call: str, timeout: timedelta, value: Any, to: Sequence[int], senders: Sequence[int]
    ) -> list[Any]:
        messages = self.start(pickle.dumps((call, value)), to, senders)(timeout)
        return [_unpack(messages[sender], sender, call) for sender in senders]

    def _finish(self, current: _Round, timeout: timedelta) -> None:
        remainders = {}
        for peer, (work, slot) in current.receives.items():
            work.wait(timeout)
            received = slot.numpy().tobytes()
            (length,) = _LENGTH.unpack_from(received)
            current.messages[peer] = received[_LENGTH.size : _LENGTH.size + length]
            if length > SMALL_BYTES:
                remainders[peer] = self._receive(peer, length - SMALL_BYTES, self._tag + 1)
        for peer, (work, remainder) in remainders.items():
            work.wait(timeout)
            current.messages[peer] += remainder.numpy().tobytes()
        for work in current.sends:
            work.wait(timeout)

    def _next_receive(self, peer: int) -> tuple[Any, Tensor]:
        posted = self._posted[peer]
        return posted.popleft() if posted else self._receive(peer, _SLOT_BYTES, self._tag)

    def _post_ahead(self) -> None:
        for peer, posted in self._posted.items():
            # A peer may have sent its last message and left. If more is needed of it, that receive fails.
            with suppress(RuntimeError):
                while len(posted) < _POSTED_AHEAD:
                    posted.append(self._receive(peer, _SLOT_BYTES, self._tag))

    def _receive(self, peer: int, nbytes: int, tag: int) -> tuple[Any, Tensor]:
        # Not torch.empty, which would follow the user's default device.
        buffer = torch.frombuffer(bytearray(nbytes), dtype=torch.uint8)
        return dist.irecv(buffer, group=self._group, tag=tag, group_src=peer), buffer


def _unpack(message: bytes, sender: int, call: str) -> Any:
    """Unpickle a message, and raise if its sender was in a different collective."""
    # An empty message announces a large broadcast.
    theirs, value = pickle.loads(message) if message else ("broadcast", None)
    if theirs != call:
        raise RuntimeError(
            f"Rank {sender} came to a {theirs}, but this rank to a {call}. "
            "Make every collective call, such as save_checkpoint or log_dir, on all ranks."
        )
    return value


_of_default_group: WeakKeyDictionary[object, dict[Tag, Mailbox]] = WeakKeyDictionary()


def default_mailbox(tag: Tag) -> Mailbox | None:
    """The default group's mailbox for ``tag``, which lives as long as that group.

    None if it cannot have one.
    """
    if not can_send_directly(None):
        return None
    mailboxes = _of_default_group.setdefault(dist.group.WORLD, {})
    if tag not in mailboxes:
        mailboxes[tag] = Mailbox(None, tag)
    return mailboxes[tag]


def can_send_directly(group: dist.ProcessGroup | None) -> bool:
    """Whether a group is gloo's alone, and small enough for a message to each peer."""
    backends = {pair.rpartition(":")[2] for pair in dist.get_backend_config(group).split(",")}
    # gloo has another transport elsewhere, which may not take a message that is shorter than its receive.
    return sys.platform == "linux" and backends == {"gloo"} and dist.get_world_size(group) <= _MAX_RANKS


def peers_in(group: dist.ProcessGroup | None) -> list[int]:
    """The other ranks, from the next one on, so that not all send to the same one first."""
    rank = dist.get_rank(group)
    size = dist.get_world_size(group)
    return [(rank + distance) % size for distance in range(1, size)]
