"""The recorded training of tests/released/scenario.py, through each integration."""

import os
from contextlib import nullcontext
from pathlib import Path

import torch
import transformers
from torch.utils.data import DataLoader

import synclab
import synclab.hf
from synclab.lab.cluster.environment import RankEnvironment
from tests.released import scenario
from tests.released.scenario import ACCUMULATE, BATCH, CLIP, EPOCHS, SAVED_STEP, STEPS, Net, rows, weights


class Model(torch.nn.Module):
    """Its parameters have the names that they have in the LightningModule. PowerSGD's seeds follow them."""

    def __init__(self):
        super().__init__()
        self.net = Net()

    def forward(self, inputs, labels):
        return self.net(inputs, labels)


def algorithm_of(name):
    kind, arguments = scenario.SETTINGS[name]
    return getattr(synclab.algorithms, kind)(**arguments)


def lightning(context, algorithm, save=None, resume=None):
    where = {"num_nodes": context.cluster.nodes, "devices": 1, "plugins": [RankEnvironment(context)]}
    resume = resume and f"{resume}/step={SAVED_STEP}.ckpt"
    return scenario.with_lightning(synclab.SyncStrategy(algorithm), save, resume, **where)


def loop(context, algorithm, save=None, resume=None):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    net, course = Model(), []
    optimizer, scheduler = scenario.optimizer_and_scheduler(net)
    sync = synclab.attach(net, optimizer, algorithm, scheduler)
    in_step = not algorithm.spec().unequal_steps
    if resume:
        sync.load(resume)
    for epoch in range(sync.epoch, EPOCHS):
        for number, batch in enumerate(sync.shard(DataLoader(rows(), BATCH, shuffle=True)), start=1):
            with sync.no_sync() if number % ACCUMULATE else nullcontext():
                (sync.model(**batch)["loss"] / ACCUMULATE).backward()
            if number % ACCUMULATE == 0:
                torch.nn.utils.clip_grad_norm_(net.parameters(), CLIP)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
                if save and in_step and sync.step == SAVED_STEP:
                    sync.save(save)
        with sync.consensus():
            course.append(weights(net.net))
        if save and not in_step and epoch == 0:
            sync.save(save)
    sync.finish()
    assert sync.step == scheduler.last_epoch == STEPS
    return [*course, weights(net.net)]


def training_arguments(context, folder="out", **more):
    """As torchrun would tell them. The process group exists already."""
    rank, size = str(context.worker.rank), str(len(context.cluster.workers))
    os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=size, LOCAL_WORLD_SIZE=size, OMP_NUM_THREADS="1")
    os.environ.update(GROUP_RANK=str(context.worker.node), MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    quiet = {"report_to": "none", "disable_tqdm": True, "save_strategy": "no", "logging_steps": 1}
    arguments = transformers.TrainingArguments(folder, use_cpu=True, **{"seed": 0, **quiet, **more})
    # Older Trainers load their optimiser onto this device, which torch.load refuses as "cpu:0".
    arguments._setup_devices = torch.device("cpu")
    return arguments


def quietly(trainer):
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def hf(context, algorithm, save=None, resume=None):
    net, course = Model(), []

    class Noting(transformers.TrainerCallback):
        def on_evaluate(self, *_, **__):
            course.append(weights(net.net))

    arguments = training_arguments(
        context,
        save or "out",
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=BATCH,
        gradient_accumulation_steps=ACCUMULATE,
        max_grad_norm=CLIP,
        eval_strategy="epoch",
        # Otherwise DDP keeps its first buckets, in which a codec finds other blocks.
        ddp_find_unused_parameters=False,
        **{"save_strategy": "steps", "save_steps": SAVED_STEP} if save else {},
    )
    trainer = synclab.hf.Trainer(
        net,
        arguments,
        train_dataset=rows(),
        eval_dataset=rows()[:2],
        optimizers=scenario.optimizer_and_scheduler(net),
        callbacks=[Noting()],
        algorithm=algorithm,
    )
    quietly(trainer).train(resume and str(Path(resume, f"checkpoint-{SAVED_STEP}")))
    assert trainer.state.global_step == trainer.lr_scheduler.last_epoch == STEPS
    return [*course, weights(net.net)]


DOORS = {"lightning": lightning, "loop": loop, "hf": hf}
