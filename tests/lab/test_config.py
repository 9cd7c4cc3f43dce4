import re

import pytest
import torch

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import expand
from synclab.lab.config.without_effect import refuse_overrides_without_effect
from synclab.lab.errors import UsageError
from tests.lab.support import plan, write_conf


def runs_of(study, *overrides):
    catalogue = Catalogue()
    return expand(catalogue, study_axes(catalogue, study, list(overrides)))


@pytest.mark.parametrize(
    "sweeps",
    [[("glob(*)", "glob(*)")], [("glob(*)", "ddp"), ("digits,kjv_char", "glob(*)")]],
    ids=["crossed", "each"],
)
@pytest.mark.slow
def test_every_shipped_config_builds(sweeps, workdir):
    (workdir / "text.txt").write_text("The task 'text' reads this file. " * 9)
    catalogue = Catalogue()

    def count(group, names):
        return len(catalogue.names(group) if names == "glob(*)" else names.split(","))

    for tasks, algorithms in sweeps:
        study = plan(f"task={tasks}", f"algorithm={algorithms}", "cluster=emulated,local")
        assert len(study.runs) == 2 * count("task", tasks) * count("algorithm", algorithms)
    clusters = expand(catalogue, {"cluster": catalogue.names("cluster")})
    assert {run.spec.cluster.name: run.spec.cluster.nodes for run in clusters}["gpu_2x4"] == 2
    assert all(runs_of(name) for name in catalogue.names("study"))


def test_a_studys_parts_add_up_and_overrides_reach_all_of_them():
    parts = "[{algorithm: [ddp, int8]}, {algorithm: ddp, task: digits}, {algorithm: ddp}]"
    write_conf("study/both", f"task: vgg\nseed: [0, 1]\nparts: {parts}")
    catalogue = Catalogue()
    runs = expand(catalogue, study_axes(catalogue, "both") | {"seed": [7]})
    found = [(run.spec.task.name, run.spec.algorithm.name, run.spec.seed) for run in runs]
    assert found == [("vgg", "ddp", 7), ("vgg", "int8", 7), ("digits", "ddp", 7)]
    write_conf("study/bad", "parts: [ddp]")
    with pytest.raises(UsageError, match="parts must be a list"):
        runs_of("bad")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algorithm=dilco", "Did you mean 'diloco'"),
        ("algoritm=ddp", "Did you mean 'algorithm'"),
        ("+typo=1", "Unknown key 'typo'"),
        ("lr=0.1", "Did you mean 'task.model.lr'"),
        ("algorithm.every=8", "Did you mean 'algorithm.strategy.every'"),
        ("cluster.node=2", "Did you mean 'nodes'"),
        ("cluster.nodes=0", "greater than or equal to 1"),
        ("cluster.nodes=5000", "At most 64"),
        ("cluster.launcher=emulate", "Did you mean 'emulated'"),
        ("cluster.speeds=[1,2]", "2 entries for 4 devices"),
        ("cluster.devices_per_node=[1,2]", "2 entries for 4 nodes"),
        ("cluster.network.bandwidth=100", "ambiguous"),
        ("cluster.network.bandwith=1Gbps", "Did you mean 'bandwidth'"),
        ("cluster.network.burst=16", "Write '16 B' or '16 kB'"),
        ("cluster.network.burst=16kb", "Did you mean 'kB'"),
        ("cluster.network.burst=1kB", "3.2 kB (two frames) to 1 MB"),
        ("cluster=gpu_2x4", "torchrun --nnodes 2 --nproc-per-node 4"),
        ("task.model.lrr=0.1", "Did you mean 'lr'"),
        ("task.model.lr=-1", "above 0"),
        ("task.model.optimizer=adma", "Did you mean 'adam'"),
        ("task.data.batch_size=0", "1 or more"),
        ("task.metric=acuracy", "Did you mean 'accuracy'"),
        ("task.target=87", "between 0 and 1"),
        ("task.trainer.precison=64", "Did you mean 'precision'"),
        ("task.trainer.max_epochs=3", "task.epochs decides it"),
        ("task.partition=labels", "Did you mean 'label'"),
        ("task.model=torch.nn.Identity", "Identity is not a LightningModule"),
        ("task.model=model.py", "such as my_file.MyClass"),
        ("algorithm.strategy.codec=int9", "Did you mean 'int8'"),
        ("algorithm.strategy.evry=4", "Did you mean 'every'"),
        ("algorithm.strategy._target_=synclab.ModelAveraging", "Did you mean 'ModelAveragingStrategy'"),
        ("seed=one", "valid integer"),
        ("seed=range(99999999999)", "more than 10000 runs"),
        ("timing=measured", "gives emulated or predicted times"),
        ("digits", "Write key=value"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(override, message, workdir):
    with pytest.raises(UsageError, match=re.escape(message)):
        plan("task=digits", "algorithm=diloco", override)
    assert not list(workdir.iterdir())


def test_a_wrong_argument_of_stock_ddp_is_refused_too():
    with pytest.raises(UsageError, match="Did you mean 'bucket_cap_mb'"):
        plan("algorithm=ddp", "algorithm.strategy.bucket_cap=1")


@pytest.mark.skipif(torch.cuda.device_count() >= 4, reason="this machine has four GPUs")
def test_missing_gpus_are_refused():
    with pytest.raises(UsageError, match="needs 4 GPUs"):
        plan("cluster=gpu_1x4")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes: 2\nnodes: 3", "duplicate key nodes"),
        ("nodes: [2", "cannot be read"),
        ("- 2", "cannot be read"),
        ("", "key: value"),
        ("speeds: [1]", "cluster.nodes (conf/cluster/mine.yaml): This key is required"),
    ],
)
def test_a_broken_file_is_named(text, message):
    write_conf("cluster/mine", text)
    with pytest.raises(UsageError, match=re.escape(message)) as refusal:
        plan("cluster=mine")
    assert "mine.yaml" in str(refusal.value)


