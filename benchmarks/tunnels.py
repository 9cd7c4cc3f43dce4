"""Hosts behind NAT, joined by real WireGuard, for benchmarks/wireguard.py.

The emulator's nodes are the routers, and its links are the internet. All of it lies in namespaces that are
made here. It needs root, and the Debian packages wireguard-go, wireguard-tools, nftables and conntrack.
"""

import ctypes
import os
import subprocess
import time
from pathlib import Path

from synclab.lab.cluster import namespaces, network, scripts
from synclab.lab.cluster.nodes import Nodes

PROGRAMS = ("wireguard-go", "wg", "nft", "conntrack", "ip")
PORT = 51820
MTU = 1420
KEEPALIVE_SECONDS = 5
# Every home has the same private network, so no host can reach another by its own address.
ROUTER = "192.168.1.1"
HOST = "192.168.1.2"
INTERNET = "10.100.0.0/24"
TUNNEL_NETWORK = "10.9.0.0/24"
NEW_PUBLIC_ADDRESS = "10.100.0.200"
_NEW_MOUNTS = 0x20000
_START_SECONDS = 20


def tunnel_address(node: int) -> str:
    return f"10.9.0.{node + 1}"


def run(*command: str, text: str | None = None) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


class Tunnels:
    """A host behind each node. All routers but the last forward WireGuard's port; the last is a home's."""

    def __init__(self, nodes: Nodes, congestion: str) -> None:
        self._nodes = nodes
        self._count = nodes.cluster.nodes
        self._home = self._count - 1
        self._keys = [run("wg", "genkey") for _ in range(self._count)]
        self._daemons: list[subprocess.Popen] = []
        _keep_run_folder_private()
        with namespaces.inside_network(nodes.switches):
            # Unlike the emulator's hosts, these keep the kernel's own TCP settings.
            self.hosts = [namespaces.new_network() for _ in range(self._count)]
        for node in range(self._count):
            self._set_up_router(node)
            with namespaces.inside_network(self.hosts[node]):
                self._set_up_host(node, congestion)

    def change_public_address(self, outage: float) -> None:
        """The home's provider takes its address away, and gives it another after ``outage`` seconds."""
        with self._nodes.inside(self._home):
            run("ip", "address", "flush", "dev", network.DATA_PORT)
            run("conntrack", "--flush")
            time.sleep(outage)
            run("ip", "address", "add", f"{NEW_PUBLIC_ADDRESS}/24", "dev", network.DATA_PORT)

    def await_handshakes(self, node: int) -> None:
        """A user's tunnels are up before the job starts."""
        while "0" in run("wg", "show", f"wg{node}", "latest-handshakes").split():
            time.sleep(0.05)

    def endpoints_of_the_home(self) -> set[str]:
        """Where the other hosts now believe it to be."""
        key = run("wg", "pubkey", text=self._keys[self._home])
        tables = [run("wg", "show", f"wg{node}", "endpoints") for node in range(self._home)]
        lines = [line for table in tables for line in table.splitlines() if line.startswith(key)]
        return {line.split()[1].partition(":")[0] for line in lines}

    def close(self) -> None:
        for daemon in self._daemons:
            daemon.kill()
            daemon.wait()

    def _public_address(self, node: int) -> str:
        return network.node_address(node, self._count, self._nodes.cluster.network)

    def _set_up_router(self, node: int) -> None:
        forwarding = f"iifname eth0 udp dport {PORT} dnat to {HOST};" if node != self._home else ""
        rules = f"""table ip router {{
            chain outwards {{ type nat hook postrouting priority srcnat; oifname eth0 masquerade; }}
            chain inwards {{ type nat hook prerouting priority dstnat; {forwarding} }}
            chain firewall {{ type filter hook input priority filter; iifname eth0 drop; }}
        }}"""
        host = f"/proc/{os.getpid()}/fd/{self.hosts[node]}"
        with self._nodes.inside(node):
            run("ip", "link", "add", "lan", "type", "veth", "peer", "name", "eth0", "netns", host)
            run("ip", "address", "add", f"{ROUTER}/24", "dev", "lan")
            run("ip", "link", "set", "lan", "up")
            run("nft", "--file", "-", text=rules)

    def _set_up_host(self, node: int, congestion: str) -> None:
        run("ip", "link", "set", "lo", "up")
        run("ip", "address", "add", f"{HOST}/24", "dev", "eth0")
        run("ip", "link", "set", "eth0", "up")
        run("ip", "route", "add", INTERNET, "via", ROUTER)
        interface = f"wg{node}"
        quiet = os.environ | {"LOG_LEVEL": "error", "WG_PROCESS_FOREGROUND": "1"}
        self._daemons.append(scripts.spawn(["wireguard-go", interface], quiet))
        deadline = time.monotonic() + _START_SECONDS
        while not Path(f"/run/wireguard/{interface}.sock").exists():
            if self._daemons[-1].poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("wireguard-go did not start. It needs /dev/net/tun.")
            time.sleep(0.01)
        run("wg", "setconf", interface, "/dev/stdin", text=self._configuration(node))
        run("ip", "address", "add", f"{tunnel_address(node)}/32", "dev", interface)
        run("ip", "link", "set", interface, "mtu", str(MTU), "up")
        # A namespace may not make every congestion control its default, but a route may name any.
        run("ip", "route", "add", TUNNEL_NETWORK, "dev", interface, "congctl", congestion)

    def _configuration(self, node: int) -> str:
        lines = ["[Interface]", f"PrivateKey = {self._keys[node]}", f"ListenPort = {PORT}"]
        for peer in range(self._count):
            if peer == node:
                continue
            lines += ["[Peer]", f"PublicKey = {run('wg', 'pubkey', text=self._keys[peer])}"]
            lines.append(f"AllowedIPs = {tunnel_address(peer)}/32")
            # Only one end of each pair calls. Handshakes that cross both fail, and may do so time after time.
            if peer < node:
                lines.append(f"Endpoint = {self._public_address(peer)}:{PORT}")
                lines.append(f"PersistentKeepalive = {KEEPALIVE_SECONDS}")
        return "\n".join(lines) + "\n"


def _keep_run_folder_private() -> None:
    """wireguard-go keeps its control sockets in /run, where the machine's own tunnels have theirs."""
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_MOUNTS) != 0:
        raise OSError(ctypes.get_errno(), "A private /run needs root.")
    run("mount", "--make-rprivate", "/")
    run("mount", "--no-mtab", "-t", "tmpfs", "tmpfs", "/run")
