import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import expand
from synclab.lab.config.trials import Tuning, spread
from synclab.lab.errors import UsageError
from synclab.lab.report.build import build_report
from synclab.lab.roster import write_roster
from synclab.lab.study import Study
from tests.lab.support import made_up, write_conf

RATES = "task.model.lr: [0.001, 0.003, 0.01]"


def study_of(text, *overrides):
    write_conf("study/mine", f"timing: emulated\n{text}")
    catalogue = Catalogue()
    runs = expand(catalogue, study_axes(catalogue, "mine", list(overrides)))
    return Study("mine", {run.spec.folder_name: run for run in runs})


def finish(study, names, outcome):
    for name in names:
        study.folder(name).write_spec(study.runs[name].spec)
        made_up(study.folder(name), **outcome(study.runs[name].spec))


def ranking(study):
    finish(study, study.reported(), lambda spec: {"seconds": 5})
    build_report("mine", study.entries(study.reported()), study.root, study.entries(study.trials))
    return study.ranking()


@given(st.lists(st.integers(2, 5), min_size=1, max_size=3), st.integers(2, 5))
def test_trials_are_equal_in_number_distinct_and_spread_over_every_key(sizes, count):
    wide = {f"key{n}": list(range(size)) for n, size in enumerate([*sizes, count])}
    grids = {"wide": wide, "narrow": {"key": list(range(count))}, "none": {}}
    assert Tuning({}, [100], None, "").most_trials(grids) == count
    trials = spread(wide, count)
    assert len(set(map(repr, trials))) == count
    for key, values in wide.items():
        assert len({trial[key] for trial in trials}) == min(count, len(values))


@pytest.mark.parametrize("chosen", ["single", "auto", "auto,diloco"])
def test_a_tuned_study_can_be_run_in_parts(chosen):
    text = "algorithm: [single, auto, diloco]\ntune: {algorithm.strategy.every: [4, 8]}"
    whole = study_of(text).runs
    wanted = {name: run for name, run in whole.items() if run.spec.algorithm.name in chosen.split(",")}
    assert study_of(text, f"algorithm={chosen}").runs == wanted


def test_each_algorithm_races_on_fresh_seeds_with_its_own_best_trial():
    grid = f"{{seed: [100, 101], {RATES}, algorithm.strategy.every: [4, 8, 16]}}"
    study = study_of(f"parts: [{{algorithm: ddp}}, {{algorithm: diloco}}]\nseed: [0, 1]\ntune: {grid}")
    tried = Counter(
        (study.runs[name].spec.algorithm.name, study.runs[name].spec.seed) for name in study.trials
    )
    assert tried == {(name, seed): 3 for name in ("ddp", "diloco") for seed in (100, 101)}
    assert study.reported() == []

    best = {"ddp": 0.003, "diloco": 0.01}

    def outcome(spec):
        # The test split would choose otherwise.
        good = spec.task.model["lr"] == best[spec.algorithm.name]
        return {"seconds": 10 if good else 20, "test": 0.1 if good else 0.9}

    finish(study, study.trials, outcome)
    specs = [study.runs[name].spec for name in study.reported()]
    raced = sorted((spec.algorithm.name, spec.seed, spec.task.model["lr"]) for spec in specs)
    assert raced == [(name, seed, lr) for name, lr in best.items() for seed in (0, 1)]
    text = ranking(study)
    assert text.count(" wins in ") == 1 and "ddp (lr=0.003) *" in text
    assert re.findall(r"! (\w+), .*The best task.model.lr, (.*), is the largest", text) == [
        ("diloco", "0.01")
    ]


@pytest.mark.parametrize("algorithm", ["ddp", "diloco", "single"])
def test_the_winners_line_of_python_gives_its_tuned_rate_once(algorithm):
    write_conf("task/lone", "defaults: [digits, _self_]\nalone: {lr: 0.5}")
    every = ", algorithm.strategy.every: [4, 8]" if algorithm == "diloco" else ""
    study = study_of(f"task: lone\nalgorithm: {algorithm}\ntune: {{{RATES}{every}}}")
    finish(study, study.trials, lambda spec: {"seconds": 1 / spec.task.model["lr"]})
    (line,) = (line for line in ranking(study).splitlines() if "Trainer(" in line)
    assert line.endswith(")  # with lr=0.01")


