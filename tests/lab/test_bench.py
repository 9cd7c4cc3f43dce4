import csv
from pathlib import Path

import pytest

from synclab.lab.bench import kernels, stopwatch
from synclab.lab.cli import main


def rows_of(cluster):
    with Path("results/bench", cluster, "bench.csv").open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))


@pytest.mark.slow
def test_the_table_and_page_hold_every_route_and_codec_beside_its_bound(emulator, browser, workdir, capsys):
    assert main(["bench", "cluster.network.ports=2", "--sizes", "4,1e6"]) == 0
    rows = {row["name"]: row for row in rows_of("emulated") if row["bytes"] == "1000000"}
    assert {"native", "ring", "ps", "sharded_ps", "striped", "bml", "native + topk"} <= rows.keys()
    for name, bound in {"ring": 0.12, "ps": 0.24, "bml": 0.06, "native + fp16": 0.06}.items():
        seconds = float(rows[name]["seconds"])
        assert float(rows[name]["bound_s"]) == pytest.approx(bound) and seconds > 0.95 * bound
        assert float(rows[name]["bus_bytes_per_s"]) == pytest.approx(1.5e6 / seconds, rel=1e-5)
    assert rows["ring"]["eth1_bytes"] == "0" and int(rows["bml"]["eth1_bytes"]) > 750_000
    assert "MB/s" in capsys.readouterr().out

    page = browser.new_page()
    page.goto((workdir / "results/bench/emulated/bench.html").as_uri())
    assert page.evaluate("document.images[0].naturalWidth") > 0 and "emulated" in page.inner_text("h2")


def test_a_real_machine_is_measured_without_a_bound():
    machine = ["cluster=local", "cluster.devices_per_node=2", "cluster.accelerator=cpu"]
    assert main(["bench", *machine, "--routes", "ring", "--sizes", "4000"]) == 0
    described = [(row["name"], row["timing"], row["bound_s"]) for row in rows_of("local")]
    assert described == [("native", "measured", ""), ("ring", "measured", "")]


def test_kernels_stand_beside_pytorch_and_what_needs_a_gpu_says_so(monkeypatch, capsys):
    monkeypatch.setattr(kernels, "BATCHES", (1,))
    monkeypatch.setattr(kernels, "QUANTISED_FLOATS", {"cpu": 1000})
    monkeypatch.setattr(stopwatch, "SECONDS_PER_SAMPLE", 0)
    assert main(["bench", "--kernels", "--device", "cpu"]) == 0
    with Path("results/bench/kernels.csv").open(encoding="utf-8", newline="") as table:
        rows = {(row["case"], row["form"]): row for row in csv.DictReader(table)}
    pull, own = (rows["C3, batch 1", form] for form in ("pull", "torch"))
    assert float(pull["ratio"]) == pytest.approx(float(pull["seconds"]) / float(own["seconds"]), rel=1e-5)
    skipped = {form for (_, form), row in rows.items() if row["skipped"] and not row["seconds"]}
    assert skipped == {"fused", "torch, graphed", "pull, graphed", "push, graphed"}
    assert "fused: needs an NVIDIA GPU" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--routes", "rign"], "Did you mean 'ring'"),
        (["--routes", "bml"], "Unknown route on this network"),
        (["cluster=bcube", "cluster.nodes=8"], "such as 4, 9, 16, 25, not 8"),
        (["task=digits"], "takes one cluster"),
        (["--kernels", "cluster=bcube"], "takes no cluster"),
        (["--device", "cpu"], "goes with --kernels"),
    ],
)
def test_mistakes_are_refused(words, message, capsys):
    assert main(["bench", *words]) == 2 and message in capsys.readouterr().err
