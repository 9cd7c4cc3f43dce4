"""Builds an emulated cluster's network: a namespace for each node, joined by rate-limited links.

A cable is a veth pair, a switch is a Linux bridge, and a token bucket filter (tbf) limits each direction of a
link. All switches are in one further namespace. A cable with latency or loss passes through the ``Relay``.
The host's own network is never changed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pyroute2 import IPRoute

from synclab._bcube import bcube_radix
from synclab.lab.cluster import counters, namespaces
from synclab.lab.cluster.description import LEAST_BURST_BYTES, Network
from synclab.lab.cluster.relay import Impairment, Relay
from synclab.lab.cluster.sites import Link, combined_loss

DATA_PORT = "eth0"
CONTROL_PORT = "ctl0"
"""A port without a rate limit for the laboratory's own messages, so that data ports carry only training."""
SWITCH_ADDRESS = "10.100.0.254"

_SYSCTLS = {
    # With the kernel's defaults TCP reaches two thirds of a shaped link; with these, all of it.
    "ipv4/tcp_congestion_control": "reno",
    "ipv4/tcp_slow_start_after_idle": "0",
    # In a BCube, nodes forward for each other, and an answer may come back by another port.
    "ipv4/ip_forward": "1",
    "ipv4/conf/all/rp_filter": "0",
    "ipv4/conf/default/rp_filter": "0",
}
# Packets well below the burst leave room for a late timer, without which a link loses capacity.
_SEGMENTS_PER_PACKET = 4
_BURST_BYTES = 16 * 1024
_QUEUE_BYTES = 4 * 1024 * 1024
# A burst passes at once. On a slow link a full one would be a whole compressed gradient, sent for free.
_LONGEST_BURST_SECONDS = 0.007


@dataclass(frozen=True)
class _Shaper:
    """An interface that sends at a limited rate."""

    namespace: int
    interface: str
    bits_per_second: float


def build(nodes: int, network: Network, seed: int = 0) -> tuple[list[int], Relay, Callable[[float], None]]:
    """Leave the host's network and make the cluster's. The caller ends up in the switches' namespace.

    Returns the nodes' namespaces, the relay, and a function that sets the network's bandwidth, with the
    sites' rates in proportion. ``seed`` decides which packets are lost.
    """
    namespaces.leave_host_network()
    hosts = [new_host() for _ in range(nodes)]
    hub = new_host()
    relay = Relay(seed)
    wiring = {f"eth{port}": network.switches(nodes, port) for port in range(network.ports)}
    wiring[CONTROL_PORT] = [list(range(nodes))]
    shapers: list[_Shaper] = []

    with IPRoute() as netlink:
        for name, switches in wiring.items():
            for number in range(len(switches)):
                _add_switch(netlink, f"{name}-sw{number}")
        for number, site in enumerate(network.sites):
            if len(site.nodes) > 1:
                shapers += _add_site(netlink, hub, number, network.uplink(site), relay)
        for node, host in enumerate(hosts):
            cable = f"{CONTROL_PORT}-{node}"
            _lay_cable(netlink, cable, CONTROL_PORT, host)
            _attach(netlink, cable, f"{CONTROL_PORT}-sw0")
            for port in range(network.ports):
                link = network.own_link(node)
                cable = f"eth{port}-{node}"
                # The network's own latency and loss count once on each path, so only on the way in.
                inwards = Impairment(network.latency + link.latency, combined_loss(network.loss, link.loss))
                outwards = Impairment(link.latency, link.loss)
                _lay_cable(netlink, cable, f"eth{port}", host, (relay, inwards, outwards))
                _attach(netlink, cable, _switch_of(node, nodes, network, port))
                shapers += [_Shaper(host, f"eth{port}", link.up), _Shaper(hub, cable, link.down)]

    for node, host in enumerate(hosts):
        namespaces.enter_network(host)
        with IPRoute() as netlink:
            for index, (name, switches) in enumerate(wiring.items()):
                interface = _bring_up(netlink, name)
                netlink.addr("add", index=interface, address=_address(index, switches, node), prefixlen=24)
            if network.topology == "bcube":
                _route_through_neighbours(netlink, node, nodes, network)
    _set_rates("add", shapers, network, network.bandwidth)
    namespaces.enter_network(hub)
    return hosts, relay, partial(_set_rates, "change", shapers, network)


