"""Optimisers as black boxes under partial averaging and Auto, against one process on the whole batch."""

import os
import time
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import pytest
import schedulefree
import torch
from torch import nn
from torch.nn.functional import mse_loss
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import synclab
from synclab.algorithms import Auto, GradientSync, PartialAveraging
from synclab.core.migration import optimizer_that_saved
from synclab.core.partial.shadows import Shadows
from synclab.core.stored_optimizers import state_holder
from synclab.planner import probe
from tests.support import assert_same_bits, on_ranks

RANKS = 2
STEPS = 80


class Masters(torch.optim.Optimizer):
    """Steps its own copies of the weights, as mixed precision does, and overwrites the model's."""

    def __init__(self, parameters, is_flat):
        super().__init__(list(parameters), {})
        self.own = self.param_groups[0]["params"]
        copies = [parameters_to_vector(self.own)] if is_flat else self.own
        self.masters = [each.detach().clone() for each in copies]
        self.inner = torch.optim.Adam(self.masters, 0.01)

    @torch.no_grad()
    def step(self):
        gradient = parameters_to_vector([each.grad for each in self.own])
        sizes = [master.numel() for master in self.masters]
        for master, part in zip(self.masters, gradient.split(sizes), strict=True):
            master.grad = part.view_as(master)
        self.inner.step()
        vector_to_parameters(parameters_to_vector(self.masters), self.own)


class Coded(torch.optim.Optimizer):
    """Keeps its momentum as codes that mean nothing without their scale, as 8-bit optimisers do."""

    def __init__(self, parameters):
        super().__init__(parameters, {})

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            state = self.state[parameter]
            momentum = parameter.grad + (0.9 * state["codes"] * state["scale"] if state else 0)
            state["scale"] = momentum.abs().max() / 127
            state["codes"] = (momentum / state["scale"]).round().to(torch.int8)
            parameter.sub_(momentum, alpha=0.03)


class Lookahead(torch.optim.Optimizer):
    """In the usual form: a wrapper that keeps the inner optimiser in ``optimizer``, and is never set up."""

    def __init__(self, parameters):
        self.optimizer = torch.optim.Adam(parameters, 0.02)
        self.param_groups = self.optimizer.param_groups
        self.defaults = self.optimizer.defaults
        self.own = self.param_groups[0]["params"]
        self.state = {parameter: {"slow": parameter.detach().clone()} for parameter in self.own}
        self.steps = 0

    @torch.no_grad()
    def step(self):
        self.optimizer.step()
        self.steps += 1
        if self.steps % 5 == 0:
            for parameter in self.own:
                parameter.copy_(self.state[parameter]["slow"].lerp_(parameter, 0.5))

    def state_dict(self):
        return {"fast": self.optimizer.state_dict(), "slow": [self.state[each]["slow"] for each in self.own]}

    def load_state_dict(self, state):
        self.optimizer.load_state_dict(state["fast"])
        for parameter, slow in zip(self.own, state["slow"], strict=True):
            self.state[parameter]["slow"].copy_(slow)


OPTIMIZERS = {
    "lookahead": Lookahead,
    "nadam": partial(torch.optim.NAdam, lr=0.01),
    "schedule-free": partial(schedulefree.AdamWScheduleFree, lr=0.03),
    "masters": partial(Masters, is_flat=False),
    "flat masters": partial(Masters, is_flat=True),
    "coded": Coded,
}


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(20, 32), nn.Tanh(), nn.Linear(32, 8))


def loss_of(model, step, rank, rows=8):
    """Each rank has inputs of another kind, so a replica alone is a poor model."""
    teacher = torch.randn(20, 8, generator=torch.Generator().manual_seed(0)) / 3
    inputs = torch.randn(rows, 20, generator=torch.Generator().manual_seed(3 + RANKS * step + rank))
    inputs[:, 10 * rank : 10 * rank + 10] = 0
    return mse_loss(model(inputs), inputs @ teacher)


def held_out_loss(net):
    return sum(loss_of(net, -1, rank, rows=256).item() for rank in range(RANKS)) / RANKS


def set_mode(optimizer, mode):
    getattr(optimizer, mode, lambda: None)()


def in_one_process(name, steps=STEPS):
    net = network()
    optimizer = OPTIMIZERS[name](net.parameters())
    set_mode(optimizer, "train")
    for step in range(steps):
        net.zero_grad()
        (sum(loss_of(net, step, rank) for rank in range(RANKS)) / RANKS).backward()
        optimizer.step()
    set_mode(optimizer, "eval")
    return held_out_loss(net)


