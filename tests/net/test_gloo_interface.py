"""A script finds the other hosts without GLOO_SOCKET_IFNAME."""

import os
import socket

import pytest
import torch
import torch.distributed as dist

import synclab
from synclab.lab.cluster.description import Cluster
from synclab.net.address import choose_gloo_interface
from tests.lab.hosts import needs_ip, rewire
from tests.support import on_ranks

pytestmark = [
    needs_ip,
    pytest.mark.skipif(not os.access("/dev/net/tun", os.W_OK), reason="needs a tun device"),
]


def attaches_through_a_tunnel(context):
    """The host's name resolves to its address in its own building, as is usual beside a VPN."""
    node = context.worker.node
    first = rewire(context, "vpn")
    socket.sethostname(f"10.100.0.{node + 1}")
    dist.destroy_process_group()
    os.environ.update(MASTER_ADDR=first, MASTER_PORT="29500", RANK=str(node), WORLD_SIZE="2")
    model = torch.nn.Linear(1, 1, bias=False)
    sync = synclab.attach(model, torch.optim.SGD(model.parameters(), 1.0), synclab.algorithms.GradientSync())
    sync.model(torch.tensor([[1.0 + node]])).backward()
    sync.finish()
    object.__setattr__(context, "control_group", dist.group.WORLD)
    return os.environ["GLOO_SOCKET_IFNAME"], model.weight.grad.item()


def test_attach_takes_the_tunnel_that_leads_to_the_first_host(emulator):
    assert on_ranks(Cluster(nodes=2), attaches_through_a_tunnel) == [("tun0", 1.5)] * 2


def choices(context):
    rewire(context, "vpn")
    own = f"10.100.0.{context.worker.node + 1}"
    found = []
    for name, variables in [
        ("localhost", {}),
        # The name leads to another network of the cluster's.
        (own.replace("100", "101"), {}),
        # A job on one host keeps to loopback.
        ("localhost", {"LOCAL_WORLD_SIZE": "2"}),
        ("localhost", {"GLOO_SOCKET_IFNAME": "ctl0"}),
    ]:
        socket.sethostname(name)
        os.environ.update(
            {"MASTER_ADDR": "10.100.0.1", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1"} | variables
        )
        choose_gloo_interface()
        found.append(os.environ.pop("GLOO_SOCKET_IFNAME", None))
    return found


def test_only_a_choice_that_cannot_work_is_changed(emulator):
    assert on_ranks(Cluster(nodes=2), choices) == [["eth0", None, None, "ctl0"]] * 2
