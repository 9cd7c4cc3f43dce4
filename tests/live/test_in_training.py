"""The live view of real ranks, through each door. One rank is slow, since it sleeps for longer."""

import contextlib
import io
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
import transformers
from pytorch_lightning.loggers import CSVLogger, MLFlowLogger
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

import synclab
import synclab.hf
from synclab import algorithms
from synclab.lab.cluster import counters
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.runs.fitting import QUIET
from synclab.live import reporter, watching
from tests.integrations.doors import training_arguments
from tests.ports import free_port
from tests.support import on_ranks

BATCH = 8
STEPS = 16
# For a batch. The gap is so wide that no load on the machine hides it.
SECONDS = {0: 0.002, 1: 0.1}
HOSTS = {0: "desk", 1: "attic\x1b]0;owned\x07"}
SLOW_HOST = r"attic\x1b]0;owned\x07 (node 1)"
SLOW_KEY = "synclab/node1_attic__0_owned_"


class Sleeper(torch.nn.Module):
    def __init__(self, rank, width=4):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(4, width)
        self.rank = rank

    def forward(self, inputs):
        time.sleep(SECONDS[self.rank] * len(inputs) / BATCH)
        return {"loss": torch.nn.functional.dropout(self.layer(inputs)).square().mean()}


def rows(steps=STEPS):
    inputs = torch.randn(2 * BATCH * steps, 4, generator=torch.Generator().manual_seed(0))
    return [{"inputs": row} for row in inputs]


def loop(_context, net, algorithm, before_finish=lambda: None, steps=STEPS):
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    sync = synclab.attach(net, optimizer, algorithm)
    for batch in sync.shard(DataLoader(rows(steps), BATCH)):
        sync.model(**batch)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
    before_finish()
    sync.finish()
    return sync.metrics


def ddp_script(_context, net, algorithm):
    synclab.enable(algorithm)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    model = DistributedDataParallel(net)
    data = rows()
    for batch in DataLoader(data, BATCH, sampler=DistributedSampler(data)):
        model(**batch)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.distributed.barrier()


