"""Times a step from outside, through each integration: what synclab costs, and how well it balances.

A step's work is a sleep inside it, so two cores can stand in for several devices.
"""

import argparse
import logging
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import pytorch_lightning as pl
import torch
import transformers
from runs import scratch_folder
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

import synclab
import synclab.hf
from synclab import algorithms
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.cluster.launcher import Job
from synclab.lab.runs.fitting import QUIET

ALGORITHMS = {
    "gradient sync": algorithms.GradientSync,
    "batch orchestration": algorithms.BatchOrchestration,
    "auto": algorithms.Auto,
    "local SGD": algorithms.LocalSGD,
}
SPEEDS = (1, 1, 0.5, 0.25)
FIXED = 0.02
PER_SAMPLE = 0.002
BATCH = 48
SETTLING = 20


class Sleeper(nn.Module):
    def __init__(self, seconds):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 1))
        self.seconds = seconds
        self.starts = []

    def forward(self, inputs):
        self.starts.append(time.perf_counter())
        time.sleep(self.seconds(len(inputs)))
        return {"loss": self.layers(inputs).square().mean()}


class Rows(torch.utils.data.Dataset):
    """Loading costs next to nothing."""

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return index


def collate(rows):
    return {"inputs": torch.ones(len(rows), 32)}


def lightning(context, net, rows, algorithm):
    class Module(pl.LightningModule):
        def training_step(self, batch):
            return self.net(**batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    module = Module()
    module.net = net
    strategy = "ddp" if algorithm is None else synclab.SyncStrategy(algorithm)
    where = {"accelerator": "cpu", "num_nodes": context.cluster.nodes, "plugins": [RankEnvironment(context)]}
    trainer = pl.Trainer(strategy=strategy, max_epochs=1, **where, **QUIET)
    trainer.fit(module, DataLoader(rows, BATCH, collate_fn=collate))


def loop(_context, net, rows, algorithm):
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    loader = DataLoader(rows, BATCH, sampler=DistributedSampler(rows), collate_fn=collate)
    sync = algorithm and synclab.attach(net, optimizer, algorithm)
    model = sync.model if sync else DistributedDataParallel(net)
    for batch in sync.shard(loader) if sync else loader:
        model(**batch)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
    if sync:
        sync.finish()


def hf(context, net, rows, algorithm):
    rank = str(context.worker.rank)
    size = str(context.cluster.nodes)
    os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=size, LOCAL_WORLD_SIZE=size, OMP_NUM_THREADS="1")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    arguments = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        num_train_epochs=1,
        per_device_train_batch_size=BATCH,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        ddp_find_unused_parameters=False,
    )
    kind = transformers.Trainer if algorithm is None else partial(synclab.hf.Trainer, algorithm=algorithm)
    kind(net, arguments, data_collator=collate, train_dataset=rows).train()


def step_seconds(integration, make, ranks, seconds, steps):
    """The mean, once shares have settled. ``seconds(rank, samples)`` is a step's work."""

    def work(context):
        sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
        net = Sleeper(partial(seconds, context.worker.rank))
        integration(context, net, Rows(ranks * BATCH * (SETTLING + steps + 1)), make and make())
        return (net.starts[-1] - net.starts[SETTLING]) / steps

    return max(Job(Cluster(nodes=ranks), work, shaped=False, scratch=Path.cwd()).results())


def spread(ratios, form):
    return f"{statistics.median(ratios):{form}} ({min(ratios):{form}} to {max(ratios):{form}})"


def equal_devices(integration, repeats):
    time_of = partial(step_seconds, integration, ranks=2, seconds=lambda _rank, _samples: 0.05, steps=64)
    rounds = [
        {name: time_of(make) for name, make in {"ddp": None, **ALGORITHMS}.items()} for _ in range(repeats)
    ]
    ddp_seconds = statistics.median(seconds["ddp"] for seconds in rounds)
    print(f"{integration.__name__}: stock DDP takes {1e3 * ddp_seconds:.1f} ms")
    for name in ALGORITHMS:
        print(f"  {name}: {spread([each[name] / each['ddp'] for each in rounds], '.3f')} of it", flush=True)


def unequal_devices(integration, repeats):
    def seconds(rank, samples):
        return FIXED + PER_SAMPLE * samples / SPEEDS[rank]

    balanced = FIXED + PER_SAMPLE * BATCH * len(SPEEDS) / sum(SPEEDS)
    steps = [
        step_seconds(integration, algorithms.BatchOrchestration, len(SPEEDS), seconds, 40)
        for _ in range(repeats)
    ]
    # A plain loop's loss cannot be watched, so it gives its word.
    auto = partial(algorithms.Auto, reduction="mean" if integration is loop else None)
    watched = [balanced / step_seconds(integration, auto, len(SPEEDS), seconds, 40) for _ in range(repeats)]
    # Devices of the same joint speed, with nothing to balance: what the loop itself costs on this host.
    floor = step_seconds(integration, None, len(SPEEDS), lambda _rank, _samples: balanced, 40)
    reached = spread([balanced / each for each in steps], ".1%")
    print(f"{integration.__name__}: orchestration reaches {reached} of the balanced {1e3 * balanced:.1f} ms")
    print(f"  Auto: {spread(watched, '.1%')}")
    print(f"  stock DDP on equal devices of the same joint speed: {balanced / floor:.1%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["equal", "unequal"])
    parser.add_argument("--integrations", nargs="+", default=["lightning", "loop", "hf"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    print("Measured over loopback: the median and the range.")
    with scratch_folder():
        for name, measure in {"equal": equal_devices, "unequal": unequal_devices}.items():
            for integration in arguments.integrations if arguments.only in (None, name) else ():
                measure({"lightning": lightning, "loop": loop, "hf": hf}[integration], arguments.repeats)


if __name__ == "__main__":
    main()
