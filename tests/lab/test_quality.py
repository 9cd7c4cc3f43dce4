"""The time to DDP's quality."""

import csv
import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from pyroute2 import IPRoute
from pytorch_lightning import Callback
from torch.nn.functional import cross_entropy
from torch.utils.data import DistributedSampler

from synclab import GradientSyncStrategy
from synclab.lab import cli
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.task import Search
from synclab.lab.errors import UsageError
from synclab.lab.isolation import isolated
from synclab.lab.quality import lengths, trainings
from synclab.lab.quality.timing import Timing
from synclab.lab.report import against_slowness
from synclab.lab.report.build import finished
from synclab.lab.report.standings import Spread, split
from synclab.lab.runs.fingerprints import DATA, SOURCE, of_data, of_synclab
from synclab.lab.runs.folder import Attempt, Point, Quality, Result, RunFolder
from synclab.lab.runs.progress import Progress
from synclab.lab.study import Study
from synclab.lab.tasks.classifiers import MLP
from synclab.lab.tasks.images import Digits
from synclab.lab.tasks.transformer import Transformer
from tests.lab.support import made_up, plan, write_conf
from tests.support import eventually

STEPS, PARAMETERS, STEP = 12, 64 * 64 + 64 + 64 * 10 + 10, 0.02
TASK = f"""
defaults: [digits, _self_]
model: {{widths: [64, 64, 10], optimizer: momentum, lr: 0.05, warmup: 0.25}}
steps: {STEPS}
step_time: {{fixed: 4 ms, per_sample: 1 ms}}
"""


def planned(*overrides):
    write_conf("task/small", TASK)
    return plan("task=small", "cluster.nodes=2", *overrides)


def only_spec(*overrides):
    (run,) = planned(*overrides).runs.values()
    return run.spec


def rate(step):
    return 0.05 * ((step + 1) / 3 if step < 3 else math.cos(math.pi / 2 * (step - 3) / 9) ** 2)


def plain_pytorch():
    """The final validation loss of one process that takes both workers' batches."""
    torch.manual_seed(0)
    net, splits = MLP([64, 64, 10]), Digits().load()
    (pixels, labels), held_out = splits["train"], splits["val"]
    order = list(DistributedSampler(range(len(labels)), 1, 0, seed=0))
    optimizer = torch.optim.SGD(net.parameters(), momentum=0.9, weight_decay=5e-4)
    for step, chosen in enumerate(torch.tensor(order).split(32)[:STEPS]):
        optimizer.param_groups[0]["lr"] = rate(step)
        optimizer.zero_grad()
        cross_entropy(net((pixels[chosen] - 4.9) / 6), labels[chosen]).backward()
        optimizer.step()
    return cross_entropy(net((held_out[0] - 4.9) / 6), held_out[1]).item()


def test_ddp_sets_the_target_and_clusters_share_its_training(emulator):
    study = planned("cluster.network.slowness=2,4", "cluster.speeds=[1,0.5]")
    balanced = 0.004 + 0.032 / 1.5
    for name, slowness in zip(study.runs, (2, 4), strict=True):
        quality = study.train(name).quality
        assert (quality.reached, quality.steps, quality.obtained) == (True, STEPS, "unpaced")
        assert quality.ideal_seconds == pytest.approx(STEPS * balanced)
        # The slower device and the link allow no less. A burst passes at once.
        assert quality.seconds > STEPS * (0.036 + 0.7 * slowness * balanced)
    assert quality.ddp_loss == pytest.approx(isolated("tests.lab.test_quality:plain_pytorch"), abs=1e-5)
    assert sorted(path.name.split("-")[1] for path in trainings.STORE.iterdir()) == [
        "timed",
        "timed",
        "unpaced",
    ]


