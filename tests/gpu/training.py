"""The table of strategies, what a rank does to train with one, and the oracle."""

import re
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.distributed as dist
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import MixedPrecision
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import nn
from torch.nn.functional import mse_loss
from torch.nn.utils import parameters_to_vector
from torch.utils.data import DataLoader, TensorDataset

import synclab
from synclab.codecs import Codec
from synclab.lab.tasks.lenet import LeNet
from tests.gpu.ranks import bcube_ports, make_route

LR, STEPS, BATCH = 0.01, 6, 8
QUIET = dict.fromkeys(
    ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
)
PLAIN_DELTAS = {"sample_rate": 1, "fusion": "delta", "outer_lr": 1.0, "outer_momentum": 0.0}
SYNC_WARNING = "called a synchronizing CUDA operation"


@dataclass(frozen=True)
class Entry:
    make: Callable
    takes: tuple[str, ...] = ("route", "codec")
    sends: str = "gradients"
    """Or "weights". A rank that sends weights skips an overflowed step alone."""
    drift: float = 0
    """How far it may end from SGD on the whole batch, as a share of the way: its exchanges come late."""
    on_host: bool = False
    """Whether each step passes through host memory, and so must wait for the GPU."""


def bml(**arguments):
    return synclab.BMLStrategy(interfaces=bcube_ports(dist.get_world_size()), **arguments)


STRATEGIES = {
    # Small buckets, so that exchanges overlap the backward pass.
    "gradient_sync": Entry(partial(synclab.GradientSyncStrategy, bucket_cap_mb=0.002)),
    "bml": Entry(bml, takes=("codec",)),
    "model_averaging": Entry(partial(synclab.ModelAveragingStrategy, every=1), sends="weights"),
    "offloaded": Entry(partial(synclab.ModelAveragingStrategy, every=1, offload=True), ("codec",), "weights"),
    "by_steps": Entry(partial(synclab.ModelAveragingStrategy, every=1, balance="steps"), (), "weights"),
    "overlap": Entry(
        partial(synclab.ModelAveragingStrategy, every=2, overlap=True), ("codec",), "weights", 0.01
    ),
    "partial": Entry(
        partial(synclab.PartialAveragingStrategy, every=1, bits=8, accelerate=False),
        ("route",),
        "weights",
        0.01,
    ),
    # It waits for the GPU when it measures.
    "auto": Entry(synclab.AutoStrategy, (), on_host=True),
    "boa": Entry(synclab.BatchOrchestrationStrategy),
    # Old copies hold the paper's mean back, by as much as their timing decides. These deltas lose nothing.
    "mean_fusion": Entry(partial(synclab.MeanFusionStrategy, sample_rate=1), ("codec",), "weights", 0.5),
    "delta_fusion": Entry(partial(synclab.MeanFusionStrategy, **PLAIN_DELTAS), ("codec",), "weights", 0.02),
    "backup_workers": Entry(partial(synclab.BackupWorkersStrategy, backups=0), (), on_host=True),
}
PASS_ROUNDS_ON_HOST = "offloaded", "bml"


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(40, 48), nn.Tanh(), nn.Linear(48, 33), nn.Tanh(), nn.Linear(33, 3))


def samples(workers):
    """An epoch is one step, so the oracle need not know how a strategy deals them out."""
    generator = torch.Generator().manual_seed(1)
    return [torch.randn(workers * BATCH, width, generator=generator) for width in (40, 3)]


def vector(module):
    return parameters_to_vector(module.parameters()).detach().cpu()


def one_process(workers, steps, rows=None):
    """The oracle: plain PyTorch in fp32 on a CPU, on the whole batch or on ``rows``."""
    net = network()
    inputs, targets = rows or samples(workers)
    optimizer = torch.optim.SGD(net.parameters(), lr=LR)
    for _ in range(steps):
        optimizer.zero_grad()
        mse_loss(net(inputs), targets).backward()
        optimizer.step()
    return vector(net)


class Toy(LightningModule):
    def __init__(self, fault):
        super().__init__()
        self.net, self.fault, self.dtypes = network(), fault, set()

    def training_step(self, batch):
        outputs = self.net(batch[0])
        self.dtypes.add(outputs.dtype)
        loss = mse_loss(outputs.float(), batch[1])
        if self.current_epoch == STEPS - 2 and self.fault == "overflow":
            return loss * torch.inf
        if self.current_epoch == STEPS - 2 and self.fault == "sync":
            loss.item()
        return loss

    def configure_optimizers(self):
        # With any other than a fused optimiser, the loss scaler itself waits for the GPU.
        return torch.optim.SGD(self.parameters(), lr=LR, fused=True)


