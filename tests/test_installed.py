"""The main job, from a package that pip installed, with no checkout in sight."""

import csv
import os
import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.lab.support import ready_store, tracked, write_conf
from tests.support import ROOT

OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "results", "mlruns", "mlflow.db*", "dist")


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHONPATH"))}


def run(*command, cwd=None):
    finished = subprocess.run(
        command, cwd=cwd, env=clean_environment(), capture_output=True, text=True, timeout=400
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def environment_with(install, folder):
    """A venv with synclab of its own, and the other packages of the one that runs the tests."""
    venv.create(folder / "venv", symlinks=True)
    (packages,) = (folder / "venv").glob("lib/python*/site-packages")
    # Python reads no .pth file in folders that are added this way, so the editable synclab stays unseen.
    (packages / "others.pth").write_text("\n".join(site.getsitepackages()))
    checkout, python = folder / "checkout", folder / "venv" / "bin" / "python"
    shutil.copytree(ROOT, checkout, ignore=lambda place, names: _left_out(Path(place), names))
    shutil.copy(ROOT / ".gitignore", checkout)
    run(python, "-m", "pip", "install", *OFFLINE, "--no-compile", "--ignore-installed", install(checkout))
    shutil.rmtree(checkout)
    assert run(python, "-c", "import synclab; print(synclab.__file__)").startswith(str(packages))
    return python.with_name("synclab")


def _left_out(place, names):
    if place == ROOT / "data":
        return set(names) - {"sources.yaml"}
    return NOT_SOURCE(place, names) if place == ROOT else {"__pycache__"}


def wheel(checkout):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", checkout.parent, cwd=checkout)
    return next(checkout.parent.glob("synclab-*.whl"))


def git_url(checkout):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "All"]):
        run(*git, *words, cwd=checkout)
    return f"synclab @ git+{checkout.as_uri()}"


@pytest.mark.parametrize(
    ("install", "words", "algorithms"),
    [
        (wheel, ["tuned", "algorithm=ddp,often", "task.target=0.7"], ["ddp", "often"]),
        (git_url, ["quick", "algorithm=diloco", "cluster.nodes=2", "task.target=0.7"], ["diloco"]),
    ],
)
@pytest.mark.slow
def test_an_installed_synclab_runs_a_study(install, words, algorithms, tmp_path):
    synclab = environment_with(install, tmp_path)
    # The wheel is built from a copy without git's record.
    assert ("+g" in run(synclab, "--version")) == (install is git_url)
    os.chdir(shutil.copytree(ROOT / "examples" / "own_project", tmp_path / "mon projet é"))
    write_conf("study/tuned", "defaults: [mine, _self_]\ntune: {algorithm.strategy.every: [2, 4]}")
    ready_store()
    finished = subprocess.run(
        [synclab, "run", *words], env=clean_environment(), capture_output=True, text=True, timeout=400
    )
    assert "time to target" in finished.stdout, finished.stderr
    # Two trials, and the race.
    total = len(algorithms) + 2 * (words[0] == "tuned")
    counted = re.findall(r"^run (\d+) of (\d+), (about|time left not)", finished.stderr, re.MULTILINE)
    assert set(counted) == {
        (str(k), str(total), "about" if k > 1 else "time left not") for k in range(1, total + 1)
    }

    results = Path("results", words[0])
    rows = list(csv.DictReader((results / "summary.csv").read_text("utf-8").splitlines()))
    assert [(row["algorithm"], row["status"]) for row in rows] == [(name, "ok") for name in algorithms]
    assert all(float(row["time_to_target_s"]) > 0 and int(row["bytes_sent"]) > 0 for row in rows)
    assert "Ranking" in (results / "report.html").read_text("utf-8")
    trials = list(results.glob("runs/*-seed100-*"))
    assert len(trials) == (2 if words[0] == "tuned" else 0)
    assert not any((trial / "evaluation.json").exists() for trial in trials)
    assert len(tracked(words[0])) == len(rows) + len(trials)
