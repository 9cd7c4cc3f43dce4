"""Finding the address and the interface that the job uses."""

import errno
import ipaddress
import os
import re
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import psutil

_LOOPBACK = "127.0.0.1"
VARIABLES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


def interfaces() -> dict[str, list[str]]:
    """The addresses of each interface that has any. Given an interface, gloo takes the first."""
    found = {
        name: [each.address for each in entries if each.family in (socket.AF_INET, socket.AF_INET6)]
        for name, entries in psutil.net_if_addrs().items()
    }
    return {name: addresses for name, addresses in found.items() if addresses}


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def named_by(variable: str, value: str, known: dict[str, list[str]]) -> list[str]:
    """The interfaces that one of ``VARIABLES`` names, as its library reads it."""
    if variable.startswith("GLOO"):
        return value.split(",")
    # NCCL takes prefixes, whole names after "=", and exclusions after "^".
    excluding = value.startswith("^")
    exact = value.removeprefix("^").startswith("=")
    words = tuple(value.lstrip("^=").split(","))
    named = [name for name in known if (name in words if exact else name.startswith(words)) != excluding]
    # It takes loopback last.
    return sorted(named, key=lambda name: is_loopback(known[name][0]))


def own_address(towards: str) -> str:
    """The one on the way to a host, unless gloo or NCCL was told to use an interface that lacks it."""
    routed = address_towards(towards)
    for variable in filter(os.environ.get, VARIABLES):
        known = interfaces()
        names = named_by(variable, os.environ[variable], known)
        # A link-local address, which ends in its interface, means nothing on another host.
        if named := [each for name in names for each in known.get(name, []) if "%" not in each]:
            return routed if routed in named else named[0]
    return routed


def address_towards(host: str) -> str:
    """This host's address on the way to ``host``. No packet is sent."""
    with suppress(OSError):
        for family, kind, _, _, target in socket.getaddrinfo(host.strip("[]"), 9, type=socket.SOCK_DGRAM):
            with suppress(OSError), socket.socket(family, kind) as probe:
                probe.connect(target)
                return str(probe.getsockname()[0])
    return _LOOPBACK


def listening_address(peers: Sequence[str]) -> str:
    """Where rank 0 listens, given the addresses of the ranks on other nodes."""
    if not peers:
        return _LOOPBACK
    return own_address(next((peer for peer in peers if not is_loopback(peer)), _LOOPBACK))


def address_of_host_name() -> str | None:
    """Where gloo listens if it is given no interface: the name's first address that is this host's."""
    with suppress(OSError):
        for family, kind, _, _, place in socket.getaddrinfo(socket.gethostname(), 0, type=socket.SOCK_STREAM):
            with suppress(OSError), socket.socket(family, kind) as probe:
                probe.bind(place)
                return str(place[0])
    return None


def interface_for_gloo(address: str) -> str | None:
    """The one that has ``address``. None if only the host's name would make gloo listen there."""
    for name, addresses in interfaces().items():
        if address in addresses:
            return name if address == addresses[0] or address != address_of_host_name() else None
    return None


def lead_gloo_to_first_host() -> None:
    """Before a job's process group starts: set ``GLOO_SOCKET_IFNAME`` where gloo would not find the others.

    gloo listens where the host's name resolves to. That is often loopback, and hardly ever a VPN's address.
    """
    first_host = os.environ.get("MASTER_ADDR")
    ranks = os.environ.get("WORLD_SIZE", "1")
    if (
        "GLOO_SOCKET_IFNAME" in os.environ
        or not first_host
        or ranks == os.environ.get("LOCAL_WORLD_SIZE", "1")
    ):
        return
    routed = address_towards(first_host)
    interface = interface_for_gloo(routed)
    if is_loopback(routed) or interface is None:
        return
    by_name = address_of_host_name()
    state = psutil.net_if_stats().get(interface)
    is_tunnel = state is not None and "pointopoint" in state.flags.split(",")
    # Any other address of the name may be a faster network, which the user has meant.
    if by_name is None or is_loopback(by_name) or is_tunnel:
        os.environ["GLOO_SOCKET_IFNAME"] = interface


def interface_to_peers(
    node: int, main_address: str, from_all_ranks: Callable[[Any], list[Any]]
) -> str | None:
    """The one that gloo must be given to reach the other nodes, if any. All ranks call this."""
    places = from_all_ranks((node, own_address(main_address)))
    peers = [place for other, place in places if other != node]
    if not peers:
        return None
    return interface_for_gloo(listening_address(peers) if node == places[0][0] else dict(places)[node])


def fixed_ports() -> range | None:
    """Those that the user has opened in a firewall."""
    if not (text := os.environ.get("SYNCLAB_PORTS")):
        return None
    found = re.fullmatch(r"\s*([0-9]{1,5})(?:-([0-9]{1,5}))?\s*", text)
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 0 < first <= last < 2**16:
        raise ValueError(
            f"SYNCLAB_PORTS={text} is not a port or a range of ports from 1 to 65535. "
            "Write it as SYNCLAB_PORTS=29600-29610."
        )
    return range(first, last + 1)


def listen(host: str, ports: Iterable[int] | None = None) -> socket.socket:
    """On the first free one of ``ports``: by default the user's, or else one that the system chooses."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    failure = ""
    fixed = None if ports else fixed_ports()
    for port in ports or fixed or [0]:
        try:
            return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
        except OSError as error:
            failure = os.strerror(error.errno or 0)
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                fix = "Set GLOO_SOCKET_IFNAME to an interface with an address that is not link-local."
                raise OSError(f"Nothing can listen at {host} ({failure}). {fix}") from None
    if fixed:
        among = f"SYNCLAB_PORTS={os.environ['SYNCLAB_PORTS']}"
        raise OSError(f"No port of {among} is free at {host} ({failure}). Widen the range.")
    raise OSError(f"No port is free at {host} ({failure}). Widen net.ipv4.ip_local_port_range.")
