"""The elastic group's transport: TCP connections between any two members, opened on first use.

Unlike a process group's, a wait on them can be given up. There are two kinds of message. *Mail* belongs to a
view, and waits in a queue until an ``Attempt`` takes it. *News*, such as a heartbeat, belongs to no view and
goes straight to a callback. A message may be relayed by other members, as in a BCube.
"""

import queue
import secrets
import socket
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from synclab.groups.elastic.views import Member, Seat
from synclab.net import handshake, values, wire
from synclab.net.address import listen
from synclab.net.listener import Server
from synclab.net.values import Packet

Channel = str | int
"""Each channel has its own connection, so no message queues behind another kind. An int is a route's port."""
CONTROL = "control"
"""For heartbeats, views and small gathers."""
DATA = "data"
"""For the tensors of a route."""
STATE = "state"
"""For the state that a newcomer is sent."""
Hop = tuple[str, Channel]
"""The name of the next member on a path, and the channel by which to reach it."""
_REDIAL_SECONDS = 0.1


class Mesh:
    """One member's connections. Sending never blocks, and one sender's messages on one path keep order.

    Args:
        seat: The rank and node from which the new ``Member`` is made.
        hosts: The addresses to listen on: the main network's, then one for each port of the route.
        secret: The job's secret, which every connection must prove.
        timeout: The seconds allowed for opening a connection.
    """

    def __init__(self, seat: Seat, hosts: Sequence[str], secret: bytes, timeout: float) -> None:
        self.changed = threading.Condition()
        """The lock of the mail and of the member's view. It is notified when either changes."""
        self.heard: dict[Hop, float] = {}
        """When the latest bytes came from a member on a channel."""
        self.closed: set[str] = set()
        """The members whose process or membership has ended."""
        self.on_news: Callable[[str, str, Any], None] = lambda sender, topic, value: None
        """Called with the sender, topic and value of each piece of news, in the thread that received it."""
        self.secret = secret
        self._timeout = timeout
        self._is_open = True
        self._mail: dict[tuple[int, str, str], deque[Packet]] = defaultdict(deque)
        """The packets that have arrived, by view number, sender and topic."""
        self._oldest_view = 0
        """Mail of earlier views is dropped."""
        self._outboxes: dict[Hop, _Outbox] = {}
        self._peers: dict[str, Member] = {}
        self._listeners = [Server(listen(host), secret, self._read) for host in hosts]
        addresses = tuple(listener.address for listener in self._listeners)
        self.own = Member(f"{seat.rank}:{secrets.token_hex(4)}", seat.rank, seat.node, addresses)

    def introduce(self, member: Member) -> None:
        """Record a member's addresses. Messages to a member that is unknown are dropped."""
        with self.changed:
            self._peers[member.name] = member
            self.changed.notify_all()

    def member_named(self, name: str) -> Member:
        """A member that has been introduced, even if it has left since."""
        return self._peers[name]

    def pack(self, value: object) -> Packet:
        return values.pack(value, self.secret)

    def unpack(self, packet: Packet) -> Any:
        return values.unpack(packet, self.secret)

    def send(self, path: Sequence[Hop], view: int | None, topic: str, packet: Packet) -> None:
        """Send to the last member of ``path`` through the others: as mail of ``view``, or as news if None."""
        if view is not None and path[-1][0] == self.own.name:
            self._deliver(view, self.own.name, topic, packet)
        else:
            # On a direct path 0 stands for the sender, whom the addressee knows from the connection.
            sender = self.own.name if len(path) > 1 else 0
            structure, data = packet
            self._pass_on(path, [sender, view, topic, structure], data)

    def tell(self, name: str, topic: str, value: object = None, channel: Channel = CONTROL) -> None:
        """Send news directly to one member."""
        self.send([(name, channel)], None, topic, self.pack(value))

    def has(self, view: int, sender: str, topic: str) -> bool:
        """Whether such mail is waiting, for ``take`` to remove or for ``peek`` to read."""
        return bool(self._mail.get((view, sender, topic)))

    def take(self, view: int, sender: str, topic: str) -> Packet:
        with self.changed:
            return self._mail[view, sender, topic].popleft()

    def peek(self, view: int, sender: str, topic: str) -> Packet:
        return self._mail[view, sender, topic][0]

    def forget(self, before: int, gone: set[str]) -> None:
        """Drop the mail of views numbered below ``before``, and the connections to the members ``gone``."""
        with self.changed:
            self._oldest_view = before
            for key in [key for key in self._mail if key[0] < before]:
                del self._mail[key]
            for hop in [hop for hop in self._outboxes if hop[0] in gone]:
                self._outboxes.pop(hop).close(0)
            self.closed |= gone

    def dial_ahead(self, name: str, channel: Channel) -> None:
        """Connect in the background, so that the first message does not wait for a handshake."""
        self._outbox(name, channel)

    def redial(self, hop: Hop) -> None:
        """Drop a connection, so that the next message opens a new one.

        TCP backs off ever longer on a link that stays down, and would be slow to find it mended.
        """
        with self.changed:
            if hop in self._outboxes:
                self._outboxes.pop(hop).close(0)

    def close(self, linger: float = 0.0) -> None:
        """Close all connections, after up to ``linger`` seconds for queued messages to leave."""
        with self.changed:
            self._is_open = False
            self.changed.notify_all()
        deadline = time.monotonic() + linger
        for outbox in list(self._outboxes.values()):
            outbox.close(deadline - time.monotonic())
        for listener in self._listeners:
            listener.close()

    def _pass_on(self, path: Sequence[Hop], label: list[Any], data: wire.Bytes) -> None:
        """Queue a message for the first hop of ``path``, with the remaining hops in its header."""
        with self.changed:
            outbox = self._outbox(*path[0])
            if outbox is not None:
                outbox.put([*label, path[1:]], data)

    def _outbox(self, name: str, channel: Channel) -> "_Outbox | None":
        """The connection to a member, which is dialled at its first use. None if the member is gone."""
        with self.changed:
            if not self._is_open or name in self.closed or name not in self._peers:
                return None
            if (name, channel) not in self._outboxes:
                address = self._peers[name].addresses[channel + 1 if isinstance(channel, int) else 0]
                self._outboxes[name, channel] = _Outbox(
                    lambda: self._dial(name, address, channel), lambda: self._lose(name, channel)
                )
            return self._outboxes[name, channel]

    def _dial(self, name: str, address: tuple[str, int], channel: Channel) -> socket.socket:
        connection = handshake.dial(address, self.secret, self._timeout)
        wire.send(connection, [vars(self.own), name, channel])
        connection.settimeout(None)
        return connection

    def _read(self, connection: socket.socket) -> None:
        """Serve one incoming connection: relay, dispatch or store each of its messages."""
        record, addressee, channel = wire.receive(connection)[0]
        # The caller may want an earlier member that listened on the same port.
        if addressee != self.own.name:
            return
        peer = Member.of(record)
        self.introduce(peer)

        def note_life() -> None:
            self.heard[peer.name, channel] = time.monotonic()

        try:
            while True:
                (sender, view, topic, structure, path), data = wire.receive(connection, note_life)
                sender = sender or peer.name
                if path:
                    self._await_introduction(path[0][0])
                    self._pass_on(path, [sender, view, topic, structure], data)
                elif view is None:
                    self.on_news(sender, topic, self.unpack((structure, data)))
                else:
                    self._deliver(view, sender, topic, (structure, data))
        finally:
            if channel == CONTROL:
                self._note_closed(peer.name)

    def _deliver(self, view: int, sender: str, topic: str, packet: Packet) -> None:
        with self.changed:
            # A late packet of a forgotten view would be taken for an earlier one that was dropped.
            if view < self._oldest_view:
                return
            self._mail[view, sender, topic].append(packet)
            self.changed.notify_all()

    def _await_introduction(self, name: str) -> None:
        """Wait until the next hop is known: the sender may have learnt of a view before this relay has."""
        with self.changed:
            self.changed.wait_for(lambda: name in self._peers or not self._is_open, self._timeout)

    def _lose(self, name: str, channel: Channel) -> None:
        """Handle the failure of an outgoing connection."""
        # The delay lets what the peer has already sent, such as why it leaves, be read first. If it has a
        # control connection to this member, the end of that reports the loss instead.
        if channel in (DATA, STATE) or (channel == CONTROL and (name, CONTROL) not in self.heard):
            threading.Timer(_REDIAL_SECONDS, self._note_closed, [name]).start()

    def _note_closed(self, name: str) -> None:
        with self.changed:
            self.closed.add(name)
        self.on_news(name, "closed", None)


