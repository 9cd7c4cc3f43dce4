"""What a join costs with a large model: the others' wait, the gaps in the heartbeats, and memory.

python benchmarks/join.py [--layers 6] [ALGORITHM ...]

Two nodes train with Adam, and a third joins. They are processes on loopback, so the wait is synclab's own
work, to which a real link adds the time of the bytes. A layer has 16.8 million parameters.
"""

import argparse
import logging
import multiprocessing
import os
import secrets
import time
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import torch
import torch._dynamo
from torch.utils.data import DataLoader

import synclab
from synclab.core.views import Views
from synclab.faults.heartbeat import Heartbeat
from synclab.groups.elastic.coordinator import Coordinator
from synclab.groups.elastic.mesh import Mesh

WIDTH = 4096
STEPS_BEFORE = 2
ALGORITHMS = {"GradientSync": {}, "DiLoCo": {"every": STEPS_BEFORE}, "PartialAveraging": {"every": 32}}


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure_joins(found: dict) -> None:
    """From here on, a join in this process leaves its figures in ``found``."""
    complete = Views._complete_change
    beat = Heartbeat.beat
    send = Mesh.send
    gaps = []
    sizes = []

    def noting_gap(heartbeat, period):
        gaps.append(heartbeat.since_last_beat)
        beat(heartbeat, period)

    def noting_size(mesh, path, view, topic, packet):
        sizes.append(len(packet[1]))
        send(mesh, path, view, topic, packet)

    def measured(views, change):
        gaps.clear()
        sizes.clear()
        # This resets the peak.
        Path("/proc/self/clear_refs").write_text("5")
        before = megabytes("VmRSS")
        complete(views, change)
        found["seconds"] = time.monotonic() - views._change_began
        found["gap"] = max(gaps, default=0.0)
        found["sent"] = sum(sizes) / 2**20
        found["kept"] = megabytes("VmRSS") - before
        found["peak"] = megabytes("VmHWM") - before

    patch.object(Heartbeat, "beat", noting_gap).start()
    patch.object(Mesh, "send", noting_size).start()
    patch.object(Views, "_complete_change", measured).start()


def work(rank: int, name: str, layers: int, addresses, has_trained, may_go_on, results) -> None:
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    os.environ.update(RANK=str(rank), WORLD_SIZE="2")
    torch.manual_seed(rank == 2)
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(layers)))
    optimizer = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
    algorithm = getattr(synclab.algorithms, name)(
        elastic=True, coordinator=addresses.get(), **ALGORITHMS[name]
    )
    if rank == 2:
        has_trained.wait()
    found: dict = {}
    measure_joins(found)
    sync = synclab.attach(model, optimizer, algorithm, timeout=timedelta(seconds=60))
    samples = torch.randn(400, WIDTH, generator=torch.Generator().manual_seed(0))
    for batch in sync.shard(DataLoader(samples, 3)):
        if found:
            break
        sync.model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if sync.step == STEPS_BEFORE:
            has_trained.set()
            may_go_on.wait()
    results.put((rank, found))
    time.sleep(1e6)


def wait_until(condition, nodes) -> None:
    while not condition():
        if not all(node.is_alive() for node in nodes):
            raise SystemExit("A node has failed.")
        time.sleep(0.1)


def join(name: str, layers: int) -> dict[int, dict]:
    context = multiprocessing.get_context("fork")
    addresses = context.Queue()
    results = context.Queue()
    has_trained = context.Event()
    may_go_on = context.Event()
    shared = name, layers, addresses, has_trained, may_go_on, results
    nodes = [context.Process(target=work, args=(rank, *shared), daemon=True) for rank in range(3)]
    for node in nodes:
        node.start()
    coordinator = Coordinator("127.0.0.1", 0, os.environ["SYNCLAB_SECRET"].encode())
    try:
        for _ in nodes:
            addresses.put("{}:{}".format(*coordinator.address))
        wait_until(lambda: has_trained.is_set() and len(coordinator.slots[0].view["members"]) == 3, nodes)
        may_go_on.set()
        wait_until(lambda: results.qsize() == len(nodes), nodes)
        return dict(results.get() for _ in nodes)
    finally:
        for node in nodes:
            node.kill()
            node.join()
        coordinator.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("algorithms", nargs="*", metavar="ALGORITHM", help=" ".join(ALGORITHMS))
    parser.add_argument("--layers", type=int, default=6)
    options = parser.parse_args()
    if strangers := set(options.algorithms) - set(ALGORITHMS):
        parser.error(f"There is no algorithm {min(strangers)!r}. Choose from: {', '.join(ALGORITHMS)}.")
    os.environ["SYNCLAB_SECRET"] = secrets.token_hex()
    print(f"Measured. The weights take {options.layers * WIDTH * (WIDTH + 1) * 4 / 2**20:.0f} MiB.\n")
    print("| | wait, s | sent, MiB | longest gap between beats, s | the leader's peak, MiB |", end="")
    print(f" the joiner's peak, beyond what it keeps, MiB |\n{'|---' * 6}|")
    for name in options.algorithms or ALGORITHMS:
        found = join(name, options.layers)
        leader = found[0]
        gap = max(figures["gap"] for figures in found.values())
        cells = [f"{leader['seconds']:.1f}", f"{leader['sent']:.0f}", f"{gap:.2f}", f"{leader['peak']:+.0f}"]
        print(f"| {name} | {' | '.join(cells)} | {found[2]['peak'] - found[2]['kept']:+.0f} |", flush=True)


if __name__ == "__main__":
    main()
