"""A plain Lightning script for srun. It trains with each strategy by name, and last loses a worker."""

import json
import os
import signal
from pathlib import Path

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, TensorDataset

import synclab


class Line(pl.LightningModule):
    def __init__(self, doomed):
        super().__init__()
        self.layer, self.doomed = torch.nn.Linear(4, 1), doomed

    def training_step(self, batch):
        if self.global_rank == self.doomed and self.current_epoch >= 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def train(strategy, label, doomed=None):
    pl.seed_everything(0, verbose=False)
    inputs = torch.randn(480, 4)
    data = DataLoader(TensorDataset(inputs, inputs @ torch.tensor([[1.0], [2], [3], [4]])), batch_size=8)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    devices = int(os.environ["SLURM_NTASKS"]) // 2
    trainer = pl.Trainer(
        strategy=strategy, accelerator="cpu", num_nodes=2, devices=devices, max_epochs=6, **quiet
    )
    model = Line(doomed)
    trainer.fit(model, data)
    Path(f"{label}.{trainer.global_rank}.json").write_text(json.dumps(model.layer.weight[0].tolist()))


for name in ("gradient_sync", "boa", "model_averaging", "backup_workers", "mean_fusion"):
    train(name, name)
# By name it needs two ports, and four nodes.
train(synclab.BMLStrategy(interfaces=["eth0"]), "bml")
train("mean_fusion", "survivors", doomed=1)
