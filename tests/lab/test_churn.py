"""Elastic strategies in the laboratory, on clusters with faults."""

import csv
from itertools import pairwise

import pytest
import torch
from mlflow import MlflowClient

from synclab.lab.errors import UsageError
from tests.lab.support import TINY, plan, tracked, write_conf


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["algorithm=ddp"], "has faults, and one would end a run of 'ddp'"),
        (["cluster.coordinator=false"], "Add coordinator: true, or spare node 0"),
    ],
)
def test_a_run_that_could_not_be_measured_is_refused(overrides, message):
    with pytest.raises(UsageError, match=message):
        plan(*TINY, "cluster=churn", "algorithm=elastic_sync", *overrides)


@pytest.mark.slow
def test_an_elastic_run_that_would_stop_early_is_skipped(emulator):
    study = plan("task=digits", "algorithm=elastic_sync")
    result = study.train(*study.runs)
    assert result.status == "skipped" and "Set task.stop_at_target=false" in result.reason


@pytest.mark.slow
def test_without_faults_an_elastic_run_has_the_curve_and_the_model_of_a_fixed_one(emulator):
    shared = [*TINY, "algorithm=gradient_sync", "task.snapshot_samples=384"]
    curves = []
    models = []
    for elastic in (False, True):
        study = plan(*shared, f"algorithm.strategy.elastic={elastic}")
        (name,) = study.runs
        result = study.train(name)
        assert result.status == "ok", result.reason
        curves.append([(point.step, point.samples) for point in result.curve])
        models.append(torch.load(study.folder(name).checkpoint)["state_dict"])
    assert curves[0] == curves[1] == [(6, 384), (12, 768), (18, 1152)]
    torch.testing.assert_close(*models)


@pytest.mark.slow
@pytest.mark.parametrize("elastic", [False, True])
def test_every_micro_batch_is_counted(elastic, emulator):
    capped = ["algorithm=boa", "algorithm.strategy.max_batch_size=6", f"algorithm.strategy.elastic={elastic}"]
    study = plan(*TINY, *capped)
    result = study.train(*study.runs)
    assert result.status == "ok", result.reason
    assert result.curve[-1].samples == 18 * 4 * 16


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "node"), [("elastic_sync", 0), ("elastic_diloco", 2)])
def test_a_killed_node_comes_back_and_the_report_and_mlflow_say_so(algorithm, node, emulator, workdir):
    write_conf(
        "cluster/mine",
        f"nodes: 3\ncoordinator: {node == 0}\nfaults: [{{node: {node}, start: 7 s, end: 11 s}}]",
    )
    slower = ["task.epochs=6", "task.step_time.per_sample=9ms", "task.model.widths=[64,64,10]"]
    study = plan(*TINY, "cluster=mine", f"algorithm={algorithm}", *slower)
    (name,) = study.runs
    result = study.train(name)
    assert result.status == "ok", result.reason
    (fault,) = result.goodput.faults
    assert (fault.node, round(fault.start), round(fault.end)) == (node, 7, 11)
    assert [nodes for _, nodes in result.goodput.members] == [3, 2, 3]
    assert 0.6 < result.goodput.share < 1.1 and study.evaluate(name).value > 0.8
    # The lost node's samples are dealt out again, and only agreed models are scored.
    assert result.goodput.samples == 6 * 24 * 3 * 16 and len(result.curve) > 8
    assert algorithm == "elastic_sync" or all(point.step % 16 == 0 for point in result.curve)
    # Whoever leads takes the snapshots, and the kernel's counts outlive a killed rank.
    assert (result.curve[-1].step, result.curve[-1].samples) == (6 * 24, result.goodput.samples)
    for before, after in pairwise(result.curve):
        assert before.seconds < after.seconds and before.bytes_sent < after.bytes_sent
    assert [stretch.samples for stretch in result.timelines[node]].count(0) > 0

    # A busy host must not keep the run out of the report.
    study.folder(name).write_result(result.model_copy(update={"valid": True}))
    study.report()
    (row,) = csv.DictReader((study.root / "summary.csv").read_text().splitlines())
    assert float(row["goodput"]) == pytest.approx(result.goodput.share)
    assert f"{result.goodput.share:.1%}" in (study.root / "report.html").read_text()
    study.export_plots()
    assert ">killed<" in next(study.root.glob("**/timelines.svg")).read_text()

    client = MlflowClient(f"sqlite:///{workdir}/mlflow.db")
    (run,) = tracked("trial")
    assert [each.value for each in client.get_metric_history(run.info.run_id, "nodes_by_ms")] == [3, 2, 3]
    assert "membership.txt" in [each.path for each in client.list_artifacts(run.info.run_id)]
    assert "move whole" not in study.folder(name).log.read_text()
