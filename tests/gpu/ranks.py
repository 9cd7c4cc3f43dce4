"""Ranks that outlive a test, since importing and making a CUDA context take longer than any test."""

import faulthandler
import logging
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
import warnings
from contextlib import nullcontext
from importlib.util import find_spec
from multiprocessing.connection import wait
from pathlib import Path

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy

from synclab import routes
from synclab._processes import exit_with_parent
from synclab.lab import isolation
from tests.gpu import strict
from tests.ports import free_port

HANG_SECONDS = int(os.environ.get("HANG_SECONDS", 120))
LOOPBACK = "lo"
# A GPU machine often lacks the laboratory's packages.
PRELOAD = isolation.PRELOAD if find_spec("mlflow") else [__name__, "tests.gpu.training"]
ROOT = Path(__file__).parents[2]
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(ROOT)])}
ROUTES = [*routes.Route.by_name, "striped", "bml"]


def make_route(name, nodes):
    if name == "bml":
        return routes.BML(interfaces=bcube_ports(nodes))
    return routes.Striped(interfaces=[LOOPBACK] * 2) if name == "striped" else routes.resolve(name)


def bcube_ports(nodes):
    return [LOOPBACK] * (2 if nodes == 4 else 1)


def gpus(count):
    """One for each rank if there are enough. Otherwise they take turns."""
    return [torch.device("cuda", rank % torch.cuda.device_count()) for rank in range(count)]


def variables_of(rank, devices, port):
    """To Lightning each rank is a node with one device, which lets several name the same GPU."""
    place = {"LOCAL_RANK": 0, "NODE_RANK": rank, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    place |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), LOOPBACK)
    if len(set(devices)) < len(devices):
        # NCCL refuses two ranks of one host on one GPU. As hosts of their own, they talk over TCP.
        place |= {"NCCL_HOSTID": f"host{rank}", "NCCL_IB_DISABLE": 1}
    return {name: str(value) for name, value in place.items()}


def two_scripts(module, arguments, device, folder, before=()):
    """Each one's exit status and output. They get their device after ``arguments``."""
    devices = gpus(2) if device.type == "cuda" else [device] * 2
    port = free_port()
    logs = [folder / f"{rank}.log" for rank in range(2)]
    ranks = []
    try:
        for rank, log in enumerate(logs):
            command = [*before, sys.executable, "-m", module, *arguments, str(devices[rank])]
            variables = os.environ | ENVIRONMENT | variables_of(rank, devices, port)
            with log.open("w") as out:
                ranks.append(subprocess.Popen(command, cwd=folder, env=variables, stdout=out, stderr=out))
        return [(rank.wait(HANG_SECONDS), log.read_text()) for rank, log in zip(ranks, logs, strict=True)]
    finally:
        # Its launcher would end a rank that sleeps.
        for rank in ranks:
            rank.kill()
            rank.wait()
        print(*(log.read_text() for log in logs))


class Ranks:
    def __init__(self, backend, devices, hang_seconds=HANG_SECONDS):
        self.backend, self.devices, self.count = backend, devices, len(devices)
        self._processes, self._pipes = [], []
        self._hang_seconds = hang_seconds

    def run(self, function, *arguments):
        """``function(device, *arguments)`` of each rank. After a failure, the next call gets new ranks."""
        if not self._processes:
            self._start()
        try:
            for pipe in self._pipes:
                pipe.send((function, arguments, self._hang_seconds))
            return self._results()
        except BaseException:
            self.close()
            raise

    def close(self):
        for process in self._processes:
            process.kill()
            process.join()
        if self._processes:
            self._folder.cleanup()
        self._processes, self._pipes = [], []

    def _start(self):
        # A process that has used CUDA cannot be forked. The fork server never does.
        context, self._folder = multiprocessing.get_context("forkserver"), tempfile.TemporaryDirectory()
        context.set_forkserver_preload(PRELOAD)
        port = free_port()
        for rank in range(self.count):
            ours, theirs = context.Pipe()
            arguments = theirs, rank, self.backend, self.devices, self._folder.name, port
            self._processes.append(context.Process(target=_serve, args=arguments))
            self._processes[-1].start()
            self._pipes.append(ours)
            theirs.close()

    def _results(self):
        results = {}
        while waiting := [pipe for pipe in self._pipes if pipe not in results]:
            if not (ready := wait(waiting, self._hang_seconds)):
                raise TimeoutError(f"Ranks {list(map(self._pipes.index, waiting))} did not answer.")
            failure, results[ready[0]] = pickle.loads(ready[0].recv_bytes())
            if failure:
                raise RuntimeError(f"On rank {self._pipes.index(ready[0])}:\n{failure}")
        strict.check_order([results[pipe][1] for pipe in self._pipes])
        return [results[pipe][0] for pipe in self._pipes]


def _serve(pipe, rank, backend, devices, folder, port):
    exit_with_parent()
    faulthandler.enable()
    os.environ.update(variables_of(rank, devices, port))
    os.chdir(folder)
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", ".*(does not have many workers|LeafSpec|available but not used)")
    torch.set_num_threads(1)
    # Lightning's own start, which binds the group to the GPU.
    Trainer(
        strategy=DDPStrategy(process_group_backend="gloo" if backend == "strict" else backend),
        accelerator=devices[rank].type,
        devices=[devices[rank].index] if devices[rank].type == "cuda" else 1,
        num_nodes=len(devices),
        plugins=[LightningEnvironment()],
        logger=False,
    ).strategy.setup_environment()
    if backend == "strict":
        strict.install()
    while True:
        function, arguments, hang_seconds = pipe.recv()
        faulthandler.dump_traceback_later(0.9 * hang_seconds)
        try:
            strict.calls.clear()
            with strict.TwoMemories() if backend == "strict" else nullcontext():
                outcome = None, (function(devices[rank], *arguments), strict.calls)
        except Exception:
            outcome = traceback.format_exc(), None
        faulthandler.cancel_dump_traceback_later()
        pipe.send_bytes(pickle.dumps(outcome))
