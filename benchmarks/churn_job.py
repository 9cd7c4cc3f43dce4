"""One node of benchmarks/churn.py: the same plain loop under each contender. churn_job.py FOLDER"""

import json
import logging
import os
import sys
import time
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peers
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset

from synclab.lab.runs.diary import Diary

FOLDER = Path(sys.argv[1])
JOB = SimpleNamespace(**json.loads((FOLDER / "job.json").read_text()))
NODE = int(os.environ["CHURN_NODE"])
TIMEOUT = timedelta(seconds=JOB.timeout)
RATE = 3e-3
OUTER = {"outer_lr": 0.7, "outer_momentum": 0.7}


def read(name: str, header: int) -> np.ndarray:
    return np.memmap(Path(JOB.data, f"{name}-ubyte"), np.uint8, "r", header)


class Images(Dataset):
    """Fashion-MNIST, which begins again after its end."""

    def __init__(self, split: str, count: int) -> None:
        self._pixels = read(f"{split}-images-idx3", 16).reshape(-1, 784)
        self._labels = read(f"{split}-labels-idx1", 8)
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitems__(self, places):
        rows = np.array(places) % len(self._labels)
        return (torch.tensor(self._pixels[rows]) - 72.9) / 90.0, torch.tensor(self._labels[rows]).long()


torch.manual_seed(JOB.seed)
images = Images("train", JOB.samples)
model = nn.Sequential(nn.Linear(784, JOB.hidden), nn.ReLU(), nn.Linear(JOB.hidden, 10))
optimizer = torch.optim.Adam(model.parameters(), RATE)
diary = Diary(FOLDER, NODE, model.parameters())


def train_on(wrapped, stepper, pixels, labels) -> np.ndarray:
    """Returns the samples, the device's seconds for them, and by how much the host overran those.

    The device's time passes before the backward pass, where the gradient's exchange begins.
    """
    began = diary.note().time
    busy = len(labels) * JOB.seconds_a_sample
    loss = cross_entropy(wrapped(pixels), labels)
    time.sleep(max(0.0, began + busy - time.monotonic()))
    late = time.monotonic() - began - busy
    loss.backward()
    stepper.step()
    return np.array([len(labels), busy, late])


def note(work: np.ndarray) -> None:
    diary.note(int(work[0]), *work[1:])


def decay(samples_done: int) -> float:
    return max(0.02, 1 - samples_done / JOB.samples)


def set_rate(samples_done: int) -> None:
    optimizer.param_groups[0]["lr"] = RATE * decay(samples_done)


def state() -> dict:
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


def load(saved: dict) -> None:
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])


def with_synclab(averaging: bool) -> None:
    import synclab

    elastic = {"elastic": True, "coordinator": os.environ["SYNCLAB_COORDINATOR"]}
    if averaging:
        algorithm = synclab.algorithms.ModelAveraging(every=JOB.every, **OUTER, **elastic)
    elif JOB.is_mean:
        algorithm = synclab.algorithms.Auto(reduction="mean", **elastic)
    else:
        algorithm = synclab.algorithms.GradientSync(**elastic)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: decay(done * JOB.nodes * JOB.batch))
    sync = synclab.attach(model, optimizer, algorithm, schedule, timeout=TIMEOUT)
    work = 0
    step = None
    for pixels, labels in sync.shard(DataLoader(images, JOB.batch, collate_fn=tuple)):
        # A lost node's samples come as further batches of the same step.
        work = work * (step == sync.step)
        step = sync.step
        optimizer.zero_grad()
        work = work + train_on(sync.model, optimizer, pixels, labels)
        schedule.step()
        if sync.step > step:
            note(work)
    sync.finish()


def with_torchft(averaging: bool) -> None:
    """Each node keeps to its own shard, as with torchft's sampler, so absent nodes' samples are skipped."""
    manager = peers.torchft_manager(load, state, JOB.nodes, TIMEOUT, averaging=averaging)
    import torchft
    from torchft.local_sgd import DiLoCo

    class Mended(torchft.DistributedDataParallel):
        """Over gloo, the hook of 0.2.0 ends the process with an AssertionError when an all-reduce fails."""

        @staticmethod
        def _comm_hook(state, bucket):
            state.allreduce(bucket.buffer()).wait()
            done = torch.futures.Future()
            done.set_result(bucket.buffer())
            return done

    if averaging:
        outer = torch.optim.SGD(model.parameters(), *OUTER.values(), nesterov=True)
        rounds = DiLoCo(manager, [model], optimizer, outer, JOB.every, use_bucketization=True)
        wrapped = model
        stepper = optimizer
        every = JOB.every
    else:
        wrapped = Mended(manager, model)
        stepper = torchft.Optimizer(manager, optimizer)
        rounds = nullcontext()
        every = 1
    with rounds:
        while (done := manager.batches_committed() * every * JOB.batch) < JOB.samples:
            for inner in range(every):
                set_rate(done + inner * JOB.nodes * JOB.batch)
                first = ((manager.current_step() * every + inner) * JOB.nodes + NODE) * JOB.batch
                stepper.zero_grad()
                note(train_on(wrapped, stepper, *images.__getitems__(range(first, first + JOB.batch))))


def with_torchrun() -> None:
    """Stock DDP. The checkpoint is on a disk that all nodes share, and costs no time on the links."""
    dist.init_process_group("gloo", timeout=TIMEOUT)
    rank = dist.get_rank()
    size = dist.get_world_size()
    checkpoint = FOLDER / "checkpoint.pt"
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        load(saved)
        done = saved["done"]
    wrapped = nn.parallel.DistributedDataParallel(model)
    steps = 0
    while done < JOB.samples:
        set_rate(done)
        optimizer.zero_grad()
        first = done + rank * JOB.batch
        note(train_on(wrapped, optimizer, *images.__getitems__(range(first, first + JOB.batch))))
        done = done + size * JOB.batch
        steps = steps + 1
        if rank == 0 and steps % JOB.every == 0:
            torch.save(state() | {"done": done}, draft := FOLDER / f"draft-{NODE}.pt")
            draft.replace(checkpoint)
    dist.barrier()


logging.basicConfig(level=logging.INFO, format=f"%(asctime)s node {NODE} %(name)s: %(message)s")
logging.getLogger("torchft").setLevel(logging.WARNING)
logging.getLogger("torchft_commits").disabled = True
if JOB.library == "torchrun":
    with_torchrun()
else:
    {"synclab": with_synclab, "torchft": with_torchft}[JOB.library](JOB.averaging)
diary.note(final=True)
pixels, labels = Images("t10k", 10_000).__getitems__(range(10_000))
with torch.no_grad():
    accuracy = (model(pixels).argmax(1) == labels).float().mean()
(FOLDER / f"accuracy-{NODE}").write_text(f"{accuracy:.4f}")
if JOB.library == "torchft":
    # Its threads would keep the process.
    os._exit(0)
