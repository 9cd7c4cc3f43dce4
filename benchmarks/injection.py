"""Injects one fault into a small job whose ranks have no launcher, and checks what follows.

The tests use this too. Links are cut only inside network namespaces that are made here.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import psutil
import torch
import torch.distributed as dist
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, Dataset

import synclab
from synclab.lab.cluster import namespaces
from synclab.lab.cluster.children import Child
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.cluster.rank_context import LOOPBACK, RankContext
from synclab.lab.runs.fitting import QUIET

RANKS = 3
BATCHES = 12
EPOCHS = 3
HANG_SECONDS = 60
STRATEGIES: dict[str, tuple[str, dict[str, Any]]] = {
    "gradient_sync": ("GradientSyncStrategy", {}),
    "ring_topk": ("GradientSyncStrategy", {"route": "ring", "codec": "topk"}),
    "boa": ("BatchOrchestrationStrategy", {}),
    "diloco": ("ModelAveragingStrategy", {"every": 7, "outer_momentum": 0.5, "codec": "int8"}),
    "one_shot": ("ModelAveragingStrategy", {"every": "end"}),
    "steps": ("ModelAveragingStrategy", {"every": 4, "balance": "steps"}),
    "mean_fusion": ("MeanFusionStrategy", {"patience": 4}),
    "backup": ("BackupWorkersStrategy", {"patience": 4}),
}
REPEATABLE = ("gradient_sync", "ring_topk", "diloco", "one_shot")
SERVED = ("mean_fusion", "backup")


@dataclass(frozen=True)
class Fault:
    kind: str
    """kill, raise, freeze, stuck, loader, cut, sigterm, sigterm_all or none."""
    strategy: str
    rank: int = 1
    step: int = 8
    """The fault comes ``delay`` seconds after the rank has begun this step. Ranks slow down from then on."""
    delay: float = 0.0
    timeout: float = 4.0
    in_validation: bool = False
    flags: dict[str, Any] = field(default_factory=dict)

    @property
    def is_survived(self) -> bool:
        return self.strategy in SERVED and self.rank > 0 and not self.kind.startswith("sigterm")


class Rows(Dataset[torch.Tensor]):
    def __init__(self, stalls: bool) -> None:
        self._stalls = stalls

    def __len__(self) -> int:
        return 2 * RANKS * BATCHES

    def __getitem__(self, index: int) -> torch.Tensor:
        while self._stalls and Path("struck").exists():
            time.sleep(0.1)
        return torch.zeros(1)


class Victim(LightningModule):
    """Its batches follow from the rank and the step, so a resumed run can equal an unbroken one."""

    def __init__(self, fault: Fault) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.net = torch.nn.Linear(16, 4)
        self.fault = fault
        self.validated = 0

    def training_step(self, _batch: Any, index: int) -> torch.Tensor:
        self._suffer(ready=not self.fault.in_validation)
        seed = RANKS * (self.current_epoch * BATCHES + index) + self.global_rank
        inputs = torch.randn(4, 16, generator=torch.Generator().manual_seed(seed))
        return torch.nn.functional.mse_loss(self.net(inputs), inputs[:, :4])

    def validation_step(self, _batch: Any) -> None:
        self.validated += 1
        self._suffer(ready=self.fault.in_validation)

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), lr=0.05)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]

    def _suffer(self, *, ready: bool) -> None:
        fault = self.fault
        victim = self.global_rank == self.fault.rank
        if fault.kind == "none":
            return
        if victim and ready and self.global_step >= fault.step and not Path("ready").exists():
            Path("ready").touch()
            # A busy host must not let the job end before its fault.
            while not Path("seen").exists():
                time.sleep(0.01)
        if victim and Path("struck").exists():
            if fault.kind == "raise":
                raise ValueError("injected")
            time.sleep(10 * HANG_SECONDS * (fault.kind == "stuck"))
        # A kill finds the ranks of a one-shot run in a round that would last for minutes.
        endless = fault.strategy == "one_shot" and fault.kind == "kill" and Path("struck").exists()
        time.sleep(
            HANG_SECONDS if endless else 0.03 * (1 + self.global_rank) * (self.global_step >= fault.step)
        )


def _be_a_rank(fault: Fault, rank: int, host: int | None, store: str) -> None:
    os.setsid()
    if sys.platform == "linux":
        namespaces.die_with(os.getppid())
    os.dup2(os.open(f"rank{rank}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    sys.stderr = open(2, "w", closefd=False)  # noqa: SIM115
    if host is not None:
        namespaces.enter_network(host)
    os.environ["GLOO_SOCKET_IFNAME"] = LOOPBACK if host is None else "eth0"
    dist.init_process_group("gloo", store=dist.FileStore(store, RANKS), rank=rank, world_size=RANKS)
    assert dist.group.WORLD is not None
    cluster = Cluster(nodes=RANKS)
    (kind, settings) = STRATEGIES[fault.strategy]
    stops = fault.kind.startswith("sigterm")
    saver = ModelCheckpoint(
        "saved", every_n_train_steps=3, save_last=not stops or None, save_on_exception=stops
    )
    trainer = Trainer(
        strategy=getattr(synclab, kind)(timeout=timedelta(seconds=fault.timeout), **settings),
        accelerator="cpu",
        num_nodes=RANKS,
        plugins=[RankEnvironment(RankContext(cluster, cluster.workers[rank], dist.group.WORLD))],
        callbacks=[saver],
        **{
            **QUIET,
            "enable_checkpointing": True,
            "max_epochs": EPOCHS,
            "num_sanity_val_steps": 0,
            **fault.flags,
        },
    )
    module = Victim(fault)
    rows = Rows(stalls=fault.kind == "loader" and rank == fault.rank)
    # A loader's worker holds copies of its rank's sockets, and gets the signals of its process group.
    workers = int(rank == fault.rank and fault.kind in ("kill", "loader", "sigterm_all"))
    loader = DataLoader(rows, 2, num_workers=workers, multiprocessing_context="fork" if workers else None)
    trainer.fit(module, loader, DataLoader(Rows(stalls=False), 6), ckpt_path="last")
    facts = {"step": trainer.global_step, "epoch": trainer.current_epoch, "validated": module.validated}
    torch.save({**facts, "weights": module.state_dict()}, f"final{rank}.pt")


class Ranks:
    def __init__(self, fault: Fault, hosts: list[int] | None = None) -> None:
        store = f"{tempfile.mkdtemp(dir=Path.cwd())}/store"
        forking = multiprocessing.get_context("fork")
        self.processes = [
            forking.Process(target=_be_a_rank, args=(fault, rank, hosts and hosts[rank], store))
            for rank in range(RANKS)
        ]
        for process in self.processes:
            process.start()

    def wait_for(self, ranks: list[int]) -> list[int | None]:
        """Their exit statuses."""
        deadline = time.monotonic() + HANG_SECONDS
        while alive := [rank for rank in ranks if self.processes[rank].is_alive()]:
            require(time.monotonic() < deadline, f"the ranks {alive} hang")
            wait([self.processes[rank].sentinel for rank in alive], 0.05)
        return [self.processes[rank].exitcode for rank in ranks]

    def kill(self) -> None:
        for process in self.processes:
            if process.is_alive():
                process.kill()
            process.join()


def inject(fault: Fault) -> float:
    """Seconds from the fault until the job had ended. Raises if anything is amiss."""
    if fault.kind != "cut":
        return _inject(fault)
    # Without root, only a process that has no second thread may make a network.
    child = Child(lambda: _inject(fault))
    succeeded, value = child.outcome()
    child.stop()
    require(succeeded, str(value))
    return value


def _inject(fault: Fault) -> float:
    os.chdir(tempfile.mkdtemp(dir="."))
    hosts = None
    if fault.kind == "cut":
        from synclab.lab.cluster import network

        hosts, *_ = network.build(RANKS, Cluster(nodes=RANKS).network)
    ranks = Ranks(fault, hosts)
    stopping = fault.kind.startswith("sigterm")
    watched = [rank for rank in range(RANKS) if rank != fault.rank or fault.kind != "freeze"]
    if fault.is_survived:
        watched = [rank for rank in watched if rank != fault.rank]
    try:
        until(Path("ready").exists, "the job did not reach its fault")
        Path("seen").touch()
        time.sleep(fault.delay)
        family = psutil.Process().children(recursive=True)
        struck = time.monotonic()
        _strike(fault, [process.pid or 0 for process in ranks.processes])
        statuses = ranks.wait_for(watched)
        seconds = time.monotonic() - struck
    finally:
        ranks.kill()
    Path("struck").unlink()
    until(lambda: not living(family), "a process was left behind")

    if fault.is_survived:
        require(not any(statuses), f"the survivors ended with {statuses}")
        require(all(torch.load(f"final{rank}.pt")["epoch"] == EPOCHS for rank in watched), "the job is short")
    elif stopping:
        require(statuses == [143] * RANKS, f"the ranks ended with {statuses}")
    else:
        require(all(statuses), f"the ranks ended with {statuses}")
        for rank in set(watched) - {fault.rank}:
            named = f"rank {fault.rank}" in _log(rank).lower().replace(f"rank {rank} stops", "")
            require(named, f"rank {rank} did not name rank {fault.rank}")
    _check_checkpoints(fault, stopping)
    if not fault.is_survived:
        _check_resuming(fault)
    return seconds


def _strike(fault: Fault, pids: list[int]) -> None:
    Path("struck").touch()
    if fault.kind == "sigterm_all":
        for pid in pids:
            os.killpg(pid, signal.SIGTERM)
    elif fault.kind == "cut":
        from pyroute2 import IPRoute

        # This process is in the switches' namespace. Unplugged there, the node notices nothing.
        with IPRoute() as netlink:
            netlink.link("set", index=netlink.link_lookup(ifname=f"eth0-{fault.rank}")[0], master=0)
    elif number := {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "sigterm": signal.SIGTERM}.get(
        fault.kind
    ):
        os.kill(pids[fault.rank], number)


def _check_checkpoints(fault: Fault, stopping: bool) -> None:
    stored = {path.name: torch.load(path, weights_only=True) for path in Path("saved").glob("*.ckpt")}
    last = stored["last.ckpt"]
    own = list(Path("saved").rglob(f"rank*-{last['synclab'].get('mark')}.pt"))
    whole = all(last["synclab"].get("ranks", [None])) or len(own) == last["synclab"]["size"]
    require(fault.is_survived or whole, "the checkpoint lacks a rank's state")
    oldest = fault.step if stopping else fault.step - 3
    require(last["global_step"] >= oldest, f"the last checkpoint is of step {last['global_step']}")


def _check_resuming(fault: Fault) -> None:
    unharmed = replace(fault, kind="none", timeout=HANG_SECONDS)
    resumed = _finish(unharmed)
    require(resumed["step"] > fault.step, "the resumed job is short")
    if fault.strategy in REPEATABLE and fault.kind.startswith("sigterm"):
        os.chdir(tempfile.mkdtemp(dir="."))
        unbroken = _finish(unharmed)
        require(all(resumed[key] == unbroken[key] for key in ("step", "epoch")), f"it ended as {resumed}")
        require(resumed["validated"] % (BATCHES // 3) == 0, "a validation was cut short")
        # DDP orders its bucket differently in its first step, and so rounds a resumed one's sum differently.
        rounding = 1e-6 * (fault.strategy == "gradient_sync")
        torch.testing.assert_close(resumed["weights"], unbroken["weights"], rtol=0, atol=rounding)


def _finish(fault: Fault) -> Any:
    ranks = Ranks(fault)
    try:
        require(not any(ranks.wait_for(list(range(RANKS)))), "the job failed without a fault")
    finally:
        ranks.kill()
    return torch.load("final0.pt")


def living(processes: list[psutil.Process]) -> list[psutil.Process]:
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def until(condition: Callable[[], object], otherwise: str, seconds: float = HANG_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        require(time.monotonic() < deadline, otherwise)
        time.sleep(0.02)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        logs = (f"\n--- {path.stem}\n{path.read_text()[-1500:]}" for path in sorted(Path().glob("*.log")))
        raise AssertionError(otherwise + "".join(logs))


def _log(rank: int) -> str:
    return Path(f"rank{rank}.log").read_text()