class _Outbox:
    """One outgoing connection, with the queue and the thread that dial it and write to it."""

    def __init__(self, dial: Callable[[], socket.socket], on_loss: Callable[[], None]) -> None:
        self._queue: queue.SimpleQueue[Packet | None] = queue.SimpleQueue()
        self._connection: socket.socket | None = None
        self._is_open = True
        self._thread = threading.Thread(target=self._write, args=[dial, on_loss], daemon=True)
        self._thread.start()

    def put(self, label: list[Any], data: wire.Bytes) -> None:
        if self._thread.is_alive():
            self._queue.put((label, data))

    def close(self, linger: float) -> None:
        self._queue.put(None)
        self._thread.join(max(linger, 0))
        self._is_open = False
        if self._connection is not None:
            wire.hang_up(self._connection)

    def _write(self, dial: Callable[[], socket.socket], on_loss: Callable[[], None]) -> None:
        try:
            while self._is_open and self._connection is None:
                try:
                    self._connection = dial()
                except ConnectionError:
                    raise
                except OSError:
                    # No route, or no answer: the heartbeats decide how long that may last.
                    time.sleep(_REDIAL_SECONDS)
            while self._is_open and self._connection is not None and (packet := self._queue.get()):
                wire.send(self._connection, *packet)
        except OSError:
            if self._is_open:
                on_loss()
        finally:
            with suppress(OSError):
                if self._connection is not None:
                    self._connection.close()
