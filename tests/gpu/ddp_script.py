"""A user's script with stock DDP, for two ranks. Each saves its weights."""

import os
import sys

import torch
import torch.distributed as dist
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from tests.gpu.training import BATCH, LR, STEPS, network, samples, vector

if __name__ == "__main__":
    device = torch.device(sys.argv[1])
    rank = int(os.environ["NODE_RANK"])
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", rank=rank, world_size=2)
    model = DistributedDataParallel(network().to(device))
    optimizer = torch.optim.SGD(model.parameters(), LR)
    rows = TensorDataset(*samples(2))
    sampler = DistributedSampler(rows)
    loader = DataLoader(rows, BATCH, sampler=sampler)
    for epoch in range(STEPS):
        sampler.set_epoch(epoch)
        for inputs, targets in loader:
            optimizer.zero_grad()
            mse_loss(model(inputs.to(device)), targets.to(device)).backward()
            optimizer.step()
    model.eval()
    torch.save(vector(model), f"{rank}.pt")
    dist.destroy_process_group()
