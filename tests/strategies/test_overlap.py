"""Rounds that overlap with training, and the warm-up before rounds."""

import threading
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.nn.functional import mse_loss
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import synclab
from synclab.codecs import Layout
from synclab.codecs.fragments import fragment, fragment_layout
from synclab.routes import Native
from tests import support
from tests.support import Hook, Toy, assert_close, assert_same_bits, fit, on_ranks, one_process, weights

# Four fragments of 3,687 values, each ending on a whole row.
EDGES = (0, 920, 1840, 2736, 3687)


@given(st.lists(st.lists(st.integers(0, 9), max_size=3).map(tuple), max_size=5), st.integers(1, 16))
def test_fragments_hold_every_value_once(shapes, count):
    layout = Layout(tuple(map(str, range(len(shapes)))), tuple(shapes))
    hits = {name: torch.zeros(shape) for name, shape in zip(layout.names, shapes, strict=True)}
    for index in range(count):
        views = [piece.of(hits[piece.name]).add_(1) for piece in fragment(layout, index, count)]
        assert fragment_layout(layout, index, count).shapes == tuple(view.shape for view in views)
    assert all((each == 1).all() for each in hits.values())


@torch.no_grad()
def streaming_reference(workers, steps, warmup, lr, beta):
    """Gradient sync, then rounds of 8 steps in which a quarter of the model leaves at every second step."""
    nets = [support.network() for _ in range(workers)]
    with torch.enable_grad():
        start = one_process(workers, warmup)
    for net in nets:
        net.load_state_dict(start)
    theta = parameters_to_vector(nets[0].parameters())
    momentum, travelling = torch.zeros_like(theta), None
    for step in range(warmup, steps):
        own = []
        for rank, net in enumerate(nets):
            inputs, targets = support.batch(rank, step)
            with torch.enable_grad():
                gradient = torch.autograd.grad(mse_loss(net(inputs), targets), list(net.parameters()))
            own.append(parameters_to_vector(net.parameters()) - 0.1 * parameters_to_vector(gradient))
        own = torch.stack(own)
        if (step - warmup) % 2:
            if travelling:
                part, sent = travelling
                delta = theta[part] - sent.mean(0)
                momentum[part] = beta * momentum[part] + delta
                theta[part] -= lr * (delta + beta * momentum[part])
                own[:, part] += theta[part] - sent
            index = (step - warmup) // 2 % 4
            part = slice(EDGES[index], EDGES[index + 1])
            travelling = part, own[:, part].clone()
        for net, values in zip(nets, own, strict=True):
            vector_to_parameters(values, net.parameters())
    vector_to_parameters(own.mean(0), nets[0].parameters())
    return weights(nets[0])


def trained(context, arguments, model=None, **flags):
    module = Toy(**model or {})
    fit(context, synclab.ModelAveragingStrategy(**arguments), module, **flags)
    assert "synclab" not in [thread.name for thread in threading.enumerate()]
    return weights(module.net)


def with_and_without_warm_up(context):
    rule = {"every": 8, "overlap": True, "outer_lr": 0.7, "outer_momentum": 0.5}
    streamed = [trained(context, {**rule, "warmup_steps": steps}, max_epochs=3) for steps in (0, 3, 99)]
    return *streamed, trained(
        context, {"every": 1, "warmup_steps": 4}, accumulate_grad_batches=2, max_epochs=2
    )


@pytest.mark.slow
def test_streaming_and_the_warm_up_follow_their_rules():
    results = on_ranks(3, with_and_without_warm_up)
    assert_same_bits(results)
    cold, warm, never_local, plain = results[0]
    assert_close(cold, streaming_reference(3, 24, 0, 0.7, 0.5))
    assert_close(warm, streaming_reference(3, 24, 3, 0.7, 0.5))
    assert_close(never_local, one_process(3, 24))
    assert_close(plain, one_process(3, 16, accumulate=2))


class Gated(Native):
    def sum(self, flat):
        support.eventually(Path("stepped on").exists, 30)
        super().sum(flat)


def stepping_while_sending(context):
    mark = Hook(
        on_train_batch_start=lambda trainer, _: trainer.global_step == 3 and Path("stepped on").touch()
    )
    return trained(context, {"every": 8, "overlap": True, "route": Gated()}, callbacks=[mark])


def test_training_goes_on_while_a_fragment_travels():
    assert_close(on_ranks(2, stepping_while_sending)[0], streaming_reference(2, 8, 0, 1.0, 0.0))


def broken_and_unbroken(context):
    rule = {"every": 7, "overlap": True, "outer_momentum": 0.5, "codec": "powersgd", "warmup_steps": 9}
    model = {"optimizer": "adam", "norm": True}
    saver = ModelCheckpoint("saved", "{epoch}", save_top_k=-1, save_on_train_epoch_end=True)
    watching = {"validate": True, "val_check_interval": 3, "callbacks": [saver], "enable_checkpointing": True}
    results = [
        trained(context, rule, model, max_epochs=4),
        trained(context, rule, model, max_epochs=4, **watching),
    ]
    for epoch in (0, 1, 2):
        results.append(trained(context, rule, model, max_epochs=4, ckpt_path=f"saved/epoch={epoch}.ckpt"))
    return results


def test_validating_saving_and_resuming_with_a_fragment_on_its_way_change_nothing():
    unbroken, *others = on_ranks(2, broken_and_unbroken)[0]
    for other in others:
        assert_close(other, unbroken)
    assert unbroken["1.num_batches_tracked"] == 32 and (unbroken["1.running_var"] > 0).all()


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ({"overlap": True, "every": "epoch"}, "number of steps"),
        ({"overlap": 2}, "True or False"),
        ({"warmup_steps": -1}, "0 or more"),
        ({"warmup_steps": 4, "balance": "steps"}, "balance='batch'"),
    ],
)
def test_what_cannot_work_is_refused_with_the_fix(arguments, fix):
    with pytest.raises(ValueError, match=fix):
        synclab.ModelAveragingStrategy(**arguments)
