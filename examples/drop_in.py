"""An ordinary Lightning script. Only the ``strategy=`` line knows about synclab."""

import pytorch_lightning as pl
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import synclab


class Classifier(pl.LightningModule):
    """A small network for 8×8 images of digits."""

    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=3e-3)


if __name__ == "__main__":
    pl.seed_everything(0)
    torch.set_num_threads(1)
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    pixels = pixels.float() / 16
    loader = DataLoader(TensorDataset(pixels, labels), batch_size=32, shuffle=True)

    model = Classifier()
    strategy = synclab.ModelAveragingStrategy(every=16, outer_lr=0.7, outer_momentum=0.7, codec="int8")
    trainer = pl.Trainer(strategy=strategy, accelerator="cpu", devices=2, max_epochs=8, barebones=True)
    trainer.fit(model, loader)
    trainer.print("training accuracy", (model.network(pixels).argmax(dim=1) == labels).float().mean().item())
