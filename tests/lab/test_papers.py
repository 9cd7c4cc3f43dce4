"""The claims' table, on made-up runs whose figures can be worked out by hand."""

from collections import defaultdict
from dataclasses import replace

import pytest

from synclab.lab import papers
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import expand
from synclab.lab.report.build import finished
from synclab.lab.report.races import races_of
from synclab.lab.study import Study
from tests.lab.support import made_up


def runs_of(name, *overrides):
    catalogue = Catalogue()
    runs = expand(catalogue, study_axes(catalogue, name, list(overrides)))
    return [emulated(run) if run.spec.timing == "auto" else run for run in runs]


def emulated(run):
    return replace(run, spec=run.spec.model_copy(update={"timing": "emulated"}))


def races_in(name, outcome, *overrides):
    study = Study(name, {run.spec.folder_name: run for run in runs_of(name, *overrides)})
    for run in study.runs:
        if (fields := outcome(study.runs[run].spec)) is not None:
            made_up(study.folder(run), **fields)
    return races_of(finished(study.entries(study.reported())))


def claims_of(*arguments):
    return papers.claims(races_in(*arguments))


@pytest.mark.slow
def test_papers_judges_each_paper():
    claims = claims_of("papers", lambda spec: {}, "seed=0")
    assert len(claims) == 18 and len({claim.paper for claim in claims}) == 5
    # Where all runs are alike, nothing is faster, and nothing loses quality.
    holding = [claim.says for claim in claims if claim.bars.verdict(claim.gain) != "does not hold"]
    assert len(holding) == 6 and all("switches" in says or "1%" in says for says in holding)
    assert {claim.verdict for claim in claims if claim.basis != "counted"} == {"undecided"}


@pytest.mark.slow
def test_every_run_of_papers_has_three_seeds_unless_it_only_times_ddps_step():
    seeds = defaultdict(set)
    for run in runs_of("papers"):
        if not (run.spec.algorithm.name == "ddp" and "limit_train_batches" in run.spec.task.trainer):
            seeds[run.spec.model_copy(update={"seed": 0}).folder_name].add(run.spec.seed)
    assert all(of_setting == {0, 1, 2} for of_setting in seeds.values())


def test_runs_on_a_cpu_cannot_test_the_local_gradients():
    overrides = ["cluster=emulated", "cluster.nodes=1"]
    (claim,) = (claim for claim in claims_of("cnn", lambda spec: {}, *overrides) if "local" in claim.says)
    assert claim.verdict == "cannot be tested"


def test_bml_is_judged_by_its_transfer_its_switches_and_its_best_job_against_each_server():
    def outcome(spec):
        if spec.algorithm.name != "bml":
            return {"seconds": 40 if spec.algorithm.name == "ps" else 10, "transfer": 6}
        return {"seconds": {None: 8, 3: 7, 12: 6}[spec.cluster.network.slowness], "transfer": 3.1}

    assert [(claim.ours[:4], claim.judgement) for claim in claims_of("bml_links", outcome)] == [
        ("0.52", "holds"),
        ("0.40", "holds"),
        ("40% ", "holds in part"),
        ("82% ", "holds"),
    ]


# 23% sooner is 1.299 times as fast. Against 10 s, nine tenths of that effect are 7.88 s, and half is 8.70 s.
@pytest.mark.parametrize(
    ("boa", "ours", "judgement"),
    [
        ([5, 5.5, 6], "45% (36% to 53%); emulated, 3 seeds", "holds"),
        ([5, 6, 7.85], "38% (9% to 58%); emulated, 3 seeds", "undecided: needs more seeds"),
        ([8.2, 8.3, 8.4], "17% (15% to 19%); emulated, 3 seeds", "holds in part"),
        ([9.4, 9.5, 9.6], "5% (3% to 7%); emulated, 3 seeds", "does not hold"),
        ([8.72, None, None], "never (no interval); emulated, 3 seeds", "undecided: needs more seeds"),
        ([None, None, None], "never (never to never); emulated, 3 seeds", "does not hold"),
        ([5, 5, "invalid"], "50% (50% to 50%); emulated, 2 seeds", "undecided: two seeds"),
        ([20, "invalid", "absent"], "-100%; emulated, one seed", "undecided: one seed"),
        (["invalid"] * 3, "", "undecided: no usable runs"),
    ],
)
def test_a_verdict_needs_three_seeds_and_an_interval_that_crosses_no_line(boa, ours, judgement):
    def outcome(spec):
        seconds = boa[spec.seed] if spec.algorithm.name == "boa" else 10
        return {"invalid": {"valid": False}, "absent": None}.get(seconds, {"seconds": seconds})

    (claim,) = claims_of("boa", outcome, "cluster=eight_mixed", "seed=0,1,2")
    assert (claim.ours, claim.judgement) == (ours, judgement)


