"""``synclab train`` as a Hydra application, with Hydra's own plugins."""

import os
import shlex
import signal
import subprocess
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
import yaml

from synclab.lab import cli
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import expand
from synclab.lab.hydra_app import app
from synclab.lab.hydra_app.jobs import Jobs
from tests.lab.support import ready_store, summary, tracked, write_conf
from tests.support import SYNCLAB, eventually, survivors

SMALL = ["task=digits", "task.epochs=2", "task.target=0.8"]
EXPERIMENT = """
# @package _global_
defaults:
  - override /task: digits
  - override /algorithm: diloco
task: {epochs: 3}
"""


def runs_of(words):
    catalogue = Catalogue()
    return expand(catalogue, override_axes(catalogue, words))


@pytest.fixture
def jobs(monkeypatch):
    """The runs that Hydra's jobs come to. Nothing is resolved, fetched or trained."""
    asked = []
    monkeypatch.setattr(app, "resolved_here", lambda runs: runs)
    monkeypatch.setattr(app, "fetch_by_name", lambda name: None)
    monkeypatch.setattr(Jobs, "_resolved", lambda self, run: run)
    monkeypatch.setattr(Jobs, "_run", lambda self, run, holds_machine_lock: asked.append(run) or 1.0)
    return asked


@pytest.mark.parametrize(
    "line",
    [
        "algorithm=single_node,DiLoCo algorithm.strategy.every=2,8 Task=digits.yaml",
        "task=text 'task.data.path=mes données/été (2).txt' '~task.step_time' seed=[0,1]",
        "cluster=slow_mixed cluster.network.bandwidth=1Gbps 'task.model={_target_: a.B}' task.model.c=[1,2]",
        "'cluster=${oc.env:HOME} à 2' algorithm=glob(int*) +task.data.new=null",
    ],
)
@pytest.mark.slow
def test_hydras_jobs_are_the_runs_that_a_study_would_have_and_in_its_order(line, jobs):
    write_conf("cluster/${oc.env:HOME} à 2", "defaults: [emulated, _self_]")
    words = shlex.split(line)
    assert cli.main(["train", "-m", *words]) == 0
    assert [run for index, run in enumerate(jobs) if run not in jobs[:index]] == runs_of(words)


def test_an_experiment_file_sets_groups_keys_and_the_sweep(jobs):
    sweep = "hydra: {mode: MULTIRUN, sweeper: {params: {algorithm.strategy.every: '2,4'}}}"
    write_conf("experiment/rounds", EXPERIMENT + sweep)
    assert cli.main(["train", "+experiment=rounds", "task.target=0.5"]) == 0
    same = ["task=digits", "algorithm=diloco", "task.epochs=3", "task.target=0.5"]
    assert jobs == runs_of([*same, "algorithm.strategy.every=2,4"])


def test_what_swept_experiments_differ_in_tells_their_runs_apart(jobs):
    write_conf("experiment/short", EXPERIMENT)
    write_conf("experiment/long", EXPERIMENT.replace("3", "9"))
    assert cli.main(["train", "-m", "+experiment=short,long"]) == 0
    assert [run.swept for run in jobs] == [{"task.epochs": 3}, {"task.epochs": 9}]


def test_an_experiment_keeps_a_key_that_only_another_experiments_algorithm_has_in_its_file(jobs):
    write_conf("experiment/steps", EXPERIMENT.replace("diloco", "diloco_steps"))
    write_conf("experiment/batch", EXPERIMENT + "algorithm: {strategy: {balance: batch}}")
    assert cli.main(["train", "-m", "+experiment=steps,batch"]) == 0
    assert [run.spec.algorithm.strategy["balance"] for run in jobs] == ["steps", "batch"]


