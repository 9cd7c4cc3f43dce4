"""One training on nodes with data of their own, through each door, and its replay in one process."""

import os
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import pytorch_lightning as pl
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, RandomSampler

import synclab
from synclab.integrations.ddp.patches import listeners
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.runs.fitting import QUIET
from tests.clock import compute_for

SAVED_STEP = 4
_ALL = torch.randn(4, 200, 5, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@dataclass(frozen=True)
class Setting:
    algorithm: str = "GradientSync"
    arguments: dict = field(default_factory=dict)
    amounts: tuple = (25, 10, 5)
    """Of each node."""
    batch_sizes: tuple = (3, 3, 3)
    seconds_a_sample: tuple | None = None
    """Of each rank."""
    epochs: int = 2
    accumulate: int = 1
    reduction: str = "mean"
    norm: bool = False
    workers: int = 0
    has_batch_sampler: bool = False
    """Whether Lightning's loader has a batch sampler of the user's own."""
    counts_early: bool = False
    """Whether Lightning's module counts its steps in ``setup``."""
    save: str | None = None
    resume: str | None = None

    def build(self):
        return getattr(synclab.algorithms, self.algorithm)(own_data=True, **self.arguments)


def rows_of(node, count, first=0):
    """Each node has a rule of its own. A sample's label is its node and its number."""
    numbers = range(first, first + count)
    return [{"inputs": _ALL[node, each] + node, "labels": torch.tensor([node, each])} for each in numbers]


def validation_rows(node):
    return rows_of(node, (12, 6, 2, 2)[node], first=100)


def batch_of(labels):
    return _ALL[labels[:, 0], labels[:, 1]] + labels[:, :1], labels


class Net(nn.Module):
    """It notes the labels of the samples whose gradients have reached it, for each step."""

    def __init__(self, setting):
        super().__init__()
        torch.manual_seed(0)
        middle = [nn.BatchNorm1d(5)] if setting.norm else []
        self.layers = nn.Sequential(*middle, nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 1)).double()
        self.setting = setting
        self.steps = [[]]
        self.scores = []
        self.layers[-1].bias.register_post_accumulate_grad_hook(lambda _: self.steps[-1].append(self.latest))

    def forward(self, inputs, labels):
        self.latest = labels.clone()
        if self.setting.seconds_a_sample and self.training:
            compute_for(len(labels) * self.setting.seconds_a_sample[dist.get_rank()])
        outputs = self.layers(inputs)[:, 0]
        targets = inputs[:, 0] * (labels[:, 0] - 1)
        return {"loss": nn.functional.mse_loss(outputs, targets, reduction=self.setting.reduction)}

    def optimizer_and_schedule(self, steps):
        optimizer = torch.optim.SGD(self.parameters(), 0.02, momentum=0.5)
        optimizer.register_step_post_hook(lambda *_: self.steps.append([]))
        return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / (steps + 1))