def _set_rates(command: str, shapers: list[_Shaper], network: Network, bandwidth: float) -> None:
    """Shape all links as if the network had that bandwidth. It leaves the thread in another namespace."""
    for namespace in dict.fromkeys(shaper.namespace for shaper in shapers):
        namespaces.enter_network(namespace)
        with IPRoute() as netlink:
            for shaper in shapers:
                if shaper.namespace == namespace:
                    rate = bandwidth * (shaper.bits_per_second / network.bandwidth)
                    _shape(netlink, command, shaper.interface, rate, network)


def node_address(node: int, nodes: int, network: Network) -> str:
    """The IP address at which the other nodes reach ``node`` over the shaped links."""
    return _address(0, network.switches(nodes, 0), node)


def plug(node: int, nodes: int, network: Network, *, connected: bool) -> None:
    """Connect or disconnect a node's cables. Call it from the switches' namespace.

    The node's ports stay up, so its packets vanish without an error.
    """
    with IPRoute() as netlink:
        for port in range(network.ports):
            _attach(
                netlink, f"eth{port}-{node}", _switch_of(node, nodes, network, port) if connected else None
            )


def uplink_bytes(network: Network, switches: int) -> dict[str, dict[str, int]]:
    """By each site's label, the bytes that went ``up`` from it and ``down`` to it, headers included.

    The kernel counts them where the uplink meets the main switch, in the namespace ``switches``.
    """
    with namespaces.inside_network(switches):
        traffic = counters.interface_traffic()
    counts = {}
    for number, site in enumerate(network.sites):
        cable = f"up{number}" if len(site.nodes) > 1 else f"{DATA_PORT}-{site.nodes[0]}"
        down, up = traffic[cable]
        counts[site.label] = {"up": up, "down": down}
    return counts


def give_switch_its_address() -> None:
    """Give the main switch ``SWITCH_ADDRESS``, so that it can host a coordinator that no fault strikes.

    Call it from the switches' namespace.
    """
    with IPRoute() as netlink:
        (switch,) = netlink.link_lookup(ifname=f"{DATA_PORT}-sw0")
        # A bridge would borrow the hardware address of a cable, and change it when that is pulled.
        netlink.link("set", index=switch, address="02:00:00:00:00:fe")
        netlink.addr("add", index=switch, address=SWITCH_ADDRESS, prefixlen=24)


def _address(port: int, switches: list[list[int]], node: int) -> str:
    """The IP address of a node's port: 10.(100 + port).(switch).(node + 1)."""
    switch = next(number for number, members in enumerate(switches) if node in members)
    return f"10.{100 + port}.{switch}.{node + 1}"


def _switch_of(node: int, nodes: int, network: Network, port: int) -> str:
    """The name of the switch that a node's port is plugged into."""
    site = network.site_of(node)
    if site is not None and len(site.nodes) > 1:
        return f"site{network.sites.index(site)}"
    number = next(at for at, members in enumerate(network.switches(nodes, port)) if node in members)
    return f"eth{port}-sw{number}"


def _add_switch(netlink: IPRoute, name: str) -> None:
    # A bridge that snoops announces itself at random moments, which would shift the relay's seeded draws.
    netlink.link("add", ifname=name, kind="bridge", br_mcast_snooping=0)
    _bring_up(netlink, name)


def _add_site(netlink: IPRoute, hub: int, number: int, uplink: Link, relay: Relay) -> list[_Shaper]:
    """Give a site a switch, and join that to the main one."""
    switch = f"site{number}"
    cable = f"up{number}"
    port = f"{switch}-port"
    _add_switch(netlink, switch)
    each_way = Impairment(uplink.latency, uplink.loss)
    _lay_cable(netlink, cable, port, hub, (relay, each_way, each_way))
    _attach(netlink, port, switch)
    _attach(netlink, cable, f"{DATA_PORT}-sw0")
    return [_Shaper(hub, port, uplink.up), _Shaper(hub, cable, uplink.down)]


