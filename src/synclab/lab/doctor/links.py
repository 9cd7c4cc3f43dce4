"""Times one TCP stream from each node to the next."""

import socket
import statistics
import time
from contextlib import suppress

from synclab.lab.cluster.description import PAYLOAD_SHARE
from synclab.net.address import listen as open_listener

_PING_SECONDS, _MOST_PINGS = 0.5, 200
_RAMP_SECONDS, _STREAM_SECONDS = 0.5, 1.5
_PING, _STREAM = b"p", b"s"
_BLOCK_BYTES = 1 << 20


def listen(address: str, seconds: float) -> socket.socket:
    listener = open_listener(address)
    listener.settimeout(seconds)
    return listener


def send(address: str, port: int, seconds: float) -> float:
    """Returns the latency, one way."""
    with socket.create_connection((address, port), timeout=seconds) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        trips: list[float] = []
        while len(trips) < 5 or (len(trips) < _MOST_PINGS and sum(trips) < _PING_SECONDS):
            start = time.perf_counter()
            link.sendall(_PING)
            link.recv(1)
            trips.append(time.perf_counter() - start)
        block, end = _STREAM * _BLOCK_BYTES, time.perf_counter() + _STREAM_SECONDS
        # Without this, the kernel would queue many seconds' worth for a slow link.
        with suppress(AttributeError, OSError):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _BLOCK_BYTES // 8)
        while time.perf_counter() < end:
            link.send(block)
    return statistics.median(trips) / 2


def receive(listener: socket.socket) -> float:
    """Returns the link's rate in bits a second, headers included, as a cluster file gives it."""
    link, _ = listener.accept()
    with link:
        link.settimeout(listener.gettimeout())
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while link.recv(1) == _PING:
            link.sendall(_PING)
        buffer, counted = bytearray(_BLOCK_BYTES), 0
        first = start = last = time.perf_counter()
        while count := link.recv_into(buffer):
            last, counted = time.perf_counter(), counted + count
            if last - first < _RAMP_SECONDS:
                start, counted = last, 0
    if not counted:
        raise ConnectionError("the stream broke off")
    return 8 * counted / (last - start) / PAYLOAD_SHARE