@pytest.mark.slow
def test_a_seed_that_is_added_after_synclab_has_changed_takes_no_step_time_of_the_old_one(emulator):
    study = planned("cluster.network.slowness=2", "seed=0,1,2")
    first, second, third = study.runs
    (timed,) = (RunFolder(trainings.STORE / name) for name in study.train(first).trainings if "timed" in name)
    old = timed.read_result()
    study.train(second, store=trainings.Store())
    assert timed.read_result().id == old.id
    timed.write_result(old.model_copy(update={"environment": old.environment | {"sha256.synclab": "0"}}))
    assert timed.path.name in study.train(third, store=trainings.Store()).trainings
    newer = timed.read_result()
    assert newer.id != old.id
    # ``synclab train`` has no --retry, and so repeats an invalid timing by itself.
    timed.write_result(newer.model_copy(update={"valid": False}))
    study.train(third)
    assert timed.read_result().id != newer.id


def rate_of_own_link():
    with IPRoute() as netlink:
        (shaper,) = netlink.get_qdiscs(netlink.link_lookup(ifname="eth0")[0])
    return shaper.get_attr("TCA_OPTIONS").get_attr("TCA_TBF_PARMS")["rate"]


class Rates(Callback):
    def on_train_start(self, *_):
        self.full_rate = rate_of_own_link()

    def on_before_optimizer_step(self, trainer, _module, optimizer):
        # The link is slowed after the third step, by a thread that training does not wait for.
        if trainer.global_step == 3:
            eventually(lambda: rate_of_own_link() < self.full_rate)
        with Path("rates").open("a") as file:
            print(json.dumps([trainer.global_step, optimizer.param_groups[0]["lr"]]), file=file)


@pytest.mark.slow
def test_the_schedule_and_the_link_follow_the_clusters_steps(emulator):
    spec = only_spec(
        *("algorithm=diloco_steps", "algorithm.strategy.every=2", "algorithm.strategy.codec=null"),
        *("cluster.speeds=[1,0.5]", "cluster.network.slowness=1"),
        "cluster.network.changes=[{factor:0.1,start:0.25,end:0.75}]",
        "task.trainer={callbacks:[{_target_:tests.lab.test_quality.Rates}]}",
    )
    result = trainings.Trainings(Progress("")).result(trainings.whole(spec, STEPS))
    seen = [json.loads(line) for line in Path("rates").read_text().splitlines()]
    assert max(seen)[0] == STEPS - 1 and all(lr == pytest.approx(rate(step)) for step, lr in seen)
    # The exchanges after steps 6 and 8 take ten balanced steps each, less a burst.
    assert result.step_ends[7] - result.step_ends[3] > 2 * 7 * (0.004 + 0.032 / 1.5)
    assert "link" not in result.reason and result.curve[-1].seconds > result.step_ends[-1]


class StepAsBound(GradientSyncStrategy):
    def stats(self):
        return replace(super().stats(), loss_bound=self.lightning_module.global_step)


@pytest.mark.slow
def test_the_bound_on_the_loss_is_read_half_way_though_batches_accumulate(emulator):
    write_conf("algorithm/step_as_bound", "strategy: {_target_: tests.lab.test_quality.StepAsBound}")
    spec = only_spec("algorithm=step_as_bound", "task.trainer.accumulate_grad_batches=2")
    result = trainings.Trainings(Progress("")).result(trainings.whole(spec, STEPS))
    assert result.loss_bound == STEPS // 2


@pytest.mark.parametrize("needed", [0.8, 1.02, 1.1, 1.5, 2.4, 5])
@pytest.mark.parametrize("slope", [0.1, 0.33])
def test_three_lengths_find_where_a_known_curve_meets_the_target(needed, slope):
    gaps = lengths.search(lambda steps: 2 * slope * ((steps / 400) ** -0.5 - needed**-0.5), 400, 400, 1200, 3)
    miss, hit = lengths.bracket(gaps)
    assert len(gaps) <= 3
    if needed < 1:
        assert list(gaps) == [400]
    elif needed > 3:
        assert (miss, hit) == (1200, None)
    else:
        assert lengths.crossing(gaps, miss, hit) == pytest.approx(400 * needed, rel=0.03)


