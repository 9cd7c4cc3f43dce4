"""What a rank does in a plain loop, and in Hugging Face's Trainer."""

import os
from functools import partial
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, TensorDataset

import synclab
from synclab import algorithms
from synclab.groups.sites import Links, Site, Speed
from synclab.planner import probe
from tests.gpu.training import BATCH, LR, STEPS, network, samples, vector

ALGORITHMS = {
    "gradient_sync": (algorithms.GradientSync, 1e-3),
    "ring": (partial(algorithms.GradientSync, route="ring"), 1e-3),
    "int8": (partial(algorithms.GradientSync, codec="int8"), 0.02),
    "ring_int8": (partial(algorithms.GradientSync, route="ring", codec="int8"), 0.02),
    "rounds": (partial(algorithms.ModelAveraging, every=1), 1e-3),
    "auto": (algorithms.Auto, 1e-3),
    "partial": (partial(algorithms.PartialAveraging, every=1, bits=8, accelerate=False), 0.05),
    "mean_fusion": (partial(algorithms.MeanFusion, sample_rate=1), 0.5),
}


def in_a_loop(device, name, devices_a_node, extra=None):
    """It stops half-way, and goes on from a checkpoint in a new model."""
    os.environ["GROUP_RANK"] = str(dist.get_rank() // devices_a_node)
    loader = DataLoader(TensorDataset(*samples(dist.get_world_size())), BATCH)
    for stop in (STEPS // 2, STEPS):
        net = network().to(device)
        if extra == "shards":
            from torch.distributed.device_mesh import init_device_mesh
            from torch.distributed.fsdp import fully_shard

            shape = dist.get_world_size() // devices_a_node, devices_a_node
            fully_shard(net, mesh=init_device_mesh(device.type, shape, mesh_dim_names=("node", "own"))["own"])
        if extra == "collective":
            # As SyncBatchNorm's, it comes between two buckets.
            net[2].register_full_backward_pre_hook(lambda *_: dist.all_reduce(torch.ones(9, device=device)))
        optimizer = torch.optim.SGD(net.parameters(), LR)
        sync = synclab.attach(net, optimizer, ALGORITHMS[name][0](), bucket_cap_mb=0.002)
        if stop == STEPS:
            sync.load("saved")
        train(sync, optimizer, loader, stop - sync.epoch, device)
        sync.save("saved")
        sync.finish()
    del os.environ["GROUP_RANK"]
    whole = (each.full_tensor() if extra == "shards" else each for each in net.parameters())
    return torch.cat([each.detach().cpu().flatten() for each in whole])


AMOUNTS = 32, 16, 8, 8
SITES = Links(tuple(Site(ranks, 2, Speed(1e9, 1e-4)) for ranks in [(0, 2), (1, 3)]), Speed(1e6, 1e-3))


def own_rows(rank):
    """One row many times, so that the oracle need not know the batches."""
    return [each[rank].expand(AMOUNTS[rank], -1) for each in samples(1)]


def train(sync, optimizer, loader, epochs, device):
    for _ in range(epochs):
        for inputs, targets in sync.shard(loader):
            mse_loss(sync.model(inputs.to(device)), targets.to(device)).backward()
            optimizer.step()
            optimizer.zero_grad()


def on_own_data(device, make, steps):
    net = network().to(device)
    optimizer = torch.optim.SGD(net.parameters(), LR)
    loader = DataLoader(TensorDataset(*own_rows(dist.get_rank())), sum(AMOUNTS) // len(AMOUNTS))
    with patch.dict(os.environ, GROUP_RANK=str(dist.get_rank())):
        sync = synclab.attach(net, optimizer, make(own_data=True))
        train(sync, optimizer, loader, steps, device)
        sync.finish()
    return vector(net)


def in_two_sites(device, steps, accelerate):
    """The weights, and the algorithm's metrics. Loopback has no sites, so the probe is told of some."""
    net = network().to(device)
    optimizer = torch.optim.SGD(net.parameters(), LR)
    algorithm = algorithms.PartialAveraging(bits=8, accelerate=accelerate)
    loader = DataLoader(TensorDataset(*samples(dist.get_world_size())), BATCH)
    with (
        patch.dict(os.environ, GROUP_RANK=str(dist.get_rank())),
        patch.object(probe, "find_sites", return_value=SITES),
    ):
        sync = synclab.attach(net, optimizer, algorithm)
        metrics = {}
        for _ in range(steps):
            train(sync, optimizer, loader, 1, device)
            metrics |= algorithm.stats().metrics
        sync.finish()
    return vector(net), metrics


class WithLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = network()

    def forward(self, inputs, labels):
        return {"loss": mse_loss(self.net(inputs).float(), labels)}


def in_the_trainer(device, name, fp16):
    import transformers

    import synclab.hf

    rank, size = dist.get_rank(), dist.get_world_size()
    place = {"RANK": rank, "WORLD_SIZE": size, "LOCAL_RANK": device.index or 0, "LOCAL_WORLD_SIZE": 1}
    before = dict(os.environ)
    os.environ.update({key: str(value) for key, value in place.items()}, OMP_NUM_THREADS="1")
    arguments = transformers.TrainingArguments(
        "out",
        use_cpu=device.type == "cpu",
        ddp_backend=dist.get_backend(),
        fp16=fp16,
        num_train_epochs=STEPS,
        per_device_train_batch_size=BATCH,
        optim="sgd",
        learning_rate=LR,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    net, rows = WithLoss(), [{"inputs": x, "labels": y} for x, y in zip(*samples(size), strict=True)]
    synclab.hf.Trainer(net, arguments, train_dataset=rows, algorithm=ALGORITHMS[name][0]()).train()
    os.environ.clear()
    os.environ.update(before)
    return vector(net)
