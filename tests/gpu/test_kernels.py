"""The kernels as a user reaches them, and the graphed step."""

from contextlib import nullcontext
from functools import partial
from itertools import cycle
from unittest.mock import patch

import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss

from synclab.kernels import Conv2d, GraphedStep
from synclab.kernels.availability import triton_unavailable_reason
from synclab.kernels.conv import input_gradient
from synclab.lab.bench import kernels as bench
from tests.gpu.exchanges import DTYPES
from tests.gpu.training import network, vector
from tests.kernels import cases, coders

each_way = pytest.mark.parametrize("way", ["pull", "push"])


@pytest.fixture(autouse=True)
def full_fp32():
    before, torch.backends.cudnn.conv.fp32_precision = torch.backends.cudnn.conv.fp32_precision, "ieee"
    yield
    torch.backends.cudnn.conv.fp32_precision = before


@pytest.fixture
def triton_kernels(device):
    """The tuned kernels. On a CPU, the tests that ask for them get the PyTorch forms."""
    if device.type == "cpu":
        return {}
    if obstacle := triton_unavailable_reason(device):
        pytest.skip(f"A kernel {obstacle}.")
    from synclab.kernels import conv_triton

    return {"pull": conv_triton.tuned_pull, "push": conv_triton.tuned_push}


@each_way
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_tiling_equals_autograd_on_random_shapes(device, triton_kernels, way, dtype, monkeypatch):
    # One tiling a shape: tuning would compile them all.
    tuned = triton_kernels.get(way)
    shapes = [*cases.random_shapes(7, seed=DTYPES.index(dtype)), cases.WIDE]
    for shape, tiling in zip(shapes, cycle(tuned.configs if tuned else [None])):
        if tuned:
            monkeypatch.setattr(tuned, "configs", [tiling])
        cases.check_local_gradient(partial(input_gradient, way), shape, dtype, device)
        assert not tuned or tuned.best_config is tiling


@each_way
def test_the_tuned_kernel_equals_autograd_on_lenets_layers(device, triton_kernels, way):
    for shape in cases.LENET:
        cases.check_local_gradient(partial(input_gradient, way), shape, device=device)


@each_way
def test_the_pytorch_form_serves_where_triton_is_absent(device, way):
    with patch("synclab.kernels.conv.triton_unavailable_reason", return_value="absent"):
        for shape in cases.random_shapes(20):
            cases.check_local_gradient(partial(input_gradient, way), shape, device=device)


@each_way
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_layer_equals_pytorchs_under_autocast_and_tf32(device, way, dtype):
    torch.backends.cudnn.conv.fp32_precision = "tf32"
    outcomes = []
    for kind in (partial(Conv2d, local_gradient=way), nn.Conv2d):
        torch.manual_seed(0)
        layer, maps = kind(6, 16, 5).to(device), torch.randn(64, 6, 14, 14).to(device).requires_grad_()
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            output = layer(maps)
        output.float().square().sum().backward()
        outcomes.append([output.detach(), maps.grad, layer.weight.grad, layer.bias.grad])
    for ours, theirs in zip(*outcomes, strict=True):
        assert ours.dtype == theirs.dtype
        cases.assert_near(ours, theirs, max(5e-3, cases.TOLERANCES[dtype]))


@pytest.mark.parametrize("check", coders.CHECKS)
def test_a_fused_pass_gives_what_its_pytorch_form_does(device, triton_kernels, check):
    check(device, nullcontext)


@pytest.mark.parametrize("kind", ["momentum", "adam"])
def test_a_graphed_step_follows_new_batches_weights_rates_and_shapes(device, kind):
    def trained(graphed):
        net, losses, replays = network().to(device), [], []
        optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
        if kind == "adam":
            optimizer = torch.optim.Adam(net.parameters(), lr=0.01, capturable=device.type == "cuda")
        step = GraphedStep(lambda inputs, targets: mse_loss(net(inputs), targets), optimizer)
        for index in range(18):
            inputs, targets = (torch.randn(1 if index < 12 else 2, width).to(device) for width in (40, 3))
            optimizer.param_groups[0]["lr"] = 0.01 if index < 6 else 0.002
            net[0].weight.detach().mul_(0.99)
            if graphed:
                losses.append(step(inputs, targets))
                replays.append(step.captured)
            else:
                optimizer.zero_grad()
                losses.append(mse_loss(net(inputs), targets))
                losses[-1].backward()
                optimizer.step()
        return (vector(net), torch.stack(losses).detach()), replays

    (actual, replays), (expected, _) = trained(True), trained(False)
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)
    assert replays == ([False] * 3 + [device.type == "cuda"] * 3) * 3


def test_the_benchmark_skips_nothing_on_a_gpu(device, triton_kernels, tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "BATCHES", (1,))
    monkeypatch.setattr(bench, "QUANTISED_FLOATS", {device.type: 1 << 16})
    assert ("skipped" in bench.bench_kernels(device.type, tmp_path / "rows.csv")) == (device.type == "cpu")