def test_a_node_alone_gets_its_own_rate_and_is_shortened_until_it_misses():
    gaps = lengths.search(lambda steps: 0.01 * math.log(500 / steps), 1600, 400, 4800, 3)
    assert lengths.crossing(gaps, *lengths.bracket(gaps)) == pytest.approx(500)
    runs = planned("algorithm=single,ddp", "task.alone.lr=0.02").runs.values()
    assert [run.spec.used_task.model["lr"] for run in runs] == [0.02, 0.05]


def test_a_few_timed_steps_give_the_time_of_any_length():
    spec = only_spec(
        "cluster.network.slowness=5", "cluster.network.changes=[{factor:0.1,start:0.5,end:0.75}]"
    )
    assert 32 * PARAMETERS / spec.cluster.network.bandwidth == pytest.approx(5 * STEP, rel=1e-3)

    def ends(steps, exchange_after):
        """Two steps of warm-up that send at every step, then rounds of four."""
        sends = (step <= 2 or (step - 2) % 4 == 0 for step in range(1, steps + 1))
        taken = [STEP + each * exchange_after(step) for step, each in enumerate(sends)]
        return torch.tensor(taken).cumsum(0).tolist()

    def imagined(timed):
        steps = ends(timed.task.steps, lambda _: 32 * PARAMETERS / timed.cluster.network.bandwidth)
        end = Point(step=1, samples=1, seconds=3 + steps[-1], bytes_sent=0, train_loss=0, value=0)
        return Result(id="x", status="ok", curve=[end], step_ends=steps)

    whole = 3 + ends(402, lambda step: 5 * STEP * (10 if 200 <= step < 300 else 1))[-1]
    timing = Timing(spec, 2, 4)
    assert timing.seconds(402, list(map(imagined, timing.trainings))) == pytest.approx(whole, rel=0.005)
    # One more step begins a round, which ends with a whole exchange.
    steady = Timing(only_spec("cluster.network.slowness=5"), 2, 4)
    times = [steady.seconds(steps, list(map(imagined, steady.trainings))) for steps in (402, 403)]
    assert times[1] - times[0] == pytest.approx(STEP + 5 * STEP, rel=0.005)


def test_a_seed_that_diverges_early_counts_as_slow_and_leaves_the_median_known():
    assert Spread([(20, True), (24, False), (26, False)]).text(".0f") == "26 (>20 to >26)"
    assert Spread([(20, True), (24, False), (60, True)]).is_bound


def quality_after(seconds, slowness):
    """A miss if the seconds are negative."""
    attempt = Attempt(steps=12, loss=1, value=0.9, seconds=abs(seconds))
    facts = {"steps": 12, "obtained": "whole", "attempts": [attempt], "gap": 0, "slowness": slowness}
    facts |= {"ddp_loss": 1, "ddp_value": 0.9, "ideal_seconds": 10}
    return Quality(reached=seconds > 0, seconds=abs(seconds), **facts)


def against_r(study):
    (panels,) = against_slowness.series(split(finished(study.entries(study.reported())))[0]).values()
    return {(row["algorithm"], row["slowness"]): row["median"] for row in against_slowness.draw(panels).rows}


def test_an_algorithm_that_is_tuned_anew_at_each_r_keeps_one_line():
    write_conf("task/small", TASK)
    grid = "tune: {algorithm.strategy.every: [2, 4]}"
    write_conf("study/s", f"task: small\nalgorithm: local_sgd\ncluster.network.slowness: [1, 9]\n{grid}")
    study = Study.plan("s", Catalogue(), study_axes(Catalogue(), "s"))
    times = {(1, 2): 20, (1, 4): 30, (9, 2): 70, (9, 4): 50}
    for name, run in study.runs.items():
        slowness, every = run.spec.cluster.network.slowness, run.spec.algorithm.strategy["every"]
        made_up(study.folder(name), quality=quality_after(times[slowness, every], slowness))
    assert against_r(study) == {("local_sgd", 1): 2, ("local_sgd", 9): 5}


