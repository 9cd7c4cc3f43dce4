import csv
import math
import re
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from matplotlib.colors import rgb_to_hsv, to_rgb
from pytorch_lightning import Trainer

import synclab
from synclab.lab.cli import main
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import expand
from synclab.lab.plain_tables import as_latex
from synclab.lab.report import curves, gallery, plots, sweeps
from synclab.lab.report.build import build_report, export_plots, finished
from synclab.lab.report.colours import colours_of
from synclab.lab.report.python_line import python_for, python_of
from synclab.lab.report.races import races_of
from synclab.lab.runs.folder import RunFolder
from synclab.lab.study import Study
from tests.lab.support import made_up, plan, write_conf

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


def test_the_ideal_is_that_of_ddps_median_run_though_a_seed_missed():
    half_way = {"seconds": 30, "values": (0.88, 0.88), "target_step": 50}
    ranking, _ = report([half_way, 60, None], seed=[0, 1, 2])
    assert "ddp wins in 60.0 s, 10.00× the ideal time." in ranking


def test_a_small_gain_shows_in_the_verdict():
    ranking, _ = report([26, 25], algorithm=["ddp", "diloco"])
    assert "1.04× sooner than DDP" in ranking


@pytest.mark.parametrize("score", [0.9, None])
def test_only_a_task_with_a_test_split_has_a_column_for_it(score):
    ranking, _ = report([{"seconds": 30, "test": score}])
    assert ("test accuracy" in ranking) == (score is not None)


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


@pytest.mark.slow
def test_plots_export_with_their_numbers_and_a_band_over_the_seeds():
    write_conf(f"algorithm/{HOSTILE}", "defaults: [diloco, _self_]")
    write_conf("cluster/x..$(touch made) é", "nodes: 4")
    outcomes = [{"seconds": 4, "values": [0.5, 0.9]}, {"seconds": 8, "values": [0.4, 0.6, 0.8, 0.9]}]
    report(outcomes, algorithm=[HOSTILE], cluster=["x..$(touch made) é"], seed=[0, 1])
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


def table_in(ranking):
    """Each algorithm's cells, by the columns' headers."""
    header, *lines = ranking[ranking.index("   algorithm") :].partition("   * a")[0].splitlines()
    starts = [match.start() for match in re.finditer(r"(?<=  )\S", header)]
    cells = [
        [line[a:b].strip() for a, b in zip(starts, [*starts[1:], None], strict=True)]
        for line in [header, *lines]
    ]
    return {row[0].removesuffix(" *"): dict(zip(cells[0], row, strict=True)) for row in cells[1:]}


def races_here():
    study = Study.found_in(Path())
    return races_of(finished(study.entries(study.reported())))


def test_the_table_and_the_plot_give_one_median_and_each_column_says_where_it_was_read():
    values = [0.5, 0.9, 0.9, 0.9]
    outcomes = [{"seconds": 8, "values": values, "target_step": step} for step in (50, 75)]
    ranking, _ = report(outcomes, seed=[0, 1], **{"task.stop_at_target": [False]})
    row = table_in(ranking)["ddp"]
    assert row["time to target"] == "5.0 s (4.0 to 6.0)" and row["steps to target"] in ("62", "63")
    assert (row["sent to target"], row["steps at end"], row["sent at end"]) == ("3.12 kB", "100", "5 kB")
    (axes,) = curves.quality(*races_here(), "steps").figure.axes
    assert [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "o"] == [62.5]


def test_a_dot_lies_on_its_curve_where_a_snapshot_has_passed_the_target():
    report([{"seconds": 8, "values": [0.5, 0.99]}])
    (axes,) = curves.quality(*races_here(), "time").figure.axes
    assert [line.get_xydata().tolist() for line in axes.lines if line.get_marker() == "o"] == [[[8, 0.99]]]


def test_the_quick_study_has_auto_and_no_two_colours_alike():
    names = [run.spec.algorithm.name for run in expand(Catalogue(), study_axes(Catalogue(), "quick"))]
    assert "auto" in names
    hues = [rgb_to_hsv(to_rgb(hue)) for hue, _ in colours_of(zip(names, names, strict=True)).values()]
    # A grey has no place on the colour wheel, and there may be one.
    places = sorted(360 * place for place, saturation, _ in hues if saturation)
    assert len(places) >= len(names) - 1
    assert min(later - place for place, later in pairwise([*places, places[0] + 360])) > 30


def test_an_algorithm_keeps_its_colour_whatever_its_place_and_its_rivals():
    def colours(plot):
        (legend,) = plot.figure.legends
        keys = zip(legend.get_texts(), legend.get_lines(), strict=True)
        return {text.get_text(): line.get_color() for text, line in keys if text.get_text() in names}

    names = ["ddp", "diloco", "int8"]
    report([1, 3, 2, 2, 3, 1], algorithm=names, **{"cluster.nodes": [2, 4]})
    races = races_here()
    assert races[0].winner.label != races[1].winner.label
    drawn = [*(curves.quality(race, "time") for race in races), plots.scaling(races)]
    first, *others = map(colours, [*drawn, sweeps.draw(*sweeps.sweeps(races))])
    assert len(set(first.values())) == 3 and others == [first] * 3
    shutil.rmtree("runs")
    report([1], algorithm=["int8"])
    assert colours(curves.quality(*races_here(), "time")) == {"int8": first["int8"]}


