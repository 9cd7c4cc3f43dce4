"""Run by a test: each rank's weight moves to its own target, and the average is printed."""

import synclab  # isort: skip - before Lightning, whose import must then register the names

import lightning.pytorch as pl
import torch


class Pull(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def training_step(self, _batch):
        return (self.weight - 2 * (self.global_rank + 1)).square()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.5)


if __name__ == "__main__":
    flags = {"accelerator": "cpu", "devices": 2, "max_steps": 2, "barebones": True}
    assert isinstance(
        pl.Trainer(strategy="gradient_sync", **flags).strategy, synclab.lightning.GradientSyncStrategy
    )
    module, strategy = Pull(), synclab.lightning.ModelAveragingStrategy(every="end", start_method="spawn")
    pl.Trainer(strategy=strategy, **flags).fit(module, torch.utils.data.DataLoader(range(8)))
    print(module.weight.item())
