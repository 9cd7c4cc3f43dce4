"""Listening sockets that admit only callers who pass the handshake (``handshake.py``)."""

import secrets
import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from synclab.net import handshake, wire

MOST_STRANGERS = 256
"""The most connections that may be in the handshake at once. Beyond that, the oldest is closed."""


@dataclass
class _Stranger:
    """A caller that has not passed the handshake yet: its challenge, and its answer so far."""

    challenge: bytes = field(default_factory=lambda: secrets.token_bytes(handshake.NONCE_BYTES))
    answer: bytes = b""


class Listener:
    """Accepts connections on ``bound``, and passes each one that knows the ``secret`` to ``admit``.

    One thread makes all handshakes without blocking, so a caller that stalls keeps nobody else out.
    """

    def __init__(self, bound: socket.socket, secret: bytes, admit: Callable[[socket.socket], None]) -> None:
        self.address: tuple[str, int] = bound.getsockname()[:2]
        self._socket = wire.keep_from_children(bound)
        self._socket.setblocking(False)
        self._secret = secret
        self._admit = admit
        self._strangers: dict[socket.socket, _Stranger] = {}
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._selector.register(self._wake_reader, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._run, name="synclab-listener", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop listening. The port is free when this returns."""
        wire.hang_up(self._wake_writer)
        self._thread.join()

    def _run(self) -> None:
        while True:
            ready = [key.fileobj for key, _ in self._selector.select()]
            if self._wake_reader in ready:
                break
            for connection in [stranger for stranger in self._strangers if stranger in ready]:
                self._hear(connection)
            if self._socket in ready:
                self._accept()
        self._selector.close()
        for connection in (self._socket, self._wake_reader, *self._strangers):
            wire.hang_up(connection)

    def _accept(self) -> None:
        """Accept a connection, and send it the greeting and a challenge."""
        with suppress(OSError):
            connection = handshake.prepared(self._socket.accept()[0])
            connection.setblocking(False)
            stranger = _Stranger()
            connection.send(handshake.GREETING + stranger.challenge)
            self._selector.register(connection, selectors.EVENT_READ)
            self._strangers[connection] = stranger
        if len(self._strangers) > MOST_STRANGERS:
            self._turn_away(next(iter(self._strangers)))

    def _hear(self, connection: socket.socket) -> None:
        """Read more of a caller's answer. Once that is whole, admit the caller or turn it away."""
        stranger = self._strangers[connection]
        with suppress(OSError):
            arrived = connection.recv(handshake.ANSWER_BYTES - len(stranger.answer))
            stranger.answer += arrived
            if arrived and len(stranger.answer) < handshake.ANSWER_BYTES:
                return
            reply = handshake.reply_to(stranger.answer, stranger.challenge, self._secret)
            connection.send(reply or bytes(handshake.PROOF_BYTES))
            if reply is not None:
                self._forget(connection)
                connection.setblocking(True)
                self._admit(connection)
                return
        self._turn_away(connection)

    def _turn_away(self, connection: socket.socket) -> None:
        self._forget(connection)
        connection.close()

    def _forget(self, connection: socket.socket) -> None:
        if self._strangers.pop(connection, None) is not None:
            self._selector.unregister(connection)


class Server(Listener):
    """Runs ``serve`` in a thread for each admitted connection, until that fails or the server closes."""

    def __init__(self, bound: socket.socket, secret: bytes, serve: Callable[[socket.socket], None]) -> None:
        self._serve = serve
        self._connections: set[socket.socket] = set()
        super().__init__(bound, secret, self._start_serving)

    def close(self) -> None:
        super().close()
        for connection in self._connections.copy():
            wire.hang_up(connection)

    def _start_serving(self, connection: socket.socket) -> None:
        def serve() -> None:
            with suppress(OSError), connection:
                self._serve(connection)
            self._connections.discard(connection)

        self._connections.add(connection)
        threading.Thread(target=serve, name="synclab-connection", daemon=True).start()
