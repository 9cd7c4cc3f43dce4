"""The interaction node: accepts the job's ranks, and serves each connection from a thread of its own."""

import hmac
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import torch

from synclab.server import address, wire
from synclab.server.meetings import Meetings
from synclab.server.members import Closed, Members
from synclab.server.wire import Kind, Message

Service = Callable[[int, Message], Message]
_GREETING_SECONDS, _LINGER_SECONDS = 10.0, 20.0


class InteractionNode:
    """A connection that does not begin with the job's secret is closed before anything else is read."""

    def __init__(self, host: str, members: Members) -> None:
        self.members = members
        self.services: dict[int, Service] = {Kind.MEET: Meetings(members)}
        self.token = secrets.token_bytes(wire.TOKEN_BYTES)
        self.failure: BaseException | None = None
        self._listener = address.listen(host)
        self.address: tuple[str, int] = self._listener.getsockname()[:2]
        self._connections: dict[socket.socket, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept, name="synclab-node", daemon=True)
        self._acceptor.start()

    def close(self, *, linger: bool) -> None:
        """With ``linger``, the workers first get time to read their last answers."""
        with self.members.changed:
            if linger:
                self.members.changed.wait_for(lambda: not self.members.present, _LINGER_SECONDS)
        self._hang_up()
        for thread in (self._acceptor, *self._connections.copy().values()):
            thread.join(timeout=1)

    def _hang_up(self) -> None:
        with self.members.changed:
            self.members.closed = True
            self.members.changed.notify_all()
            for connection in (self._listener, *self._connections):
                wire.hang_up(connection)

    def _accept(self) -> None:
        while not self.members.closed:
            with suppress(OSError):
                connection, _ = self._listener.accept()
                thread = threading.Thread(
                    target=self._serve, args=(connection,), name="synclab-node", daemon=True
                )
                with self.members.changed:
                    self._connections[connection] = thread
                    thread.start()

    def _serve(self, connection: socket.socket) -> None:
        rank = None
        try:
            rank = self._admit(connection)
            while rank is not None:
                wire.send(connection, self._answer(rank, connection))
        except (ConnectionError, Closed):
            pass
        except Exception as error:
            if not self.members.closed and not (isinstance(error, OSError) and error.errno):
                self.failure = error
                self._hang_up()
        finally:
            with self.members.changed:
                if rank is not None:
                    self.members.leave(rank, "has lost its connection")
                del self._connections[connection]
            wire.hang_up(connection)

    def _admit(self, connection: socket.socket) -> int | None:
        connection.settimeout(_GREETING_SECONDS)
        try:
            token, rank = wire.GREETING.unpack(wire.read(connection, wire.GREETING.size))
        except OSError:
            return None
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return rank if hmac.compare_digest(token, self.token) and rank < self.members.workers else None

    def _answer(self, rank: int, connection: socket.socket) -> Message:
        request = wire.receive(connection)
        if request.kind == Kind.LEAVE:
            with self.members.changed:
                self.members.leave(rank)
        answer = Message()
        if request.kind in self.services and rank not in self.members.dropped:
            with torch.no_grad():
                answer = self.services[request.kind](rank, request)
        return Message(Kind.DROPPED) if rank in self.members.dropped else answer
