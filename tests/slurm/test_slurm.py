"""The commands against a real SLURM, whose nodes are network namespaces."""

import csv
import json
import signal
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import yaml

SYNCLAB = Path(sys.executable).with_name("synclab")

# The runs on one node come first. They find the data and no tracking store, and each waits for the other.
WATCHFUL = """
import os, socket, time
from pathlib import Path
from synclab.lab.tasks.classifiers import MLP

class Watchful(MLP):
    def on_train_start(self):
        assert self.trainer.world_size > 1 or not Path("mlflow.db").exists()
        assert Path("results/trial/data/digits.txt").exists()
        Path(f"{self.trainer.world_size}.{self.global_rank}.{socket.gethostname()}.context").touch()
        deadline = time.monotonic() + 120
        while self.trainer.world_size == 1 and len(list(Path().glob("1.*.context"))) < 2:
            assert time.monotonic() < deadline, "the other run did not come"
            time.sleep(0.1)
"""
STUDY = """
task: digits
task.model._target_: watchful.Watchful
task.epochs: 2
task.target: 0.7
parts:
  - {cluster: uneven, algorithm: diloco, cluster.slurm.hosts: [[n2, n1]], cluster.slurm.partition: other}
  - {cluster: uneven, algorithm: single, seed: [0, 1]}
  - {cluster: held, algorithm: ddp}
"""
UNEVEN = """
launcher: slurm
nodes: 2
devices_per_node: [2, 3]
accelerator: cpu
slurm: {time_limit: 0.5 h}
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_a_users_script_trains_under_srun_and_fusion_outlives_a_worker(login):
    script = Path(__file__).with_name("user_script.py")
    step = ["srun", "--nodes=2", "--ntasks-per-node=2", "--kill-on-bad-exit=0", "--wait=0"]
    output = login.run(*step, sys.executable, script, status=None)
    labels = ["gradient_sync", "boa", "model_averaging", "backup_workers", "mean_fusion", "bml", "survivors"]
    for label in labels:
        weights = {path.suffixes[0]: json.loads(path.read_text()) for path in Path().glob(f"{label}.*.json")}
        assert weights.keys() == {".0", ".2", ".3"} | (set() if label == "survivors" else {".1"}), output
        assert all(each == weights[".0"] for each in weights.values()), label
        assert weights[".0"] == pytest.approx([1, 2, 3, 4], abs=0.1), label


# Second, so that of two workers it has one to itself.
def test_a_study_runs_as_jobs_and_a_cancelled_one_is_a_failed_row(login):
    write("watchful.py", WATCHFUL)
    write("conf/study/trial.yaml", STUDY)
    write("conf/cluster/uneven.yaml", UNEVEN)
    write(
        "conf/cluster/held.yaml", "launcher: slurm\nnodes: 2\ndevices_per_node: 2\nslurm: {partition: other}"
    )
    assert "invalid partition" in login.run(SYNCLAB, "run", "trial", "cluster.slurm.partition=no", status=2)

    login.run("scontrol", "update", "PartitionName=other", "State=DOWN")
    # As a killed Snakemake would have left it, beside a job of another study.
    for name in ("trial", "second"):
        login.run("sbatch", "--hold", f"--comment=rule_train_on_slurm_{name}_wildcards_x", "--wrap=true")
    study = login.start(SYNCLAB, "run", "trial", """task.name="it's \\"$(touch hit)\\"" """.strip())
    deadline = time.monotonic() + 300
    while len(list(Path().glob("1.*.context"))) < 2:
        assert study.poll() is None, study.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.2)
    queue = login.run("squeue", "--noheader", "--partition=other", "--format=%i %D %b").splitlines()
    ((job, nodes, _),) = (line.split() for line in queue if line.endswith("gpu:2"))
    assert nodes == "2"
    login.run("scancel", job)
    login.run("scontrol", "update", "PartitionName=other", "State=UP")
    output, _ = study.communicate(timeout=300)
    print(output)

    with Path("results/trial/summary.csv").open(encoding="utf-8", newline="") as file:
        *trained, cancelled = csv.DictReader(file)
    assert [(row["status"], row["timing"]) for row in trained] == [("ok", "measured")] * 3
    assert all(float(row["final_value"]) > 0.6 for row in trained)
    assert cancelled["status"] == "failed" and "CANCELLED" in cancelled["reason"]
    contexts = {path.stem for path in Path().glob("*.context")}
    assert contexts == {"5.0.n2", "5.1.n2", "5.2.n1", "5.3.n1", "5.4.n1", "1.0.n1", "1.0.n2"}
    assert login.run("squeue", "--noheader", "--format=%k").split() == [
        "rule_train_on_slurm_second_wildcards_x"
    ]
    limits = login.run("squeue", "--noheader", "--states=CD", "--partition=main", "--format=%l").split()
    assert limits == ["30:00"] * 2 and not Path("hit").exists()
    assert "time to target" in output and "Traceback" not in output
    with closing(sqlite3.connect("mlflow.db")) as store:
        statuses = sorted(
            status for (status,) in store.execute("select status from runs where name != 'trial'")
        )
    assert statuses == ["FAILED", "FINISHED", "FINISHED", "FINISHED"]


COUNTING = """
import os
from pathlib import Path
from synclab.lab.tasks.classifiers import MLP