def lightning(context, net, algorithm, logger=None):
    class Module(pl.LightningModule):
        def training_step(self, batch):
            return self.net(**batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    module = Module()
    module.net = net
    where = {"accelerator": "cpu", "num_nodes": 2, "plugins": [RankEnvironment(context)]}
    flags = QUIET | {"logger": logger or CSVLogger("logs", version=0), "log_every_n_steps": 1}
    trainer = pl.Trainer(strategy=synclab.SyncStrategy(algorithm), max_epochs=1, **where, **flags)
    trainer.fit(module, DataLoader(rows(), BATCH))
    if logger is None and context.worker.rank == 0:
        header, *lines = Path("logs/lightning_logs/version_0/metrics.csv").read_text().splitlines()
        cells = (cell for line in lines for cell in zip(header.split(","), line.split(","), strict=True))
        return {name: float(value) for name, value in cells if value}
    return None


def hf(context, net, algorithm):
    logged = {}

    class Noting(transformers.TrainerCallback):
        def on_log(self, *_, logs, **__):
            logged.update(logs)

    arguments = training_arguments(context, num_train_epochs=1, per_device_train_batch_size=BATCH)
    trainer = synclab.hf.Trainer(
        net, arguments, train_dataset=rows(), callbacks=[Noting()], algorithm=algorithm
    )
    trainer.train()
    assert not any(name.startswith("synclab") for entry in trainer.state.log_history for name in entry)
    return logged


def watched(context, door, algorithm, mode="on", width=4):
    """The door's metrics, what it has printed, and the weights. Reports are frequent here."""
    rank = context.worker.rank
    os.environ.update(GROUP_RANK=str(rank), SYNCLAB_LIVE=mode, SYNCLAB_STATUS_DIR=f"status{rank}")
    reporter.SHORTEST_PERIOD = reporter._LONGEST_PERIOD = reporter._IDLE_PERIOD = 0.05
    watching.LOG_SECONDS = 0
    socket.gethostname = lambda: HOSTS[rank]
    net = Sleeper(rank, width)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        metrics = door(context, net, algorithm)
    assert door is ddp_script or "synclab-live" not in [thread.name for thread in threading.enumerate()]
    return metrics, printed.getvalue(), net.layer.weight.detach()


def assert_names_the_slow_host(metrics, printed):
    assert printed.count("The slowest host is") == 1
    assert f"The slowest host is {SLOW_HOST}" in printed
    assert "\x1b" not in printed and SLOW_KEY not in printed
    if metrics is not None:
        assert metrics["synclab/node0_desk/speed"] == 1
        assert metrics[f"{SLOW_KEY}/speed"] < 0.8
        assert metrics["synclab/node0_desk/share"] + metrics[f"{SLOW_KEY}/share"] == pytest.approx(1)


ALGORITHMS = {
    "sync": algorithms.GradientSync,
    "rounds": partial(algorithms.LocalSGD, every=2),
    "partial": algorithms.PartialAveraging,
    "backups": partial(algorithms.BackupWorkers, backups=0),
}


@pytest.mark.slow(keep="lightning-sync|hf-rounds|loop-backups")
@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("door", [loop, lightning, hf])
def test_the_line_and_the_users_logger_name_the_slow_host(door, name):
    (metrics, printed, _), (_, printed_by_other, _) = on_ranks(2, watched, door, ALGORITHMS[name]())
    assert_names_the_slow_host(metrics, printed)
    assert "slowest" not in printed_by_other
    assert ("The updates are DDP's" in printed) == (name == "sync")
    assert not [*Path("status0").iterdir(), *Path("status1").iterdir()]


@pytest.mark.slow
def test_a_script_that_is_taken_over_names_the_slow_host():
    (metrics, printed, _), _ = on_ranks(2, watched, ddp_script, algorithms.GradientSync())
    assert_names_the_slow_host(metrics, printed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm",
    [algorithms.BatchOrchestration(), algorithms.MeanFusion(), algorithms.LocalSGD(every=4, balance="steps")],
    ids=["batches", "fusion", "steps"],
)
def test_the_slow_hosts_share_shows_where_it_gets_less(algorithm):
    (metrics, printed, _), _ = on_ranks(2, watched, partial(loop, steps=200), algorithm)
    assert_names_the_slow_host(metrics, printed)
    assert metrics[f"{SLOW_KEY}/share"] < 0.4


def elastic_loop(context, net, algorithm, port, secret):
    place = {"RANK": str(context.worker.rank), "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
    os.environ.update(place, MASTER_PORT=str(port), SYNCLAB_SECRET=secret)
    torch.distributed.destroy_process_group()
    return loop(context, net, algorithm)


def test_an_elastic_job_names_the_slow_host():
    door = partial(elastic_loop, port=free_port(), secret=secrets.token_hex())
    (metrics, printed, _), _ = on_ranks(2, watched, door, algorithms.GradientSync(elastic=True))
    assert_names_the_slow_host(metrics, printed)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sync", "rounds"])
def test_turning_it_off_changes_no_bit(name):
    on, quiet, off = (
        on_ranks(2, watched, loop, ALGORITHMS[name](), mode)[0] for mode in ("on", "quiet", "off")
    )
    assert torch.equal(on[2], off[2]) and torch.equal(quiet[2], off[2])
    assert on[1] and not quiet[1] and not off[1]
    assert quiet[0] and not off[0]


def loop_that_asks_for_its_status(context, net, algorithm):
    shown = []

    def ask():
        command = [sys.executable, "-m", "synclab.lab.cli", "status"]
        shown.append(subprocess.run(command, capture_output=True, text=True, check=True).stdout)

    loop(context, net, algorithm, ask)
    return shown[0]


def test_the_status_shows_all_hosts_on_every_node():
    for shown, _, _ in on_ranks(2, watched, loop_that_asks_for_its_status, algorithms.GradientSync()):
        assert "is running" in shown and "desk (node 0)" in shown and "\x1b" not in shown
        assert next(line for line in shown.splitlines() if SLOW_HOST in line).endswith("slowest host")


def loop_with_the_kernels_count(context, net, algorithm):
    began = time.monotonic()
    metrics = loop(context, net, algorithm)
    return metrics, 8e-6 * counters.port_bytes()["eth0"] / (time.monotonic() - began)


@pytest.mark.slow
def test_a_links_rate_and_traffic_are_those_of_the_emulated_network(emulator):
    cluster = Cluster(nodes=2, network={"bandwidth": "10 Mbit/s"})
    ((metrics, megabits), _, _), _ = on_ranks(
        cluster, watched, loop_with_the_kernels_count, algorithms.Auto(), "on", 20_000
    )
    assert metrics["synclab/node0_desk/link_mbit_per_s"] == pytest.approx(10, rel=0.3)
    assert metrics["synclab/node0_desk/traffic_mbit_per_s"] == pytest.approx(megabits, rel=0.3)
    assert metrics["synclab/node0_desk/link_busy"] > 0.4


def lightning_with_mlflow(context, net, algorithm, store):
    return lightning(context, net, algorithm, MLFlowLogger("watched", tracking_uri=store))


@pytest.mark.slow
def test_mlflow_gets_the_metrics(workdir):
    import mlflow

    store = f"sqlite:///{workdir}/mlflow.db"
    client = mlflow.MlflowClient(store)
    experiment = client.create_experiment("watched")
    (_, printed, _), _ = on_ranks(2, watched, partial(lightning_with_mlflow, store=store), algorithms.Auto())
    (run,) = client.search_runs([experiment])
    assert_names_the_slow_host(run.data.metrics, printed)
