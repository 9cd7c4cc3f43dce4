"""Partial averaging with its lead and its boost, against the naive form on a CPU, and its memory."""

from contextlib import closing

import pytest
import torch
from torch.nn.functional import mse_loss

from synclab.core.partial import naive
from tests.gpu.accelerated import EVERY, STEPS, batch, large_training, student, trained
from tests.gpu.ranks import Ranks, gpus
from tests.gpu.training import vector


@pytest.mark.slow(keep="nccl")
def test_it_trains_as_its_naive_form_does_and_no_step_waits_for_the_gpu(ranks):
    results = ranks.run(trained)
    nets = [student() for _ in results]

    def backward(step, number):
        inputs, targets = batch(step, number)
        nets[number].zero_grad()
        mse_loss(nets[number](inputs), targets).backward()

    replicas = [(net, torch.optim.Adam(net.parameters(), 0.002)) for net in nets]
    expected = naive.train(replicas, torch.full((len(nets),), 1 / len(nets)), backward, STEPS, EVERY)
    for weights, waits in results:
        assert torch.equal(weights, results[0][0])
        assert (weights - expected).norm() < 0.03 * (expected - vector(student())).norm()
        assert not waits


@pytest.fixture(scope="module")
def pair(device):
    ranks = Ranks("nccl", gpus(2)) if device.type == "cuda" else Ranks("strict", [device] * 2)
    with closing(ranks):
        yield ranks


@pytest.mark.slow
def test_offloaded_it_holds_about_ddps_memory_on_the_device(pair):
    assert max(peak for _, peak in pair.run(large_training, True)) < 1.05


@pytest.mark.slow
def test_without_offloading_it_holds_more_and_ends_with_the_same_bits(pair):
    offloaded, on_device = (pair.run(large_training, offload) for offload in (True, False))
    assert len({weights for weights, _ in offloaded + on_device}) == 1
    assert min(peak for _, peak in on_device) > 1.3
