"""One small training through each door, and the same in one process."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import synclab

SECRET = "the tests' own long secret"
_ENVIRONMENT = threading.Lock()


@dataclass(frozen=True)
class Job:
    folder: Path
    door: str | Callable = "loop"
    """Or a program of the job, the rank, its life and its network."""
    algorithm: str = "GradientSync"
    arguments: dict = field(default_factory=dict)
    ranks: int = 3
    epochs: int = 3
    samples: int = 144
    batch_size: int = 4
    accumulate: int = 1
    reduction: str = "mean"
    norm: bool = False
    workers: int = 0
    seconds: float = 0.0
    """Of each batch."""
    timeout: float = 20.0
    coordinator: str | None = None
    port: int = 0
    saves_on_exception: bool = False
    resume: str | None = None
    tracking: str | None = None
    elastic: bool = True
    uses_no_sync: bool = True
    devices: int = 1
    """In each node."""
    accelerator: str = "cpu"

    def build_algorithm(self):
        kind = (
            getattr(synclab.algorithms, self.algorithm) if isinstance(self.algorithm, str) else self.algorithm
        )
        if not self.elastic:
            return kind(**self.arguments)
        return kind(elastic=True, coordinator=self.coordinator, **self.arguments)

    def variables(self, rank):
        node, local_rank = divmod(rank, self.devices)
        place = {"RANK": rank, "NODE_RANK": node, "LOCAL_RANK": local_rank, "WORLD_SIZE": self.ranks}
        place["LOCAL_WORLD_SIZE"] = self.devices
        found = place | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": self.port, "SYNCLAB_SECRET": SECRET}
        return {name: str(value) for name, value in found.items()}


def data(job):
    generator = torch.Generator().manual_seed(1)
    inputs = torch.randn(job.samples, 6, generator=generator, dtype=torch.float64)
    return TensorDataset(inputs, (inputs[:, :3] * inputs[:, 3:]).argmax(1))


def network(job, seed=0):
    """Only seed 0's weights may ever count."""
    middle = [nn.BatchNorm1d(24)] if job.norm else []
    net = nn.Sequential(nn.Linear(6, 24), *middle, nn.Tanh(), nn.Linear(24, 3)).double()
    generator = torch.Generator().manual_seed(seed)
    for parameter in net.parameters():
        parameter.data = torch.randn(parameter.shape, generator=generator, dtype=torch.float64) / 3
    return net


def optimizer_and_schedule(net):
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step / 20))


CLIP = 0.5


def loss_of(job, net, inputs, labels):
    if job.reduction == "contrastive":
        outputs = net(inputs)
        return nn.functional.cross_entropy(outputs @ inputs[:, :3].T, torch.arange(len(inputs)))
    return nn.functional.cross_entropy(net(inputs), labels, reduction=job.reduction)


def weights(net):
    return torch.cat([each.detach().cpu().flatten() for each in net.parameters()])


def batches_of_ddp(job, epoch):
    """For each batch of the epoch, every rank's samples."""
    if job.door == "hf":
        (sampler := DistributedSampler(range(job.samples), 1, 0, seed=0)).set_epoch(epoch)
        return torch.tensor(list(sampler)).view(-1, job.ranks, job.batch_size)
    samplers = [DistributedSampler(range(job.samples), job.ranks, rank, seed=0) for rank in range(job.ranks)]
    for sampler in samplers:
        sampler.set_epoch(epoch)
    return list(zip(*(torch.tensor(list(each)).split(job.batch_size) for each in samplers), strict=True))


def one_process(job):
    net, dataset = network(job), data(job)
    optimizer, schedule = optimizer_and_schedule(net)
    for epoch in range(job.epochs):
        for index, of_each_rank in enumerate(batches_of_ddp(job, epoch)):
            for samples in of_each_rank:
                (loss_of(job, net, *dataset[samples]) / job.ranks / job.accumulate).backward()
            if (index + 1) % job.accumulate == 0:
                nn.utils.clip_grad_norm_(net.parameters(), CLIP)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
    return weights(net)


def train(job, rank, life):
    """``life`` hears of each batch and step. Returns the final weights."""
    net = life.net = network(job, rank + life.number).to(job.accelerator)
    {"loop": _loop, "lightning": _lightning, "hf": _hf}.get(job.door, job.door)(job, rank, life, net)
    return weights(net)


def _loss(job, life, net, inputs, labels):
    time.sleep(job.seconds)
    inputs = inputs.to(job.accelerator)
    labels = labels.to(job.accelerator)
    return loss_of(job, net, inputs, labels) * (life.on_batch(inputs) if torch.is_grad_enabled() else 1.0)


