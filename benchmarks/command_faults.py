"""Faults in whole commands: Lightning's launcher, torchrun and ``synclab run``. Each gives its seconds."""

import csv
import errno
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
from injection import living, require, until

JOB = str(Path(__file__).resolve().with_name("launched_job.py"))
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1", "--monitor-interval=0.2"]
PATIENCE = 180
RUNS = 6
STUDY = f"""task: digits
task.epochs: 1
task.target: 0.6
algorithm: [ddp, diloco]
seed: {list(range(RUNS // 2))}
"""


class Command:
    def __init__(self, name: str, *words: str) -> None:
        self.log = Path(f"{name}.log")
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        with self.log.open("w") as log:
            self.process = psutil.Popen(
                words, stdout=log, stderr=subprocess.STDOUT, env=environment, start_new_session=True
            )
        self.family: list[psutil.Process] = [self.process]

    def count_heads(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.family += self.process.children(recursive=True)

    def end(self) -> int:
        """Wait until none of its processes is left."""
        until(lambda: not living([self.process]), "the command hangs", PATIENCE)
        until(lambda: not living(self.family), "a process was left behind")
        return int(self.process.wait())

    def kill(self) -> None:
        self.count_heads()
        for process in living(self.family):
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def running(name: str, *words: str) -> Iterator[Command]:
    command = Command(name, *words)
    try:
        yield command
    finally:
        command.kill()


def _starts() -> list[list[int]]:
    """The rank, world size, step and process of each start."""
    lines = Path("starts").read_text().splitlines() if Path("starts").exists() else []
    return [list(map(int, line.split())) for line in lines]


def _last_steps() -> list[int]:
    return [torch.load(path, weights_only=True)["global_step"] for path in Path().rglob("last*.ckpt")]


def _training(*commands: Command) -> dict[int, int]:
    """Wait for two ranks and a checkpoint. Returns each rank's process."""
    Path("hold").touch()
    until(lambda: [each[1] for each in _starts()].count(2) == 2, "the job did not start", PATIENCE)
    begun = max(_last_steps(), default=0)
    until(lambda: max(_last_steps(), default=0) > begun, "the job saves nothing")
    for command in commands:
        command.count_heads()
    return {rank: pid for rank, _, _, pid in _starts()}


def _comes_back(command: Command, pids: dict[int, int], size: int) -> float:
    struck = time.monotonic()
    before = len(_starts())
    until(lambda: not any(map(psutil.pid_exists, pids.values())), "a rank outlived the other")
    seconds = time.monotonic() - struck
    saved = max(_last_steps())
    until(lambda: len(_starts()) == before + size, "the job did not come back", PATIENCE)
    require(all(each[1:3] == [size, saved] for each in _starts()[before:]), f"it came back as {_starts()}")
    command.count_heads()
    Path("hold").unlink()
    require(command.end() == 0, "the restarted job failed")
    return seconds


def torchrun_restarts() -> float:
    options = ["--nproc-per-node=2", "--max-restarts=1", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    with running("torchrun", *TORCHRUN, *options, JOB, "ModelAveragingStrategy", "2") as torchrun:
        pids = _training(torchrun)
        os.kill(pids[1], signal.SIGKILL)
        return _comes_back(torchrun, pids, 2)


def torchrun_shrinks() -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--nnodes=1:2", "--max-restarts=2", "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}"]

    def node(name: str, *, hosts: bool) -> list[str]:
        timing = f"--rdzv-conf=is_host={int(hosts)},last_call_timeout=5,keep_alive_interval=1"
        return [name, *TORCHRUN, *options, timing, JOB, "GradientSyncStrategy", "1"]

    with running(*node("stays", hosts=True)) as stays, running(*node("goes", hosts=False)) as goes:
        pids = _training(stays, goes)
        goes.kill()
        goes.end()
        return _comes_back(stays, pids, 1)


def torchrun_is_terminated() -> float:
    options = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    with running("torchrun", *TORCHRUN, *options, JOB, "MeanFusionStrategy", "2") as torchrun:
        _training(torchrun)
        struck = time.monotonic()
        torchrun.process.terminate()
        torchrun.end()
        seconds = time.monotonic() - struck
        require(f"a signal at step {max(_last_steps())}." in torchrun.log.read_text(), "nothing was saved")
        return seconds


def launched_rank_freezes() -> float:
    with running("job", sys.executable, JOB, "GradientSyncStrategy", "2") as job:
        pids = _training(job)
        struck = time.monotonic()
        os.kill(pids[1], signal.SIGSTOP)
        require(job.end() != 0, "the job claims success")
        require("Rank 1 has not answered" in job.log.read_text(), "rank 1 was not named")
        return time.monotonic() - struck


def _results() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path("disk/results").glob("*/runs/*/result.json")}


