"""Real ranks in real processes, and small models with an independent oracle."""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader

from synclab import testing
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.cluster.launcher import Job
from synclab.lab.isolation import isolated
from synclab.lab.runs.fitting import QUIET

ROOT = Path(__file__).parents[1]
SYNCLAB = str(Path(sys.executable).with_name("synclab"))
HANG_SECONDS = 120


def on_ranks(cluster, function, *arguments):
    """``function(context, *arguments)`` of each rank: that many over loopback, or an emulated Cluster's."""
    shaped = isinstance(cluster, Cluster)
    cluster = cluster if shaped else Cluster(nodes=cluster)
    return isolated("tests.support:launch", cluster, shaped, function, arguments)


def check(part, **options):
    """The contract suite, on the fork server of the other tests. Whoever starts that chooses its imports."""
    isolated("os:getpid")
    return testing.check(part, **options)


def launch(cluster, shaped, function, arguments):
    signal.alarm(HANG_SECONDS)
    return Job(
        cluster, lambda context: function(context, *arguments), shaped=shaped, scratch=Path.cwd()
    ).results()


def eventually(condition, seconds=HANG_SECONDS):
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
        # Asking costs CPU time, which the awaited process needs.
        pause = min(1.2 * pause, 0.4)
    return value


def survivors(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def network(norm=False):
    torch.manual_seed(0)
    middle = [nn.BatchNorm1d(48)] if norm else []
    return nn.Sequential(
        nn.Linear(40, 48), *middle, nn.Tanh(), nn.Linear(48, 33), nn.Tanh(), nn.Linear(33, 3)
    )


def batch(rank, step):
    generator = torch.Generator().manual_seed(1000 * step + rank)
    return torch.randn(6, 40, generator=generator) + 0.3 * rank, torch.randn(6, 3, generator=generator)


def optimizer_for(net, kind):
    if kind == "adam":
        return torch.optim.Adam(net.parameters(), lr=0.01)
    return torch.optim.SGD(net.parameters(), lr=0.1)


class Toy(LightningModule):
    """Draws its batch from its rank and its place in training, so that any oracle can draw the same."""

    def __init__(self, optimizer="sgd", norm=False):
        super().__init__()
        self.net, self.kind = network(norm), optimizer
        self.validated = []

    def batch_now(self, index):
        step = self.current_epoch * self.trainer.num_training_batches + index
        return [part.to(self.device, self.dtype) for part in batch(self.global_rank, step)]

    def training_step(self, _batch, index):
        inputs, targets = self.batch_now(index)
        return mse_loss(self.net(inputs), targets)

    def validation_step(self, _batch):
        self.validated.append(weights(self.net))

    def configure_optimizers(self):
        return optimizer_for(self, self.kind)


class Hook(Callback):
    """A callback made of functions of the trainer and the module."""

    def __init__(self, **hooks):
        for name, function in hooks.items():
            setattr(
                self, name, lambda trainer, module, *_, function=function, **__: function(trainer, module)
            )


def fit(context, strategy, module, batches=8, ckpt_path=None, validate=False, plugins=(), **flags):
    trainer = Trainer(
        strategy=strategy,
        accelerator="cpu",
        devices=context.cluster.devices[context.worker.node],
        num_nodes=context.cluster.nodes,
        plugins=[RankEnvironment(context), *plugins],
        use_distributed_sampler=False,
        **{**QUIET, "max_epochs": 1, "num_sanity_val_steps": 0, "limit_val_batches": int(validate), **flags},
    )
    trainer.fit(module, DataLoader(range(batches)), DataLoader(range(1)), ckpt_path=ckpt_path)
    return trainer


def weights(net):
    return {name: value.detach().clone() for name, value in net.state_dict().items()}


def one_process(workers, steps, optimizer="sgd", accumulate=1, clip=None, before_step=None, make=network):
    """The oracle: plain PyTorch on the whole batch."""
    net = make()
    stepper = optimizer_for(net, optimizer)
    for step in range(0, steps, accumulate):
        if before_step:
            before_step(net, step)
        parts = [batch(rank, step + micro) for rank in range(workers) for micro in range(accumulate)]
        inputs, targets = map(torch.cat, zip(*parts, strict=True))
        stepper.zero_grad()
        mse_loss(net(inputs), targets).backward()
        if clip:
            nn.utils.clip_grad_norm_(net.parameters(), clip)
        stepper.step()
    return weights(net)


def assert_close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


def assert_same_bits(of_each_rank):
    for other in of_each_rank[1:]:
        assert_close(other, of_each_rank[0], tolerance=0)
