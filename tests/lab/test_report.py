import csv
import re
from pathlib import Path

import pytest
from pytorch_lightning import Trainer

import synclab
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.sweep import expand
from synclab.lab.report.build import build_report, export_plots
from synclab.lab.runs.folder import RunFolder
from synclab.lab.study import Study
from tests.lab.support import made_up, write_conf

HOSTILE = "=<script>$x^$"


def report(outcomes, **axes):
    """A report on made-up runs. An outcome is seconds to the target, None for a miss, or other fields."""
    runs = expand(Catalogue(), {"timing": ["emulated"], **axes})
    entries = []
    for run, outcome in zip(runs, outcomes, strict=True):
        folder = RunFolder(Path("runs", run.spec.folder_name))
        folder.write_spec(run.spec)
        made_up(folder, **(outcome if isinstance(outcome, dict) else {"seconds": outcome}))
        entries.append((folder, run))
    build_report("trial", entries, Path())
    with Path("summary.csv").open(encoding="utf-8", newline="") as summary:
        return Path("ranking.txt").read_text(encoding="utf-8"), list(csv.DictReader(summary))


def test_the_winner_is_the_least_median_in_which_a_miss_is_infinite():
    outcomes = [30, 1, 9, 36, None, 12, 60, None, None]
    ranking, rows = report(outcomes, seed=[0, 1, 2], algorithm=["ddp", "one_shot", "diloco"])
    # The ideal is 100 steps of 12 ms + 64 × 0.75 ms.
    assert "diloco wins in 12.0 s, 3.0× sooner than DDP, 2.00× the ideal time." in ranking
    assert "12.0 s (9.0 to never)" in ranking
    assert (rows[4]["time_to_target_s"], rows[4]["ideal_time_s"]) == ("", "6")


def test_the_ideal_balances_mixed_devices():
    _, rows = report([30], cluster=["emulated_mixed"])
    assert float(rows[0]["ideal_time_s"]) == pytest.approx(100 * (0.012 + 0.00075 * 256 / 2.75))


def test_an_invalid_or_failed_run_is_shown_but_cannot_win():
    failed = {"status": "failed", "valid": False, "reason": "rank 1 fell", "curve": [], "target_step": None}
    outcomes = [30, {"valid": False, "reason": "too late"}, failed]
    ranking, rows = report(outcomes, algorithm=["ddp", "diloco", "int8"])
    assert "ddp wins" in ranking and "too late" in ranking and "rank 1 fell" in ranking
    assert [(row["status"], row["valid"]) for row in rows] == [
        ("ok", "true"),
        ("ok", "false"),
        ("failed", "false"),
    ]


def test_a_study_in_which_nothing_worked_still_has_a_report():
    ranking, _ = report(
        [{"status": "failed", "valid": False, "curve": [], "workers": [], "target_step": None}]
    )
    assert "No run gave a usable time." in ranking


def test_one_ranking_never_mixes_timings_or_settings():
    axes = {"timing": ["emulated", "predicted"], "cluster.network.bandwidth": ["1Gbps", "10Mbps"]}
    ranking, rows = report([1, 2, 3, 4], **axes)
    assert ranking.count("ddp wins") == 4 and rows[1]["cluster.network.bandwidth"] == "10Mbps"


def test_the_printed_line_of_python_works():
    ranking, _ = report([5], algorithm=["powersgd"], **{"algorithm.strategy.codec.rank": [3]})
    trainer = eval(ranking.splitlines()[-1].strip(), {"Trainer": Trainer, "synclab": synclab})
    assert trainer.strategy.spec().codec.rank == 3