def averaging(spec):
    """DDP converges after 75 steps of 0.8 s, or of 0.2 s × (1 + R), and one average after 20 s."""
    if slowness := spec.cluster.network.slowness:
        return {"seconds": 20 * (1 + slowness), "transfer": 20 * slowness}
    if spec.algorithm.name != "one_shot":
        return {"seconds": 80, "values": [0.5, 0.8, 0.888, 0.89], "test": 0.88}
    return {"seconds": 40, "values": [0.5, 0.85, 0.85, 0.85], "test": 0.88 - 0.007 * spec.cluster.nodes}


def test_convergence_is_a_runs_own_plateau_and_quality_is_judged_apart():
    races = races_in("model_averaging_links", averaging)
    claims = papers.claims(races)
    assert [claim.gain for claim in claims[:4]] == pytest.approx([3, 3, 15 * 17 / 23.2, 15 * 25 / 24.8])
    assert [claim.verdict for claim in claims[:4]] == ["holds", "holds", "holds in part", "holds in part"]
    assert [claim.verdict for claim in claims[4:]] == ["holds in part", "does not hold", "does not hold"]
    (exhibit,) = papers.exhibits(races)
    shown = {(row["workers"], row["slowness"]): row["median"] for row in exhibit.draw().rows}
    assert len(shown) == 8 and shown[4, 24] == claims[3].gain and shown[2, 4] == pytest.approx(75 / 20.8)


def test_a_speed_up_that_the_link_cannot_give_is_not_judged():
    def outcome(spec):
        return None if (spec.cluster.network.slowness or 0) > 8 else averaging(spec)

    claims = claims_of("model_averaging_links", outcome)
    assert [(claim.gain, claim.verdict) for claim in claims[2:4]] == [(3, "cannot be tested")] * 2


def test_a_study_that_has_lost_a_papers_algorithms_makes_no_claim():
    assert claims_of("papers", lambda spec: {}, "algorithm=ddp", "seed=0") == []


def test_bml_is_judged_only_on_a_bcube():
    assert claims_of("bml", lambda spec: {}, "cluster.network.ports=2", "seed=0") == []


def test_a_divergence_counts_against_a_claim():
    def outcome(spec):
        broke = spec.algorithm.name in ("one_shot", "mean_fusion")
        return {"status": "diverged", "target_step": None} if broke else {}

    for study, more in (("model_averaging_links", []), ("mean_fusion", ["task.stop_at_target=false"])):
        claims = claims_of(study, outcome, "seed=0,1,2", *more)
        assert claims and all(claim.verdict == "does not hold" and len(claim.gains) == 3 for claim in claims)


def test_seeds_with_which_both_sides_miss_count_as_tried():
    seeds = f"seed={','.join(map(str, range(10)))}"
    (claim,) = claims_of("boa", lambda spec: {"seconds": None}, "cluster=eight_mixed", seeds)
    assert claim.verdict == "open" and "missed its target with 10 of 10 seeds" in claim.why


def test_fusions_quality_is_compared_with_ddps_unpaced_runs():
    claims = claims_of("papers", lambda spec: {}, "seed=0")
    on_quality = [claim for claim in claims if "loses under 1%" in claim.says]
    assert len(on_quality) == 2
    for claim in on_quality:
        specs = [entrant.records[0].spec for entrant in claim.entrants]
        baselines = [(spec.task.name, spec.timing) for spec in specs if spec.algorithm.name == "ddp"]
        assert sorted(baselines) == [("kjv_char", "predicted"), ("ptb_word", "predicted")]
