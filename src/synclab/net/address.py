"""Chooses the IP address, network interface and port on which this host talks to the job's other hosts.

It follows what the user has told gloo or NCCL, and otherwise the kernel's route to the other host.
"""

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
        name: [entry.address for entry in entries if entry.family in (socket.AF_INET, socket.AF_INET6)]
        for name, entries in psutil.net_if_addrs().items()
    }
    return {name: addresses for name, addresses in found.items() if addresses}


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def named_by(variable: str, value: str, known: dict[str, list[str]]) -> list[str]:
    """The interfaces that this ``value`` of one of ``VARIABLES`` selects, as gloo or NCCL reads it."""
    if variable.startswith("GLOO"):
        return value.split(",")
    # NCCL takes prefixes, whole names after "=", and exclusions after "^".
    excluding = value.startswith("^")
    exact = value.removeprefix("^").startswith("=")
    words = tuple(value.lstrip("^=").split(","))

    def matches(name: str) -> bool:
        return name in words if exact else name.startswith(words)

    named = [name for name in known if matches(name) != excluding]
    # NCCL takes loopback last.
    return sorted(named, key=lambda name: is_loopback(known[name][0]))


def own_address(towards: str) -> str:
    """This host's address for talking to the host ``towards``.

    It is the one on the route to that host, unless gloo or NCCL was told to use an interface that lacks it.
    """
    routed = address_towards(towards)
    for variable in filter(os.environ.get, VARIABLES):
        known = interfaces()
        names = named_by(variable, os.environ[variable], known)
        # A link-local address, such as fe80::1%eth0, means nothing on another host.
        named = [address for name in names for address in known.get(name, []) if "%" not in address]
        if named:
            return routed if routed in named else named[0]
    return routed


def address_towards(host: str) -> str:
    """This host's address on the route to ``host``, or loopback if there is none. No packet is sent."""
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
    """The interface to give gloo so that it listens on ``address``, or None to leave gloo alone.

    Given an interface, gloo takes its first address. So it is left alone if ``address`` is a later one to
    which the host's name resolves.
    """
    for name, addresses in interfaces().items():
        if address in addresses:
            only_by_host_name = address != addresses[0] and address == address_of_host_name()
            return None if only_by_host_name else name
    return None


def choose_gloo_interface() -> None:
    """Before a job's process group starts: set ``GLOO_SOCKET_IFNAME`` where gloo would not find the others.

    gloo listens where the host's name resolves to. That is often loopback, and hardly ever a VPN's address.
    """
    first_host = os.environ.get("MASTER_ADDR")
    is_one_host = os.environ.get("WORLD_SIZE", "1") == os.environ.get("LOCAL_WORLD_SIZE", "1")
    if "GLOO_SOCKET_IFNAME" in os.environ or not first_host or is_one_host:
        return
    routed = address_towards(first_host)
    interface = interface_for_gloo(routed)
    if is_loopback(routed) or interface is None:
        return
    by_name = address_of_host_name()
    state = psutil.net_if_stats().get(interface)
    is_tunnel = state is not None and "pointopoint" in state.flags.split(",")
    # Otherwise leave gloo alone: the name may resolve to a faster network, which the user intends.
    if by_name is None or is_loopback(by_name) or is_tunnel:
        os.environ["GLOO_SOCKET_IFNAME"] = interface


def interface_to_peers(
    node: int, main_address: str, from_all_ranks: Callable[[Any], list[Any]]
) -> str | None:
    """The interface that gloo must be given to reach the other nodes, or None if it needs none.

    All ranks call this, with an all-gather as ``from_all_ranks``.
    """
    node_addresses = from_all_ranks((node, own_address(main_address)))
    peers = [address for other, address in node_addresses if other != node]
    if not peers:
        return None
    first_node, _ = node_addresses[0]
    own = listening_address(peers) if node == first_node else dict(node_addresses)[node]
    return interface_for_gloo(own)


def fixed_ports() -> range | None:
    """The ports that ``SYNCLAB_PORTS`` allows, as for a firewall, or None if it is not set."""
    text = os.environ.get("SYNCLAB_PORTS")
    if not text:
        return None
    found = re.fullmatch(r"\s*([0-9]{1,5})(?:-([0-9]{1,5}))?\s*", text)
    first = int(found[1]) if found else 0
    last = int(found[2] or found[1]) if found else 0
    if not 0 < first <= last < 2**16:
        raise ValueError(
            f"SYNCLAB_PORTS={text} is not a port or a range of ports from 1 to 65535. "
            "Write it as SYNCLAB_PORTS=29600-29610."
        )
    return range(first, last + 1)


def listen(host: str, ports: Iterable[int] | None = None) -> socket.socket:
    """A socket that listens at ``host`` on the first free one of ``ports``.

    By default those are ``SYNCLAB_PORTS``, or else any port that the system chooses.
    """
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
