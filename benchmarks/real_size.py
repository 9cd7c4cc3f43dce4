"""What surrounds the steps, at 12 and 120 million parameters, on emulated nodes. Linux only.

    python benchmarks/real_size.py [checkpoints] [large_checkpoints] [frozen] [two_levels]

Bytes are the kernel's counts of the busiest node, and memory is the busiest rank's peak resident set.
"""

import os
import re
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pytorch_lightning as pl
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import synclab
from synclab.lab.cluster.counters import port_bytes
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.cluster.launcher import Job
from synclab.lab.runs.fitting import QUIET

WIDTH = 1000
EVERY = 4
ROUNDS = partial(synclab.ModelAveragingStrategy, every=EVERY, codec="int4", outer_momentum=0.5)
STRATEGIES = {
    "DDP": pl.strategies.DDPStrategy,
    "gradient sync": synclab.GradientSyncStrategy,
    "gradients in top-k": partial(synclab.GradientSyncStrategy, codec="topk"),
    "orchestration": synclab.BatchOrchestrationStrategy,
    "int4 rounds": ROUNDS,
    "int4 rounds, streamed": partial(ROUNDS, overlap=True),
    "partial averaging": partial(synclab.PartialAveragingStrategy, every=EVERY),
    "mean fusion": synclab.MeanFusionStrategy,
    "backup workers": partial(synclab.BackupWorkersStrategy, backups=0),
    "Auto(lossy=True)": partial(synclab.AutoStrategy, lossy=True),
}


class Matrices(pl.LightningModule):
    """A million parameters in each. Dense gradients, for little arithmetic and no activations."""

    def __init__(self, millions, trained=1.0):
        super().__init__()
        torch.manual_seed(0)
        rows = round(WIDTH * trained)
        self.matrices = torch.nn.ParameterList(torch.rand(rows, WIDTH) for _ in range(millions))
        frozen = (torch.rand(WIDTH - rows, WIDTH) for _ in range(millions if rows < WIDTH else 0))
        self.frozen = torch.nn.ParameterList(frozen).requires_grad_(False)

    def training_step(self, _batch):
        return sum((each @ torch.randn(WIDTH)) @ torch.randn(len(each)) for each in self.matrices)

    def validation_step(self, _batch):
        pass

    def configure_optimizers(self):
        return torch.optim.AdamW(self.matrices.parameters(), 1e-4, fused=True)


class Meter(pl.Callback):
    """Validates after two and a half rounds, and saves three times in mid-round."""

    def __init__(self, context, saves):
        self.context = context
        self.saves = saves
        self.marks = {}
        self.stalls = []
        self.sent = []
        self.mark("launch")

    def mark(self, name):
        dist.barrier(self.context.control)
        self.marks[name] = port_bytes().get("eth0", 0)
        dist.barrier(self.context.control)

    def on_train_start(self, trainer, module):
        torch.manual_seed(trainer.global_rank)
        self.mark("start")

    def on_train_batch_end(self, trainer, *_):
        if not self.saves:
            return
        # What a step has set off in the background is not the checkpoint's.
        self.await_quiet()
        self.mark(trainer.global_step)
        if trainer.global_step in (5, 6, 7):
            began = time.monotonic()
            trainer.save_checkpoint(f"node{trainer.node_rank}/last.ckpt")
            self.stalls.append(time.monotonic() - began)
            self.mark("saved")
            self.sent.append(self.marks["saved"] - self.marks[trainer.global_step])
            self.await_quiet()

    def on_validation_end(self, *_):
        if self.saves:
            self.mark("validated")

    def await_quiet(self):
        """Until this process has been idle for a moment, as it would be within minutes of real steps."""
        before = None
        while before != (before := (port_bytes().get("eth0", 0) // 10_000, round(time.process_time(), 1))):
            time.sleep(0.25)


def train(name, module, saves, context):
    cluster = context.cluster
    meter = Meter(context, saves)
    where = {"num_nodes": cluster.nodes, "devices": cluster.devices[0], "plugins": [RankEnvironment(context)]}
    trainer = pl.Trainer(
        accelerator="cpu",
        callbacks=[meter],
        **QUIET | {"max_epochs": 1, "num_sanity_val_steps": 0, "limit_val_batches": 1},
        **{"strategy": STRATEGIES[name](), **where} if name else {},
    )
    trainer.fit(module(), DataLoader(range(10 * len(cluster.workers))), DataLoader(range(8)))
    # Lightning's own save holds the model twice, which would flatter the others.
    if name and not saves:
        trainer.save_checkpoint("last.ckpt")
    meter.mark("end")
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    return meter.marks, meter.stalls, meter.sent, peak


def run(name, module, nodes=2, devices=1, saves=False):
    cluster = Cluster(nodes=nodes, devices_per_node=devices, network={"bandwidth": "10 Gbit/s"})
    with tempfile.TemporaryDirectory() as folder:

        def work(context):
            os.chdir(folder)
            return train(name, module, saves, context)

        return Job(cluster, work, shaped=True, scratch=Path(folder), log=Path(folder, "log")).results()


def between(ranks, first, last):
    return max(marks[last] - marks[first] for marks, *_ in ranks)


def checkpoints(millions=12, nodes=4, names=("int4 rounds, streamed", "partial averaging")):
    print("| model | algorithm | a checkpoint sends | it stops training for | a validation sends |")
    for name in ("DDP", "int4 rounds", "Auto(lossy=True)", *names):
        ranks = run(name, partial(Matrices, millions), nodes, saves=True)
        stalls = [max(each) for each in zip(*(rank[1] for rank in ranks), strict=True)]
        sent = max(max(rank[2]) for rank in ranks) / (4e6 * millions)
        validation = between(ranks, 10, "validated") / between(ranks, 5, 5 + EVERY)
        stall = f"{statistics.median(stalls):.2f} s ({min(stalls):.2f} to {max(stalls):.2f})"
        cells = f"{millions}M on {nodes} nodes", name, f"{sent:.3%}", stall, f"{validation:.3f} rounds"
        print(f"| {' | '.join(cells)} |", flush=True)


def large_checkpoints():
    checkpoints(120, 2, names=())


def frozen():
    print("| algorithm | peak memory, of one process alone | start-up sends, of the model |")
    module = partial(Matrices, 120, trained=0.01)
    ((*_, alone),) = run(None, module, nodes=1)
    for name in STRATEGIES:
        ranks = run(name, module)
        peak = max(rank[-1] for rank in ranks)
        start = between(ranks, "launch", "start")
        print(f"| {name} | {peak / alone:.3f}× | {start / 480e6:.2%} |", flush=True)
    print(f"One process alone peaks at {alone / 1e6:.0f} MB.")


def two_levels():
    print("| algorithm | bytes from a node of two devices, over those from a node of one |")
    for name in [name for name in STRATEGIES if name != "Auto(lossy=True)"]:
        one, two = (between(run(name, partial(Matrices, 4), devices=n), "launch", "end") for n in (1, 2))
        print(f"| {name} | {two / one:.3f} |", flush=True)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (checkpoints, large_checkpoints, frozen, two_levels)}
    if not set(sys.argv[1:]) <= parts.keys():
        sys.exit(__doc__)
    for part in sys.argv[1:] or parts:
        parts[part]()