def test_cfg_job_shows_what_would_be_trained(capsys):
    words = [
        "task=text",
        "task.data.path=a",
        "cluster.network.bandwidth=1Gbps",
        "algorithm.strategy={_target_: a.B}",
    ]
    Path("a").write_text("text")
    assert (
        cli.main(
            ["train", "--cluster", "slow_mixed", "algorithm=diloco", *words, "--cfg", "job", "--resolve"]
        )
        == 0
    )
    (run,) = runs_of(["cluster=slow_mixed", "algorithm=diloco", *words])
    assert RunSpec.checked(yaml.safe_load(capsys.readouterr().out)) == run.spec
    assert cli.main(["train", "hydra/launcher=joblib", "--info", "defaults-tree"]) == 0
    assert "hydra/launcher: joblib" in capsys.readouterr().out and not Path("results").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hydra/launcher=joblib", "Add -m"),
        ("-m hydra/launcher=jobs", "Could not find 'hydra/launcher/jobs'"),
        ("-m hydra.sweep.folder=x", "Could not override 'hydra.sweep.folder'"),
        ("-m hydra.sweep.dir=a,b", "give Hydra one value"),
        ("-m task.model.lr=interval(0,1)", "hydra/sweeper=optuna"),
        ("-m hydra/sweeper=optuna task=transformer task.model.lr=interval(0.001,0.1)", "finish line"),
        ("-m hydra/sweeper=optuna seed=0,1", "lucky seed"),
        ("-m hydra/sweeper=optuna cluster.launcher=torchrun", "same order"),
        ("-m hydra/sweeper=optuna cluster.nodes=range(0,4)", "cluster.nodes"),
        ("hydra.job.chdir=true", "working folder"),
        ("algorithm=dilco --cfg job", "Did you mean 'diloco'"),
        ("lr=1", "Did you mean 'task.model.lr'"),
        ("--cluster local cluster=emulated", "Give one of them"),
    ],
)
def test_a_mistake_gets_one_line_before_any_job(line, message, capsys):
    assert cli.main(["train", *line.split()]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said and not Path("results").exists()


@pytest.mark.parametrize("command", ["bench", "plan", "report", "run", "train"])
def test_every_command_takes_a_cluster_in_both_forms(command, capsys):
    for words in (["--cluster", "emulatd"], ["cluster=emulatd"]):
        assert cli.main([command, *words]) == 2
        assert "Unknown cluster 'emulatd'. Did you mean 'emulated'" in capsys.readouterr().err


def test_launch_and_doctor_take_both_forms_too(capsys):
    for words in (["--cluster", "no good"], ["cluster=no good"]):
        assert cli.main(["launch", *words, __file__]) == cli.main(["doctor", *words]) == 2
        of_launch, of_doctor = capsys.readouterr().err.splitlines()
        assert "Unknown cluster 'no good'" in of_launch and "not 'no good'" in of_doctor


@pytest.mark.slow
def test_bash_completes_commands_files_keys_and_plugins():
    write_conf("cluster/office", "nodes: 2")
    lines = ["synclab tr", "synclab plan cluster=of", "synclab train algorithm=diloco algorithm.strategy.ev"]
    lines += ["synclab train -m hydra/sweeper=o"]
    script = """eval "$(synclab -sc install=bash)"; complete -p synclab > /dev/null || exit
        for COMP_LINE; do COMP_CWORD=-1; hydra_bash_completion; echo "${COMPREPLY[@]}"; done"""
    environment = os.environ | {"PATH": f"{Path(SYNCLAB).parent}:{os.environ['PATH']}"}
    said = subprocess.check_output(["bash", "-c", script, "bash", *lines], env=environment, text=True)
    assert said.splitlines() == [
        "train",
        "cluster=office",
        "algorithm.strategy.every=",
        "hydra/sweeper=optuna",
    ]


@pytest.mark.slow
def test_optuna_finds_the_round_length_with_the_least_time_to_target():
    ready_store()
    search = ["algorithm=diloco", "algorithm.strategy.every=tag(log,int(interval(1,8)))", "timing=predicted"]
    optuna = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=6", "hydra.sweeper.sampler.seed=1"]
    assert cli.main(["train", "-m", *SMALL, *search, *optuna, "hydra.sweep.dir=mes études/rounds"]) == 0
    root = Path("mes études/rounds").resolve()
    rows = summary(root)
    times = {int(row["algorithm.strategy.every"]): float(row["time_to_target_s"]) for row in rows}
    found = yaml.safe_load((root / "optimization_results.yaml").read_text())
    assert list(found["best_params"].values()) == [min(times, key=times.get)]
    assert found["best_value"] == pytest.approx(min(times.values()), abs=0.01)
    # Some values came up twice, and were trained once.
    assert 2 < len(rows) == len(times) < 6 and not Path("results").exists()
    runs = tracked("rounds")
    assert {run.info.run_name for run in runs} == {f"diloco (every={every}) seed 0" for every in times}
    assert len(runs) == len(rows) and len({run.data.tags["mlflow.parentRunId"] for run in runs}) == 1


# Notes the worker whenever one of its processes builds the model, to train or to score it.
NOTING = """
import os, time, psutil
from synclab.lab.tasks.classifiers import MLP

class Noting(MLP):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        workers = [each.pid for each in psutil.Process().parents() if "LokyProcess" in str(each.cmdline())]
        with open("noted", "a") as file:
            print(*workers[:1], file=file)
"""


@pytest.mark.slow
def test_joblibs_workers_take_turns_on_the_machine_and_each_sweep_has_its_own_report(emulator):
    ready_store()
    Path("noting.py").write_text(NOTING)
    sweep = [
        *SMALL,
        "task.model._target_=noting.Noting",
        "algorithm=ddp,diloco",
        "algorithm.strategy.every=2,8",
    ]
    subprocess.run(
        [SYNCLAB, "train", "-m", *sweep, "hydra/launcher=joblib", "hydra.launcher.n_jobs=4"], check=True
    )
    workers = Path("noted").read_text().split()
    assert len(set(workers)) == 3 and sum(one != other for one, other in pairwise(workers)) == 2
    (first,) = Path("results/train/sweeps").iterdir()
    assert [(row["algorithm"], row["timing"]) for row in summary("train")] == [
        (name, "emulated") for name in ("ddp", "diloco", "diloco")
    ]

    assert cli.main(["train", "-m", *SMALL, "algorithm=single", "timing=predicted"]) == 0
    assert len(summary("train")) == 1 and len(list(Path("results/train/runs").iterdir())) == 4
    (first / "summary.csv").unlink()
    assert cli.main(["report", str(first)]) == 0 and len(summary(first.relative_to("results"))) == 3
    parents = [run.data.tags["mlflow.parentRunId"] for run in tracked("train")]
    assert sorted(map(parents.count, set(parents))) == [1, 3]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["Ctrl-C", "SIGKILL"])
def test_joblibs_workers_end_with_the_command(ending):
    ready_store()
    sweep = ["task=digits", "task.epochs=999", "task.target=1", "seed=0,1", "hydra/launcher=joblib"]
    command = psutil.Popen(
        [SYNCLAB, "train", "-m", *sweep, "hydra.launcher.n_jobs=2"], start_new_session=True
    )
    try:
        eventually(lambda: list(Path("results").glob("train/runs/*/.scratch/train.log")))
        family = command.children(recursive=True)
        os.killpg(command.pid, signal.SIGINT) if ending == "Ctrl-C" else command.kill()
        command.wait(timeout=30)
        eventually(lambda: not survivors(family), seconds=20)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGKILL)
    assert not list(Path("results").rglob("result.json"))