def test_a_users_file_wins_over_its_packaged_namesake_and_may_extend_another():
    write_conf("cluster/emulated", "\ufeffnodes: 3\r\n")
    write_conf("algorithm/mine", "defaults: [diloco, _self_]\nstrategy: {every: 5}")
    write_conf("study/mine", "task: digits\nalgorithm: mine\ncluster.network.bandwidth: 1Gbps")
    (run,) = runs_of("mine")
    assert (run.spec.cluster.nodes, run.spec.cluster.network.bandwidth) == (3, 1e9)
    assert (run.spec.algorithm.strategy["every"], run.spec.algorithm.strategy["codec"]) == (5, "int8")


def test_a_study_sweeps_any_key_and_only_where_it_applies():
    write_conf(
        "study/mine",
        "algorithm: [ddp, diloco]\nseed: [0, 1]\nalgorithm.strategy.every: [8, 64]\n"
        "task.model.widths: [784, 10]\ncluster.speeds: [[1, 1, 1, 1], [1, 1, 1, 0.5]]",
    )
    runs = runs_of("mine")
    assert len(runs) == len({run.spec.folder_name for run in runs}) == (1 + 2) * 2 * 2
    assert all(run.spec.task.model["widths"] == [784, 10] for run in runs)
    assert {run.swept.get("algorithm.strategy.every") for run in runs} == {None, 8, 64}


def test_an_algorithms_own_grid_replaces_the_common_one():
    def tried(own_grid, *overrides):
        tune = f"{{algorithm.strategy.every: [8, 16], {own_grid}}}"
        write_conf("study/mine", f"algorithm: [diloco, sparse_loco]\ntune: {tune}")
        catalogue = Catalogue()
        runs = expand(catalogue, study_axes(catalogue, "mine", list(overrides)))
        trials = [run.spec.algorithm for run in runs if run.trial.decides]
        return {(algorithm.name, algorithm.strategy["every"]) for algorithm in trials}

    own_grid = "sparse_loco: {algorithm.strategy.every: [2, 3]}"
    assert tried(own_grid) == {("diloco", 8), ("diloco", 16), ("sparse_loco", 2), ("sparse_loco", 3)}
    assert tried(own_grid.replace("algorithm", "Algorithm")) == tried(own_grid)
    assert tried(own_grid, "algorithm=diloco") == {("diloco", 8), ("diloco", 16)}
    with pytest.raises(UsageError, match="Did you mean 'sparse_loco'"):
        tried(own_grid.replace("_loco", "loco"))
    with pytest.raises(UsageError, match="two or more different values"):
        tried(own_grid.replace("3", "2"))


def test_a_run_is_named_by_what_its_settings_mean():
    def name(*overrides):
        return next(iter(plan("timing=predicted", *overrides).runs))

    assert name() == name("cluster.network.bandwidth=12.5MB/s") != name("cluster.network.bandwidth=1Gbps")