class SyncWatch(Callback):
    """Notes where a step makes the host wait for the GPU, once DDP has settled its buckets.

    gloo sends from host memory, so the exchange thread must wait, and so must the end of a round.
    """

    def __init__(self, device, includes_rounds):
        self.waits, self._watching = [], False
        self._on_gpu, self._includes_rounds = device.type == "cuda", includes_rounds

    def on_train_start(self, trainer, _module):
        if not self._includes_rounds:
            trainer.optimizers[0].register_step_post_hook(lambda *_: self.watch(False))

    def on_train_batch_start(self, trainer, *_):
        self.watch(trainer.current_epoch >= 3)

    def on_train_batch_end(self, *_):
        self.watch(False)

    def watch(self, watching):
        self._watching = watching
        if self._on_gpu:
            torch.cuda.set_sync_debug_mode("warn" if watching else "default")

    def note(self, message, _category, path, line, *_):
        if self._watching and SYNC_WARNING in str(message) and threading.current_thread().name != "synclab":
            self.waits.append(f"{path}:{line}")


def trainer_on(device, strategy, plugins=(), **flags):
    return Trainer(
        strategy=strategy,
        accelerator=device.type,
        devices=[device.index] if device.type == "cuda" else 1,
        num_nodes=dist.get_world_size(),
        plugins=[LightningEnvironment(), *plugins],
        limit_val_batches=0,
        **QUIET,
        **flags,
    )


def one_exchange_behind(kind):
    """The closing mean supersedes the fragment in flight, and with it what that added to the errors."""

    class Remembering(kind):
        def average(self, *arguments):
            self.earlier = {label: error.clone() for label, error in self.state_dict()["errors"].items()}
            super().average(*arguments)

    return Remembering()


def train(device, name, route, codec_name, dtype, fault=None):
    entry, workers, backend = STRATEGIES[name], dist.get_world_size(), dist.get_backend()
    codec = Codec.by_name[codec_name]() if codec_name else None
    if codec and name == "overlap":
        codec = one_exchange_behind(type(codec))
    parts = {"route": make_route(route, workers), "codec": codec}
    strategy = entry.make(**{part: parts[part] for part in entry.takes}, process_group_backend=backend)
    # Lightning would turn "16-mixed" into bf16 on a CPU.
    scaler = torch.amp.GradScaler(device.type, init_scale=1024, growth_interval=2)
    plugins = {
        torch.float32: [],
        torch.bfloat16: [MixedPrecision("bf16-mixed", device.type)],
        torch.float16: [MixedPrecision("16-mixed", device.type, scaler)],
    }[dtype]
    spared = fault == "overflow" and entry.sends == "gradients" and dist.get_rank() < workers - 1
    module = Toy(None if spared else fault)
    watch = SyncWatch(device, backend == "nccl" and route == "native" and name not in PASS_ROUNDS_ON_HOST)
    trainer = trainer_on(device, strategy, plugins, callbacks=[watch], max_epochs=STEPS)
    with warnings.catch_warnings():
        warnings.filterwarnings("always", f".*{SYNC_WARNING}")
        warnings.showwarning = watch.note
        trainer.fit(module, DataLoader(TensorDataset(*samples(workers)), batch_size=BATCH))
    assert module.dtypes == {dtype}

    unsent = {key: torch.zeros(value.shape) for key, value in module.named_parameters()}
    errors = {} if codec is None else codec.earlier if name == "overlap" else codec.state_dict()["errors"]
    for label, error in errors.items():
        # A fragment's errors go by rows, as in "weight[3:7]".
        key, *rows = re.split(r"[\[:]", label.removesuffix("]"))
        unsent[key][slice(*map(int, rows or [0, len(error)]))] += error.cpu()
    rate = LR if entry.sends == "gradients" else 1
    return {
        "weights": vector(module),
        "unsent": rate * parameters_to_vector(unsent.values()),
        "waits": watch.waits,
    }


def online_lenet(device, optimizer, graphed):
    """The weights, global_step, and the number of steps that were replays."""
    torch.manual_seed(0)
    module, replays = LeNet(optimizer, LR / 10, "pull", graphed), []
    count = 12 * dist.get_world_size()
    patterns = TensorDataset(torch.randn(count, 1, 28, 28), torch.randint(10, (count,)))

    class Counter(Callback):
        def on_train_batch_end(self, *_):
            replays.append(module._online_step is not None and module._online_step.captured)

    start = vector(module)
    strategy = synclab.ModelAveragingStrategy(every=5, process_group_backend=dist.get_backend())
    trainer = trainer_on(device, strategy, callbacks=[Counter()], max_epochs=1)
    trainer.fit(module, DataLoader(patterns))
    return vector(module) - start, trainer.global_step, sum(replays)
