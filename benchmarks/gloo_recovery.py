"""How soon gloo's survivors could go on in a new group, were it to carry an elastic job's data.

Four processes sum 4 MB over loopback again and again, until one is killed or freezes. The others are told at
once, and abort their group. The time runs from then until a new group of the three has made its first sum.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
import time
from contextlib import suppress
from datetime import timedelta

import torch
import torch.distributed as dist

from synclab._upstream import gloo_on_loopback

RANKS = 4
FAULTY_SUM = 20
# An exchange on a slow link takes minutes, so a real job's would be longer still.
TIMEOUT = timedelta(seconds=10)


def work(rank: int, folder: str, fault: signal.Signals, told, results) -> None:
    torch.set_num_threads(1)
    values = torch.zeros(1 << 20)
    group = gloo_on_loopback(dist.FileStore(f"{folder}/first", -1), rank, RANKS, TIMEOUT)
    for _ in range(FAULTY_SUM):
        group.allreduce([values]).wait()
    if rank == RANKS - 1:
        told.set()
        os.kill(os.getpid(), fault)
    aborting = threading.Thread(target=lambda own: told.wait() and own.abort(), args=[group])
    aborting.start()
    began = time.monotonic()
    with suppress(RuntimeError):
        group.allreduce([values]).wait()
    # Closing its connections frees those who wait for this rank.
    aborting.join()
    del group
    smaller = gloo_on_loopback(dist.FileStore(f"{folder}/second", -1), rank, RANKS - 1, 3 * TIMEOUT)
    smaller.allreduce([values]).wait()
    results.put(time.monotonic() - began)
    time.sleep(3 * TIMEOUT.total_seconds())


def recovery_seconds(fault: signal.Signals) -> float:
    context = multiprocessing.get_context("fork")
    told = context.Event()
    results = context.Queue()
    with tempfile.TemporaryDirectory() as folder:
        ranks = [context.Process(target=work, args=(r, folder, fault, told, results)) for r in range(RANKS)]
        for rank in ranks:
            rank.start()
        try:
            return max(results.get(timeout=60) for _ in range(RANKS - 1))
        finally:
            for rank in ranks:
                rank.kill()
                rank.join()


if __name__ == "__main__":
    print(f"Measured, with a time-out of {TIMEOUT.total_seconds():g} s:")
    for name, fault in {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}.items():
        print(f"{name}: {recovery_seconds(fault):.2f} s")
