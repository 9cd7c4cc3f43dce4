"""FSDP2 inside each of two nodes, against one process."""

import os
from functools import partial

import pytest
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader

import synclab
from synclab.algorithms import GradientSync, MeanFusion, ModelAveraging, PartialAveraging
from synclab.lab.cluster.description import Cluster
from tests.core.test_two_levels import rounds_of_nodes
from tests.support import (
    Toy,
    assert_close,
    assert_same_bits,
    batch,
    fit,
    network,
    on_ranks,
    one_process,
    weights,
)

STEPS = 8
SAVED = 5
ALGORITHMS = {
    "exact": (GradientSync, "adam"),
    "int8": (partial(GradientSync, codec="int8", route="ring"), "sgd"),
    "rounds": (partial(ModelAveraging, every=4), "sgd"),
    "streamed": (partial(ModelAveraging, every=4, overlap=True, codec="int8", outer_momentum=0.3), "adam"),
    "partial": (partial(PartialAveraging, every=2, bits=8), "adam"),
    "plain partial": (partial(PartialAveraging, every=1, bits=8, accelerate=False), "sgd"),
}


def shard(net, mesh):
    # Its 33 rows do not divide evenly.
    fully_shard(net[2], mesh=mesh)
    return fully_shard(net, mesh=mesh)


def distance(first, second):
    return sum((first[name] - second[name]).square().sum() for name in first).sqrt()


def whole(net):
    return {name: value.full_tensor() for name, value in net.state_dict().items()}


def in_a_loop(context, mesh, name, resume):
    net = shard(network(), mesh)
    (make, kind) = ALGORITHMS[name]
    optimizer = (
        torch.optim.Adam(net.parameters(), 0.01) if kind == "adam" else torch.optim.SGD(net.parameters(), 0.1)
    )
    sync = synclab.attach(net, optimizer, make())
    if resume:
        sync.load(name)
    for inputs, targets in sync.shard([batch(context.worker.rank, n) for n in range(STEPS)], split=False):
        mse_loss(sync.model(inputs), targets).backward()
        optimizer.step()
        optimizer.zero_grad()
        if sync.step == SAVED:
            sync.save(name)
        if sync.step == SAVED + 1:
            with sync.consensus(), torch.no_grad():
                net(inputs)
    sync.finish()
    return whole(net)


class Sharded(Toy):
    def configure_model(self):
        if not hasattr(self.net, "reshard"):
            shard(self.net, self.mesh)

    def validation_step(self, _batch):
        self.net(batch(0, 0)[0])


def in_lightning(context, mesh, name, resume):
    make, kind = ALGORITHMS[name]
    module = Sharded(kind)
    saver = ModelCheckpoint(name, "{step}", every_n_train_steps=SAVED, save_top_k=-1)
    module.mesh = mesh
    flags = {} if resume else {"callbacks": [saver], "enable_checkpointing": True}
    path = resume and f"{name}/step={SAVED}.ckpt"
    trainer = fit(
        context, synclab.SyncStrategy(make()), module, STEPS, path, True, val_check_interval=3, **flags
    )
    trainer.validate(module, DataLoader(range(1)), verbose=False)
    return whole(module.net)


def refusal(mesh, algorithm, *more):
    net = torch.nn.Sequential(shard(network(), mesh), *more)
    with pytest.raises(ValueError) as caught:
        synclab.attach(net, torch.optim.SGD(net.parameters()), algorithm)
    return str(caught.value)


def trained_and_resumed(context):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("node", "device"))
    finals = {
        (integration.__name__, name): [
            integration(context, mesh["device"], name, resume) for resume in (None, True)
        ]
        for integration in (in_a_loop, in_lightning)
        for name in ALGORITHMS
    }
    return finals, [
        refusal(mesh["device"], MeanFusion()),
        refusal(mesh["node"], GradientSync()),
        refusal(mesh["device"], GradientSync(), torch.nn.Linear(3, 1)),
    ]


@pytest.fixture(scope="module")
def outcomes(emulator, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("sharded"))
        finals, refusals = zip(
            *on_ranks(Cluster(nodes=2, devices_per_node=2), trained_and_resumed), strict=True
        )
    assert_same_bits(finals)
    return finals[0], refusals[0], folder


@pytest.mark.parametrize("integration", ["in_a_loop", "in_lightning"])
def test_it_trains_as_one_process_would_and_resumes(outcomes, integration):
    finals = {name: outcomes[0][integration, name] for name in ALGORITHMS}
    assert_close(finals["exact"][0], one_process(4, STEPS, "adam"))
    assert_close(finals["int8"][0], one_process(4, STEPS), 2e-3)
    assert_close(finals["rounds"][0], rounds_of_nodes([[0, 1], [2, 3]], 4, STEPS))
    start = weights(network())
    assert distance(finals["plain partial"][0], one_process(4, STEPS)) < 0.15 * distance(
        start, one_process(4, STEPS)
    )
    for unbroken, resumed in finals.values():
        assert_close(resumed, unbroken, 1e-6)


def test_its_checkpoints_hold_whole_ordinary_tensors(outcomes):
    loop, lightning = (torch.load(outcomes[2] / "exact" / name) for name in ("checkpoint.pt", "step=5.ckpt"))
    expected = one_process(4, SAVED, "adam")
    assert_close(dict(loop["model"]), expected)
    assert_close(
        {key.removeprefix("net."): value for key, value in lightning["state_dict"].items()}, expected
    )
    assert lightning["optimizer_states"][0]["state"][2]["exp_avg"].shape == (33, 48)


def test_what_shards_cannot_do_is_refused_with_the_fix(outcomes):
    assert "Use Auto" in outcomes[1][0] and "Shard over each node's own devices" in outcomes[1][1]
    assert "1.weight is trained but not sharded" in outcomes[1][2]
