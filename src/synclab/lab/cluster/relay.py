"""Link latency, for kernels without netem: a relay that holds every frame for a while."""

import select
import socket
import time
from collections import deque

_ALL_PROTOCOLS = 0x0003
_SOL_PACKET, _PACKET_VNET_HDR, _PACKET_IGNORE_OUTGOING = 263, 15, 23
_LARGEST_FRAME = 1 << 16


class Relay:
    """Stands between each node's port and its switch. Frames are delayed on their way to the switch."""

    def __init__(self, latency: float) -> None:
        self._latency = latency
        self._other_side: dict[socket.socket, socket.socket] = {}
        self._from_nodes: set[socket.socket] = set()

    def join(self, node_side: str, switch_side: str) -> None:
        """Connect two interfaces of the current namespace."""
        near, far = _tap(node_side), _tap(switch_side)
        self._other_side |= {near: far, far: near}
        self._from_nodes.add(near)

    def serve(self) -> None:
        held: deque[tuple[float, socket.socket, bytes]] = deque()
        taps = list(self._other_side)
        while taps:
            timeout = max(0.0, held[0][0] - time.monotonic()) if held else None
            for tap in select.select(taps, [], [], timeout)[0]:
                frame = tap.recv(_LARGEST_FRAME)
                if tap in self._from_nodes:
                    held.append((time.monotonic() + self._latency, self._other_side[tap], frame))
                else:
                    self._other_side[tap].send(frame)
            while held and held[0][0] <= time.monotonic():
                _, tap, frame = held.popleft()
                tap.send(frame)


def _tap(interface: str) -> socket.socket:
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    # With this header, a frame keeps its segmentation and checksum offloads through the relay.
    tap.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)
    tap.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    tap.bind((interface, _ALL_PROTOCOLS))
    return tap
