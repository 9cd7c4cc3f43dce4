"""`make results` on a tiny study, with real training: stop it, go on elsewhere, outdate it."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

import psutil
import pytest

from benchmarks.results import behaviours, records
from tests.lab.support import ready_store, write_conf
from tests.published import probes
from tests.published.support import copy_the_published_files
from tests.support import eventually

COMMAND = [sys.executable, "-m", "tests.published.support"]
STUDY = """
task: digits
task.data.batch_size: 256
task.step_time.per_sample: 0.1 ms
cluster.nodes: 1
algorithm: single
parts:
  - {task.epochs: 1, seed: [0, 1]}
  - {task.steps: 4, task.target: null, task.search.tries: 1, seed: 0}
"""


def saved():
    return {path.stem: records.read(path.stem).result.id for path in records.FOLDER.glob("*.yaml")}


def finish(*words):
    ready_store()
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_it_can_be_stopped_continued_in_another_folder_and_outdated(emulator, monkeypatch):
    copy_the_published_files()
    probes.store(behaviours.read() | {"task.digits": {"revision": 1}}, behaviours.FILE)
    write_conf("study/tiny", STUDY)
    page = Path("docs/results.md")
    page.write_text("<!-- generated: tiny -->\nold figures\n<!-- end -->\n")
    ready_store()

    with subprocess.Popen([*COMMAND, "train"], stdout=PIPE, stderr=STDOUT, text=True) as first:
        try:
            eventually(lambda: saved() or first.poll() is not None, seconds=300)
            started = psutil.Process(first.pid).children(recursive=True)
        finally:
            first.terminate()
        output, _ = first.communicate(timeout=120)
    assert first.returncode == 128 + signal.SIGTERM
    assert "run 1 of 2" in output
    eventually(lambda: not any(map(is_alive, started)))
    before_the_stop = saved()
    assert before_the_stop and all("seed0" in name for name in before_the_stop)
    assert f"Runs missing: {3 - len(before_the_stop)}." in output and "old figures" in page.read_text()
    assert not list(Path(".snakemake/locks").glob("*"))

    for name in ("conf", "docs", "published"):
        shutil.copytree(name, Path("elsewhere", name))
    monkeypatch.chdir("elsewhere")
    assert "Runs missing: 0. Runs outdated: 0." in finish("train")
    complete = saved()
    assert len(complete) == 3 and before_the_stop.items() <= complete.items()
    assert ", ".join(sorted(complete)) in page.read_text() and "old figures" not in page.read_text()
    assert not any(str(Path.cwd().parent) in path.read_text() for path in records.FOLDER.iterdir())

    probes.raise_revisions(["length_search"], behaviours.FILE)
    assert "Runs missing: 0. Runs outdated: 1." in finish("train", "--minutes", "0.001")
    assert "Runs missing: 0. Runs outdated: 0." in finish("train")
    assert len(saved().items() - complete.items()) == 1


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