def test_a_partial_study_is_reported_by_seed_with_lower_bounds():
    write_conf("task/small", TASK)
    write_conf(
        "study/s",
        "task: small\nalgorithm: [ddp, int4, topk]\nseed: [0, 1, 2]\ncluster.network.slowness: [1, 9]",
    )
    study = Study.plan("s", Catalogue(), study_axes(Catalogue(), "s"))
    times = {"ddp": (40, 90, 80), "int4": (20, 30, 16), "topk": (12, -14, -15)}
    for name, spec in ((name, run.spec) for name, run in study.runs.items()):
        if spec.cluster.network.slowness == 9 or (spec.algorithm.name, spec.seed) == ("ddp", 0):
            made_up(study.folder(name), quality=quality_after(times[spec.algorithm.name][spec.seed], 9))
    assert cli.main(["report", "s"]) == 0
    ranking = " ".join(study.ranking().split())
    assert "8 of its runs have yet to end" in ranking and "small on emulated, R = 9." in ranking
    # The gains are 2, 3 and 5. The ratio of the medians would be 4.
    assert "1 int4 2.00× (1.60 to 3.00) 20.0 (16.0 to 30.0) 3.0× (2.0 to 5.0)" in ranking
    # Its one hit is no gain of 3.3×.
    assert "topk >1.40× (1.20 to >1.50) >14.0 (12.0 to >15.0) >12 " in ranking
    assert "Not shown to be slower: topk" in ranking
    rows = csv.DictReader((study.root / "summary.csv").read_text("utf-8").splitlines())
    assert [row["time_to_target_s"] for row in rows if row["algorithm"] == "topk"] == ["12", "", ""]
    assert against_r(study) == {("ddp", 1): 4, ("ddp", 9): 8, ("int4", 9): 2, ("topk", 9): 1.4}
    assert "Time against R" in (study.root / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("task.steps=null task.target=null", "Give steps"),
        ("task.steps=null task.search.tries=2", "needs steps"),
        ("task.search.first=4", "Raise longest"),
        ("task.trainer.max_steps=3", "Remove trainer.max_steps"),
        ("cluster.network.changes=[{factor:0.1,start:100,end:200}]", "shares of the steps"),
        ("task.steps=null cluster.network.changes=[{factor:0.1}]", "Set task.steps"),
        ("cluster.launcher=torchrun cluster.network.slowness=5", "Only emulated links"),
        ("cluster.launcher=torchrun", "on one machine"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(overrides, message):
    with pytest.raises(UsageError, match=message):
        planned(*overrides.split())


def test_a_failed_training_is_its_runs_result_and_a_retry_repeats_only_invalid_trainings():
    study = planned("timing=predicted", "task.model.widths=[5,10]")
    (name,) = study.runs
    result = study.train(name)
    assert result.status == "failed" and "shapes cannot be multiplied" in result.reason
    sound, late = (trainings.whole(study.runs[name].spec, steps) for steps in (1, 2))
    for training in (sound, late):
        made_up(trainings.folder_of(training), valid=training is sound, environment={SOURCE: of_synclab()})
    assert trainings.Store().find(late) is not None
    retrying = trainings.Store(retry=True)
    assert retrying.find(sound) is not None and retrying.find(late) is None


def test_a_shared_training_is_not_used_once_its_data_has_changed():
    corpus = Path("corpus.csv")
    corpus.write_text("old")
    training = trainings.whole(only_spec(), 1)
    recorded = {SOURCE: of_synclab(), f"{DATA}corpus.csv": of_data("corpus.csv")}
    made_up(trainings.folder_of(training), environment=recorded)
    assert trainings.Store().find(training) is not None
    corpus.write_text("new")
    assert trainings.Store().find(training) is None


def test_a_small_loss_is_searched_as_the_same_loss_in_larger_units_would_be():
    search = Search()
    assert search.gap(2.0099, 2) < 0 < search.gap(2.01, 2)
    assert search.gap(0.00209, 0.002) < 0 < search.gap(0.0021, 0.002)
    assert search.gap(0.003, 0.002) == pytest.approx(search.gap(0.3, 0.2))


def reported(study_text, outcome):
    """The ranking and the page of a study whose runs have the made-up fields ``outcome(spec)``."""
    write_conf("task/small", TASK)
    write_conf("study/s", f"task: small\n{study_text}")
    study = Study.plan("s", Catalogue(), study_axes(Catalogue(), "s"))
    for name, run in study.runs.items():
        made_up(study.folder(name), **outcome(run.spec))
    study.report()
    return study, " ".join(study.ranking().split()), (study.root / "report.html").read_text("utf-8")


def test_an_algorithm_that_diverges_is_no_near_miss():
    def outcome(spec):
        if spec.algorithm.name == "ddp":
            return {"quality": quality_after(40, 9)}
        return {"quality": quality_after(-11, 9).model_copy(update={"gap": None}), "status": "diverged"}

    study, ranking, _ = reported("algorithm: [ddp, diloco]\ncluster.network.slowness: 9", outcome)
    assert "diloco diverged" in ranking
    assert "Not shown to be slower" not in ranking
    assert against_r(study) == {("ddp", 9): 4}


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ("", ["Auto(lossy=True)", "fastest node alone"]),
        ("algorithm.strategy.lossy: false\ncluster.devices_per_node: 2", ["Auto()", "fastest device alone"]),
    ],
)
def test_the_legend_names_what_has_run(settings, names):
    text = f"algorithm: [auto, single]\ncluster.network.slowness: [1, 9]\n{settings}"
    study, _, _ = reported(text, lambda spec: {"quality": quality_after(40, spec.cluster.network.slowness)})
    (panels,) = against_slowness.series(split(finished(study.entries(study.reported())))[0]).values()
    (legend,) = against_slowness.draw(panels).figure.legends
    assert [entry.get_text() for entry in legend.get_texts()] == names


