"""Balance, Auto and Hugging Face's Trainer, on two nodes whose two devices each hold shards."""

import os
from unittest.mock import patch

import pytest
import torch
import transformers
from pytorch_lightning import LightningModule, Trainer
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler

import synclab.hf
from synclab.algorithms import Auto, BatchOrchestration, GradientSync, PartialAveraging
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.runs.fitting import QUIET
from synclab.planner import probe
from tests.clock import compute_for, simulated_devices
from tests.core.test_sharded import distance, whole
from tests.integrations.test_hf import PLAIN_SGD, language_model, trainer_for
from tests.strategies.rows import INPUTS, TARGETS, Rows
from tests.support import assert_close, assert_same_bits, on_ranks, weights

pytestmark = pytest.mark.slow
# The last global batch is short, and four ranks can share it without a repeat.
ROWS = 32 * 18 + 12
SECONDS_A_ROW = (0.002, 0.006)
# Simulated devices would find a free link.
MEASURE = Auto.measure


def network():
    """Its last layer has one row, of which the second device gets nothing."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 33), nn.Tanh(), nn.Linear(33, 1))


def loss_of(net, rows):
    return (net(INPUTS[rows]) - TARGETS[rows, :1]).square().mean()


def loss_with(state):
    net = network()
    net.load_state_dict(state)
    return loss_of(net, slice(None)).item()


def optimizer_for(net):
    return torch.optim.SGD(net.parameters(), 0.02, momentum=0.5)


def one_process():
    net = network()
    optimizer = optimizer_for(net)
    for rows in torch.arange(ROWS).split(32):
        loss_of(net, rows).backward()
        optimizer.step()
        optimizer.zero_grad()
    return weights(net)


def in_a_loop(context, mesh, algorithm, after_step=lambda step: None):
    """The final weights, and the sizes of each step's micro-batches."""
    net = fully_shard(network(), mesh=mesh)
    optimizer = optimizer_for(net)
    sync = synclab.attach(net, optimizer, algorithm)
    sizes = []
    for parts in sync.shard(DataLoader(range(ROWS), 8), micro_batches=True):
        sizes.append([])
        for rows in parts:
            sizes[-1].append(len(rows))
            compute_for(SECONDS_A_ROW[context.worker.node] * len(rows))
            loss_of(sync.model, rows).backward()
        optimizer.step()
        optimizer.zero_grad()
        after_step(sync.step)
    said = algorithm.stats().explanation
    sync.finish()
    return whole(net), sizes, said


class Module(LightningModule):
    def __init__(self, mesh, node):
        super().__init__()
        self.net = network()
        self.mesh = mesh
        self.node = node
        self.sizes = []

    def configure_model(self):
        fully_shard(self.net, mesh=self.mesh)

    def training_step(self, batch):
        self.sizes.append([len(batch["row"])])
        compute_for(SECONDS_A_ROW[self.node] * len(batch["row"]))
        return loss_of(self.net, batch["row"])

    def configure_optimizers(self):
        return optimizer_for(self)

    def print(self, _text):
        pass


def in_lightning(context, mesh, algorithm):
    module = Module(mesh, context.worker.node)
    where = {"num_nodes": 2, "devices": 2, "plugins": [RankEnvironment(context)]}
    trainer = Trainer(
        strategy=synclab.SyncStrategy(algorithm), accelerator="cpu", **where, **QUIET | {"max_epochs": 1}
    )
    trainer.fit(
        module,
        DataLoader(Rows(ROWS), 8, sampler=DistributedSampler(Rows(ROWS), 4, context.worker.rank, False)),
    )
    return whole(module.net), module.sizes, algorithm.stats().explanation


