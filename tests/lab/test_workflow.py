"""The commands, as a user runs them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from synclab.lab import cli
from synclab.lab.runs.ui_address import address_of_runs
from tests.lab.support import ready_store, summary, tracked, write_conf
from tests.ports import free_port
from tests.support import ROOT, SYNCLAB, eventually, survivors

SMALL = "task: digits\ntask.epochs: 1\ntask.target: 0.6\n"
MIXED = f"{SMALL}algorithm: [broken, wild, ddp, diloco]\n"
_PATHS = ["--snakefile", ROOT / "Snakefile", "--workflow-profile", ROOT / "profiles/default"]
SNAKEMAKE = [sys.executable, "-m", "snakemake", *_PATHS, "--config", "study=trial"]


def run(*command):
    finished = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert finished.returncode == 0, finished.stderr
    return finished


def results():
    return {path.parent.name: path.read_text() for path in Path("results").glob("*/runs/*/result.json")}


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """The shipped miniature, through plain Snakemake, in a folder with an awkward name."""
    folder = tmp_path_factory.mktemp("quick") / "mes études"
    for name in ("profiles", "workflow"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "Snakefile", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        return folder, run(sys.executable, "-m", "snakemake", "--cores", "all", "--config", "study=quick")


def test_the_quick_study_leaves_a_report_and_one_tracked_run_for_each_training(quick):
    os.chdir(quick[0])
    rows, runs = summary("quick"), tracked("quick")
    assert len(rows) == len(runs) == 5 and Path("results/quick/report.html").is_file()
    assert all(row["status"] == "ok" and float(row["final_value"]) > 0.9 for row in rows)
    assert "time to target" in quick[1].stdout and not Path("data").exists()
    for row in rows:
        (mirror,) = (each for each in runs if each.data.params["algorithm"] == row["algorithm"])
        assert mirror.info.status == "FINISHED" and mirror.data.tags["version.torch"]
        assert mirror.data.metrics["test_accuracy"] == pytest.approx(float(row["final_value"]))
        assert mirror.data.metrics.get("steps_to_target", "") == (
            row["steps_to_target"] and int(row["steps_to_target"])
        )
        assert mirror.data.metrics["bytes_sent"] == int(row["bytes_sent"])
        assert {"val_accuracy", "val_accuracy_by_ms", "train_loss", "seconds"} <= mirror.data.metrics.keys()
    spans = sorted((each.info.start_time, each.info.end_time) for each in runs)
    assert all(spans[index][1] <= spans[index + 1][0] for index in range(4))
    uploaded = [path.name for path in Path("mlruns").rglob("*")]
    assert [uploaded.count(name) for name in ("config.yaml", "model.ckpt", "report.html")] == [5, 5, 1]


@pytest.mark.slow
def test_the_report_can_be_made_again_from_the_folder_alone(quick, workdir):
    copy = shutil.copytree(quick[0] / "results" / "quick", workdir / "elsewhere" / "quick")
    before = (copy / "summary.csv").read_bytes()
    (copy / "summary.csv").unlink()
    assert cli.main(["report", str(copy)]) == 0 and (copy / "summary.csv").read_bytes() == before
    assert cli.main(["report", str(workdir)]) == 2


@pytest.mark.slow
def test_a_study_goes_on_through_a_wider_grid_and_takes_its_report_back():
    def tune(rates, *words):
        write_conf("study/trial", f"{SMALL}timing: predicted\ntune: {{task.model.lr: {rates}}}")
        run(SYNCLAB, "run", "trial", *words)
        return [row["task.model.lr"] for row in summary("trial")]

    ready_store()
    assert tune("[0.000001, 0.0001]") == ["0.0001"]
    before = results()
    assert tune("[0.000001, 0.0001, 0.003]", "seed=0,1") == ["0.003"] * 2
    assert before.items() <= results().items() and len(results()) == 6
    assert cli.main(["report", "trial"]) == 0
    assert len(summary("trial")) == 1
    assert tune("[0.000001, 0.0001, 0.003]", "seed=0,1", "--retry") == ["0.003"] * 2 and len(results()) == 6


@pytest.mark.slow
def test_a_dry_run_changes_nothing_and_foretells_what_an_edit_trains_again():
    def files():
        return {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}

    def edit_model(more=""):
        Path("mine.py").write_text(
            f"from synclab.lab.tasks.classifiers import MLP\nclass Mine(MLP): ...\n{more}"
        )

    edit_model()
    tuned = "task.model._target_: mine.Mine\ntune: {task.model.lr: [0.000001, 0.003]}"
    write_conf("study/trial", f"{SMALL}timing: predicted\n{tuned}")
    ready_store()
    run(*SNAKEMAKE)
    before = files()
    old_results = results()
    edit_model("# An edit.")
    foretold = run(*SNAKEMAKE, "-n", "--quiet", "host")
    run(*SNAKEMAKE, "rerun=true", "--dag")
    assert files() == before
    assert "Training 3 runs again, since mine.py changed" in foretold.stderr
    assert job_counts(foretold)["train"] == 2
    run(*SNAKEMAKE)
    assert results().keys() == old_results.keys() and not results().items() & old_results.items()
    assert summary("trial")[0]["task.model.lr"] == "0.003"


SEARCHING = """
task: digits
task.steps: 12
task.model: [{_target_: mine.Mine, widths: [64, 16, 10], lr: 0.01}]
cluster.nodes: 2
timing: predicted
algorithm: [ddp, local_sgd]
algorithm.strategy.every: 4
"""


def job_counts(dry_run):
    """By rule, from the first table that ``snakemake -n`` prints."""
    table = re.search(r"Job stats:\n(.*?)\ntotal", dry_run.stdout + dry_run.stderr, re.DOTALL)[1]
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE)}


def shared_trainings():
    return {path.parent.name: path.read_text() for path in Path("results").glob("trainings/*/result.json")}


@pytest.mark.slow
def test_each_training_is_a_job_and_runs_copied_from_elsewhere_count_as_finished():
    model = "from synclab.lab.tasks.classifiers import MLP\nclass Mine(MLP): ...\n"
    Path("mine.py").write_text(model)
    write_conf("study/trial", SEARCHING)
    ready_store()
    foretold = job_counts(run(*SNAKEMAKE, "-n", "--quiet", "host"))
    # DDP's training sets the target of both runs, and is also its own run's first length.
    of_runs = {"train_shared": 4, "search": 2, "measure": 2, "evaluate": 2}
    assert foretold == {"data": 1, **of_runs, "report": 1, "all": 1}
    assert not shared_trainings()

    run(SYNCLAB, "run", "trial")
    used = [json.loads(text)["trainings"] for text in results().values()]
    assert {name for names in used for name in names} == shared_trainings().keys()
    assert len(shared_trainings()) > 4, "the search tried no second length"
    jobs = {log.stem for log in Path("results/trial/logs/train_shared").iterdir()}
    assert jobs == shared_trainings().keys()
    assert all(0.2 < float(row["final_value"]) <= 1 for row in summary("trial"))

    # An edit makes the runs and all their trainings outdated.
    Path("mine.py").write_text(f"{model}# An edit.\n")
    old = results() | shared_trainings()
    run(SYNCLAB, "run", "trial")
    new = results() | shared_trainings()
    assert new.keys() == old.keys() and not new.items() & old.items()
    assert job_counts(run(*SNAKEMAKE, "-n", "--quiet", "host", "--forceall")) == foretold

    # Three files of one run are all that is left, and the result is the newest of them.
    (kept,) = Path("results/trial/runs").glob("*-local_sgd-*")
    files = {
        kept / name: (kept / name).read_text() for name in ("config.yaml", "evaluation.json", "result.json")
    }
    for folder in ("results/trial", "results/trainings", ".snakemake"):
        shutil.rmtree(folder)
    kept.mkdir(parents=True)
    for moment, (path, text) in enumerate(files.items()):
        path.write_text(text)
        os.utime(path, (moment + 1, moment + 1))
    run(SYNCLAB, "run", "trial")
    assert {path: path.read_text() for path in kept.iterdir()} == files
    assert len(summary("trial")) == 2 and all("-ddp-" in name for name in shared_trainings())


@pytest.mark.slow
def test_runs_on_a_fetched_data_set_are_kept_as_a_study_grows_and_shrinks():
    # These runs are skipped, so the receipt can stand for the data.
    write_conf("study/trial", "task: fashion_mnist\nalgorithm: mean_fusion\ntiming: predicted")
    Path("results/trial/data").mkdir(parents=True)
    Path("results/trial/data/fashion_mnist.txt").touch()
    ready_store()
    run(SYNCLAB, "run", "trial", "seed=0,1")
    before = results()
    run(SYNCLAB, "run", "trial", "seed=1")
    assert results() == before and len(before) == 2
    assert [row["seed"] for row in summary("trial")] == ["1"]


@pytest.mark.slow
def test_plain_mlflow_ui_compares_the_runs(quick, browser):
    os.chdir(quick[0])
    runs = tracked("quick")
    of_study = runs[0].data.tags["mlflow.parentRunId"]
    port = free_port()
    offline = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "no_proxy": "127.0.0.1"}
    offline["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    command = [sys.executable, "-m", "mlflow", "ui", "--port", str(port), "--workers", "1"]
    server, address = psutil.Popen(command, env=os.environ | offline), f"http://127.0.0.1:{port}"

    def answers():
        with suppress(OSError):
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"{address}/health", timeout=5
            )

    page = browser.new_page(viewport={"width": 1500, "height": 1000})
    try:
        eventually(answers)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(90_000)
        page.goto(address_of_runs(address))
        parent = page.get_by_role("gridcell").filter(has=page.get_by_role("link", name="quick", exact=True))
        parent.locator("button").first.click()
        for each in runs:
            link = page.get_by_role("link", name=each.info.run_name, exact=True)
            page.get_by_role("row").filter(has=link).locator(".ag-checkbox-input:visible").check()
        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text("Comparing 5 Runs").first.wait_for()
        for metric in ("time_to_target_s", "steps_to_target", "val_accuracy_by_ms"):
            page.get_by_role("link", name=metric).first.wait_for()
        page.goto(f"{address}/#/experiments/{runs[0].info.experiment_id}/runs/{of_study}/artifacts")
        page.get_by_text("report.html").first.click()
        page.frame_locator("iframe").get_by_text("Ranking").first.wait_for()
    finally:
        page.close()
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


@pytest.mark.slow
def test_a_killed_study_leaves_no_process_and_goes_on_where_it_stopped(emulator):
    # The second run halts in mid-training for as long as the file "hold" exists.
    Path("halting.py").write_text(
        "import glob, os, time, synclab\n"
        "class Halting(synclab.GradientSyncStrategy):\n"
        "    def on_train_batch_start(self, batch, index):\n"
        "        while index == 10 and os.path.exists('hold') and glob.glob('results/*/*/*/result.json'):\n"
        "            time.sleep(0.1)\n"
    )
    Path("hold").touch()
    write_conf("algorithm/halting", "strategy: {_target_: halting.Halting}")
    write_conf("study/trial", f"{SMALL}task.stop_at_target: false\nalgorithm: halting\nseed: [0, 1]")
    ready_store()
    launcher = psutil.Popen([SYNCLAB, "run", "trial"])
    try:
        finished = eventually(results)
        # The second run shows in MLflow, with a curve, while it trains.
        eventually(
            lambda: [r for r in tracked("trial") if r.data.metrics and r.data.tags["folder"] not in finished]
        )
        family = launcher.children(recursive=True)
    finally:
        launcher.kill()
        launcher.wait()
    assert len(family) >= 6
    eventually(lambda: not survivors(family), seconds=10)
    assert results() == finished

    Path("hold").unlink()
    refused = subprocess.run([SYNCLAB, "run", "trial"], capture_output=True, text=True, timeout=400)
    assert refused.returncode != 0 and "Traceback" not in refused.stderr
    assert refused.stderr.rstrip().endswith("remove its lock with: synclab run trial --unlock")
    run(SYNCLAB, "run", "trial", "--unlock")
    run(SYNCLAB, "run", "trial")
    assert len(results()) == 2 and finished.items() <= results().items()
    assert sorted(each.info.status for each in tracked("trial")) == ["FINISHED", "FINISHED", "KILLED"]
    assert not list(Path("results").rglob(".scratch"))


@pytest.mark.parametrize(
    ("command", "number"),
    [
        ([SYNCLAB, "run", "trial"], signal.SIGINT),
        # As timeout, systemd and SLURM end a command.
        ([SYNCLAB, "run", "trial"], signal.SIGTERM),
        # As a script starts a command in the background.
        (["sh", "-c", "trap '' INT; exec \"$0\" run trial", SYNCLAB], signal.SIGINT),
        ([SYNCLAB, "train", "task=digits", "task.epochs=99", "task.target=1"], signal.SIGINT),
    ],
    ids=["run", "run-terminated", "run-ignoring", "train"],
)
@pytest.mark.slow
def test_a_signal_to_the_group_stops_everything_and_records_no_failure(command, number):
    write_conf("study/trial", "task: digits\ntask.epochs: 99\ntask.target: 1")
    ready_store()
    launcher = psutil.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
    try:
        eventually(lambda: len(launcher.children(recursive=True)) >= 8)
        family = launcher.children(recursive=True)
        os.killpg(launcher.pid, number)
        _, errors = launcher.communicate(timeout=30)
    finally:
        with suppress(psutil.NoSuchProcess):
            launcher.kill()
    eventually(lambda: not survivors(family), seconds=10)
    assert launcher.returncode != 0 and "Traceback" not in errors and not results()
    assert not list(Path(".snakemake/locks").glob("*"))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, no_emulation_reason):
    """A study of good and bad runs, where namespaces are refused: its folder, output and summary."""
    # The limits set here belong to this new user namespace, and end with it.
    refuse = 'for kind in net user; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done; exec "$@"'
    confined = ["unshare", "--user", "--map-root-user", "sh", "-ec", refuse, "sh"]
    folder = tmp_path_factory.mktemp("mixed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        Path("broken.py").write_text(
            "import synclab\n"
            "class Broken(synclab.GradientSyncStrategy):\n"
            "    def on_train_batch_start(self, batch, index):\n"
            "        if index == 3 and self.global_rank == 1:\n"
            "            raise OSError('no luck')\n"
        )
        write_conf("algorithm/broken", "strategy: {_target_: broken.Broken}")
        wild = "strategy: {_target_: synclab.ModelAveragingStrategy, every: 2, outer_lr: 1.0e+30}"
        write_conf("algorithm/wild", wild)
        write_conf("study/trial", f"{MIXED}algorithm.strategy.outer_momentum: 0.5")
        ready_store()
        finished = run(*([] if no_emulation_reason else confined), SYNCLAB, "run", "trial")
        return folder, finished, summary("trial")


@pytest.mark.slow
def test_bad_runs_cost_no_other(mixed):
    os.chdir(mixed[0])
    assert [row["status"] for row in summary("trial")] == ["failed", "diverged", "ok", "ok"]
    assert "rank 1 failed: OSError: no luck" in Path("results/trial/report.html").read_text(encoding="utf-8")
    assert " wins in " in mixed[1].stdout


@pytest.mark.slow
def test_a_change_reruns_only_what_it_touches_and_retry_only_what_failed(mixed):
    os.chdir(mixed[0])
    before = results()
    write_conf("study/trial", f"{MIXED}algorithm.strategy.outer_momentum: 0.6\ntiming: predicted")
    run(SYNCLAB, "run", "trial")
    (added,) = results().keys() - before.keys()
    assert "diloco" in added and before.items() <= results().items()
    assert summary("trial")[3]["run"] == added and len(tracked("trial")) == 5

    before = results()
    run(SYNCLAB, "run", "trial", "--retry")
    (retried,) = (name for name, result in results().items() if result != before[name])
    assert "broken" in retried


@pytest.mark.slow
def test_where_namespaces_are_refused_the_same_command_predicts(emulator, mixed):
    _, finished, (*_, ddp, diloco) = mixed
    (advice,) = (line for line in finished.stderr.splitlines() if "to enable emulation" in line)
    assert advice.startswith("Times will be predicted")
    assert ddp["timing"] == diloco["timing"] == "predicted" and "predicted" in finished.stdout
    step = 0.05 + 1.5 * 4 * 167_178 / (12.5e6 * 1448 / 1514)
    assert float(ddp["time_to_target_s"]) == pytest.approx(int(ddp["steps_to_target"]) * step, rel=1e-3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "quik"], "Did you mean 'quick'"),
        (["run", "quick", "cluster.network.bandwidth=100"], "ambiguous"),
        (["train", "seed=0,1"], "Add -m"),
    ],
)
def test_a_mistake_gets_one_line_and_no_traceback(words, message):
    refused = subprocess.run([SYNCLAB, *words], capture_output=True, text=True, timeout=60)
    assert refused.returncode != 0 and message in refused.stderr and len(refused.stderr.splitlines()) == 1
    assert not Path("results").exists()
