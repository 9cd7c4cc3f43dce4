"""Training between emulated hosts that are joined in other ways than by one open IPv4 network."""

import os
import socket
from datetime import timedelta
from pathlib import Path

import psutil
import pytest
import torch.distributed as dist

import synclab
from synclab._upstream import shadowed
from synclab.faults import star
from synclab.groups.fixed import FixedGroup
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.environment import RankEnvironment
from tests.lab.hosts import firewall, needs_ip, rewire
from tests.server.test_address import gathered
from tests.support import Hook, Toy, assert_close, assert_same_bits, fit, on_ranks, one_process, weights

PAIR = Cluster(nodes=2)
SHORT = timedelta(seconds=20)


def train_with_heartbeats(context, strategy):
    def heard(trainer, _):
        assert trainer.strategy._group.monitor is not None

    fit(context, strategy, module := Toy(), batches=3, callbacks=[Hook(on_train_start=heard)])
    return weights(module.net)


def as_beside_nccl(context, kind, variables):
    """The default group moves to the laboratory's own network, so that all else must find its way."""
    dist.destroy_process_group()
    os.environ["GLOO_SOCKET_IFNAME"] = "ctl0"
    dist.init_process_group("gloo", f"file://{Path.cwd()}/store", rank=context.worker.rank, world_size=2)
    object.__setattr__(context, "control_group", dist.group.WORLD)
    first = rewire(context, kind)
    os.environ.update(variables)
    # There, the first host's own name often resolves to loopback.
    RankEnvironment.main_address = first if context.worker.node else "localhost"

    make = FixedGroup.__init__

    def made_under_nccl(*arguments):
        with shadowed(dist, get_backend=lambda *_: "nccl", get_backend_config=lambda *_: "cuda:nccl"):
            make(*arguments)

    FixedGroup.__init__ = made_under_nccl
    ring = train_with_heartbeats(context, synclab.GradientSyncStrategy(route="ring", timeout=SHORT))
    fused = train_with_heartbeats(context, synclab.MeanFusionStrategy(timeout=SHORT))
    return ring, fused, os.environ.get("GLOO_SOCKET_IFNAME")


@needs_ip
@pytest.mark.parametrize(
    ("kind", "variables", "interface"),
    [
        ("ipv6", {}, "eth0"),
        ("named ipv6 beside ipv4", {"NCCL_SOCKET_IFNAME": "eth0"}, None),
        ("labelled second address", {}, "eth0:1"),
        ("named second address", {"NCCL_SOCKET_IFNAME": "eth0"}, None),
        ("vpn", {}, "tun0"),
    ],
    ids=["ipv6", "dual", "labelled", "second", "vpn"],
)
@pytest.mark.slow(keep="ipv6|dual|labelled")
def test_heartbeats_routes_and_the_interaction_node_find_the_other_host(kind, variables, interface, emulator):
    if kind == "vpn" and not os.access("/dev/net/tun", os.W_OK):
        pytest.skip("needs /dev/net/tun")
    if "ipv6" in kind and not Path("/proc/sys/net/ipv6").exists():
        pytest.skip("needs IPv6")
    rings, fused, interfaces = zip(*on_ranks(PAIR, as_beside_nccl, kind, variables), strict=True)
    assert_close(rings[1], one_process(2, 3))
    assert_same_bits(fused)
    assert interfaces == (interface, interface)


def behind_a_firewall(context):
    """As the manual says. Outgoing connections start from the system's range, and are answered there."""
    dist.destroy_process_group()
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("50000 51000")
    firewall(49990, 51000)
    os.environ["SYNCLAB_PORTS"] = "49991"
    RankEnvironment.main_address = "10.100.0.1"
    place = {"rank": context.worker.rank, "world_size": 2, "timeout": SHORT}
    dist.init_process_group("gloo", "tcp://10.100.0.1:49990", **place)
    object.__setattr__(context, "control_group", dist.group.WORLD)
    seen = []

    def look(*_):
        seen.extend(each.raddr.port for each in psutil.Process().net_connections() if each.raddr)

    module = Toy()
    module.on_train_start = look
    fit(context, synclab.GradientSyncStrategy(route="ring", timeout=SHORT), module, batches=3)
    train_with_heartbeats(context, synclab.MeanFusionStrategy(timeout=SHORT))
    return weights(module.net), seen


@needs_ip
def test_the_manuals_ports_pass_a_firewall(emulator):
    _, (trained, ports) = on_ranks(PAIR, behind_a_firewall)
    assert_close(trained, one_process(2, 3))
    assert 49991 in ports


def with_ports(context, taken):
    def connect(ports):
        os.environ["SYNCLAB_PORTS"] = ports if context.worker.rank == 0 else ""
        return star.connect(context.worker.rank, 0, "127.0.0.1", gathered)

    for malformed in ("29610-29600", "0", "70000", "1,2", "all", "5-"):
        with pytest.raises(ValueError, match=f"SYNCLAB_PORTS={malformed} .*=29600-29610"):
            connect(malformed)
    with pytest.raises(ConnectionError, match=rf"No port of SYNCLAB_PORTS={taken} .* in use\). Widen"):
        connect(str(taken))
    (connection,) = connect(f"{taken}-{taken + 50}").values()
    return connection.getpeername()[1]


def test_a_taken_port_is_passed_over_and_all_ranks_hear_of_a_range_that_is_malformed_or_full():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert port < on_ranks(2, with_ports, port)[1] <= port + 50


def connections_to_the_other_host(context):
    def kept():
        for each in psutil.Process().net_connections():
            if each.raddr:
                with socket.fromfd(each.fd, each.family, each.type) as twin:
                    yield twin.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    before = list(kept())
    peers = star.connect(context.worker.rank, context.worker.node, "10.100.0.1", gathered)
    after = list(kept())
    dist.barrier()
    return before, after, len(peers)


def test_gloos_idle_connections_are_kept_alive_too(emulator):
    for before, after, ours in on_ranks(PAIR, connections_to_the_other_host):
        assert before and not any(before), "gloo now asks for it itself"
        assert all(after) and len(after) == len(before) + ours
