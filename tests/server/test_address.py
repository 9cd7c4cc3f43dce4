import os

import torch.distributed as dist

from synclab.lab.cluster.description import Cluster
from synclab.server.address import interface_to_peers, named_address
from tests.support import on_ranks


def gathered(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def found(context):
    first_host = gathered(named_address())[0]
    del os.environ["GLOO_SOCKET_IFNAME"]
    # The first host's own name often resolves to loopback there.
    main_address = first_host if context.worker.node else "localhost"
    return [interface_to_peers(node, main_address, gathered) for node in (context.worker.node, 0)]


def test_the_interface_to_the_other_nodes_is_found_and_one_node_needs_none(emulator):
    assert on_ranks(Cluster(nodes=2), found) == [["eth0", None]] * 2
