"""Opens a TCP connection between rank 0 and each other rank, for heartbeats and the interaction node.

It also turns on TCP keep-alive, for these connections and for gloo's.
"""

import queue
import secrets
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from synclab.net import address, handshake, wire
from synclab.net.listener import Listener

Peers = dict[int, socket.socket]
_CONNECT_SECONDS = 20.0
_IDLE_SECONDS = 30


def connect(rank: int, node: int, main_address: str, from_all_ranks: Callable[[Any], list[Any]]) -> Peers:
    """Connect every rank to rank 0, and return this rank's connections by the rank at their other end.

    All ranks call this, with an all-gather as ``from_all_ranks``. Rank 0 listens on one address, and only
    until all ranks have proved that they know a secret that it made for this call.

    Raises:
        ConnectionError: On all ranks, if any cannot reach rank 0.
    """
    places = from_all_ranks((node, address.own_address(main_address)))
    peers: Peers = {}
    listener = None
    problem = None
    # Rank 0 sends the others its address and secret, or the error that all are to raise.
    offer: tuple[tuple[str, int], bytes] | Exception | None = None
    admitted: queue.SimpleQueue[socket.socket] = queue.SimpleQueue()
    if rank == 0:
        host = address.listening_address([place for other, place in places if other != node])
        try:
            secret = secrets.token_bytes()
            listener = Listener(address.listen(host), secret, admitted.put)
            offer = listener.address, secret
        except (OSError, ValueError) as error:
            offer = error if isinstance(error, ValueError) else ConnectionError(f"On rank 0: {error}")
    try:
        contact = from_all_ranks(offer)[0]
        if isinstance(contact, Exception):
            raise contact
        (host, port), secret = contact
        try:
            if listener is not None:
                _await_ranks(admitted, len(places), peers)
            else:
                peers[0] = handshake.dial((host, port), secret, _CONNECT_SECONDS)
                wire.send(peers[0], rank)
        except OSError as error:
            problem = f"Rank {rank} could not use port {port} of {host} ({error})"
    finally:
        if listener is not None:
            listener.close()
    problems = [text for text in from_all_ranks(problem) if text is not None]
    if problems:
        for connection in peers.values():
            connection.close()
        raise ConnectionError(
            f"{problems[-1]}. Set GLOO_SOCKET_IFNAME on every host to the interface that joins them, and "
            "behind a firewall SYNCLAB_PORTS to a range that it lets through."
        )
    for connection in peers.values():
        connection.settimeout(None)
        _keep_alive(connection)
    if any(other != node for other, _ in places):
        keep_all_alive()
    return peers


def keep_all_alive() -> None:
    """Turn on TCP keep-alive for all of this process's open connections to other hosts (Linux only).

    gloo has no setting for that, so call this after creating a process group.
    """
    if sys.platform != "linux":
        return
    # psutil would read the kernel's table of all the host's connections, which takes far longer.
    for entry in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if entry.is_socket():
                _keep_alive_if_remote(int(entry.name))


def _keep_alive_if_remote(descriptor: int) -> None:
    # Under this flag Python leaves the descriptor's mode alone, whatever its default timeout.
    kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
    # The family only sizes the address buffer, so AF_INET6 serves for IPv4 sockets too.
    with socket.fromfd(descriptor, socket.AF_INET6, kind) as connection:
        is_tcp = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL) == socket.IPPROTO_TCP
        if is_tcp and connection.getpeername()[0] != connection.getsockname()[0]:
            _keep_alive(connection)


def _keep_alive(connection: socket.socket) -> None:
    """Turn on keep-alive, since a firewall or NAT forgets a connection that idles through a long round."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "darwin":
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPALIVE, _IDLE_SECONDS)
    else:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _IDLE_SECONDS)


def _await_ranks(admitted: "queue.SimpleQueue[socket.socket]", size: int, peers: Peers) -> None:
    """Add each admitted connection to ``peers``, under the rank that it names, until all have connected."""
    deadline = time.monotonic() + _CONNECT_SECONDS
    while len(peers) < size - 1:
        try:
            connection = admitted.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            raise TimeoutError("not all ranks connected") from None
        connection.settimeout(_CONNECT_SECONDS)
        rank, _ = wire.receive(connection)
        peers[rank] = connection
