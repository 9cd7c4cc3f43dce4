"""The wire format of synclab's own TCP connections: two lengths, a header in JSON, and then raw bytes."""

import json
import os
import socket
import struct
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
NO_BYTES: Bytes = np.empty(0, np.uint8)
# The lengths of the header and of the bytes.
_SIZES = struct.Struct("!IQ")
# Up to this size, copying the bytes behind the header costs less than a packet of their own.
_JOINED_BYTES = 1 << 16
# The sockets that a forked child must close.
_open: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


def send(connection: socket.socket, header: object, data: Bytes = NO_BYTES) -> None:
    """Send one message. ``header`` is anything that JSON can hold."""
    text = json.dumps(header, separators=(",", ":")).encode()
    head = _SIZES.pack(len(text), len(data)) + text
    if len(data) <= _JOINED_BYTES:
        connection.sendall(head + data.tobytes())
    else:
        connection.sendall(head)
        connection.sendall(data.data)


def receive(connection: socket.socket, on_bytes: Callable[[], None] = lambda: None) -> tuple[Any, Bytes]:
    """Wait for the next message's header and bytes. ``on_bytes`` is called whenever some have arrived."""
    text_size, data_size = _SIZES.unpack(read(connection, _SIZES.size, on_bytes).tobytes())
    header = json.loads(read(connection, text_size, on_bytes).tobytes())
    return header, read(connection, data_size, on_bytes)


def read(connection: socket.socket, count: int, on_bytes: Callable[[], None] = lambda: None) -> Bytes:
    """Wait for exactly ``count`` bytes. Raises ConnectionResetError if the connection closes first."""
    data = np.empty(count, np.uint8)
    rest = data.data
    while rest:
        arrived = connection.recv_into(rest)
        if not arrived:
            raise ConnectionResetError("the connection was closed")
        rest = rest[arrived:]
        on_bytes()
    return data


class Inbox:
    """Collects one connection's headers, for a thread that must not wait for the rest of a message."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def take(self, connection: socket.socket) -> list[Any]:
        """Call when the connection is readable. Returns the headers of the messages that are now whole."""
        arrived = connection.recv(_JOINED_BYTES)
        if not arrived:
            raise ConnectionResetError("the connection was closed")
        self._bytes += arrived
        headers = []
        while len(self._bytes) >= _SIZES.size:
            text_size, data_size = _SIZES.unpack_from(self._bytes)
            text_end = _SIZES.size + text_size
            if len(self._bytes) < text_end + data_size:
                break
            headers.append(json.loads(self._bytes[_SIZES.size : text_end]))
            del self._bytes[: text_end + data_size]
        return headers


def keep_from_children(connection: socket.socket) -> socket.socket:
    """Have forked children close their copy of this socket, and return it.

    A data loader's worker would otherwise hold it open after this process was killed, and so hide the death.
    """
    _open.add(connection)
    return connection


def shut_down(connection: socket.socket) -> None:
    """End the connection, and wake any thread that waits on it. The socket has yet to be closed."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def hang_up(connection: socket.socket) -> None:
    """Close the connection, and wake any thread that waits on it."""
    shut_down(connection)
    connection.close()


def _close_inherited() -> None:
    for connection in list(_open):
        connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
