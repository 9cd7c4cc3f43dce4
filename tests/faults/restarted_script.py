"""The manual's recipe for restarts. In its first attempt, rank 1 is killed two steps after a checkpoint."""

import os
import signal

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import synclab
from tests.support import Hook, Toy, weights

steps = []


def suffer(trainer, _module):
    steps.append(trainer.global_step)
    if (os.environ["TORCHELASTIC_RESTART_COUNT"], trainer.global_rank, trainer.global_step) == ("0", 1, 8):
        os.kill(os.getpid(), signal.SIGKILL)


module = Toy("adam")
saver = ModelCheckpoint("checkpoints", save_last=True, every_n_train_steps=3)
trainer = Trainer(
    strategy=synclab.GradientSyncStrategy(route="ring"),
    accelerator="cpu",
    devices=2,
    max_epochs=1,
    limit_val_batches=0,
    callbacks=[saver, Hook(on_train_batch_start=suffer)],
)
trainer.fit(module, DataLoader(range(24)), ckpt_path="last")
torch.save((steps[0], weights(module.net)), f"final{trainer.global_rank}.pt")
