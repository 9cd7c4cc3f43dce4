"""Ports for servers that a test starts in another process."""

import secrets
import socket
from contextlib import suppress

# Below the ranges from which Linux and macOS give ports to outgoing connections. One of those could take a
# port between this choice and the server's start.
_PORTS = range(20_000, 29_000)


def free_port():
    while True:
        port = secrets.choice(_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
