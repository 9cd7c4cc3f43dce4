"""One small training, which a release has recorded and every integration must repeat.

It uses public names alone. To record a release, run this with that release on the path:
``torchrun --nnodes 2 --node-rank 0 --master-addr 127.0.0.1 tests/released/scenario.py FOLDER``,
and beside it the same with ``--node-rank 1``.
"""

import sys
from pathlib import Path

import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import DataLoader

import synclab

RANKS, ROWS, BATCH, ACCUMULATE, EPOCHS, CLIP = 2, 96, 4, 2, 3, 0.8
STEPS, SAVED_STEP = 18, 7
LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
MOMENTUM = {"outer_lr": 0.7, "outer_momentum": 0.6}
REPEATABLE = {
    "gradient_sync": ("GradientSync", {}),
    "ring_topk": ("GradientSync", {"route": "ring", "codec": "topk"}),
    "powersgd": ("GradientSync", {"codec": "powersgd"}),
    "bml": ("BML", {"interfaces": [LOOPBACK], "codec": "int8"}),
    "local_sgd": ("ModelAveraging", {"every": 4}),
    "diloco": ("ModelAveraging", {"every": 4, "codec": "int4", **MOMENTUM}),
    "epochs": ("ModelAveraging", {"every": "epoch", "codec": "bf16", "offload": True, **MOMENTUM}),
    "one_shot": ("ModelAveraging", {"every": "end"}),
    "streaming": ("ModelAveraging", {"every": 8, "overlap": True, "codec": "int8", **MOMENTUM}),
    "warm_up": ("ModelAveraging", {"every": 3, "warmup_steps": 9, "codec": "fp16"}),
    "no_backups": ("BackupWorkers", {"backups": 0}),
}
# Timing cuts their batches, but the updates are those of the whole batch.
EXACT = {"boa": ("BatchOrchestration", {}), "auto": ("Auto", {})}
TIMED = {
    "auto_lossy": ("Auto", {"lossy": True}),
    "batch_balance": ("ModelAveraging", {"every": 4, "balance": "batch"}),
    "step_balance": ("ModelAveraging", {"every": 4, "balance": "steps", **MOMENTUM}),
    "mean_fusion": ("MeanFusion", {"sample_rate": 0.5}),
    "delta_fusion": ("MeanFusion", {"sample_rate": 0.5, "fusion": "delta", "codec": "int8"}),
    "backup_workers": ("BackupWorkers", {}),
}
SETTINGS = REPEATABLE | EXACT | TIMED


class Net(nn.Module):
    """In double precision, so that another processor's rounding cannot tip a codec."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        wide = {"dtype": torch.float64}
        self.layers = nn.Sequential(nn.Linear(16, 16, **wide), nn.Tanh(), nn.Linear(16, 2, **wide))

    def forward(self, inputs, labels):
        return {"loss": (self.layers(inputs) - labels).square().mean()}


def rows():
    inputs = torch.randn(ROWS, 16, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    return [{"inputs": row, "labels": row[:2] - row[2:4]} for row in inputs]


def loss_of(weights):
    net = Net()
    net.layers.load_state_dict(weights)
    return net(**torch.utils.data.default_collate(rows()))["loss"].item()


def optimizer_and_scheduler(net):
    optimizer = torch.optim.Adam(net.parameters(), lr=0.03)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / (STEPS + 2))


def weights(net):
    return {name: value.clone() for name, value in net.layers.state_dict().items()}


class Module(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.validated = Net(), []

    def training_step(self, batch):
        return self.net(**batch)["loss"]

    def validation_step(self, _batch):
        self.validated.append(weights(self.net))

    def configure_optimizers(self):
        optimizer, scheduler = optimizer_and_scheduler(self.net)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


def with_lightning(strategy, save=None, resume=None, **flags):
    """The weights at each epoch's validation, and at the end."""
    module, savers = Module(), []
    if save is not None:
        when = {"every_n_train_steps": SAVED_STEP, "save_top_k": -1, "enable_version_counter": False}
        savers.append(pl.callbacks.ModelCheckpoint(save, "{step}", **when))
    trainer = pl.Trainer(
        strategy=strategy,
        accelerator="cpu",
        max_epochs=EPOCHS,
        accumulate_grad_batches=ACCUMULATE,
        gradient_clip_val=CLIP,
        num_sanity_val_steps=0,
        callbacks=savers,
        enable_checkpointing=bool(savers),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **flags,
    )
    trainer.fit(module, DataLoader(rows(), BATCH, shuffle=True), DataLoader(range(RANKS)), ckpt_path=resume)
    assert trainer.global_step == STEPS
    return [*module.validated, weights(module.net)]


def strategy_of(name):
    kind, arguments = SETTINGS[name]
    return getattr(synclab, f"{kind}Strategy")(**arguments)


def record(folder):
    courses = {}
    for name in SETTINGS:
        courses[name] = with_lightning(strategy_of(name), save=folder / "scratch", devices=1, num_nodes=RANKS)
        if torch.distributed.get_rank() == 0:
            checkpoint = torch.load(folder / "scratch" / f"step={SAVED_STEP}.ckpt")
            # They hold the recording machine's folders.
            torch.save(checkpoint | {"callbacks": {}}, folder / "checkpoints" / f"{name}.ckpt")
    if torch.distributed.get_rank() == 0:
        torch.save({name: courses[name] for name in REPEATABLE | EXACT}, folder / "weights.pt")


if __name__ == "__main__":
    Path(sys.argv[1], "checkpoints").mkdir(parents=True, exist_ok=True)
    record(Path(sys.argv[1]))