def test_a_sweep_is_plotted_and_tabled_by_its_key_in_the_order_of_its_values():
    every = {"algorithm.strategy.every": [32, 8, 2, 128]}
    report([20, 3, 4, 9, None], algorithm=["ddp", "local_sgd"], **every)
    (race,) = races_here()
    legend = [text.get_text() for text in curves.quality(race, "time").figure.legends[0].get_texts()]
    assert legend[1:5] == [f"local_sgd (every={value})" for value in (2, 8, 32, 128)]
    (sweep,) = sweeps.sweeps([race])
    plot = sweeps.draw(sweep)
    shown = [
        (row["algorithm"], row["algorithm.strategy.every"], row["time_to_target_s"]) for row in plot.rows
    ]
    ours = [("local_sgd", *point) for point in (("2", 9), ("8", 4), ("32", 3), ("128", math.inf))]
    assert shown == [("ddp", None, 20), *ours]
    (line,) = (each for each in plot.figure.axes[0].lines if len(each.get_xdata()) == 4)
    assert line.get_xydata()[:3].tolist() == [[2, 9], [8, 4], [32, 3]]
    assert r"local\_sgd & 8 & 4.0 s & 100 & 5 kB & 1 \\" in as_latex(sweep.table()).splitlines()
    assert "Against algorithm.strategy.every" in Path("report.html").read_text(encoding="utf-8")


def test_rates_are_swept_in_the_order_of_their_size():
    report([1, 3, 2], **{"cluster.network.bandwidth": ["1Gbps", "20Mbps", "100 Mbit/s"]})
    (sweep,) = sweeps.sweeps(races_here())
    assert [entrant.seconds for *_, entrant in sweep.points] == [3, 2, 1]


@pytest.mark.slow
def test_one_sweep_among_others_is_exported_alone():
    common = ["task=digits", "timing=predicted", "algorithm=local_sgd"]
    study = plan(*common, "algorithm.strategy.every=2,8,32")
    for name, run in study.runs.items():
        folder = RunFolder(Path("results/train/runs", name))
        folder.write_spec(run.spec)
        made_up(folder)
    assert main(["report", "train", *common, "algorithm.strategy.every=8,32", "--export"]) == 0
    files = {path.suffix: path.read_bytes() for path in Path("results/train/plots/sweeps").iterdir()}
    assert files.keys() == {".csv", ".pdf", ".png", ".svg", ".tex"} and files[".png"][1:4] == b"PNG"
    assert (
        re.findall(rb"sgd,(\d+)", files[".csv"])
        == re.findall(rb"sgd & (\d+)", files[".tex"])
        == [b"8", b"32"]
    )


def test_what_auto_chose_is_said_though_it_lost():
    chose = {"seconds": 9, "choice": "synclab chose Something().\n  Measured: much."}
    ranking, _ = report([5, chose], algorithm=["ddp", "auto"])
    assert "auto: synclab chose Something()." in ranking
    assert "Measured: much." in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("algorithm", "nodes", "devices"),
    [
        *((name, 3, 2) for name in ("ddp", "torch_powersgd", "torch_post_local", "online_mode", "auto")),
        ("single_node", 1, 2),
        ("single", 1, 1),
    ],
)
def test_the_line_of_python_runs_as_pasted_on_the_runs_devices(algorithm, nodes, devices):
    axes = {"algorithm": [algorithm], "cluster.nodes": [3], "cluster.devices_per_node": [2]}
    (run,), made = expand(Catalogue(), axes), []

    def trainer(**arguments):
        made.append(Trainer(**arguments, accelerator="cpu"))

    exec(python_of(run.spec), {"Trainer": trainer, "synclab": synclab})
    assert [(each.num_nodes, each.num_devices) for each in made] == [(nodes, devices)]


def test_the_line_of_python_has_what_the_model_needs():
    axes = {"algorithm": ["ddp", "torch_powersgd"], "algorithm.strategy.find_unused_parameters": [True]}
    ddp, hook = (run.spec for run in expand(Catalogue(), axes))
    assert "DDPStrategy(find_unused_parameters=True)" in python_of(ddp)
    assert "find_unused_parameters=True" in python_for("loop", ddp)
    assert "find_unused_parameters=True" in python_of(hook)
    assert "bucket_cap_mb=1024" in python_of(hook)


def test_every_swept_key_gets_a_plot_on_a_crowded_page():
    axes = {
        "algorithm": ["diloco"],
        "cluster.network.bandwidth": ["1Mbps", "2Mbps", "3Mbps"],
        "cluster.network.latency": ["1ms", "2ms", "3ms"],
        "algorithm.strategy.every": [2, 4],
    }
    entries = []
    for run in expand(Catalogue(), axes):
        folder = RunFolder(Path(run.spec.folder_name))
        made_up(folder)
        entries.append((folder, run))
    shown, omitted = gallery.sweeps_for_the_page([], races_of(finished(entries)))
    assert {exhibit.name.partition(":")[0] for exhibit in shown} == axes.keys() - {"algorithm"}
    assert (len(shown), omitted) == (6, 9)
