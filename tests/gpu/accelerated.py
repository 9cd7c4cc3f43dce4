"""A small training under partial averaging with its lead and its boost."""

import gc
import os
import warnings
from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import mse_loss

import synclab
from synclab._tensors import digest
from tests.gpu.device_memory import counting
from tests.gpu.training import SYNC_WARNING, vector

STEPS = 24
EVERY = 2
LAYERS = 40
# On a GPU, cuBLAS takes 32 MB for each stream, which must be small beside the model.
WIDTHS = {"cpu": 512, "cuda": 2048}
# The first updates search the optimiser for weights of its own.
FIRST_WATCHED_STEP = 4


def student():
    """It has 48 blocks, so that two fragments are equal."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(30, 64), nn.Tanh(), nn.Linear(64, 16))


def batch(step, rank):
    inputs = torch.randn(8, 30, generator=torch.Generator().manual_seed(100 * step + rank))
    return inputs, inputs[:, :16].tanh()


def trained(device):
    """The final weights, and where a step made the host wait for the GPU."""
    os.environ["GROUP_RANK"] = str(dist.get_rank())
    net = student().to(device)
    optimizer = torch.optim.Adam(net.parameters(), 0.002, fused=True)
    batches = [[part.to(device) for part in batch(step, dist.get_rank())] for step in range(STEPS)]
    sync = synclab.attach(net, optimizer, synclab.algorithms.PartialAveraging(every=EVERY, bits=8))
    watches = device.type == "cuda" and dist.get_backend() == "nccl"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for inputs, targets in sync.shard(batches, split=False):
            if watches:
                torch.cuda.set_sync_debug_mode("warn" if sync.step >= FIRST_WATCHED_STEP else "default")
            optimizer.zero_grad()
            mse_loss(sync.model(inputs), targets).backward()
            optimizer.step()
            if watches:
                torch.cuda.set_sync_debug_mode("default")
    sync.finish()
    return vector(net), {
        f"{each.filename}:{each.lineno}" for each in caught if SYNC_WARNING in str(each.message)
    }


def large_training(device, offload):
    """The final weights of a large model, and the peak of the device's memory as a share of DDP's."""
    os.environ["GROUP_RANK"] = str(dist.get_rank())
    width = WIDTHS[device.type]
    values = LAYERS * width**2
    gc.collect()
    if device.type == "cuda":
        # Under DDP too, the first passes leave cuBLAS's workspaces behind.
        nn.Linear(8, 8, device=device)(torch.ones(2, 8, device=device)).sum().backward()
        held = torch.cuda.memory_allocated(device)
        torch.cuda.reset_peak_memory_stats(device)
    with counting(values) if device.type == "cpu" else nullcontext() as tally:
        torch.manual_seed(0)
        net = nn.Sequential(*(nn.Linear(width, width, bias=False, device=device) for _ in range(LAYERS)))
        optimizer = torch.optim.AdamW(net.parameters(), fused=True)
        sync = synclab.attach(net, optimizer, synclab.algorithms.PartialAveraging(every=4, offload=offload))
        torch.manual_seed(dist.get_rank())
        for _ in sync.shard(range(4), split=False):
            optimizer.zero_grad()
            sync.model(torch.randn(1, width, device=device)).square().sum().backward()
            optimizer.step()
            if sync.step == 3:
                sync.save(f"saved{offload}")
        sync.finish()
    # The count on a CPU does not see the gradient.
    peak = tally.peak + 4 * values if tally else torch.cuda.max_memory_allocated(device) - held
    # DDP holds at least the weights, the gradient, its buckets and Adam's two moments.
    return digest(vector(net)), peak / (5 * 4 * values)