class Counting(MLP):
    def on_train_start(self):
        Path(f"{self.global_rank}.cpus").write_text(os.environ["SLURM_CPUS_ON_NODE"])
"""
# The last is SLURM 22.05's name for what later ones pass on from sbatch and salloc by themselves.
JOB = ["salloc", "--nodes=2", "--ntasks=5", "--exclusive", "-c1", "env", "SRUN_CPUS_PER_TASK=1"]


@pytest.mark.parametrize("job", [[], JOB], ids=["its own", "the user's"])
def test_a_nodes_ranks_have_all_its_cpus_in_any_job(job, login):
    write("counting.py", COUNTING)
    write("conf/cluster/uneven.yaml", UNEVEN)
    task = ["task=digits", "task.epochs=1", "task.model._target_=counting.Counting"]
    login.run(*job, SYNCLAB, "train", "cluster=uneven", "algorithm=ddp", *task)
    assert [path.read_text() for path in Path().glob("*.cpus")] == ["4"] * 5


SHOW_GPUS = """
import os, subprocess, sys
from synclab.lab.cluster import slurm
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.sweep import expand

words = ["task=digits", "cluster=slurm_2x4", "cluster.devices_per_node=[1,3]"]
(run,) = expand(Catalogue(), override_axes(Catalogue(), words))
show = [*slurm.srun(run.spec), "sh", "-c", "echo $SLURMD_NODENAME has $CUDA_VISIBLE_DEVICES."]
again_in_a_job = ["salloc", *slurm.options(run.spec), sys.executable, __file__]
subprocess.run(show if "SLURM_JOB_ID" in os.environ else again_in_a_job)
"""


def test_each_of_unequal_nodes_has_its_own_count_of_gpus(login):
    write("show.py", SHOW_GPUS)
    assert "n2 has 0,1,2." in login.run(sys.executable, "show.py")


def test_the_doctor_describes_the_nodes_that_srun_gives_it(login):
    output = login.run("srun", "--nodes=2", "--ntasks=5", "--partition=other", SYNCLAB, "doctor", "ours")
    described = yaml.safe_load(Path("conf/cluster/ours.yaml").read_text())
    assert described["launcher"] == "slurm" and described["slurm"] == {
        "partition": "other",
        "hosts": ["n1", "n2"],
    }
    assert sum(described["devices_per_node"]) == 5 and "5 ranks summed with gloo" in output


SUBMITIT = [SYNCLAB, "train", "-m", "hydra/launcher=submitit_slurm", "task=digits"]
HOSTED = """
import os, socket
from pathlib import Path
from synclab.lab.tasks.classifiers import MLP

class Hosted(MLP):
    def on_train_start(self):
        assert not Path("mlflow.db").exists()
        job = f"{os.environ['SLURM_JOB_ID']} {socket.gethostname()} {os.environ['SLURM_CPUS_ON_NODE']}"
        Path(f"{job}.job").touch()
