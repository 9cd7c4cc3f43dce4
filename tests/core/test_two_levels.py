"""Nodes of several devices: they train as one, and send what one device would."""

import copy
import os
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss

import synclab
from synclab.algorithms import Auto, GradientSync, ModelAveraging, PartialAveraging
from synclab.lab.cluster.description import Cluster
from tests.support import assert_close, assert_same_bits, batch, network, on_ranks, one_process, weights
from tests.traffic import Traffic

STEPS = 8


class OwnRing(synclab.routes.Ring):
    pass


ALGORITHMS = {
    "exact": GradientSync,
    "own route": lambda: GradientSync(route=OwnRing(), codec="int8"),
    "ring, top-k": partial(GradientSync, route="ring", codec=synclab.codecs.TopK(fraction=0.1)),
    "int8": partial(GradientSync, codec="int8"),
    "powersgd": partial(GradientSync, codec=synclab.codecs.PowerSGD(rank=32)),
    "rounds": partial(ModelAveraging, every=3, outer_lr=0.7, outer_momentum=0.5),
    "streamed int4": partial(ModelAveraging, every=4, overlap=True, codec="int4"),
    "partial": partial(PartialAveraging, every=2),
}


def trained(context, algorithm, net, batches, loss_of=lambda net, data: mse_loss(net(data[0]), data[1])):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    sync = synclab.attach(net, optimizer, algorithm)
    for data in sync.shard(batches, split=False):
        loss_of(sync.model, data).backward()
        optimizer.step()
        optimizer.zero_grad()
    sync.finish()
    return weights(net)


def trained_and_sent(context, algorithm, net, batches):
    def loss_of(model, data):
        # The end of training closes the algorithm's connections.
        traffic.watch()
        return mse_loss(model(data[0]), data[1])

    with Traffic() as traffic:
        final = trained(context, algorithm, net, batches, loss_of)
        return final, traffic.sent()["eth0"]


def on_a_wide_model(context):
    """A node has the same samples, however many devices share them."""
    outcomes = {}
    node = context.worker.node
    devices = context.cluster.devices[0]
    data = [[part.chunk(devices)[context.worker.local_rank] for part in batch(node, n)] for n in range(STEPS)]
    for name, make in ALGORITHMS.items():
        torch.manual_seed(0)
        net = nn.Sequential(nn.Linear(40, 600), nn.Tanh(), nn.Linear(600, 600), nn.Tanh(), nn.Linear(600, 3))
        outcomes[name] = trained_and_sent(context, copy.deepcopy(make)(), net, data)
    return outcomes


@pytest.fixture(scope="module")
def of_one_and_two(emulator, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("levels"))
        clusters = (Cluster(nodes=2, devices_per_node=n, network={"bandwidth": "1 Gbit/s"}) for n in (1, 2))
        return [on_ranks(cluster, on_a_wide_model) for cluster in clusters]


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_second_device_adds_no_bytes_and_ends_on_the_same_model(of_one_and_two, name):
    one, two = ([rank[name] for rank in ranks] for ranks in of_one_and_two)
    assert_same_bits([final for final, _ in two])
    by_device = [sent for _, sent in two]
    by_node = [sum(by_device[:2]), sum(by_device[2:])]
    assert max(by_node) == pytest.approx(max(sent for _, sent in one), rel=0.1)
    # Slices have other blocks and other largest values than the whole.
    assert_close(two[0][0], one[0][0], 1e-5 if name in ("exact", "rounds", "powersgd") else 0.03)


def rounds_of_nodes(nodes, every, steps):
    """The oracle: one process for each node, on all of its devices' samples, and their mean by devices."""
    nets = [network() for _ in nodes]
    workers = sum(map(len, nodes))
    for step in range(steps):
        for net, ranks in zip(nets, nodes, strict=True):
            inputs, targets = map(torch.cat, zip(*(batch(rank, step) for rank in ranks), strict=True))
            net.zero_grad()
            mse_loss(net(inputs), targets).backward()
            torch.optim.SGD(net.parameters(), lr=0.1).step()
        if (step + 1) % every == 0:
            shares = [(weights(net), len(ranks) / workers) for net, ranks in zip(nets, nodes, strict=True)]
            for net in nets:
                net.load_state_dict({key: sum(own[key] * w for own, w in shares) for key in shares[0][0]})
    return weights(nets[0])


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(4, 2, sparse=True)
        self.rare = nn.Linear(2, 1)
        self.unused = nn.Linear(1, 1)

    def forward(self, rank):
        rows = self.table(torch.tensor([rank]))
        return (self.rare(rows) if rank == 0 else rows).square().sum()


def on_unequal_nodes(context):
    rank = context.worker.rank
    seen = []
    data = [batch(rank, step) for step in range(STEPS)]
    algorithms = GradientSync(route="ring"), Auto(), ModelAveraging(every=4), GradientSync(codec="int8")
    finals = [trained(context, algorithm, network(), data) for algorithm in algorithms]

    def loss_of(model, _):
        seen.append(weights(model.module))
        return model(rank)

    odd = Branching()
    trained(context, ModelAveraging(every=4), odd, range(3), loss_of)
    return finals, seen


def test_unequal_nodes_train_as_one_process_each(emulator):
    finals, seen = zip(*on_ranks(Cluster(nodes=2, devices_per_node=[2, 1]), on_unequal_nodes), strict=True)
    assert_same_bits(finals)
    exact, auto, rounds, coded = finals[0]
    assert_close([exact, auto], [one_process(3, STEPS)] * 2)
    assert_close(coded, exact, 2e-3)
    assert_close(rounds, rounds_of_nodes([[0, 1], [2]], 4, STEPS))
    # Sparse gradients, and a branch that one device takes, keep a node's devices together.
    assert_same_bits(seen[:2])
    assert not torch.equal(seen[1][-1]["rare.weight"], seen[1][0]["rare.weight"])
    assert torch.equal(seen[2][-1]["rare.weight"], seen[2][0]["rare.weight"])
