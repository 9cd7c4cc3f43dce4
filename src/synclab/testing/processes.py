"""The worker processes that run the contract suite's cases.

They are reused from case to case, since starting them is slow, and replaced after a case that may have left
them out of step.
"""

import logging
import multiprocessing
import os
import pickle
import secrets
import signal
import socket
import tempfile
import threading
import time
import traceback
import warnings
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from synclab._processes import exit_with_parent
from synclab.testing.case import Case, Rank, Stage, StoppedWithCause, Subject

_SECONDS_FOR_THREADS = 3
_SECONDS_FOR_CAUSE = 3
_Verdict = tuple[str, str]
"""A status, which is "passed", "failed", "refused" or "stopped", and a message."""


class Ranks:
    """Keeps a team of processes for each number of ranks, and runs cases on them under a time limit."""

    def __init__(self, folder: Path, timeout: float) -> None:
        self._folder = folder
        self._timeout = timeout
        # A fork server imports the libraries once. This process may have threads, and cannot be forked.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["torch._dynamo", "functorch.compile", "synclab.testing"])
        self._teams: dict[int, list[tuple[BaseProcess, Connection]]] = {}
        # This socket reserves a port for an elastic job's rank 0. SO_REUSEADDR lets that rank listen on it.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))

    def run(self, case: Case, subject: Subject) -> _Verdict:
        """Run the case's stages in a new folder, up to the first that does not pass."""
        folder = tempfile.mkdtemp(dir=self._folder)
        verdict = ("passed", "")
        for count, stage in case.stages:
            verdict = self._run_stage(count, (stage, subject, case.refusable, folder))
            if verdict[0] != "passed":
                break
        return verdict

    def close(self) -> None:
        for count in list(self._teams):
            self._kill_team(count)
        self._reservation.close()

    def _run_stage(self, count: int, job: tuple[Stage, Subject, bool, str]) -> _Verdict:
        if count not in self._teams:
            self._start(count)
        waiting = {pipe: rank for rank, (_, pipe) in enumerate(self._teams[count])}
        for pipe in waiting:
            pipe.send(job)
        deadline = time.monotonic() + self._timeout
        verdicts = []
        while waiting:
            verdict = self._next_verdict(waiting, deadline)
            # A rank that stops with the right error breaks the others' connections. They may report first.
            while verdict[0] == "failed" and waiting and wait(list(waiting), _SECONDS_FOR_CAUSE):
                other = self._next_verdict(waiting, deadline)
                if other[0] == "stopped":
                    verdict = other
                    break
                verdict = "failed", f"{verdict[1]}\n{other[1]}".strip()
            if verdict[0] in ("failed", "stopped"):
                self._kill_team(count)
                return ("passed", "") if verdict[0] == "stopped" else verdict
            verdicts.append(verdict)
        if len({status for status, _ in verdicts}) > 1:
            self._kill_team(count)
            return "failed", "only some of the ranks refused"
        return verdicts[0]

    def _next_verdict(self, waiting: dict[Connection, int], deadline: float) -> _Verdict:
        ready: list[Any] = wait(list(waiting), max(0.0, deadline - time.monotonic()))
        if not ready:
            return "failed", f"the ranks {sorted(waiting.values())} hung for {self._timeout:g} s"
        rank = waiting.pop(ready[0])
        try:
            status, detail = ready[0].recv()
        except (EOFError, ConnectionError):
            return "failed", f"rank {rank} died"
        if status == "failed":
            detail = f"on rank {rank}, {detail}"
        return status, detail

    def _start(self, count: int) -> None:
        store = str(Path(tempfile.mkdtemp(dir=self._folder)) / "store")
        team = self._teams.setdefault(count, [])
        # Beside a process group, an elastic job takes the port after MASTER_PORT.
        port = self._reservation.getsockname()[1] - 1
        variables = {"MASTER_PORT": str(port), "SYNCLAB_SECRET": secrets.token_hex()}
        for rank in range(count):
            ours, theirs = self._context.Pipe()
            process = self._context.Process(target=_serve, args=(rank, count, store, variables, theirs))
            process.start()
            theirs.close()
            team.append((process, ours))

    def _kill_team(self, count: int) -> None:
        team = self._teams.pop(count)
        for process, _ in team:
            process.kill()
        for process, pipe in team:
            process.join()
            pipe.close()


def _serve(rank: int, count: int, store: str, variables: dict[str, str], pipe: Connection) -> None:
    """A worker's main function: join the team's process group, then run each job that comes down the pipe."""
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for name in [name for name in os.environ if name.startswith(("SLURM_", "TORCHELASTIC_", "PL_"))]:
        del os.environ[name]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    os.environ.update(
        variables,
        GLOO_SOCKET_IFNAME=loopback,
        LOCAL_RANK="0",
        MASTER_ADDR="127.0.0.1",
        NODE_RANK=str(rank),
        OMP_NUM_THREADS="1",
    )
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    dist.init_process_group("gloo", store=dist.FileStore(store, count), rank=rank, world_size=count)
    while True:
        pipe.send(_run_job(pipe.recv_bytes()))


def _run_job(job: bytes) -> _Verdict:
    """Run one pickled stage on this rank. It also fails if it leaves a thread running."""
    before = set(threading.enumerate())
    rank = None
    refusable = False
    try:
        stage, subject, refusable, folder = pickle.loads(job)
        os.chdir(folder)
        rank = Rank(subject)
        stage(rank)
    except StoppedWithCause:
        return "stopped", ""
    except Exception as error:
        if refusable and isinstance(error, ValueError) and rank is not None and not rank.has_trained:
            return "refused", str(error)
        if isinstance(error, AssertionError) and str(error):
            return "failed", str(error)
        return "failed", traceback.format_exc()
    # tqdm keeps one thread for the life of the process.
    started = [
        thread for thread in set(threading.enumerate()) - before if type(thread).__name__ != "TMonitor"
    ]
    for thread in started:
        thread.join(_SECONDS_FOR_THREADS)
    left = [thread.name for thread in started if thread.is_alive()]
    return ("failed", f"threads were left running: {left}") if left else ("passed", "")
