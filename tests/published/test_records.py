"""The records, the order of training and the pages, with made-up runs."""

import json
import re
import sys
from pathlib import Path

import pytest
import torch

from benchmarks import gpu_local_gradients
from benchmarks.results import behaviours, gpu_record, records, training
from benchmarks.results.__main__ import main
from benchmarks.results.ledger import Ledger
from benchmarks.results.studies import PUBLISHED, Publication, with_one_block
from synclab.lab.errors import UsageError
from synclab.lab.runs.folder import Evaluation, Result
from tests.lab.support import write_conf
from tests.published.probes import raise_revisions
from tests.published.support import copy_the_published_files, write_made_up_record


@pytest.fixture(autouse=True)
def published_files(workdir):
    copy_the_published_files()


def train_with_made_up_runs(studies, seconds_of=lambda spec: 10):
    """The loop of `make results`. Returns the specs of each batch."""
    revisions = behaviours.Revisions()
    ledgers = [Ledger(study, revisions, Path("scratch", study.name)) for study in studies]
    loop = training.Training(ledgers, revisions, minutes=None)
    batches = []
    while batch := loop.next_batch():
        ledger, names = batch
        batches.append([ledger.runs[name].spec for name in names])
        for spec in batches[-1]:
            write_made_up_record(spec, seconds_of(spec))
    return batches


def test_main_studies_go_first_then_seed_by_seed_and_a_shared_run_trains_once():
    write_conf("study/side", "task: transformer\nalgorithm: [auto, single]\nseed: [0, 1]")
    tuned = "tune:\n  algorithm.strategy.rank: [1, 2]"
    write_conf("study/main", f"task: transformer\nalgorithm: [auto, torch_powersgd]\nseed: [0, 1]\n{tuned}")
    studies = [with_one_block("side", 1), with_one_block("main", 1, is_main=True)]
    batches = train_with_made_up_runs(
        studies, lambda spec: 10 / (spec.algorithm.strategy or {}).get("rank", 1)
    )
    assert [sorted((spec.algorithm.name, spec.seed) for spec in batch) for batch in batches] == [
        [("auto", 0), ("torch_powersgd", 100), ("torch_powersgd", 100)],
        [("torch_powersgd", 0)],
        [("auto", 1), ("torch_powersgd", 1)],
        [("single", 0)],
        [("single", 1)],
    ]
    assert batches[1][0].algorithm.strategy["rank"] == 2


def test_only_the_runs_of_a_close_claim_get_more_seeds_and_at_most_ten():
    def seconds_of(spec):
        if spec.algorithm.name != "boa":
            return 10
        # The line between "holds" and "holds in part" lies at 7.88 s.
        return (7.5, 8.3)[spec.seed % 2] if spec.cluster.name == "eight_disturbed" else 5

    study = Publication("boa", 1, dict, overrides=("seed=0,1,2",))
    batches = train_with_made_up_runs([study], seconds_of)
    assert [len(batch) for batch in batches] == [6] * 3 + [2] * 7
    further = {(spec.cluster.name, spec.algorithm.name) for batch in batches[3:] for spec in batch}
    assert further == {("eight_disturbed", "boa"), ("eight_disturbed", "backup_workers")}
    ledger = Ledger(study, behaviours.Revisions(), Path("again"))
    assert not ledger.refresh().to_train
    assert [claim.verdict for claim in ledger.claims()] == ["holds", "open"]


def test_a_block_keeps_its_figures_until_current_records_replace_them(capsys):
    page = Path("docs/reports/clusters.md")

    def build():
        assert main(["build", "places"]) == 0
        return re.search(r"generated: places -->(.*?)<!--", page.read_text(), re.DOTALL)[1]

    before = build()
    assert "one_slow_link" in before and before.count("earlier version") == 1
    assert "Runs missing: 6. Runs outdated: 0." in capsys.readouterr().out
    train_with_made_up_runs([study for study in PUBLISHED if study.name == "places"])
    built = build()
    assert "2.00 (2.00 to 2.00)" in built and "earlier version" not in built
    assert "Runs missing: 0. Runs outdated: 0." in capsys.readouterr().out
    raise_revisions(["elastic"], behaviours.FILE)
    assert build() == built
    raise_revisions(["sites"], behaviours.FILE)
    outdated = build()
    assert built.strip() in outdated and "earlier version" in outdated and build() == outdated
    assert "Runs missing: 0. Runs outdated: 6." in capsys.readouterr().out
    assert not any("secret-host" in path.read_text() for path in records.FOLDER.iterdir())