def test_baselines_alone_take_the_fastest_device_or_node():
    layout = ["cluster.nodes=2", "cluster.devices_per_node=[1,2]", "cluster.speeds=[3,2,2]"]
    runs = plan("algorithm=single,single_node", *layout).runs.values()
    assert [run.spec.used_cluster.speeds for run in runs] == [[3], [2, 2]]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["algorithm=bml", "cluster.nodes=6"], "such as 4, 9, 16, 25, not 6"),
        (["algorithm=bml", "algorithm.strategy.interfaces=[eth0,eth7]"], "Choices: eth0, eth1."),
        (["algorithm=bml", "algorithm.strategy.interfaces=[eth1,eth0]"], "eth1 does not reach its peers"),
        (["algorithm=striped", "cluster=bcube"], "eth1 does not reach its peers in a BCube(3,2)"),
    ],
)
def test_a_route_that_does_not_fit_the_network_is_refused(overrides, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        plan(*overrides)


def test_a_files_bandwidth_replaces_the_slowness_of_its_parent():
    write_conf("cluster/mine", "defaults: [slow_mixed, _self_]\nnetwork: {bandwidth: 1 Gbit/s}")
    (run,) = expand(Catalogue(), {"cluster": ["mine"]})
    assert (run.spec.cluster.network.bandwidth, run.spec.cluster.network.slowness) == (1e9, None)


def test_a_file_adds_keys_to_its_parents_short_forms():
    write_conf("task/short", "model: my.Net\ndata: my.Data\npartition: label\ntarget: 0.1")
    write_conf(
        "task/child", "defaults: [short, _self_]\nmodel: {lr: 0.5}\npartition: {amounts: [4, 2, 1, 1]}"
    )
    write_conf("task/other", "defaults: [digits, _self_]\nmodel: my.Net")
    child, other = (run.spec.task for run in expand(Catalogue(), {"task": ["child", "other"]}))
    assert child.model == {"_target_": "my.Net", "lr": 0.5}
    assert child.partition.by == "label"
    # Another class would not take the arguments of the parent's.
    assert other.model == {"_target_": "my.Net"}


def test_a_study_that_is_narrowed_to_some_algorithms_keeps_their_runs():
    write_conf(
        "study/s", "algorithm: [diloco, local_sgd, auto]\nalgorithm.strategy.outer_momentum: [0.5, 0.9]"
    )
    whole = {run.spec.folder_name for run in runs_of("s")}
    narrowed = {run.spec.folder_name for run in runs_of("s", "algorithm=local_sgd,auto")}
    assert len(narrowed) == 2
    assert narrowed < whole


@pytest.mark.parametrize(
    ("swept", "override"),
    [("slowness: [1, 9]", "bandwidth=1Gbps"), ("bandwidth: [10 Mbit/s, 1 Gbit/s]", "slowness=5")],
)
def test_a_run_is_not_labelled_with_a_rate_that_an_override_has_replaced(swept, override):
    write_conf("study/s", f"cluster.network.{swept}")
    (run,) = runs_of("s", f"cluster.network.{override}")
    assert run.swept == {}


def test_a_list_that_is_one_value_is_not_swept():
    callbacks = "[{_target_: my.First}, {_target_: my.Second}]"
    write_conf("study/s", f"task.partition.amounts: [4, 2, 1, 1]\ntask.trainer.callbacks: {callbacks}")
    (run,) = runs_of("s")
    assert run.spec.task.partition.amounts == [4, 2, 1, 1]
    assert len(run.spec.task.trainer["callbacks"]) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("task=transformer task.epochs=1", "add task.steps=null"),
        ("task=transformer task.target=8", "add task.steps=null"),
        ("task.alone.lr=0.5 algorithm=single task.model.lr=0.001,0.003", "task.alone.lr replaces it"),
        ("algorithm=online_mode task.model.lr=0.5", "algorithm.model.lr replaces it"),
        ("algorithm=online_mode task.data.batch_size=4", "algorithm.data.batch_size replaces it"),
    ],
)
def test_an_override_that_no_run_uses_is_refused(words, message):
    with pytest.raises(UsageError, match=message):
        plan(*words.split())
    axes = override_axes(Catalogue(), words.split())
    with_a_run_that_uses_it = axes | {"task": ["transformer", "digits"], "algorithm": ["ddp"]}
    refuse_overrides_without_effect(axes, expand(Catalogue(), with_a_run_that_uses_it))
