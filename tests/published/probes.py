"""Short seeded trainings whose losses and bytes show whether a behaviour has changed.

    python -m tests.published.probes NAME ...

raises the revision of each named behaviour in published/behaviours.yaml, and stores its present curves.
"""

import sys
import warnings
from functools import cache, partial

import torch
import yaml
from pytorch_lightning import Callback, Trainer
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, TensorDataset

import synclab
from benchmarks.results import behaviours
from synclab import algorithms
from synclab._checks import unknown
from synclab.lab.cluster.meter import Meter
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.components import build
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.sweep import expand
from synclab.lab.tasks.optimizers import OPTIMIZERS
from tests import in_process
from tests.support import ROOT, on_ranks

FILE = ROOT / behaviours.FILE
HEADER = """\
# The behaviours on which published runs depend. A record is outdated once one that it used has risen.
# To raise a revision, and store its curves anew: python -m tests.published.probes NAME
# A test compares the curves with the code. Changes that no curve shows, such as timing, are yours to raise.
"""
TASK_STEPS = 4
RANKS = 3
EPOCHS = 2


def curves_of(name):
    """The present losses and bytes of a behaviour, by case. Empty if only a person can tell its changes."""
    if name.startswith("task."):
        return {"losses": task_losses(f"task={name.removeprefix('task.')}")}
    if name == "other_optimizers":
        small = ["task=transformer", "task.model.width=16", "task.model.layers=1"]
        return {
            optimizer: task_losses(*small, f"task.model.optimizer={optimizer}")
            for optimizer in sorted(OPTIMIZERS.keys() - behaviours.USUAL_OPTIMIZERS)
        }
    cases = {case: train_in_threads(make) for case, make in IN_THREADS.get(name, {}).items()}
    if name in ON_RANKS:
        cases |= trained_on_ranks()[name]
    curves = {}
    for case, (losses, sent) in cases.items():
        curves[f"{case}, losses"] = losses
        curves[f"{case}, bytes"] = sent
    return curves


# DDP's hooks, the routes and background exchanges need a real process group.
ON_RANKS = {
    "gradient_sync": {"exact": algorithms.GradientSync},
    "routes": {
        route: partial(algorithms.GradientSync, route=route) for route in ("ring", "ps", "sharded_ps")
    },
    "codecs": {"int8": partial(algorithms.DiLoCo, every=3, codec="int8")},
    "partial_averaging": {
        "2 bits": partial(algorithms.PartialAveraging, every=4.5, bits=2),
        "8 bits": partial(algorithms.PartialAveraging, every=2, bits=8),
    },
}
IN_THREADS = {
    "model_averaging": {
        "local SGD": partial(algorithms.ModelAveraging, every=3),
        "DiLoCo": partial(algorithms.DiLoCo, every=3),
        "one shot": partial(algorithms.ModelAveraging, every="end"),
    },
    "sparse_loco": {"rounds of 2": partial(algorithms.SparseLoCo, every=2, density=0.25, dense_means=False)},
    "mean_fusion": {
        "at random": partial(algorithms.MeanFusion, sample_rate=0.25),
        "in turn": partial(algorithms.MeanFusion, sample_rate=0.25, sampling="in_turn"),
        "deltas": partial(algorithms.MeanFusion, sample_rate=0.25, fusion="delta"),
    },
    "backup_workers": {"one backup": partial(algorithms.BackupWorkers, backups=1)},
}


class Regression:
    """A small network that learns a fixed function, and its loss on all rows before each step."""

    def __init__(self):
        generator = torch.Generator().manual_seed(0)
        self.inputs = torch.rand(288, 30, generator=generator) - 0.5
        self.targets = (self.inputs @ (torch.rand(30, 16, generator=generator) - 0.5)).tanh()
        self.loader = DataLoader(range(288), 8)
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(30, 64), nn.Tanh(), nn.Linear(64, 16))
        self.optimizer = torch.optim.SGD(self.net.parameters(), 0.5, momentum=0.5)
        self._losses = []

    def loss_of(self, model, rows):
        self._losses.append(self._whole_loss())
        return mse_loss(model(self.inputs[rows]), self.targets[rows])

    def curve(self):
        return rounded([*self._losses[3::8], self._whole_loss()])

    @torch.no_grad()
    def _whole_loss(self):
        return mse_loss(self.net(self.inputs), self.targets).item()


