"""Ranks that outlive a test, since importing and making a CUDA context take longer than any test."""

import logging
import multiprocessing
import os
import pickle
import tempfile
import traceback
import warnings
from multiprocessing.connection import wait

import pytest
import torch
import torch.distributed as dist

from synclab import routes

HANG_SECONDS = 120
LOOPBACK = "lo"
ROUTES = [*routes.Route.by_name, "striped", "bml"]


def make_route(name, nodes):
    if name == "bml":
        return routes.BML(interfaces=bcube_ports(nodes))
    return routes.Striped(interfaces=[LOOPBACK] * 2) if name == "striped" else routes.resolve(name)


def bcube_ports(nodes):
    return [LOOPBACK] * (2 if nodes == 4 else 1)


class Ranks:
    def __init__(self, backend, devices):
        self.backend, self.devices, self.count = backend, devices, len(devices)
        self._processes, self._pipes = [], []

    def run(self, function, *arguments):
        """``function(device, *arguments)`` of each rank. After a failure, the next call gets new ranks."""
        if not self._processes:
            self._start()
        try:
            for pipe in self._pipes:
                pipe.send((function, arguments))
            return self._results()
        except BaseException:
            self.stop()
            raise

    def stop(self):
        for process in self._processes:
            process.kill()
            process.join()
        if self._processes:
            self._folder.cleanup()
        self._processes, self._pipes = [], []

    def _start(self):
        # A process that has used CUDA cannot be forked.
        context, self._folder = multiprocessing.get_context("spawn"), tempfile.TemporaryDirectory()
        for rank in range(self.count):
            ours, theirs = context.Pipe()
            arguments = theirs, rank, self.backend, self.devices, self._folder.name
            self._processes.append(context.Process(target=_serve, args=arguments, daemon=True))
            self._processes[-1].start()
            self._pipes.append(ours)
            theirs.close()

    def _results(self):
        results = {}
        while waiting := [pipe for pipe in self._pipes if pipe not in results]:
            if not (ready := wait(waiting, HANG_SECONDS)):
                pytest.fail(f"Ranks {list(map(self._pipes.index, waiting))} did not answer.")
            failure, results[ready[0]] = pickle.loads(ready[0].recv_bytes())
            if failure:
                pytest.fail(f"On rank {self._pipes.index(ready[0])}:\n{failure}", pytrace=False)
        return [results[pipe] for pipe in self._pipes]


def _serve(pipe, rank, backend, devices, folder):
    # To Lightning each rank is a node with one device, which lets several name the same GPU.
    os.environ.update(LOCAL_RANK="0", GROUP_RANK=str(rank), NODE_RANK=str(rank))
    os.environ.update(GLOO_SOCKET_IFNAME=LOOPBACK, NCCL_SOCKET_IFNAME=LOOPBACK)
    os.chdir(folder)
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", ".*(does not have many workers|LeafSpec|available but not used)")
    torch.set_num_threads(1)
    if devices[rank].type == "cuda":
        torch.cuda.set_device(devices[rank])
    dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=len(devices))
    while True:
        function, arguments = pipe.recv()
        try:
            outcome = None, function(devices[rank], *arguments)
        except Exception:
            outcome = traceback.format_exc(), None
        pipe.send_bytes(pickle.dumps(outcome))
