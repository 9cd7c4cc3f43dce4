"""What GPUs, firewalls and other systems ask of the core, as far as a Linux CPU can show it."""

import os
import signal
import socket
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from pytorch_lightning.trainer.connectors import signal_connector

import synclab
from synclab import routes
from synclab.faults import halt, star
from synclab.lab.cluster.description import Cluster
from synclab.routes.base import Place
from tests.support import Hook, Toy, assert_close, fit, on_ranks, one_process, weights


def summed_as_lightning_starts_on_gpus(context):
    dist.group.WORLD.bound_device_id = torch.device("cuda", 0)
    route = routes.Ring()
    flat = torch.ones(3)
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


@pytest.mark.slow
def test_it_imports_without_the_names_that_windows_lacks():
    check = """
import os, signal, sys, pytorch_lightning
del os.register_at_fork, signal.SIGURG, signal.SIGKILL
sys.modules["fcntl"] = None
import synclab
synclab.AutoStrategy(), synclab.attach
"""
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def trained_without_unix(context):
    for name in ("SIGURG", "SIGKILL", "SIGUSR1", "pthread_sigmask", "pthread_kill", "sigwaitinfo"):
        delattr(signal, name)
    del os.O_TMPFILE, os.sched_getaffinity, os.killpg, socket.MSG_DONTWAIT
    halt._SIGNAL = 0
    # Lightning's own handlers go by the platform.
    signal_connector._SignalConnector.register_signal_handlers = lambda _: None
    trainer = fit(context, synclab.GradientSyncStrategy(route="ring"), module := Toy(), batches=3)
    trainer.save_checkpoint("saved.ckpt")
    return weights(module.net)


def test_it_trains_and_saves_without_the_names_that_windows_lacks():
    assert_close(on_ranks(2, trained_without_unix)[1], one_process(2, 3))
    assert torch.load("saved.ckpt", weights_only=False)["global_step"] == 3


def groups_made(context, route):
    """Their time limits beside the default group's, and how many each checkpoint adds."""
    limits = []
    counts = []
    make = dist.new_group
    dist.new_group = lambda *ranks, **options: limits.append(options["timeout"]) or make(*ranks, **options)

    def save(trainer, _):
        trainer.save_checkpoint(f"{trainer.global_step}.ckpt")
        counts.append(len(limits))

    strategy = synclab.GradientSyncStrategy(route=route, codec="int8", timeout=timedelta(days=9))
    fit(context, strategy, Toy(), batches=3, callbacks=[Hook(on_train_batch_end=save)])
    return limits, counts


@pytest.mark.parametrize(("route", "devices"), [("native", 1), ("ring", [2, 1])])
def test_no_group_gives_up_before_the_timeout_and_checkpoints_make_none(route, devices, emulator):
    for limits, counts in on_ranks(Cluster(nodes=2, devices_per_node=devices), groups_made, route):
        # The monitor ends a wait at the timeout itself, and names the rank.
        assert set(limits) == {timedelta(days=18)}
        assert counts == [counts[0]] * 3