def attach(job, rank, life, net, optimizer, schedule=None):
    # Nodes in threads share the variables, and have read them once they have a group.
    with life.starting:
        life.starting.enter_context(_ENVIRONMENT)
        os.environ.update(job.variables(rank))
        timeout = timedelta(seconds=job.timeout)
        life.sync = synclab.attach(net, optimizer, job.build_algorithm(), schedule, timeout=timeout)
    return life.sync


def _loop(job, rank, life, net):
    optimizer, schedule = optimizer_and_schedule(net)
    sync = attach(job, rank, life, net, optimizer, schedule)
    loader = DataLoader(data(job), job.batch_size, shuffle=True, num_workers=job.workers)
    if job.resume:
        sync.load(job.resume)
    for _ in range(sync.epoch, job.epochs):
        for index, batch in enumerate(sync.shard(loader)):
            steps, before = (index + 1) % job.accumulate == 0, sync.step
            with nullcontext() if steps or not job.uses_no_sync else sync.no_sync():
                (_loss(job, life, sync.model, *batch) / job.accumulate).backward()
            if steps:
                nn.utils.clip_grad_norm_(net.parameters(), CLIP)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            if sync.step > before:
                life.on_step(sync.step)
            if sync.step % 5 == 0 and sync.step > before:
                with sync.consensus():
                    life.on_agreed(sync.step)
                sync.save(job.folder / "last")
    sync.finish()


def _lightning(job, rank, life, net):
    import pytorch_lightning as pl

    os.environ.update(job.variables(rank))

    class Module(pl.LightningModule):
        def training_step(self, batch):
            self.log("loss", loss := _loss(job, life, net, *batch), sync_dist=True, on_epoch=True)
            return loss

        def on_train_batch_end(self, *_):
            life.on_step(self.global_step)

        def validation_step(self, batch):
            life.on_agreed(self.global_step)
            self.log("validation", loss_of(job, net, *batch), sync_dist=True)

        def configure_optimizers(self):
            optimizer, schedule = optimizer_and_schedule(net)
            return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    (module := Module()).net = net
    savers = [
        pl.callbacks.ModelCheckpoint(
            job.folder,
            "last",
            every_n_train_steps=5,
            save_on_exception=job.saves_on_exception,
            enable_version_counter=False,
        ),
        pl.callbacks.ModelCheckpoint(job.folder, "best", monitor="validation", enable_version_counter=False),
    ]
    trainer = pl.Trainer(
        strategy=synclab.SyncStrategy(job.build_algorithm(), timeout=timedelta(seconds=job.timeout)),
        accelerator=job.accelerator,
        devices=job.devices,
        num_nodes=job.ranks // job.devices,
        precision="64-true",
        max_epochs=job.epochs,
        accumulate_grad_batches=job.accumulate,
        gradient_clip_val=CLIP,
        callbacks=[*savers, pl.callbacks.EarlyStopping("validation", patience=10**6)],
        logger=job.tracking is not None and pl.loggers.MLFlowLogger(tracking_uri=job.tracking),
        log_every_n_steps=1,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    loader = DataLoader(data(job), job.batch_size, shuffle=True, num_workers=job.workers)
    trainer.fit(module, loader, DataLoader(data(job), job.samples), ckpt_path=job.resume)


def _hf(job, rank, life, net):
    import transformers

    import synclab.hf

    os.environ.update(job.variables(rank))

    class Model(nn.Module):
        def forward(self, inputs, labels):
            return {"loss": _loss(job, life, net, inputs, labels)}

    class Steps(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            life.on_step(state.global_step)

        def on_prediction_step(self, args, state, control, **_):
            life.on_agreed(state.global_step)

    (model := Model()).net = net
    arguments = transformers.TrainingArguments(
        job.folder,
        use_cpu=job.accelerator == "cpu",
        per_device_train_batch_size=job.batch_size,
        per_device_eval_batch_size=job.samples,
        gradient_accumulation_steps=job.accumulate,
        num_train_epochs=job.epochs,
        max_grad_norm=CLIP,
        data_seed=0,
        eval_strategy="epoch",
        save_steps=5,
        save_total_limit=2,
        ddp_timeout=job.timeout,
        dataloader_num_workers=job.workers,
        report_to=[],
    )
    rows = [{"inputs": inputs, "labels": label} for inputs, label in data(job)]
    given = {"train_dataset": rows, "eval_dataset": rows, "optimizers": optimizer_and_schedule(net)}
    trainer = synclab.hf.Trainer(
        model, arguments, algorithm=job.build_algorithm(), callbacks=[Steps()], **given
    )
    trainer.train(job.resume)
