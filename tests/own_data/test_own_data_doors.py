"""Nodes with data of their own, through every door. The oracle is one process on the batches taken."""

import logging
import math
import os
import warnings
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import synclab
from synclab.algorithms import PartialAveraging
from synclab.lab.cluster.description import Cluster
from tests.clock import simulated_devices
from tests.own_data import trainings
from tests.own_data.trainings import DOORS, SAVED_STEP, Setting, numbers_by_node, pooled_score, replayed
from tests.support import assert_close, assert_same_bits, on_ranks

# By speed alone the first would get 2 samples of 18. Half of its share of the data is 3.
SLOWEST_HAS_MOST = {
    "seconds_a_sample": (0.04, 0.01, 0.01),
    "batch_sizes": (6, 6, 6),
    "amounts": (90, 80, 70),
}
EXACT = {
    "plain": Setting(),
    "own_batch_sizes": Setting(batch_sizes=(5, 2, 3), accumulate=2, counts_early=True),
    "a_sum": Setting("Auto", {"reduction": "sum"}, batch_sizes=(5, 2, 3), reduction="sum"),
    "by_speed": Setting("Auto", {"reduction": "mean"}, **SLOWEST_HAS_MOST),
    "with_workers": Setting("BatchOrchestration", {"reduction": "mean"}, workers=1, **SLOWEST_HAS_MOST),
    "norm": Setting(norm=True),
}
USUAL = "plain|own_batch_sizes-lightning|by_speed-hf|norm-loop"


def train_each(context, cases):
    warnings.simplefilter("ignore")
    logging.getLogger("synclab").setLevel(logging.ERROR)
    results = {}
    for key, (door, setting) in cases.items():
        with simulated_devices() if setting.seconds_a_sample else nullcontext():
            results[key] = trainings.train(context, door, setting)
        dist.barrier()
    return results


def trained(cluster, cases):
    of_each_rank = on_ranks(cluster, train_each, cases)
    return {key: [results[key] for results in of_each_rank] for key in cases}


def shares(amounts):
    return [amount / sum(amounts) for amount in amounts]


@pytest.fixture(scope="module")
def exact(request, tmp_path_factory):
    """Only the cases that were selected are trained."""
    specs = (
        getattr(item, "callspec", None) for item in request.session.items if item.module is request.module
    )
    wanted = {(spec.params.get("name"), spec.params.get("door")) for spec in specs if spec}
    cases = {(name, door): (door, EXACT[name]) for door in DOORS for name in EXACT if (name, door) in wanted}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("own"))
        return trained(3, cases)


@pytest.mark.slow(keep=USUAL)
@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("name", EXACT)
def test_the_update_is_the_mean_gradient_weighted_by_the_nodes_data(exact, name, door):
    setting = EXACT[name]
    ranks = exact[name, door]
    steps = [rank["steps"] for rank in ranks]
    assert_same_bits([rank["state"] for rank in ranks])
    oracle = replayed(setting, steps, shares(setting.amounts))
    final = ranks[0]["state"]
    assert_close(
        {key: final[key] for key, _ in oracle.named_parameters()}, dict(oracle.named_parameters()), 1e-9
    )

    # An epoch is DDP's on the pooled data, and each node goes round and round its own.
    assert (
        len(steps[0])
        == setting.epochs * math.ceil(sum(setting.amounts) / sum(setting.batch_sizes)) / setting.accumulate
    )
    for node, (amount, taken) in enumerate(zip(setting.amounts, numbers_by_node(steps), strict=True)):
        assert taken.keys() == {node}
        passes = [taken[node][start : start + amount] for start in range(0, len(taken[node]), amount)]
        assert all(len(set(numbers)) == len(numbers) for numbers in passes)
        assert len(passes) < 3 or passes[0] != passes[1]

    if setting.seconds_a_sample:
        last_sizes = [sum(map(len, own[-1])) for own in steps]
        assert sum(last_sizes) == sum(setting.batch_sizes)
        assert last_sizes[0] == 3 < min(last_sizes[1:])
    if setting.norm:
        mean = torch.zeros(5, dtype=torch.float64)
        for step in zip(*steps, strict=True):
            means = [trainings.batch_of(labels)[0].mean(0) for (labels,) in step]
            mean.lerp_(sum(map(torch.mul, means, shares(setting.amounts))), 0.1)
        assert_close(final["layers.0.running_mean"], mean, 1e-9)
    elif setting.reduction == "mean":
        for rank in ranks:
            assert rank["scores"][-1] == pytest.approx(pooled_score(final, 3), rel=1e-5)


