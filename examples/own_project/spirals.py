"""An ordinary Lightning project, which knows nothing of synclab: telling four noisy spirals apart."""

from pathlib import Path

import pytorch_lightning as L  # or: import lightning as L
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, StackDataset, random_split

ARMS = 4


class Spirals(L.LightningDataModule):
    """Points on the spirals, labelled by their arm. The first run generates them."""

    def __init__(self, file="data/spirals.pt", batch_size=32):
        super().__init__()
        self.file = Path(file)
        self.batch_size = batch_size

    def prepare_data(self):
        if not self.file.exists():
            generator = torch.Generator().manual_seed(0)
            arm = torch.arange(4000) % ARMS
            radius = torch.rand(4000, generator=generator)
            angle = 2 * torch.pi * arm / ARMS + 4 * radius + 0.25 * torch.randn(4000, generator=generator)
            points = 3 * radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
            self.file.parent.mkdir(exist_ok=True)
            torch.save({"point": points, "label": arm}, self.file)

    def setup(self, stage):
        if stage == "fit":
            self.train, self.val = random_split(StackDataset(**torch.load(self.file)), [0.8, 0.2])

    def train_dataloader(self):
        return DataLoader(self.train, self.batch_size, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.val, 400)


class Net(L.LightningModule):
    """A network with two hidden layers that predicts a point's arm."""

    def __init__(self, width=256, lr=0.003):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(
            nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, ARMS)
        )

    def training_step(self, batch):
        loss = cross_entropy(self.layers(batch["point"]), batch["label"])
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch):
        right = self.layers(batch["point"]).argmax(dim=1) == batch["label"]
        self.log("val/acc", right.float().mean())

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=self.hparams.lr)