@pytest.mark.slow
def test_complete_records_fill_every_block_and_plot_without_a_data_set(capsys):
    train_with_made_up_runs(PUBLISHED)
    unused = records.path_of("unused")
    unused.touch()
    assert main(["train"]) == 0
    assert capsys.readouterr().out.endswith("Runs missing: 0. Runs outdated: 0.\n")
    text = "".join(page.read_text() for page in Path("docs").rglob("*.md"))
    assert "have no current records" not in text and "**undecided" not in text
    assert {path.name for path in Path("docs/plots").iterdir()} == set(re.findall(r"plots/([\w.-]+)\)", text))
    assert not unused.exists() and not Path("data").exists()


@pytest.mark.parametrize(
    ("fields", "evaluation", "is_published"),
    [
        ({"status": "ok", "valid": True}, Evaluation(value=0.9), True),
        ({"status": "diverged"}, Evaluation(reason="It diverged."), True),
        ({"status": "ok", "valid": False}, Evaluation(value=0.9), False),
        ({"status": "failed"}, Evaluation(), False),
        ({"status": "skipped"}, Evaluation(), False),
        ({"status": "ok", "valid": True}, Evaluation(reason="Evaluation failed."), False),
    ],
)
def test_only_a_sound_run_or_a_divergence_is_published(fields, evaluation, is_published):
    assert (records.unpublishable_reason(Result(id="x", **fields), evaluation) is None) == is_published


@pytest.mark.parametrize(
    ("text", "message"), [("", "damaged"), ("<<<<<<< ours\n", "damaged"), ("format: 99", "Update synclab")]
)
def test_a_record_that_cannot_be_read_is_named(text, message):
    records.FOLDER.mkdir()
    records.path_of("run").write_text(text)
    with pytest.raises(UsageError, match=f"run.yaml.*{message}"):
        records.read("run")


WRITES_INVALID_RUNS = """
import pathlib, sys
for evaluation in map(pathlib.Path, sys.argv[1:]):
    evaluation.parent.mkdir(parents=True)
    result = evaluation.with_name("result.json")
    result.write_text('{"format": 1, "id": "x", "status": "ok", "reason": "Late."}')
    evaluation.write_text('{"format": 1}')
"""


@pytest.mark.parametrize(
    ("workflow", "status", "message"),
    [(WRITES_INVALID_RUNS, 1, "(attempt 3 of 3). Late."), ("raise SystemExit(1)", 2, "The workflow ended")],
    ids=["invalid", "broken"],
)
def test_training_that_gets_nowhere_ends_and_publishes_nothing(
    workflow, status, message, monkeypatch, capsys
):
    write_conf("study/places", "task: transformer\nalgorithm: auto")
    monkeypatch.setattr(
        training, "_snakemake", lambda _, seed, targets: [sys.executable, "-c", workflow, *targets]
    )
    assert main(["train", "places"]) == status
    assert message in capsys.readouterr().err and not records.FOLDER.exists()


def test_an_unknown_study_is_refused(capsys):
    assert main(["status", "paper"]) == 2
    assert "papers" in capsys.readouterr().err


@pytest.mark.slow
def test_the_record_of_local_gradients_counts_only_from_a_gpu_and_while_it_is_current(monkeypatch):
    record = gpu_local_gradients.RECORD
    assert gpu_record.claim() is None
    monkeypatch.setattr(gpu_local_gradients, "SEEDS", 1)
    gpu_local_gradients.measure(torch.device("cpu"), record)
    assert gpu_record.claim() is None
    stored = json.loads(record.read_text())
    modes = stored["runs"][0]["seconds"]
    runs = [{"seed": seed, "seconds": {mode: {"push": 2, "pull": 1} for mode in modes}} for seed in range(10)]
    record.write_text(json.dumps(stored | {"device_type": "cuda", "runs": runs}))
    assert (gpu_record.claim().gain, gpu_record.claim().verdict) == (2, "holds")
    raise_revisions(["kernels"], behaviours.FILE)
    assert gpu_record.claim() is None
