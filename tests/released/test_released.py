"""What users wrote for a release, and stored with it, still works."""

import csv
import shutil
import warnings
from pathlib import Path

import pytest
import torch

from synclab.lab import cli
from synclab.lab.cluster.environment import RankEnvironment
from tests.released import recorded, scenario
from tests.support import ROOT, assert_close, assert_same_bits, check, on_ranks

RELEASE = ROOT / "tests/released/8528d6f"


def resumed(context):
    where = {"num_nodes": scenario.RANKS, "devices": 1, "plugins": [RankEnvironment(context)]}
    warnings.filterwarnings("error", ".*(afresh|are dropped)")
    return {
        path.stem: scenario.with_lightning(scenario.strategy_of(path.stem), resume=path, **where)
        for path in sorted(RELEASE.glob("checkpoints/*.ckpt"))
    }


def test_a_checkpoint_from_mid_round_resumes_whole_and_ends_where_the_release_did():
    courses = on_ranks(scenario.RANKS, resumed)
    assert_same_bits(courses)
    assert courses[0].keys() == scenario.SETTINGS.keys()
    for name, course in courses[0].items():
        # A backup worker's own shard starts again.
        if name in recorded.WEIGHTS and name != "no_backups":
            assert_close(course, recorded.WEIGHTS[name][1:], 1e-6)
        saved = torch.load(RELEASE / f"checkpoints/{name}.ckpt")["state_dict"]
        before = scenario.loss_of({key.removeprefix("net.layers."): saved[key] for key in saved})
        assert scenario.loss_of(course[-1]) < before


def test_a_studys_results_give_the_same_report():
    shutil.copytree(RELEASE / "quick", "results/quick")
    for name in ("summary.csv", "ranking.txt"):
        Path("results/quick", name).unlink()
    assert cli.main(["report", "results/quick"]) == 0

    def summary(folder):
        return list(csv.DictReader((folder / "summary.csv").read_text("utf-8").splitlines()))

    assert summary(Path("results/quick")) == summary(RELEASE / "quick") != []


@pytest.mark.parametrize(
    ("module", "name", "only"),
    [
        ("my_codecs", "Rounded", "plain_training under"),
        ("my_routes", "Backwards", "plain_training under gradient"),
        ("my_strategies", "SlowLink", ["plain_training", "resume_in_mid", "pickled"]),
    ],
)
def test_the_parts_of_its_manual_keep_the_contract(module, name, only, monkeypatch):
    monkeypatch.syspath_prepend(RELEASE)
    assert check(getattr(__import__(module), name), only=only)
