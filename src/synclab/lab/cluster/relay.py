"""Adds latency and packet loss to emulated links, without needing the kernel's netem.

An emulated cable is a veth pair. For one with latency or loss, ``network.build`` makes two pairs, with the
relay between them. The relay reads Ethernet frames from one pair with a raw socket, and drops them or writes
them to the other after a delay. It does not limit the rate: the kernel does that.
"""

import heapq
import itertools
import random
import select
import socket
import time
from contextlib import suppress
from dataclasses import dataclass

# Linux's constants for packet sockets. The first is ETH_P_ALL.
_ALL_PROTOCOLS = 0x0003
_SOL_PACKET = 263
_PACKET_VNET_HDR = 15
_PACKET_IGNORE_OUTGOING = 23
_LARGEST_FRAME = 1 << 17
_BUFFER_BYTES = 1 << 22
# After the offload header of 10 bytes, and two hardware addresses.
_ETHER_TYPE = slice(22, 24)
_ARP = b"\x08\x06"


@dataclass(frozen=True)
class Impairment:
    """The latency in seconds, and the fraction of frames lost, in one direction of a cable."""

    latency: float = 0.0
    loss: float = 0.0


class _Direction:
    """One direction of a cable, which ends at ``interface``."""

    def __init__(self, interface: str, impairment: Impairment, seed: int) -> None:
        self.latency = impairment.latency
        self._loss = impairment.loss
        self._random = random.Random(f"{seed} {interface}")
        self._interface = interface
        self._senders = [_packet_socket(interface, 0)]

    def drops(self, frame: bytes) -> bool:
        """Draw whether this frame is lost."""
        # ARP is spared: it never crosses a real long-distance link, and a lost request would stop all
        # traffic for a second.
        return self._loss > 0 and frame[_ETHER_TYPE] != _ARP and self._random.random() < self._loss

    def send(self, frame: bytes) -> None:
        """Send without waiting, since a wait would hold up every other cable.

        The kernel counts a frame against its socket's send buffer for as long as the frame queues at any
        later link. So when all buffers are full, as they can be before a slow link, another socket is opened.
        """
        for sender in self._senders:
            with suppress(BlockingIOError):
                sender.send(frame, socket.MSG_DONTWAIT)
                return
        self._senders.append(_packet_socket(self._interface, 0))
        self._senders[-1].send(frame)


class Relay:
    """Forwards the frames of all impaired cables. The seed fixes which frames each direction loses."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        self._directions: dict[socket.socket, _Direction] = {}

    def carry(self, source: str, target: str, impairment: Impairment) -> None:
        """Send on ``target`` what arrives at ``source``. Both are interfaces of the current namespace."""
        tap = _packet_socket(source, _ALL_PROTOCOLS)
        self._directions[tap] = _Direction(target, impairment, self._seed)

    def serve(self) -> None:
        """Relay for ever, from a thread in the namespace of the cables. Call it after the last ``carry``.

        It returns at once if there is nothing to carry.
        """
        # A heap of (time to send, order of arrival, direction, frame).
        held: list[tuple[float, int, _Direction, bytes]] = []
        arrivals = itertools.count()
        taps = list(self._directions)
        while taps:
            timeout = max(0.0, held[0][0] - time.monotonic()) if held else None
            for tap in select.select(taps, [], [], timeout)[0]:
                frame = tap.recv(_LARGEST_FRAME)
                direction = self._directions[tap]
                if not direction.drops(frame):
                    due = time.monotonic() + direction.latency
                    heapq.heappush(held, (due, next(arrivals), direction, frame))
            while held and held[0][0] <= time.monotonic():
                _, _, direction, frame = heapq.heappop(held)
                direction.send(frame)


def _packet_socket(interface: str, protocol: int) -> socket.socket:
    """A raw socket on an interface. With protocol 0 it only sends."""
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    # With this header, a frame keeps its segmentation and checksum offloads through the relay.
    tap.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)
    tap.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    tap.bind((interface, protocol))
    return tap
