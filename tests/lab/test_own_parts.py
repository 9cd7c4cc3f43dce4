"""A codec of one's own, and what becomes of its runs when it is edited."""

import csv
import subprocess
from pathlib import Path

import pytest

from synclab.lab.cli import main
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.sweep import expand
from synclab.lab.report.python_line import python_of
from synclab.lab.runs import fingerprints
from synclab.lab.runs.folder import RunFolder
from synclab.lab.runs.reuse import Outdated, report_warnings
from synclab.lab.runs.saving import train_isolated
from tests.lab.support import TINY, made_up, plan, ready_store, write_conf
from tests.support import SYNCLAB

SIGN = """
import torch
from scales import scale_of
from synclab.codecs import Gathered


class Sign(Gathered):
    def __init__(self, damping=1.0):
        super().__init__()
        self.damping = damping

    def encoded_bytes(self, count):
        return 4 + -(-count // 4) * 4

    def encode(self, wanted, payload):
        scale = payload[:4].view(torch.float32).fill_(self.damping * scale_of(wanted))
        wanted -= scale * payload[4 : 4 + len(wanted)].view(torch.int8).copy_(wanted.sign())

    def add_decoded(self, payload, values, weight):
        values += weight * payload[:4].view(torch.float32) * payload[4 : 4 + len(values)].view(torch.int8)
"""
PAIR = ["timing=predicted", "cluster.nodes=2"]


@pytest.fixture(autouse=True)
def sign():
    Path("my_codecs.py").write_text(SIGN)
    Path("scales.py").write_text("def scale_of(values):\n    return values.abs().mean()\n")
    write_conf("algorithm/sign", "strategy: {_target_: synclab.GradientSyncStrategy, codec: my_codecs.Sign}")


def send_nothing():
    Path("scales.py").write_text("def scale_of(values):\n    return 0\n")


def test_a_class_is_named_as_a_model_is_in_a_file_or_an_override():
    def line(**axes):
        (run,) = expand(Catalogue(), {key.replace("__", "."): [value] for key, value in axes.items()})
        return python_of(run.spec)

    assert line(algorithm="sign", algorithm__strategy__codec__damping=0.5) == (
        "import my_codecs; Trainer(strategy=synclab.GradientSyncStrategy(codec=my_codecs.Sign(damping=0.5)), "
        "num_nodes=4, devices=1)"
    )
    assert "codec=my_codecs.Sign()" in line(
        algorithm="local_sgd", algorithm__strategy__codec="my_codecs.Sign"
    )
    assert "codec='int8'" in line(algorithm="local_sgd", algorithm__strategy__codec="int8")


@pytest.mark.slow
def test_the_planner_costs_it_and_names_and_skips_a_broken_file_beside_it(capsys):
    write_conf("algorithm/lost", "strategy: {_target_: synclab.GradientSyncStrategy, codec: gone.Codec}")
    write_conf("algorithm/torn", "strategy: [")
    size = ["plan", "--parameters", "25M", "--step-time", "0.5s"]
    assert main(size) == 0
    said = capsys.readouterr()
    assert all(f"conf/algorithm/{name}.yaml" in said.err for name in ("lost", "torn"))
    # Each of four nodes sends 25 MB to the three others.
    (row,) = (line for line in said.out.splitlines() if line.startswith("sign  "))
    assert " 300 MB " in row
    assert main([*size, "algorithm=lost"]) == 2 and "conf/algorithm/lost.yaml" in capsys.readouterr().err


@pytest.mark.slow
def test_the_benchmark_takes_it(capsys):
    machine = [
        "bench",
        "cluster=local",
        "cluster.devices_per_node=2",
        "cluster.accelerator=cpu",
        "--sizes",
        "4000",
    ]
    assert main([*machine, "--codecs", "my_codecs.Sign", "--routes", "synclab.routes.Ring"]) == 0
    said = capsys.readouterr().out
    assert "synclab.routes.Ring + my_codecs.Sign" in said and said.count("my_codecs.Sign") == 2
    for name, words in {"my_codecs.Sing": "Did you mean 'Sign'", "builtins.dict": "is not a Codec"}.items():
        assert main([*machine, "--codecs", name]) == 2 and words in capsys.readouterr().err