def train_in_threads(make_algorithm):
    """Rank 0's losses, and the bytes that all ranks sent."""
    sent = []

    def work(group):
        task = Regression()
        count_bytes(group, sent)
        in_process.train(group, make_algorithm(), task.net, task.optimizer, task.loader, task.loss_of, EPOCHS)
        return task.curve()

    return in_process.Cluster((1,) * RANKS, seed=0).run(work)[0], sum(sent)


@cache
def trained_on_ranks():
    """By behaviour and case: rank 0's losses, and the bytes that it sent."""
    return on_ranks(RANKS, train_all_on_one_rank)[0]


def train_all_on_one_rank(context):
    meter = Meter(context)
    meter.install()

    def train(make_algorithm):
        task = Regression()
        sync = synclab.attach(task.net, task.optimizer, make_algorithm())
        before = meter.bytes
        for _ in range(EPOCHS):
            for rows in sync.shard(task.loader):
                task.loss_of(sync.model, rows).backward()
                task.optimizer.step()
                task.optimizer.zero_grad()
        sync.finish()
        return task.curve(), round(meter.bytes - before)

    return {name: {case: train(make) for case, make in cases.items()} for name, cases in ON_RANKS.items()}


def count_bytes(group, sent):
    """Append to ``sent`` the size of each tensor that this rank hands to its route or to the server."""
    connect = group.connect
    serve = group.serve

    def counted(function, tensor_of=lambda tensor: tensor):
        def call(first, *more):
            sent.append(tensor_of(first).nbytes)
            return function(first, *more)

        return call

    def connect_and_count(route):
        route = connect(route)
        route.sum = counted(route.sum)
        route.all_gather = counted(route.all_gather)
        return route

    def serve_and_count(*arguments, **keywords):
        client = serve(*arguments, **keywords)
        client.data.send = counted(client.data.send, lambda message: message.payload)
        return client

    group.connect = connect_and_count
    group.serve = serve_and_count


def task_losses(*overrides):
    """A task's model, optimiser and schedule on one made-up batch. In fp64, so that all CPUs agree."""
    catalogue = Catalogue()
    (run,) = expand(catalogue, override_axes(catalogue, list(overrides)))
    task = run.spec.task
    torch.manual_seed(0)
    model = build(task.model, "task.model")
    if "window" in task.data:
        tokens = torch.randint(task.data["vocabulary_size"], (4, 9))
        samples = TensorDataset(tokens[:, :-1], tokens[:, 1:])
    else:
        samples = TensorDataset(torch.rand(4, 1, 28, 28, dtype=torch.float64), torch.randint(10, (4,)))
    losses = []

    class KeepLosses(Callback):
        def on_train_batch_end(self, trainer, module, outputs, batch, index):
            losses.append(outputs["loss"].item())

    silent = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    with warnings.catch_warnings(action="ignore"):
        trainer = Trainer(
            accelerator="cpu", precision="64-true", max_steps=TASK_STEPS, callbacks=[KeepLosses()], **silent
        )
        trainer.fit(model, DataLoader(samples, len(samples)))
    return rounded(losses)


def rounded(losses):
    return [float(f"{loss:.5g}") for loss in losses]


def store(entries, file=FILE):
    content = {"format": behaviours.FORMAT, "behaviours": entries}
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=110)
    file.write_text(HEADER + text, encoding="utf-8")


def raise_revisions(names, file=FILE):
    entries = behaviours.read(file)
    for name in names:
        if name not in entries:
            sys.exit(unknown("behaviour", name, entries))
        entries[name]["revision"] += 1
        if curves := curves_of(name):
            entries[name]["curves"] = curves
    store(entries, file)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    # The ranks must find this module's functions under its own name, not under __main__.
    from tests.published import probes

    probes.raise_revisions(sys.argv[1:])
    print("The records that used these are now outdated. `make results` trains them again.")