def test_a_missed_seed_lowers_the_winners_gain():
    times = {"ddp": (40, 40, 40), "int4": (10, 20, -30)}

    def outcome(spec):
        return {"quality": quality_after(times[spec.algorithm.name][spec.seed], 9)}

    _, ranking, _ = reported("algorithm: [ddp, int4]\nseed: [0, 1, 2]", outcome)
    assert "int4 wins in 20.0 s, 2.0× sooner than DDP" in ranking


def test_a_sweep_that_moves_ddps_loss_shows_that_loss():
    def outcome(spec):
        return {"quality": quality_after(40, 9).model_copy(update={"ddp_loss": 1 + spec.task.model["lr"]})}

    _, _, page = reported("task.model.lr: [0.125, 0.25]", outcome)
    assert "a worse value may look faster" in page
    assert ">1.125<" in page


def test_races_differ_in_their_titles_where_a_sites_link_sets_r():
    text = "cluster: one_slow_link\ncluster.network.slowness: [1, 5]"
    _, ranking, page = reported(text, lambda spec: {"quality": quality_after(40, 200)})
    assert "cluster.network.slowness=1, R = 200" in ranking
    assert "Against cluster.network.slowness" in page
    assert "Time against R" not in page


def test_a_bandwidth_replaces_a_slowness():
    network = only_spec(
        "cluster=slow_mixed", "cluster.nodes=4", "cluster.network.bandwidth=1Gbps"
    ).cluster.network
    assert (network.bandwidth, network.slowness) == (1e9, None)


def transformer_facts():
    net, tokens = Transformer(9, 6, 8, 2, 2), torch.arange(6)[None]
    changed = (net(tokens) != net(tokens.where(tokens != 3, 8))).any(-1)[0].tolist()
    with torch.device("meta"):
        full = Transformer(50257, 1024, 768, 12, 12, tied=True)
    return changed, sum(each.numel() for each in full.parameters())


def test_the_transformer_sees_no_later_token_and_has_the_size_of_gpt2():
    changed, size = isolated("tests.lab.test_quality:transformer_facts")
    # GPT-2 small, less the biases of its linear layers.
    assert changed == [False] * 3 + [True] * 3 and size == 124_439_808 - 12 * 9 * 768
