"""SparseLoCo and its codec, against a naive statement of the rule."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import mse_loss
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import synclab
from synclab.codecs import QuantisedTopK
from tests import support
from tests.support import Toy, assert_close, assert_same_bits, fit, on_ranks

WORKERS = 3
RULE = {"every": 2, "density": 0.1, "outer_lr": 1.3}


def naive_message(values, density):
    message = torch.zeros_like(values)
    for chunk, sent in zip(values.split(4096), message.split(4096), strict=True):
        magnitudes, indices = chunk.abs().topk(math.ceil(density * len(chunk)))
        is_large = magnitudes > magnitudes.mean()
        for group in (is_large, ~is_large):
            sent[indices[group]] = chunk[indices[group]].sign() * magnitudes[group].mean().bfloat16()
    return message


def naive_training(steps, every, density, outer_lr):
    """The agreed weights of the last whole round, and each worker's own at the end."""
    nets = [support.network().double() for _ in range(WORKERS)]
    optimizers = [support.optimizer_for(net, "sgd") for net in nets]
    theta = parameters_to_vector(nets[0].parameters()).detach()
    errors = [torch.zeros_like(theta) for _ in nets]
    for step in range(steps):
        for rank, (net, optimizer) in enumerate(zip(nets, optimizers, strict=True)):
            inputs, targets = support.batch(rank, step)
            optimizer.zero_grad()
            mse_loss(net(inputs.double()), targets.double()).backward()
            optimizer.step()
        if (step + 1) % every == 0:
            messages = []
            for net, error in zip(nets, errors, strict=True):
                error.mul_(0.95).add_(theta - parameters_to_vector(net.parameters()).detach())
                messages.append(naive_message(error, density))
                error.sub_(messages[-1])
            theta = theta - outer_lr * sum(messages) / WORKERS
            for net in nets:
                vector_to_parameters(theta.clone(), net.parameters())
    return theta, [parameters_to_vector(net.parameters()).detach() for net in nets]


@given(
    st.integers(1, 9000) | st.sampled_from([4096, 140_001]),
    st.sampled_from([1e-4, 1 / 64, 0.1, 0.6, 1]),
    st.integers(0, 99),
)
def test_the_payload_holds_the_naive_message_and_the_rest_stays(count, density, seed):
    # In fp64, where no order of summation tips a rounding to bf16.
    values = torch.randn(count, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    codec = QuantisedTopK(density=density)
    payload = torch.empty(codec.encoded_bytes(count), dtype=torch.uint8)
    left = values.clone()
    codec.encode(left, payload)
    decoded = torch.zeros_like(values)
    codec.add_decoded(payload, decoded, 1.0)
    assert torch.equal(decoded, naive_message(values, density))
    assert torch.equal(left, values - decoded)


@pytest.mark.parametrize(("kept", "index_bits"), [(32, 9), (64, 8), (128, 7)])
def test_a_chunk_takes_two_levels_and_for_each_value_two_bits_and_a_short_index(kept, index_bits):
    assert 8 * QuantisedTopK(density=kept / 4096).encoded_bytes(4096) == 32 + kept * (2 + index_bits)


def trained(context):
    results = []
    for steps, dense_means in ((8, True), (7, True), (7, False)):
        module = Toy().double()
        strategy = synclab.SparseLoCoStrategy(**RULE, dense_means=dense_means)
        fit(context, strategy, module, batches=steps)
        results.append(parameters_to_vector(module.parameters()).detach())
    return results


def test_ranks_follow_the_naive_rule_to_the_end_of_a_whole_round_or_a_short_one():
    results = on_ranks(WORKERS, trained)
    assert_same_bits(results)
    whole, dense, sparse = results[0]
    assert_close(whole, naive_training(8, **RULE)[0], 1e-9)

    theta, replicas = naive_training(7, **RULE)
    mean = sum(replicas) / WORKERS
    assert (dense - mean).norm() < 0.02 * (theta - mean).norm()
    messages = [naive_message(theta - replica, RULE["density"]) for replica in replicas]
    assert_close(sparse, theta - sum(messages) / WORKERS, 1e-9)


def averaged_once(context):
    strategies = [
        synclab.SparseLoCoStrategy(every="end"),
        synclab.ModelAveragingStrategy(every="end", codec="topk"),
        synclab.ModelAveragingStrategy(every="end", codec="powersgd"),
    ]
    results = []
    for strategy in strategies:
        module = Toy().double()
        fit(context, strategy, module, batches=7)
        results.append(parameters_to_vector(module.parameters()).detach())
    return results


def test_a_single_average_keeps_all_progress_although_the_codec_is_sparse():
    results = on_ranks(WORKERS, averaged_once)
    assert_same_bits(results)
    start, replicas = naive_training(7, **RULE | {"every": math.inf})
    mean = sum(replicas) / WORKERS
    for final in results[0]:
        assert (final - mean).norm() < 0.02 * (start - mean).norm()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"density": 128}, "above 0 and at most 1"),
        ({"error_decay": 1.5}, "from 0 to 1"),
        ({"codec": "int8"}, "Set density, or use ModelAveraging"),
    ],
)
def test_a_wrong_argument_is_refused_with_its_fix(arguments, message):
    with pytest.raises(ValueError, match=message):
        synclab.SparseLoCoStrategy(**arguments)
