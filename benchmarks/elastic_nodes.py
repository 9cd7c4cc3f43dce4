"""The CPU time that a step of elastic gradient sync takes on each node, as the nodes grow in number.

The model is tiny and the nodes are processes on loopback, so this is synclab's own work.
"""

import multiprocessing
import os
import secrets
import statistics
import sys
import time
from datetime import timedelta

import torch
import torch._dynamo
from torch.utils.data import DataLoader

import synclab
from synclab.groups.elastic.coordinator import Coordinator

STEPS = 30
UNTIMED_STEPS = 5


def work(rank: int, ranks: int, addresses, results) -> None:
    torch.set_num_threads(1)
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks))
    model = torch.nn.Linear(32, 32)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    algorithm = synclab.algorithms.GradientSync(elastic=True, coordinator=addresses.get())
    sync = synclab.attach(model, optimizer, algorithm, timeout=timedelta(seconds=60))
    for batch in sync.shard(DataLoader(torch.randn((STEPS + UNTIMED_STEPS) * ranks * 4, 32), 4)):
        if sync.step == UNTIMED_STEPS:
            began = time.process_time()
        sync.model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    results.put((time.process_time() - began) / STEPS)
    sync.finish()


def seconds_a_step(ranks: int) -> float:
    context = multiprocessing.get_context("fork")
    addresses = context.Queue()
    results = context.Queue()
    nodes = [
        context.Process(target=work, args=(r, ranks, addresses, results), daemon=True) for r in range(ranks)
    ]
    for node in nodes:
        node.start()
    coordinator = Coordinator("127.0.0.1", 0, os.environ["SYNCLAB_SECRET"].encode())
    for _ in nodes:
        addresses.put("{}:{}".format(*coordinator.address))
    seconds = statistics.median(results.get(timeout=300) for _ in nodes)
    for node in nodes:
        node.join()
    coordinator.close()
    return seconds


if __name__ == "__main__":
    os.environ["SYNCLAB_SECRET"] = secrets.token_hex()
    for count in map(int, sys.argv[1:] or (4, 16, 32)):
        print(f"{count} nodes: {1e3 * seconds_a_step(count):.1f} ms (measured)", flush=True)
