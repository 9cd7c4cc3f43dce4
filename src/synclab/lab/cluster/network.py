"""An emulated network: a namespace for each node, joined by links that the kernel shapes."""

from pathlib import Path
from typing import Any

from pyroute2 import IPRoute

from synclab.lab.cluster import namespaces
from synclab.lab.cluster.description import Network

DATA_PORT = "eth0"
CONTROL_PORT = "ctl0"
"""Unshaped, for the laboratory's own messages, so that the data port carries training alone."""

# With the kernel's defaults TCP reaches two thirds of a shaped link; with these, all of it.
_TCP_SETTINGS = {"ipv4/tcp_congestion_control": "reno", "ipv4/tcp_slow_start_after_idle": "0"}
_SEGMENTS_PER_PACKET = 8
_BURST_BYTES, _QUEUE_BYTES = 16 * 1024, 4 * 1024 * 1024


def build(nodes: int, network: Network) -> list[int]:
    """Leave the host's network and make the cluster's. Returns each node's namespace."""
    namespaces.leave_host_network()
    hosts = [_new_host() for _ in range(nodes)]
    hub = _new_host()
    for subnet, (port, rate) in enumerate({CONTROL_PORT: None, DATA_PORT: network.bandwidth}.items()):
        namespaces.enter_network(hub)
        with IPRoute() as netlink:
            netlink.link("add", ifname=f"sw-{port}", kind="bridge")
            switch = _bring_up(netlink, f"sw-{port}", None)
            for node, host in enumerate(hosts):
                netlink.link(
                    "add", ifname=f"{port}-{node}", kind="veth", peer={"ifname": port, "net_ns_fd": host}
                )
                netlink.link("set", index=_bring_up(netlink, f"{port}-{node}", rate), master=switch)
        for node, host in enumerate(hosts):
            namespaces.enter_network(host)
            with IPRoute() as netlink:
                index = _bring_up(netlink, port, rate)
                netlink.addr("add", index=index, address=f"10.77.{subnet}.{node + 1}", prefixlen=24)
    namespaces.enter_network(hub)
    return hosts


def _new_host() -> int:
    host = namespaces.new_network()
    for name, value in _TCP_SETTINGS.items():
        Path("/proc/sys/net", name).write_text(value)
    # IPv6 would chatter on idle ports.
    ipv6_off = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
    if ipv6_off.exists():
        ipv6_off.write_text("1")
    with IPRoute() as netlink:
        _bring_up(netlink, "lo", None)
    return host


def _bring_up(netlink: Any, name: str, bits_per_second: float | None) -> int:
    index: int = netlink.link_lookup(ifname=name)[0]
    if bits_per_second is not None:
        netlink.link("set", index=index, gso_max_segs=_SEGMENTS_PER_PACKET)
        rate = int(bits_per_second / 8)
        # The bucket must hold a millisecond of a fast link, or the timer cannot keep up with it.
        burst = max(_BURST_BYTES, rate // 1000)
        netlink.tc("add", "tbf", index, 0x10000, rate=rate, burst=burst, limit=_QUEUE_BYTES)
    netlink.link("set", index=index, state="up")
    return index