"""


@pytest.mark.parametrize(
    ("cluster", "timing", "nodes"), [("emulated", "emulated", 1), ("uneven", "measured", 2)]
)
def test_submitit_gives_each_run_of_a_sweep_whole_nodes(cluster, timing, nodes, login):
    write("hosted.py", HOSTED)
    write("conf/cluster/uneven.yaml", UNEVEN)
    sweep = ["algorithm=diloco", "algorithm.strategy.every=2,4,8", "task.model._target_=hosted.Hosted"]
    sweep += ["task.epochs=1", f"cluster={cluster}"]
    output = login.run(*SUBMITIT, *sweep, "hydra.sweep.dir=results/rounds")
    print(output)
    with Path("results/rounds/summary.csv").open(encoding="utf-8", newline="") as file:
        rows = [
            (row["algorithm.strategy.every"], row["status"], row["timing"]) for row in csv.DictReader(file)
        ]
    assert rows == [(every, "ok", timing) for every in "248"] and "results/rounds/report.html" in output
    jobs, hosts, cpus = zip(*(path.stem.split() for path in Path().glob("*.job")), strict=True)
    assert (len(jobs), len(set(jobs)), set(hosts), set(cpus)) == (3 * nodes, 3, {"n1", "n2"}, {"4"})
    with closing(sqlite3.connect("mlflow.db")) as store:
        tracked = sorted(store.execute("select name, status from runs"))
    names = [*(f"diloco (every={every}) seed 0" for every in "248"), "rounds"]
    assert tracked == [(name, "FINISHED") for name in names]


def test_optunas_trials_go_through_submitit_and_share_ddps_training(login):
    write(
        "hosted.py",
        HOSTED.replace('Path(f"{job}.job")', 'Path(f"{job} {type(self.trainer.strategy).__name__}.job")'),
    )
    task = ["task.steps=12", "task.search.tries=1", "task.model._target_=hosted.Hosted", "cluster.nodes=2"]
    search = ["algorithm=local_sgd", "algorithm.strategy.every=range(1,6)", "hydra/sweeper=optuna"]
    search += ["hydra.sweeper.n_trials=2", "hydra.sweeper.n_jobs=2", "hydra.sweeper.sampler.seed=0"]
    output = login.run(*SUBMITIT, *task, *search)
    assert "Best parameters" in output and output.count("local_sgd (every=") >= 2, output
    assert len(list(Path().glob("* DDPStrategy.job"))) == 1 and len(list(Path().glob("*.job"))) == 3


def test_joblib_queues_runs_side_by_side_without_submitit(login):
    write(
        "watchful.py", WATCHFUL.replace('        assert Path("results/trial/data/digits.txt").exists()\n', "")
    )
    write("conf/cluster/uneven.yaml", UNEVEN)
    task = ["task=digits", "task.epochs=1", "task.model._target_=watchful.Watchful", "cluster=uneven"]
    sweep = ["algorithm=single", "seed=0,1", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    login.run(SYNCLAB, "train", "-m", *task, *sweep)
    assert {path.stem for path in Path().glob("*.context")} == {"1.0.n1", "1.0.n2"}


def test_ctrl_c_cancels_the_jobs_of_submitit(login):
    assert "invalid partition" in login.run(*SUBMITIT, "hydra.launcher.partition=no", status=2)
    login.run("scontrol", "update", "PartitionName=main", "State=DOWN")
    sweep = login.start(*SUBMITIT, "seed=0,1")
    deadline = time.monotonic() + 300
    while not list(Path().glob("results/train/sweeps/*/.submitit/*_1/*_submitted.pkl")):
        assert sweep.poll() is None, sweep.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert login.run("squeue", "--noheader")
    # nsenter's child is the command.
    psutil.Process(sweep.pid).children()[0].send_signal(signal.SIGINT)
    assert "interrupted" in sweep.communicate(timeout=60)[0] and not login.run("squeue", "--noheader")
