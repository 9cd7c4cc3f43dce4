"""One node of benchmarks/churn_quality.py: the same plain loop under each contender. Its argument: FOLDER"""

import json
import logging
import os
import sys
import time
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import peers
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from synclab.lab.cluster.pacing import Pacer
from synclab.lab.runs.diary import Diary, TrainingClock
from synclab.lab.tasks.optimizers import OPTIMIZERS, Settings
from synclab.lab.tasks.parts import rate_factor
from synclab.lab.tasks.transformer import Transformer

FOLDER = Path(sys.argv[1])
JOB = SimpleNamespace(**json.loads((FOLDER / "job.json").read_text()))
NODE = int(os.environ["CHURN_NODE"])
NODES = len(JOB.speeds)
GLOBAL_BATCH = NODES * JOB.batch

torch.manual_seed(JOB.seed)
model = Transformer(**JOB.model)
optimizer = OPTIMIZERS["adamw"](Settings(model, JOB.rate, True, 0))
windows = torch.load(JOB.windows)
windows = windows[torch.randperm(len(windows))]
diary = Diary(FOLDER, NODE, [])
pacer = Pacer()
for parameter in model.parameters():
    parameter.register_hook(lambda _: pacer.gradient_ready())


def begin() -> float:
    """The time counts from when all nodes have started Python. Returns that moment."""
    diary.note()
    while TrainingClock(FOLDER, NODES)() is None:
        time.sleep(0.005)
    return max(min(began(node)) for node in range(NODES))


def began(node: int) -> list[float]:
    return [int(path.stem.split("-")[2]) / 1e9 for path in FOLDER.glob(f"diary-{node}-*.jsonl")]


def backward(wrapped: nn.Module, batch: torch.Tensor) -> None:
    seconds = JOB.fixed_seconds + JOB.seconds_a_sample * len(batch) / JOB.speeds[NODE]
    pacer.start_step(seconds * JOB.is_paced, len(list(model.parameters())))
    optimizer.zero_grad()
    nn.functional.cross_entropy(wrapped(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()).backward()
    pacer.finish_step()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)


def set_rate(progress: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = JOB.rate * rate_factor(progress * JOB.steps, JOB.steps, JOB.warmup)


def own_batch(step: int) -> torch.Tensor:
    """The peers get what synclab finds by itself: batches that follow the nodes' speeds."""
    first = step * GLOBAL_BATCH + sum(JOB.shares[:NODE])
    return windows[torch.arange(first, first + JOB.shares[NODE]) % len(windows)]


def with_synclab(elastic: bool) -> None:
    import synclab

    begin()
    options = {"elastic": True, "coordinator": os.environ["SYNCLAB_COORDINATOR"]} if elastic else {}
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: rate_factor(at, JOB.steps, JOB.warmup))
    sync = synclab.attach(model, optimizer, synclab.algorithms.Auto(lossy=True, **options), schedule)
    data = TensorDataset(windows[torch.arange(JOB.steps * GLOBAL_BATCH) % len(windows)])
    for (batch,) in sync.shard(DataLoader(data, JOB.batch)):
        backward(sync.model, batch)
        optimizer.step()
        schedule.step()
    sync.finish()


def with_torchft() -> None:
    """Streaming DiLoCo. An absent node's samples are skipped, as with torchft's own sampler."""

    def load(saved: dict) -> None:
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])

    def state() -> dict:
        return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}

    manager = peers.torchft_manager(load, state, NODES, timedelta(seconds=JOB.timeout), averaging=True)
    from torchft.local_sgd import DiLoCo

    begin()
    fragments = [
        nn.ModuleList([model.embedding, model.positions, model.blocks[0]]),
        nn.ModuleList([model.blocks[1], model.norm, model.output]),
    ]
    outer = [
        torch.optim.SGD(each.parameters(), JOB.outer_lr, JOB.outer_momentum, nesterov=JOB.outer_momentum > 0)
        for each in fragments
    ]
    turn = JOB.every // len(fragments)
    with DiLoCo(
        manager,
        fragments,
        optimizer,
        outer,
        JOB.every,
        pin_memory=False,
        use_bucketization=True,
        fragment_sync_delay=JOB.delay,
        fragment_update_alpha=JOB.alpha,
    ):
        while (first := manager.current_step() * turn) < JOB.steps:
            for step in range(first, first + turn):
                set_rate(step / JOB.steps)
                backward(model, own_batch(step))
                optimizer.step()


def with_hivemind() -> None:
    """Local updates, with the weights averaged in the background. No node waits, so the rate follows time."""
    import hivemind

    address = os.environ["CHURN_ADDRESS"]
    dht = hivemind.DHT(
        [(FOLDER / "bootstrap").read_text()],
        host_maddrs=[f"/ip4/{address}/tcp/0"],
        start=True,
        **peers.HIVEMIND_STAYS_HERE,
    )
    is_back = bool(began(NODE))
    zero = begin()
    averaging = hivemind.Optimizer(
        dht=dht,
        run_id="churn",
        optimizer=optimizer,
        target_batch_size=JOB.every * GLOBAL_BATCH,
        batch_size_per_step=JOB.shares[NODE],
        use_local_updates=True,
        delay_state_averaging=True,
        offload_optimizer=False,
        matchmaking_time=JOB.matchmaking,
        averaging_timeout=JOB.timeout,
        state_averaging_compression=getattr(hivemind.compression, JOB.compression)(),
        load_state_compression=hivemind.compression.Float16Compression(),
        averager_opts={"request_timeout": JOB.matchmaking * 2 / 3},
        verbose=True,
    )
    if is_back:
        averaging.load_state_from_peers()
    while (progress := (time.monotonic() - zero) / (JOB.steps * JOB.step_seconds)) < 1:
        set_rate(progress)
        backward(model, own_batch(round(progress * JOB.steps)))
        averaging.step()


logging.basicConfig(level=logging.INFO, format=f"%(asctime)s node {NODE} %(name)s: %(message)s")
logging.getLogger("torchft").setLevel(logging.WARNING)
logging.getLogger("torchft_commits").disabled = True
if JOB.contender in ("fixed", "elastic"):
    with_synclab(elastic=JOB.contender == "elastic")
else:
    {"torchft": with_torchft, "hivemind": with_hivemind}[JOB.contender]()
diary.note(busy=pacer.paced_seconds, late=pacer.late_seconds, final=True)
torch.save(model.state_dict(), FOLDER / f"weights-{NODE}.pt")
if JOB.contender in peers.REQUIREMENTS:
    # Their threads would keep the process.
    os._exit(0)