def test_a_summed_loss_is_weighted_by_data_where_batch_samplers_make_unequal_batches():
    unequal = {"batch_sizes": (5, 2, 1), "reduction": "sum", "has_batch_sampler": True, "epochs": 1}
    settings = {"found": Setting(**unequal), "stated": Setting("Auto", {"reduction": "sum"}, **unequal)}
    results = trained(3, {name: ("lightning", setting) for name, setting in settings.items()})
    for name, setting in settings.items():
        steps = [rank["steps"] for rank in results[name]]
        oracle = replayed(setting, steps, shares(setting.amounts))
        assert_close(results[name][0]["state"], oracle.state_dict(), 1e-9)


def with_a_tiny_node(context):
    """The boost's k at the end, where rank 1 holds 0.2% of the data."""
    os.environ["GROUP_RANK"] = str(context.worker.node)
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))
    optimizer = torch.optim.SGD(net.parameters(), 0.3)
    algorithm = PartialAveraging(every=2, bits=2, own_data=True)
    sync = synclab.attach(net, optimizer, algorithm)
    torch.manual_seed(context.worker.rank)
    for rows in sync.shard(DataLoader(torch.randn((1996, 4)[context.worker.rank], 64), 4)):
        (sync.model(rows) - rows).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    shortening = algorithm._running.schedule.observed.shortening
    sync.finish()
    return shortening


def test_a_node_with_little_data_does_not_inflate_the_boost():
    """The mean is nearly the large node's own move, so k is nearly 1."""
    assert on_ranks(2, with_a_tiny_node)[0] < 1.3


@pytest.mark.slow
def test_a_resumed_run_is_the_unbroken_one():
    settings = {
        "exact": Setting(),
        "own_batch_sizes": Setting(batch_sizes=(4, 2, 2)),
        "partial": Setting("PartialAveraging", {"every": 2}),
    }
    cases = {}
    for name, setting in settings.items():
        for door in DOORS.keys() - {"script"}:
            cases[name, door, "unbroken"] = door, replace(setting, save=f"{name}-{door}")
            cases[name, door, "resumed"] = door, replace(setting, resume=f"{name}-{door}")
    results = trained(3, cases)
    for name, door in {key[:2] for key in cases}:
        for unbroken, resumed in zip(
            results[name, door, "unbroken"], results[name, door, "resumed"], strict=True
        ):
            assert_close(resumed["steps"], unbroken["steps"][SAVED_STEP:], 0)
            assert_close(resumed["state"], unbroken["state"], 1e-6)


@pytest.mark.slow
def test_the_devices_of_a_node_share_its_data(emulator):
    setting = Setting(amounts=(18, 20), batch_sizes=(2, 2))
    results = trained(Cluster(nodes=2, devices_per_node=[2, 1]), {door: (door, setting) for door in DOORS})
    for door, ranks in results.items():
        steps = [rank["steps"] for rank in ranks]
        assert len(steps[0]) == 2 * math.ceil(38 / 6), door
        assert_close(ranks[0]["state"], replayed(setting, steps, shares([9, 9, 20])).state_dict(), 1e-9)
        first, second, _ = numbers_by_node(steps)
        assert sorted(first[0][:9] + second[0][:9]) == list(range(18)), door
        assert ranks[2]["scores"][-1] == pytest.approx(pooled_score(ranks[0]["state"], 2), rel=1e-5), door