def test_the_page_is_offline_opens_with_the_answer_and_keeps_names_as_text(browser, workdir):
    write_conf(f"algorithm/{HOSTILE}", "defaults: [diloco, _self_]")
    _, rows = report([30, 10], algorithm=["ddp", HOSTILE])
    assert rows[1]["algorithm"] == f"'{HOSTILE}" and rows[1]["run"].replace("-", "_").isidentifier()

    page, requests, errors = browser.new_page(viewport={"width": 1000, "height": 600}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto((workdir / "report.html").as_uri())
    assert page.inner_text("h2").startswith(f"{HOSTILE} wins in 10.0 s, 3.0× sooner than DDP")
    assert page.locator(".answer code").bounding_box()["y"] < 400
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.locator("script").count() == 0 and page.locator(".ranking tbody tr").count() == 2
    assert not errors and all(url.startswith(("file:", "data:")) for url in requests)


def test_switches_and_cables_stand_beside_the_times():
    ranking, _ = report([20, 10, 11], cluster=["nine"], algorithm=["sharded_ps", "bml", "striped"])
    hardware = [line.split()[-2:] for line in ranking.splitlines() if line[:1].isdigit()]
    assert hardware == [["6", "18"], ["30", "54"], ["15", "27"]] and "wins in 10.0 s on BCube(3,2)" in ranking
    assert "BMLStrategy(interfaces=['eth0', 'eth1'])" in ranking


def test_parts_that_differ_in_one_setting_do_not_race_each_other():
    parts = [{"cluster.network.bandwidth": [rate]} for rate in ("1Gbps", "10Mbps")]
    ranking, rows = report([1, 2], parts=parts)
    assert ranking.count("one seed") == 2 and rows[1]["cluster.network.bandwidth"] == "10Mbps"


def test_a_value_that_one_part_writes_and_another_leaves_to_its_default_makes_one_race():
    parts = [{}, {"algorithm": ["diloco"], "cluster.nodes": [4]}, {"cluster.nodes": [2]}]
    ranking, rows = report([2, 1, 3], parts=parts)
    assert ranking.count("one seed") == 2 and [row["cluster.nodes"] for row in rows] == ["4", "4", "2"]


def test_a_folder_of_runs_gives_the_same_races_as_their_study():
    axes = {"cluster.nodes": [2, 4], "algorithm": ["ddp", "diloco"], "algorithm.strategy.every": [4, 8]}
    ranking, _ = report([30, 20, 10, 31, 11, 21], **axes)
    study = Study.found_in(Path())
    build_report(study.name, study.entries(study.reported()), Path())
    assert Path("ranking.txt").read_text(encoding="utf-8").count("wins") == 2
    assert set(Path("ranking.txt").read_text(encoding="utf-8").splitlines()) == set(ranking.splitlines())


def test_plots_export_with_their_numbers_and_a_band_over_the_seeds():
    write_conf(f"algorithm/{HOSTILE}", "defaults: [diloco, _self_]")
    write_conf("cluster/x..$(touch made) é", "nodes: 4")
    curves = [{"seconds": 4, "values": [0.5, 0.9]}, {"seconds": 8, "values": [0.4, 0.6, 0.8, 0.9]}]
    report(curves, algorithm=[HOSTILE], cluster=["x..$(touch made) é"], seed=[0, 1])
    study = Study.found_in(Path())
    export_plots(study.entries(study.reported()), Path("plots"))
    (folder,) = Path("plots").iterdir()
    assert re.fullmatch(r"[\w-]+", folder.name, re.ASCII)
    for axis in ("time", "steps", "samples", "bytes"):
        stem = folder / f"quality-against-{axis}"
        assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert "=&lt;script&gt;$x^$" in stem.with_suffix(".svg").read_text(encoding="utf-8")
    with (folder / "quality-against-time.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["algorithm"] == f"'{HOSTILE}"
    found = [[float(row[key]) for key in ("seconds", "lowest", "median", "highest")] for row in rows]
    assert found == [[2, 0.4, 0.45, 0.5], [4, 0.6, 0.75, 0.9], [6, 0.8, 0.85, 0.9], [8, 0.9, 0.9, 0.9]]
