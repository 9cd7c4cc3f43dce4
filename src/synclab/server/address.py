"""Finding the interface that the job uses."""

import ipaddress
import os
import socket
import struct
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

_LOOPBACK = "127.0.0.1"
_GET_ADDRESS = 0x8915 if sys.platform == "linux" else 0xC0206921


def named_address() -> str | None:
    """The address of the interface that gloo or NCCL was told to use."""
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        name = os.environ.get(variable, "").split(",")[0].removeprefix("=")
        # NCCL also takes prefixes and exclusions, which name no interface.
        if found := _address_of(name):
            return found
    return None


def _address_of(interface: str) -> str | None:
    with suppress(ImportError, OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        # Windows has none.
        import fcntl

        answer = fcntl.ioctl(probe, _GET_ADDRESS, struct.pack("32s", interface.encode()))
        return socket.inet_ntoa(answer[20:24])
    return None


def interface_to_peers(
    node: int, main_address: str, from_all_ranks: Callable[[Any], list[Any]]
) -> str | None:
    """The one that leads to the other nodes, if there are any. All ranks call this."""
    places = from_all_ranks((node, own_address(main_address)))
    peers = [place for other, place in places if other != node]
    if not peers:
        return None
    own = listening_address(peers) if node == places[0][0] else dict(places)[node]
    return next((name for _, name in socket.if_nameindex() if _address_of(name) == own), None)


def address_towards(host: str) -> str:
    """This host's address on the way to ``host``. No packet is sent."""
    with suppress(OSError):
        family, kind, _, _, target = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(target)
            return str(probe.getsockname()[0])
    return _LOOPBACK


def listening_address(peers: Sequence[str]) -> str:
    """Where rank 0 listens, given the addresses of the ranks on other nodes."""
    if not peers:
        return _LOOPBACK
    remote = next((peer for peer in peers if not ipaddress.ip_address(peer).is_loopback), _LOOPBACK)
    return own_address(remote)


def own_address(towards: str) -> str:
    return named_address() or address_towards(towards)


def listen(host: str) -> socket.socket:
    """On a port that the system chooses."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