def steps_for(setting, batches):
    return setting.epochs * -(-batches // setting.accumulate)


def replayed(setting, steps_of_each_rank, weights):
    """Each rank's mean gradient counts by its weight. A sum is over a batch of the mean size, as DDP's is."""
    net = Net(Setting(norm=setting.norm))
    optimizer, schedule = net.optimizer_and_schedule(len(steps_of_each_rank[0]))
    for taken in zip(*steps_of_each_rank, strict=True):
        optimizer.zero_grad()
        scale = (
            sum(len(part) for own in taken for part in own) / len(taken) if setting.reduction == "sum" else 1
        )
        for weight, parts in zip(weights, taken, strict=True):
            batches = parts if setting.accumulate > 1 or setting.norm else [torch.cat(parts)]
            for labels in batches:
                (net(*batch_of(labels))["loss"] * weight * scale / setting.accumulate).backward()
        optimizer.step()
        schedule.step()
    return net


def pooled_score(state, nodes):
    net = Net(Setting()).eval()
    net.load_state_dict(state)
    labels = torch.stack([row["labels"] for node in range(nodes) for row in validation_rows(node)])
    return float(net(*batch_of(labels))["loss"].detach())


def numbers_by_node(steps_of_each_rank):
    """The samples that each rank has trained on, in order, under the node that holds them."""
    found = []
    for steps in steps_of_each_rank:
        own = defaultdict(list)
        for node, number in torch.cat([part for step in steps for part in step]).tolist():
            own[node].append(number)
        found.append(dict(own))
    return found


def train(context, door, setting):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    node = context.worker.node
    net = Net(setting)
    DOORS[door](context, setting, net, rows_of(node, setting.amounts[node]), setting.batch_sizes[node])
    return {"state": net.state_dict(), "steps": net.steps[:-1], "scores": net.scores}


def step(setting, model, optimizer, schedule, number, batch):
    steps = number % setting.accumulate == 0
    with nullcontext() if steps else model.no_sync():
        (model(**batch)["loss"] / setting.accumulate).backward()
    if steps:
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


@torch.no_grad()
def _score(net, model, batches, *, meets_in_each_batch=False):
    net.eval()
    sums = torch.zeros(2, dtype=torch.float64)
    for batch in batches:
        sums += torch.tensor([model(**batch)["loss"], 1]) * len(batch["labels"])
        if meets_in_each_batch:
            dist.barrier()
    dist.all_reduce(sums)
    net.scores.append(float(sums[0] / sums[1]))
    net.train()


def loop(context, setting, net, rows, batch_size):
    total = []
    optimizer, _ = net.optimizer_and_schedule(1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / (sum(total) + 1))
    sync = synclab.attach(net, optimizer, setting.build(), schedule)
    loader = DataLoader(rows, batch_size, shuffle=True, num_workers=setting.workers)
    total.append(steps_for(setting, len(sync.shard(loader))))
    if setting.resume:
        sync.load(setting.resume)
    for _ in range(sync.epoch, setting.epochs):
        for number, batch in enumerate(sync.shard(loader), start=1):
            step(setting, sync.model, optimizer, schedule, number, batch)
            if setting.save and sync.step == SAVED_STEP:
                sync.save(setting.save)
        with sync.consensus():
            _score(net, net, sync.shard(DataLoader(validation_rows(context.worker.node), 4)))
    sync.finish()


def script(context, setting, net, rows, batch_size):
    """Written for stock DDP on one data set. Rank 0 asks for the loader's length before the others do."""
    synclab.enable(setting.build())
    loader = DataLoader(rows, batch_size, sampler=DistributedSampler(rows), num_workers=setting.workers)
    held_out = validation_rows(context.worker.node)
    validation = DataLoader(held_out, 8, sampler=DistributedSampler(held_out, shuffle=False))
    if dist.get_rank() == 0:
        len(loader)
    dist.barrier()
    optimizer, schedule = net.optimizer_and_schedule(steps_for(setting, len(loader)))
    model = DistributedDataParallel(net)
    for epoch in range(setting.epochs):
        loader.sampler.set_epoch(epoch)
        for number, batch in enumerate(loader, start=1):
            step(setting, model, optimizer, schedule, number, batch)
        _score(net, model, validation, meets_in_each_batch=True)
    end_script()


def end_script():
    """As when it ends its process group, which further cases still need."""
    for listener in list(listeners):
        listener.leave()


class Module(pl.LightningModule):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def setup(self, stage):
        self.early_count = self.net.setting.counts_early and self.trainer.estimated_stepping_batches

    def training_step(self, batch):
        return self.net(**batch)["loss"]

    def validation_step(self, batch):
        loss = self.net(**batch)["loss"]
        self.log("score", loss, batch_size=len(batch["labels"]))
        # Ranks with fewer batches would never come to this.
        self.log("each", loss, on_step=True, on_epoch=False, sync_dist=True, batch_size=1)

    def on_validation_end(self):
        self.net.scores.append(float(self.trainer.callback_metrics["score"]))

    def configure_optimizers(self):
        steps = self.early_count or self.trainer.estimated_stepping_batches
        optimizer, schedule = self.net.optimizer_and_schedule(steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def lightning_trainer(context, setting, **flags):
    return pl.Trainer(
        strategy=synclab.SyncStrategy(setting.build()),
        accelerator="cpu",
        num_nodes=context.cluster.nodes,
        devices=context.cluster.devices[context.worker.node],
        plugins=[RankEnvironment(context)],
        precision="64-true",
        max_epochs=setting.epochs,
        accumulate_grad_batches=setting.accumulate,
        num_sanity_val_steps=0,
        **QUIET | flags,
    )


class OwnBatches(BatchSampler):
    pass


def lightning(context, setting, net, rows, batch_size):
    loader = DataLoader(rows, batch_size, shuffle=True, num_workers=setting.workers)
    if setting.has_batch_sampler:
        loader = DataLoader(rows, batch_sampler=OwnBatches(RandomSampler(rows), batch_size, drop_last=True))
    flags = {}
    if setting.save:
        saver = pl.callbacks.ModelCheckpoint(
            setting.save, "{step}", every_n_train_steps=SAVED_STEP, save_top_k=-1
        )
        flags = {"callbacks": [saver], "enable_checkpointing": True}
    lightning_trainer(context, setting, **flags).fit(
        Module(net),
        loader,
        DataLoader(validation_rows(context.worker.node), 4),
        ckpt_path=setting.resume and f"{setting.resume}/step={SAVED_STEP}.ckpt",
    )


def hf_trainer(context, setting, net, rows, batch_size, **keywords):
    # Only here, since every rank would otherwise import transformers.
    import synclab.hf
    from tests.integrations.doors import quietly, training_arguments

    class Trainer(synclab.hf.Trainer):
        def create_scheduler(self, num_training_steps, optimizer=None):
            self.lr_scheduler = schedule
            total.append(num_training_steps)
            return self.lr_scheduler

    total = []
    optimizer, _ = net.optimizer_and_schedule(1)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / (sum(total[:1]) + 1))
    arguments = training_arguments(
        context,
        setting.save or "out",
        num_train_epochs=setting.epochs,
        per_device_train_batch_size=batch_size,
        per_device_eval_batch_size=4,
        gradient_accumulation_steps=setting.accumulate,
        max_grad_norm=0,
        eval_strategy="epoch",
        dataloader_num_workers=setting.workers,
        **{"save_strategy": "steps", "save_steps": SAVED_STEP} if setting.save else {},
    )
    os.environ["LOCAL_WORLD_SIZE"] = str(context.cluster.devices[context.worker.node])
    data = {"train_dataset": rows, "eval_dataset": validation_rows(context.worker.node)}
    given = {"optimizers": (optimizer, None), "algorithm": setting.build()}
    return quietly(Trainer(net, arguments, **data | given | keywords))


def hf(context, setting, net, rows, batch_size):
    trainer = hf_trainer(context, setting, net, rows, batch_size)
    trainer.train(setting.resume and str(Path(setting.resume, f"checkpoint-{SAVED_STEP}")))
    net.scores += [entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry]


# A script comes last, since ``enable`` cannot be undone.
DOORS = {"loop": loop, "lightning": lightning, "hf": hf, "script": script}