def _lay_cable(
    netlink: IPRoute,
    name: str,
    port: str,
    host: int,
    relayed: tuple[Relay, Impairment, Impairment] | None = None,
) -> None:
    """Make a cable from ``port``, in the namespace ``host``, to an interface ``name`` in this one.

    ``relayed`` holds the relay, and the impairments of the frames from the port and to the port.
    """
    far_end = {"ifname": port, "net_ns_fd": host}
    if relayed is None or relayed[1] == relayed[2] == Impairment():
        netlink.link("add", ifname=name, kind="veth", peer=far_end)
        return
    relay, from_port, to_port = relayed
    port_side = f"{name}-far"
    switch_side = f"{name}-near"
    netlink.link("add", ifname=port_side, kind="veth", peer=far_end)
    netlink.link("add", ifname=switch_side, kind="veth", peer=name)
    _bring_up(netlink, port_side)
    _bring_up(netlink, switch_side)
    relay.carry(port_side, switch_side, from_port)
    relay.carry(switch_side, port_side, to_port)


def _attach(netlink: IPRoute, cable: str, switch: str | None) -> None:
    """Plug a cable into a switch, or with None pull it out."""
    master = 0 if switch is None else netlink.link_lookup(ifname=switch)[0]
    netlink.link("set", index=_bring_up(netlink, cable), master=master)


def _route_through_neighbours(netlink: IPRoute, node: int, nodes: int, network: Network) -> None:
    """Add a BCube node's IP routes to every other node's first port.

    Node numbers are read as digits. Each hop goes to the neighbour that corrects the highest differing one.
    """
    radix = bcube_radix(nodes, network.ports)
    wiring = [network.switches(nodes, port) for port in range(network.ports)]
    for number, members in enumerate(wiring[0]):
        steps = [
            members[0] // radix**level % radix - node // radix**level % radix
            for level in range(network.ports)
        ]
        level = max((level for level, step in enumerate(steps) if step), default=0)
        if level > 0:
            gateway = _address(level, wiring[level], node + steps[level] * radix**level)
            netlink.route(
                "add", dst=f"10.100.{number}.0/24", gateway=gateway, prefsrc=_address(0, wiring[0], node)
            )


def new_host() -> int:
    """Enter a new namespace with the emulator's TCP settings, and return it."""
    host = namespaces.new_network()
    for name, value in _SYSCTLS.items():
        Path("/proc/sys/net", name).write_text(value)
    # IPv6 would chatter on idle ports.
    ipv6_off = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
    if ipv6_off.exists():
        ipv6_off.write_text("1")
    with IPRoute() as netlink:
        _bring_up(netlink, "lo")
    return host


def _bring_up(netlink: IPRoute, name: str) -> int:
    """Bring an interface up, and return its index."""
    index: int = netlink.link_lookup(ifname=name)[0]
    netlink.link("set", index=index, state="up")
    return index


def _shape(netlink: IPRoute, command: str, name: str, bits_per_second: float, network: Network) -> None:
    """Limit the rate at which the interface ``name`` sends. ``command`` is tc's "add" or "change"."""
    (index,) = netlink.link_lookup(ifname=name)
    rate = max(1, int(bits_per_second / 8))
    burst = network.burst
    if burst is None:
        burst = min(_BURST_BYTES, max(LEAST_BURST_BYTES, int(rate * _LONGEST_BURST_SECONDS)))
    segments = _SEGMENTS_PER_PACKET * min(burst, _BURST_BYTES) // _BURST_BYTES
    if network.has_loss:
        # The relay drops whole frames, so each must be one packet.
        segments = 1
    netlink.link("set", index=index, gso_max_segs=max(1, segments))
    # The bucket must hold a millisecond of a fast link, or the timer cannot keep up with it.
    burst = max(burst, rate // 1000)
    netlink.tc(command, "tbf", index, 0x10000, rate=rate, burst=burst, limit=_QUEUE_BYTES)
