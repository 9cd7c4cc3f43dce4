"""A user's Lightning script, in which rank 1 meets a fault."""

import os
import signal
import sys
import time
from datetime import timedelta

import torch
from pytorch_lightning import LightningModule, Trainer
from torch.utils.data import DataLoader

import synclab


class Model(LightningModule):
    def __init__(self, fault):
        super().__init__()
        self.net, self.fault, self.steps = torch.nn.Linear(8, 8), fault, 0

    def training_step(self, batch):
        self.steps += 1
        if self.global_rank == 1 and self.steps == 5:
            if self.fault == "raises":
                # A collective that the others never join keeps its GPU busy.
                if batch.is_cuda:
                    torch.distributed.broadcast(torch.ones(1 << 24, device=self.device), 1)
                raise ZeroDivisionError("the planted fault")
            if self.fault == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(600)
        time.sleep(0.02)
        return self.net(batch).square().mean()

    def on_after_backward(self):
        # Here a rank waits for the others, in code of its own.
        self.net.weight.grad.sum().item()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


if __name__ == "__main__":
    fault = sys.argv[1]
    device = torch.device(sys.argv[2])
    timeout = timedelta(seconds=20)
    if fault == "killed":
        strategy = synclab.MeanFusionStrategy(timeout=timeout)
    else:
        strategy = synclab.GradientSyncStrategy(codec="bf16", timeout=timeout)
    trainer = Trainer(
        strategy=strategy,
        accelerator=device.type,
        devices=[device.index] if device.type == "cuda" else 1,
        num_nodes=2,
        max_epochs=2,
        barebones=True,
    )
    torch.manual_seed(0)
    trainer.fit(Model(fault), DataLoader(torch.randn(200, 8), 4))
    print("finished")