def test_a_folder_remembers_which_runs_were_trials_and_which_race_each_other():
    study = study_of(f"parts: [{{task.model.lr: 0.5}}, {{algorithm: diloco, tune: {{{RATES}}}}}]")
    write_roster(study.root, study.runs)
    finish(study, study.trials, lambda spec: {"seconds": 1 / spec.task.model["lr"]})
    text, found = ranking(study), Study.found_in(study.root)
    assert text.count(" wins in ") == 1 and ranking(found) == text


def test_tuning_may_not_change_the_emulated_devices():
    grid = "tune: {task.data.batch_size: [8, 64]}"
    write_conf("study/mine", f"task: digits\ntask.step_time: null\ntiming: predicted\n{grid}")
    with pytest.raises(UsageError, match=r"State task\.step_time"):
        Study.plan("mine", Catalogue(), study_axes(Catalogue(), "mine"))


def test_misses_are_told_apart_by_validation_and_an_invalid_time_cannot_win():
    study = study_of(f"tune: {{{RATES}}}")
    outcomes = {
        0.001: {"seconds": 1, "values": [0.5], "valid": False},
        0.003: {"seconds": None, "values": [0.8, 0.6]},
        0.01: {"seconds": None, "values": [0.7, 0.7]},
    }
    finish(study, study.trials, lambda spec: outcomes[spec.task.model["lr"]])
    assert [study.runs[name].spec.task.model["lr"] for name in study.reported()] == [0.003]
    text = ranking(study)
    assert "No trial reached the target" in text and "1 of its tuning runs gave no usable time" in text


def test_an_algorithm_with_nothing_to_tune_races_as_it_is_and_the_report_says_so():
    study = study_of("algorithm: [ddp, auto, diloco]\ntune: {algorithm.strategy.outer_momentum: [0, 0.5]}")
    finish(study, study.trials, lambda spec: {"seconds": 1 + spec.algorithm.strategy["outer_momentum"]})
    text = ranking(study)
    assert "Not tuned, as no key under tune applies: auto, ddp." in text
    assert "diloco (outer_momentum=0)" in text and "The best" not in text


def test_tuning_reaches_an_algorithms_own_rate_and_yields_to_an_override():
    text = f"task: cnn\nalgorithm: online_mode\ntune: {{{RATES}}}"
    study = study_of(text)
    assert [study.runs[name].spec.used_task.model["lr"] for name in study.trials] == [0.001, 0.003, 0.01]
    fixed = study_of(text, "task.model.lr=0.5")
    assert not fixed.trials and len(fixed.reported()) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tune: true", "needs keys with the values to try"),
        ("tune: {task.model.lr: 0.1}", "two or more different values"),
        ("tune: {task.model.lr: [0.1, 0.1]}", "two or more different values"),
        ("tune: {task.target: [0.1, 0.9]}", "Not 'task.target'"),
        (f"tune: {{seed: [0], {RATES}}}", "would both tune and be reported"),
        (f"tune: {{trials: 4, {RATES}}}", "ddp has only 3 settings"),
        (f"tune: {{trials: many, {RATES}}}", "whole number"),
        (f"{RATES}\ntune: {{{RATES}}}", "both swept and tuned"),
        ("paper: bmll", "Did you mean 'bml'"),
        ("parts: [{study: mine}]", "leads back"),
        ("parts: [{parts: [{}]}]", "no parts of its own"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(text, message):
    with pytest.raises(UsageError, match=re.escape(message)) as refusal:
        study_of(text)
    assert "mine.yaml" in str(refusal.value)


def test_a_device_alone_is_tuned_at_the_rates_that_its_trials_name():
    write_conf("task/lone", "defaults: [digits, _self_]\nalone: {lr: 0.5}")
    study = study_of(f"task: lone\nalgorithm: single\ntune: {{{RATES}}}")
    used = [study.runs[name].spec.used_task.model["lr"] for name in study.trials]
    assert used == [0.001, 0.003, 0.01]
