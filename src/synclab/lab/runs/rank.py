"""What each rank of a run does."""

from pathlib import Path

import torch.distributed as dist
from pytorch_lightning import LightningDataModule, Trainer, seed_everything

from synclab.lab.cluster.environment import SeatEnvironment
from synclab.lab.cluster.launcher import LOOPBACK, Seat
from synclab.lab.config.components import build
from synclab.lab.config.spec import RunSpec
from synclab.lab.runs.evaluate import QUIET
from synclab.lab.runs.recorder import Recorder
from synclab.lab.runs.snapshots import Snapshots
from synclab.lab.runs.trace import Trace


def train_rank(spec: RunSpec, data: LightningDataModule, scratch: Path, seat: Seat) -> list[Trace]:
    """Train, and return the traces that the launcher has no other way to get."""
    seed_everything(spec.seed, verbose=False)
    module = build(spec.used_task.model, "task.model")
    recorder = Recorder(spec, seat, Snapshots(scratch))
    strategy = spec.strategy_config(LOOPBACK if spec.timing == "predicted" else None)
    trainer = Trainer(
        strategy=build(strategy, "algorithm.strategy") or "auto",
        accelerator="cuda" if seat.cluster.accelerator == "gpu" else "cpu",
        devices=seat.cluster.devices[seat.worker.node],
        num_nodes=seat.cluster.nodes,
        plugins=[SeatEnvironment(seat)],
        callbacks=recorder.callbacks,
        max_epochs=spec.task.epochs,
        limit_val_batches=0,
        num_sanity_val_steps=0,
        **{**QUIET, "enable_checkpointing": True},
    )
    trainer.fit(module, datamodule=data)
    if not recorder.trace.steps:
        raise RuntimeError("the task gave this rank no training batch")
    if seat.cluster.launcher != "torchrun":
        return [recorder.trace]
    traces = [recorder.trace] * len(seat.cluster.workers)
    dist.all_gather_object(traces, recorder.trace, group=seat.control)
    return traces
