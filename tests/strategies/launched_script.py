"""Trains with every strategy, and writes what each rank saw. Takes NAMESPACE DEVICES NODES [START_METHOD]."""

import synclab  # isort: skip - before Lightning, whose import must then register the names

import json
import sys
from importlib import import_module
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from synclab.integrations.lightning.strategy import Adapter

namespace, devices, nodes, *start_method = sys.argv[1:]
pl = import_module(namespace)


class Pull(pl.LightningModule):
    """Its weight moves towards the mean of the rows."""

    def __init__(self, name):
        super().__init__()
        self.name, self.weight, self.rows = name, torch.nn.Parameter(torch.zeros(())), []

    def training_step(self, batch):
        self.rows += batch.tolist()
        return (self.weight - batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.25)

    def on_fit_end(self):
        seen = {"weight": self.weight.item(), "rows": self.rows, "step": self.global_step}
        Path(f"{self.name}.{self.global_rank}of{self.trainer.world_size}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    for name, entry in pl.strategies.StrategyRegistry.items():
        if not issubclass(entry["strategy"], Adapter):
            continue
        # Two nodes are a BCube of one level.
        arguments = {"interfaces": ["lo"]} if name == "bml" and nodes != "1" else {}
        arguments |= {"start_method": start_method[0]} if start_method else {}
        strategy = entry["strategy"](**arguments) if arguments else name
        trainer = pl.Trainer(
            strategy=strategy,
            accelerator="cpu",
            devices=int(devices),
            num_nodes=int(nodes),
            max_epochs=1,
            barebones=True,
        )
        assert type(trainer.strategy).__module__.startswith(synclab.__name__)
        trainer.fit(Pull(name), DataLoader(range(40), 2))
