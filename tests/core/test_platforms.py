"""What GPUs, firewalls and other systems ask of the core, as far as a Linux CPU can show it."""

import socket
import subprocess
import sys

import torch
import torch.distributed as dist

from synclab import routes
from synclab.faults import star
from synclab.routes.base import Place
from tests.support import on_ranks


def summed_as_lightning_starts_on_gpus(context):
    dist.group.WORLD.bound_device_id = torch.device("cuda", 0)
    route, flat = routes.Ring(), torch.ones(3)
    reports = [(rank, None) for rank in range(2)]
    # The default group's own collectives would need the GPU.
    dist.all_gather_object = lambda gathered, _: gathered.__setitem__(slice(None), reports)
    route.connect(Place(torch.device("cpu"), context.worker.node))
    route.sum(flat)
    return flat.tolist(), dist.group.WORLD.bound_device_id.type


def test_a_route_s_groups_do_not_inherit_the_default_group_s_gpu():
    assert on_ranks(2, summed_as_lightning_starts_on_gpus) == [([2, 2, 2], "cuda")] * 2


def keep_alive_of_connections(context):
    def gather(value):
        dist.all_gather_object(values := [None, None], value)
        return values

    (connection,) = star.connect(context.worker.rank, 0, "127.0.0.1", gather).values()
    return bool(connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))


def test_idle_connections_are_kept_alive():
    assert on_ranks(2, keep_alive_of_connections) == [True, True]


def test_it_imports_without_the_names_that_windows_lacks():
    check = """
import os, signal, sys, pytorch_lightning
del os.register_at_fork, signal.SIGURG, signal.SIGKILL
sys.modules["fcntl"] = None
import synclab
synclab.AutoStrategy(), synclab.attach
"""
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