@pytest.mark.slow
def test_an_edit_trains_again_the_runs_that_used_the_code_and_no_others():
    def study(*words):
        command = [SYNCLAB, "run", "mine", *TINY, *PAIR, *words]
        said = subprocess.run(command, capture_output=True, text=True, timeout=400, check=True).stderr
        with Path("results/mine/summary.csv").open(newline="") as file:
            rows = {row["algorithm"]: row for row in csv.DictReader(file)}
        results = {
            name: RunFolder(Path("results/mine/runs", rows[name]["run"])).read_result() for name in rows
        }
        return said, {name: each.id for name, each in results.items()}, float(rows["sign"]["final_value"])

    ready_store()
    write_conf("study/mine", "algorithm: [ddp, sign]")
    _, first, learnt = study()
    send_nothing()
    said, second, unlearnt = study()
    assert "Training 1 run again, since scales.py changed." in said and "Reusing 1 run." in said
    assert second["ddp"] == first["ddp"] and unlearnt < 0.3 < learnt
    assert not set(study("--rerun")[1].values()) & set(second.values())


@pytest.mark.slow
def test_an_edit_reaches_the_shared_whole_trainings():
    def loss_over_ddp():
        whole = ["task=digits", "task.steps=12", "task.target=null", "task.search.tries=1"]
        study = plan(*whole, *PAIR, "algorithm=sign")
        return study.train(*study.runs).quality.gap

    before = loss_over_ddp()
    send_nothing()
    assert loss_over_ddp() > before + 0.1


def test_finished_runs_are_kept_dropped_or_doubted_by_what_has_changed():
    Path("pictures/cats").mkdir(parents=True)
    Path("pictures/cats/1").write_text("a cat")
    recorded = {
        "edited": {"own_code": {"scales.py": fingerprints.of_data("scales.py")}},
        "kept": {"own_code": {"my_codecs.py": fingerprints.of_data("my_codecs.py"), "elsewhere.py": "0"}},
        "older": {
            "environment": {"sha256.synclab": "0", "sha256.data.pictures": fingerprints.of_data("pictures")}
        },
        "newer": {"environment": {"sha256.synclab": fingerprints.of_synclab()}},
    }
    folders = [RunFolder(Path(name)) for name in recorded]
    for folder, fields in zip(folders, recorded.values(), strict=True):
        made_up(folder, **fields)
    results = [folder.read_result() for folder in folders]
    assert report_warnings(results[:3]) == []
    send_nothing()
    Path("pictures/cats/1").write_text("a dog")
    starts = ["scales.py has changed", "pictures has changed", "These runs are from 2 versions"]
    assert all(line.startswith(start) for line, start in zip(report_warnings(results), starts, strict=True))
    outdated = Outdated(dict(zip(recorded, folders, strict=True)), retry=False, everything=False)
    assert "Reusing 3 runs, 1 of them from another version" in outdated.lines()[1]
    assert "pictures has changed since 1 run used it" in outdated.lines()[2]
    assert outdated.runs == ["edited"]


def test_a_run_that_failed_is_outdated_once_its_module_is_edited():
    Path("scales.py").write_text("def scale_of(values):\n    raise ArithmeticError\n")
    study = plan("task=digits", "task.steps=4", *PAIR, "algorithm=sign")
    (name,) = study.runs
    assert study.train(name).status == "failed"
    folders = {name: study.folder(name)}
    assert Outdated(folders, retry=False, everything=False).runs == []
    send_nothing()
    assert Outdated(folders, retry=False, everything=False).runs == [name]


def test_a_failure_outside_the_ranks_records_the_users_modules_too():
    (run,) = expand(Catalogue(), {"algorithm": ["sign"]})
    folder = RunFolder(Path("run"))
    folder.scratch.mkdir(parents=True)
    result = train_isolated("no_such_function", run.spec, folder)
    assert result.status == "failed"
    assert result.own_code["scales.py"] == fingerprints.of_data("scales.py")


def test_a_folders_hash_follows_its_files_names_and_not_its_place(monkeypatch):
    for path in map(Path, ("a/x/1", "a/x/2", "b/x/2", "b/x/1", "b/.cache/3")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    assert fingerprints.of_data("a") == fingerprints.of_data("b") is not None
    Path("b/x").rename("b/y")
    assert fingerprints.of_data("a") != fingerprints.of_data("b")
    assert [fingerprints.of_data(name) for name in ("", "..", "word", "\0")] == [None] * 4
    monkeypatch.setattr(fingerprints, "_MOST_BYTES", 1)
    by_sizes = fingerprints.of_data("a")
    Path("a/x/1").write_text("longer")
    assert None is not by_sizes != fingerprints.of_data("a")


@pytest.mark.slow
def test_a_round_that_outlasts_the_run_is_called_one_shot_averaging(capsys):
    study = plan(*TINY, *PAIR, "algorithm=local_sgd", "algorithm.strategy.every=8,128")
    short, long = map(study.train, study.runs)
    assert short.reason == "" and long.valid and "round of 128 steps" in long.reason
    assert capsys.readouterr().err.count("one-shot averaging") == 1