def trained(rank, name, algorithm, after_step=None, first_pause=0.0):
    """With a ``first_pause`` in the first steps, the first report arrives within a few, on any machine."""
    net = network()
    optimizer = OPTIMIZERS[name](net.parameters())
    set_mode(optimizer, "train")
    sync = synclab.attach(net, optimizer, algorithm)
    run = {}
    try:
        for step in sync.shard(range(STEPS), split=False):
            net.zero_grad()
            time.sleep(first_pause if step < 12 else 0)
            loss_of(sync.model, step, rank).backward()
            optimizer.step()
            if after_step is not None:
                after_step(sync.step)
            if sync.step == STEPS // 2:
                sync.save("saved")
                with sync.consensus():
                    run["mean loss"] = held_out_loss(net)
                    set_mode(optimizer, "eval")
                    run["validated"] = parameters_to_vector(net.parameters()).detach()
                    set_mode(optimizer, "train")
    except ValueError as error:
        sync.finish()
        return {"error": str(error)}
    run["before the end"] = parameters_to_vector(net.parameters()).detach()
    run["said"] = algorithm.stats().explanation
    sync.finish()
    set_mode(optimizer, "eval")
    run["kept"] = parameters_to_vector(net.parameters()).detach()
    run["loss"] = held_out_loss(net)
    run["state"] = [dict(state) for state in optimizer.state.values()]
    net.load_state_dict(torch.load("saved/checkpoint.pt")["model"])
    return run | {"saved loss": held_out_loss(net)}


def masked(algorithm):
    net = nn.Linear(2, 1, bias=False)
    nn.init.zeros_(net.weight)
    optimizer = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9)
    sync = synclab.attach(net, optimizer, algorithm)
    for _ in sync.shard(range(100), split=False):
        optimizer.zero_grad()
        (sync.model(torch.ones(2)) - 1).square().sum().backward()
        optimizer.step()
        net.weight.data[0, 1] = 0
    sync.finish()
    return net.weight.detach()[0].tolist()


def with_a_failing_step(fails):
    """The final loss, where one ``step()`` runs out of memory and the loop goes on."""

    class Failing(torch.optim.SGD):
        must_fail = False

        def step(self):
            if self.must_fail:
                self.must_fail = False
                raise torch.OutOfMemoryError
            super().step()

    net = network()
    optimizer = Failing(net.parameters(), 0.03, momentum=0.9)
    sync = synclab.attach(net, optimizer, PartialAveraging(every=3, bits=8))
    for step in sync.shard(range(20), split=False):
        net.zero_grad()
        loss_of(sync.model, step, 0).backward()
        optimizer.must_fail = fails and step == 10
        with suppress(torch.OutOfMemoryError):
            optimizer.step()
    sync.finish()
    return held_out_loss(net)


def lookahead_resumed():
    """The slow weights when a checkpoint is saved, and after a new optimiser has loaded it."""
    slow_weights = []
    for resumes in (False, True):
        net = network()
        optimizer = Lookahead(net.parameters())
        sync = synclab.attach(net, optimizer, GradientSync())
        if resumes:
            sync.load("lookahead")
        else:
            for step in sync.shard(range(7), split=False):
                loss_of(sync.model, step, 0).backward()
                optimizer.step()
            sync.save("lookahead")
        slow_weights.append(optimizer.state_dict()["slow"])
        sync.finish()
    return slow_weights


def slow_link(*_):
    return 1e4, 1e-4


def all_trainings(context):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    rank = context.worker.rank
    runs = {name: trained(rank, name, PartialAveraging(every=3)) for name in OPTIMIZERS}
    runs["masked"] = masked(PartialAveraging(every=2))
    runs["lookahead resumed"] = lookahead_resumed()
    runs["failing"] = [with_a_failing_step(fails) for fails in (False, True)]
    with patch.multiple(probe, measure_link=slow_link, connect_and_measure=slow_link):
        runs["auto", "flat masters"] = trained(rank, "flat masters", Auto(lossy=True), first_pause=0.03)
        auto = Auto(lossy=True)

        def declare_unsafe(step):
            if step == 20:
                auto._note_unsafe("The test says so.")

        runs["auto", "coded"] = trained(rank, "coded", auto, declare_unsafe)
    return runs


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patches:
        patches.chdir(tmp_path_factory.mktemp("optimizers"))
        return on_ranks(RANKS, all_trainings)


