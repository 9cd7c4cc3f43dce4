"""An ordinary Lightning script, for faults under real launchers: launched_job.py STRATEGY DEVICES [spawn].

It trains for as long as the file "hold" exists, and notes each start in "starts".
"""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import synclab


class Model(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = torch.nn.Linear(4, 1)

    def on_train_start(self) -> None:
        with Path("starts").open("a") as starts:
            print(self.global_rank, self.trainer.world_size, self.global_step, os.getpid(), file=starts)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        time.sleep(0.1)
        loss: torch.Tensor = self.net(batch).square().mean()
        return loss

    def on_train_epoch_end(self) -> None:
        self.trainer.should_stop = self.trainer.strategy.broadcast(not Path("hold").exists())

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), lr=0.01)


if __name__ == "__main__":
    name, devices, *method = sys.argv[1:]
    strategy = getattr(synclab, name)(timeout=timedelta(seconds=10), start_method=[*method, "popen"][0])
    trainer = Trainer(
        strategy=strategy,
        accelerator="cpu",
        devices=int(devices),
        max_epochs=-1,
        # With the default logger, whose folder is new at each start.
        callbacks=[ModelCheckpoint(every_n_train_steps=5, save_last=True)],
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    rows: Any = torch.randn(48, 4)
    loader = DataLoader(rows, 2, num_workers=1, multiprocessing_context="fork")
    trainer.fit(Model(), loader, ckpt_path="last")
