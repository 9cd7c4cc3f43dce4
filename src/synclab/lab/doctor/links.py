"""Measures one direction between two nodes for a cluster file: TCP's steady rate, the latency and the loss.

The probes of ``synclab.planner`` cannot serve here. They need a process group, which the doctor is yet to
check, and they give one quick figure for all ranks and both directions together.
"""

import socket
import statistics
import threading
import time
from collections import Counter
from contextlib import suppress

from synclab.lab.cluster.description import PAYLOAD_SHARE
from synclab.net.address import listen as open_listener

_PING_SECONDS = 0.5
_MOST_PINGS = 200
_RAMP_SECONDS = 0.5
_STREAM_SECONDS = 1.5
_PING = b"p"
_STREAM = b"s"
_BLOCK_BYTES = 1 << 20
_MOST_PACKETS = 2000
_MOST_LOSS_SECONDS = 3.0
_LEAST_GAP_SECONDS = 0.0003
# The size of a packet that counts losses, with the headers of a VPN.
_PACKET_BITS = 8 * 140
_MARK_BYTES = 32
_LOOK_SECONDS = 0.1


def listen(address: str, seconds: float) -> socket.socket:
    """A listening socket for ``receive``, which gives up after so many seconds."""
    listener = open_listener(address)
    listener.settimeout(seconds)
    return listener


def send(address: str, port: int, seconds: float) -> float:
    """Ping a node that is in ``receive``, then stream to it. Returns the one-way latency in seconds."""
    with socket.create_connection((address, port), timeout=seconds) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        trips: list[float] = []
        while len(trips) < 5 or (len(trips) < _MOST_PINGS and sum(trips) < _PING_SECONDS):
            start = time.perf_counter()
            link.sendall(_PING)
            link.recv(1)
            trips.append(time.perf_counter() - start)
        block = _STREAM * _BLOCK_BYTES
        end = time.perf_counter() + _STREAM_SECONDS
        # Without this, the kernel would queue many seconds' worth for a slow link.
        with suppress(AttributeError, OSError):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _BLOCK_BYTES // 8)
        while time.perf_counter() < end:
            link.send(block)
    return statistics.median(trips) / 2


def receive(listener: socket.socket) -> float:
    """Answer a node that is in ``send``. Returns its stream's bits a second, headers included."""
    link, _ = listener.accept()
    with link:
        link.settimeout(listener.gettimeout())
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while link.recv(1) == _PING:
            link.sendall(_PING)
        buffer = bytearray(_BLOCK_BYTES)
        counted = 0
        first = time.perf_counter()
        start = first
        last = first
        while count := link.recv_into(buffer):
            last = time.perf_counter()
            counted = counted + count
            # TCP's slow start does not count.
            if last - first < _RAMP_SECONDS:
                start = last
                counted = 0
    if not counted:
        raise ConnectionError("the stream broke off")
    return 8 * counted / (last - start) / PAYLOAD_SHARE


class LossCounter:
    """Sends small UDP packets to other nodes, and counts those that come from each.

    TCP's own count of resent packets would include those that its stream has crowded out.
    """

    def __init__(self, address: str, port: int) -> None:
        self._socket = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
        # If the port is taken nothing arrives, just as behind a firewall.
        with suppress(OSError):
            self._socket.bind((address, port))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * _BLOCK_BYTES)
        self._socket.settimeout(_LOOK_SECONDS)
        self._counts = Counter[bytes]()
        self._is_open = True
        self._thread = threading.Thread(target=self._count, daemon=True)
        self._thread.start()

    def send(self, node: int, address: str, port: int, bits_per_second: float) -> None:
        """Send as ``node``, at half of the link's rate at most."""
        gap = max(2 * _PACKET_BITS / bits_per_second, _LEAST_GAP_SECONDS)
        for _ in range(_packets_for(bits_per_second)):
            # Catching up after a pause would make a burst, which a buffer on the way might drop.
            time.sleep(gap)
            with suppress(OSError):
                self._socket.sendto(_mark_of(node), (address, port))

    def loss_from(self, node: int, bits_per_second: float) -> float | None:
        """The share of a node's packets that have not come. None if most have not, as behind a firewall."""
        arrived = self._counts[_mark_of(node)] / _packets_for(bits_per_second)
        return max(1 - arrived, 0.0) if arrived > 0.5 else None

    def close(self) -> None:
        self._is_open = False
        self._thread.join()
        self._socket.close()

    def _count(self) -> None:
        while self._is_open:
            with suppress(OSError):
                self._counts[self._socket.recv(_MARK_BYTES)] += 1


def _mark_of(node: int) -> bytes:
    return f"synclab {node}".encode()


def _packets_for(bits_per_second: float) -> int:
    fitting = int(_MOST_LOSS_SECONDS * bits_per_second / 2 / _PACKET_BITS)
    return max(min(_MOST_PACKETS, fitting), 1)