@pytest.mark.parametrize(
    "key",
    ["nadam", "lookahead", "schedule-free", "masters", "coded", ("auto", "flat masters"), ("auto", "coded")],
    ids=str,
)
def test_all_ranks_hold_one_model_that_has_learnt_as_much_as_one_process(ranks, key):
    name = key if isinstance(key, str) else key[1]
    assert_same_bits([[runs[key]["validated"], runs[key]["kept"]] for runs in ranks])
    assert ranks[0][key]["loss"] < in_one_process(name, STEPS * 3 // 4)


def test_a_checkpoint_holds_the_mean_and_not_one_ranks_replica(ranks):
    for name in ("nadam", "coded"):
        assert ranks[0][name]["saved loss"] == ranks[0][name]["mean loss"]


def test_an_optimiser_that_would_undo_every_average_is_refused_on_all_ranks(ranks):
    assert all("would undo every average" in runs["flat masters"]["error"] for runs in ranks)


@pytest.mark.parametrize(("name", "reason"), [("flat masters", "undo every average"), ("coded", "says so")])
def test_where_replicas_cannot_train_alone_auto_compresses_gradients_and_says_why(ranks, name, reason):
    said = ranks[0]["auto", name]["said"]
    assert "codec='int4'" in said
    assert reason in said
    assert_same_bits([runs["auto", name]["before the end"] for runs in ranks])


def test_an_optimisers_codes_stay_codes_when_the_replicas_return_to_lockstep(ranks):
    assert_same_bits([runs["auto", "coded"]["state"] for runs in ranks])
    for state in ranks[0]["auto", "coded"]["state"]:
        assert state["codes"].dtype == torch.int8


def test_a_mask_holds_and_the_other_weight_learns(ranks):
    free, held = ranks[0]["masked"]
    assert free == pytest.approx(0.996, abs=0.01)
    assert held == 0


def test_lookaheads_slow_weights_are_averaged_too(ranks):
    assert_same_bits([runs["lookahead"]["state"] for runs in ranks])


def test_a_checkpoint_holds_lookaheads_slow_weights(ranks):
    assert_same_bits(ranks[0]["lookahead resumed"])


def test_a_step_that_raises_costs_that_step_alone(ranks):
    unbroken, broken = ranks[0]["failing"]
    assert broken == pytest.approx(unbroken, rel=0.05)


def test_a_state_that_was_saved_from_inside_a_wrapper_goes_back_there():
    wrapper = Lookahead(network().parameters())
    assert optimizer_that_saved(wrapper.optimizer.state_dict(), wrapper) is wrapper.optimizer
    assert optimizer_that_saved(wrapper.state_dict(), wrapper) is wrapper


def test_a_wrapper_without_a_state_of_its_own_is_saved_from_inside():
    class Stateless(Lookahead):
        state_dict = torch.optim.Optimizer.state_dict

    stateless = Stateless(network().parameters())
    assert state_holder(stateless) is stateless.optimizer
    wrapper = Lookahead(network().parameters())
    assert state_holder(wrapper) is wrapper


def searched(net, optimizer, inputs, *, restarts=False):
    """The shadows that five updates show. With ``restarts``, a checkpoint is loaded twice among them."""
    parameters = list(net.parameters())
    indices = range(len(parameters))
    shadows = Shadows(parameters)
    for step in range(5):
        net.zero_grad()
        net(inputs).square().mean().backward()
        with torch.no_grad():
            shadows.before_update(optimizer, indices)
            optimizer.step()
            shadows.after_update(optimizer, indices)
        if restarts and step in (0, 4):
            state = shadows.state_dict()
            shadows = Shadows(parameters)
            shadows.load_state_dict(state)
    return shadows


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("overwrites", [False, True])
def test_flat_masters_are_found_out_although_an_embedding_begins_with_padding(overwrites, restarts):
    net = nn.Embedding(4, 16, padding_idx=0)
    make = OPTIMIZERS["flat masters"] if overwrites else partial(torch.optim.Adam, lr=3e-4, weight_decay=1e-4)
    optimizer = make(net.parameters())
    assert searched(net, optimizer, torch.arange(4), restarts=restarts).are_overwritten == overwrites


def test_the_master_of_a_wide_embedding_is_found_behind_its_padding_row():
    net = nn.Embedding(4, 2048, padding_idx=0)
    optimizer = OPTIMIZERS["masters"](net.parameters())
    (shadow,) = searched(net, optimizer, torch.arange(4)).of(0, [optimizer])
    assert shadow.data_ptr() == optimizer.masters[0].data_ptr()