def _run_study(name: str) -> list[str]:
    Path("disk/conf/study").mkdir(parents=True, exist_ok=True)
    if not Path("disk/conf/study/trial.yaml").exists():
        Path("disk/conf/study/trial.yaml").write_text(STUDY)
    return [name, "env", "-C", "disk", sys.executable, "-m", "synclab.lab.cli", "run", "trial"]


def study_is_struck(kind: str, moment: str, delay: float) -> float:
    """The study lies in the folder "disk", a small one, and goes on from the last fault."""
    before = _results()
    began = time.time()

    def is_new(pattern: str) -> bool:
        with suppress(FileNotFoundError):
            return any(path.stat().st_mtime > began for path in Path("disk").glob(pattern))
        return False

    signs: dict[str, Callable[[], object]] = {
        "start": lambda: True,
        "store": lambda: is_new("mlflow.db*-journal"),
        "training": lambda: is_new("results/*/runs/*/.scratch/train.log"),
        "result": lambda: len(_results()) > len(before),
    }
    with running(*_run_study("study")) as study:
        until(signs[moment], f"the study did not reach its {moment}", PATIENCE)
        time.sleep(delay)
        study.count_heads()
        finished = _results()
        struck = time.monotonic()
        if kind == "ctrl_c":
            os.killpg(study.process.pid, signal.SIGINT)
        elif kind == "kill":
            study.process.kill()
        else:
            _fill_disk_until(lambda: not living([study.process]))
        require(study.end() != 0, "the study claims success")
        seconds = time.monotonic() - struck
    Path("disk/ballast").unlink(missing_ok=True)
    require(kind != "full_disk" or "has no space left" in study.log.read_text(), "the disk was not named")
    require((before | finished).items() <= _results().items(), "a finished run was lost")
    _check_files()
    return seconds


def study_finishes() -> None:
    from mlflow import MlflowClient

    before = _results()
    with running(*_run_study("study")) as study:
        require(study.end() == 0, "the study did not finish")
    require(before.items() <= _results().items(), "a finished run was trained again")
    _check_files()
    with Path("disk/results/trial/summary.csv").open() as summary:
        require([bool(row["final_value"]) for row in csv.DictReader(summary)] == [True] * RUNS, "rows lack")
    require(not [*Path("disk").rglob(".scratch"), *Path("disk").rglob("*.partial")], "scraps are left")
    client = MlflowClient(f"sqlite:///{Path('disk/mlflow.db').resolve()}")
    experiment = client.get_experiment_by_name("trial")
    runs = client.search_runs([experiment.experiment_id]) if experiment else []
    statuses = [run.info.status for run in runs if "study" not in run.data.tags]
    require(statuses.count("FINISHED") == RUNS and "RUNNING" not in statuses, f"MLflow has {statuses}")


def _check_files() -> None:
    for path, text in _results().items():
        require(json.loads(text)["status"] == "ok", f"a fault was recorded as a result: {text!r}")
        require(path.with_name("model.ckpt").exists(), f"{path} has no checkpoint")
    for path in Path("disk/results").rglob("*.ckpt"):
        torch.load(path, weights_only=True)
    for path in Path("disk/results").rglob("*.json"):
        json.loads(path.read_bytes())


def _fill_disk_until(ended: Callable[[], bool]) -> None:
    """Like another program's output, this takes whatever space comes free."""

    def fill() -> bool:
        try:
            with Path("disk/ballast").open("ab", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        return ended()

    until(fill, "the study hangs on a full disk", PATIENCE)
