import os

import pytest
import torch.distributed as dist

from synclab.lab.cluster.description import Cluster
from synclab.net import address
from synclab.net.address import interface_to_peers
from tests.support import on_ranks


def gathered(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def found(context):
    del os.environ["GLOO_SOCKET_IFNAME"]
    # The first host's own name often resolves to loopback there.
    main_address = "10.100.0.1" if context.worker.node else "localhost"
    return [interface_to_peers(node, main_address, gathered) for node in (context.worker.node, 0)]


def test_the_interface_to_the_other_nodes_is_found_and_one_node_needs_none(emulator):
    assert on_ranks(Cluster(nodes=2), found) == [["eth0", None]] * 2


@pytest.mark.parametrize(
    ("setting", "routed", "expected"),
    [
        ("GLOO eth0", "10.0.0.2", "10.0.0.2"),
        ("GLOO wg0,eth0", "127.0.0.1", "fd00::1"),
        ("NCCL wg", "10.0.0.1", "fd00::1"),
        ("NCCL ^lo,eth", "10.0.0.1", "fd00::1"),
        ("NCCL =wg", "10.0.0.1", "10.0.0.1"),
    ],
)
def test_a_named_interface_gives_the_routed_address_or_else_its_first(setting, routed, expected, monkeypatch):
    known = {"lo": ["127.0.0.1"], "eth0": ["10.0.0.1", "10.0.0.2"], "wg0": ["fe80::1%wg0", "fd00::1"]}
    monkeypatch.setattr(address, "interfaces", lambda: known)
    monkeypatch.setattr(address, "address_towards", lambda _: routed)
    monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
    monkeypatch.setenv(f"{setting[:4]}_SOCKET_IFNAME", setting[5:])
    assert address.own_address("first") == expected