def under_the_trainer(context, mesh, make, folder, resume=None):
    model = language_model()
    if mesh is not None:
        for part in (*model.model.layers, model):
            fully_shard(part, mesh=mesh)
    saves = {"save_strategy": "steps", "save_steps": 4, "eval_strategy": "steps", "eval_steps": 4}
    settings = PLAIN_SGD | {"optim": "adamw_torch", "learning_rate": 0.01, "max_grad_norm": 1.0}
    trainer = trainer_for(context, make(), model, folder=folder, **saves, **settings)
    trainer.train(resume)
    trainer.save_model()
    return weights(model) if mesh is None else whole(model)


def slow_link(*_):
    return 1e4, 1e-4


@simulated_devices()
def all_trainings(context):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("node", "device"))["device"]
    runs = {
        "balanced": in_a_loop(context, mesh, BatchOrchestration(reduction="mean")),
        "capped": in_a_loop(context, mesh, BatchOrchestration(reduction="mean", max_batch_size=[9, 5, 6, 7])),
        "exact auto": in_lightning(context, mesh, Auto(reduction="mean")),
    }
    with (
        patch.multiple(probe, measure_link=slow_link, connect_and_measure=slow_link),
        patch.object(Auto, "measure", MEASURE),
    ):
        runs["lossy auto"] = in_lightning(context, mesh, Auto(lossy=True))
        auto = Auto(lossy=True)
        runs["switching"] = in_a_loop(
            context, mesh, auto, lambda step: step == 14 and auto._note_unsafe("Told.")
        )

    def partial_averaging():
        return PartialAveraging(every=2, bits=8)

    hf = {
        "whole": under_the_trainer(context, None, GradientSync, "whole"),
        "exact": under_the_trainer(context, mesh, GradientSync, "exact"),
        "partial": under_the_trainer(context, mesh, partial_averaging, "partial"),
        "resumed": under_the_trainer(context, mesh, partial_averaging, "resumed", "partial/checkpoint-4"),
    }
    return runs, hf


@pytest.fixture(scope="module")
def outcomes(emulator, tmp_path_factory):
    with pytest.MonkeyPatch.context() as environment:
        environment.chdir(folder := tmp_path_factory.mktemp("sharded"))
        runs, hf = zip(*on_ranks(Cluster(nodes=2, devices_per_node=2), all_trainings), strict=True)
    assert_same_bits(hf)
    return runs, hf[0], folder


@pytest.mark.parametrize("name", ["balanced", "capped", "exact auto", "lossy auto", "switching"])
def test_the_faster_node_gets_more_and_the_devices_of_a_node_get_alike(outcomes, name):
    finals, sizes, _ = zip(*(runs[name] for runs in outcomes[0]), strict=True)
    assert_same_bits(finals)
    assert sizes[0] == sizes[1]
    assert sizes[2] == sizes[3]
    assert sum(sizes[0][-2]) > 8 > sum(sizes[2][-2])


@pytest.mark.parametrize("name", ["balanced", "capped", "exact auto"])
def test_unequal_batches_make_the_updates_of_one_process(outcomes, name):
    assert_close(outcomes[0][0][name][0], one_process())


@pytest.mark.parametrize(("name", "choice"), [("lossy auto", "at step"), ("switching", "codec='int4'")])
def test_auto_sends_less_on_a_slow_link_and_learns_as_much(outcomes, name, choice):
    final, _, said = outcomes[0][0][name]
    assert choice in said
    # Timing decides what is averaged when, and so the weights.
    before = loss_with(weights(network()))
    assert before - loss_with(final) > 0.75 * (before - loss_with(one_process()))


def test_the_trainer_trains_saves_and_resumes_as_it_does_without_shards(outcomes):
    _, hf, folder = outcomes
    assert_close(hf["exact"], hf["whole"])
    assert_close(hf["resumed"], hf["partial"])
    assert distance(hf["partial"], hf["whole"]) < distance(weights(language_model()), hf["whole"])
    assert_close(weights(transformers.LlamaForCausalLM.from_pretrained(folder / "partial")), hf["partial"], 0)
