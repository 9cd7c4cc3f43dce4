"""The layer and the PyTorch forms of its local gradient, against autograd."""

import math

import pytest
import torch
from torch import nn

from synclab.kernels import Conv2d, conv_torch
from tests.kernels.cases import (
    LENET,
    TOLERANCES,
    WIDE,
    Shape,
    assert_near,
    check_local_gradient,
    random_shapes,
)

each_way = pytest.mark.parametrize("way", ["pull", "push"])


def twins(way, *arguments, **keywords):
    torch.manual_seed(0)
    theirs = nn.Conv2d(*arguments, **keywords)
    torch.manual_seed(0)
    return Conv2d(*arguments, **keywords, local_gradient=way), theirs


def outcome(layer, maps, autocast=None):
    maps = maps.clone().requires_grad_()
    with torch.autocast("cpu", autocast, enabled=autocast is not None):
        output = layer(maps).tanh_()
    output.sum().backward()
    return [output, maps.grad, *(parameter.grad for parameter in layer.parameters())]


@each_way
def test_the_local_gradient_equals_autograd_on_random_shapes(way):
    in_parts, dense = Shape(150, 6, 16, (14, 14), (5, 5)), Shape(3, 16, 120, (5, 5), (5, 5))
    for shape in [*random_shapes(200), *LENET, WIDE, in_parts, dense]:
        check_local_gradient(getattr(conv_torch, way), shape)
    for dtype in TOLERANCES:
        for shape in random_shapes(5, seed=1):
            check_local_gradient(getattr(conv_torch, way), shape, dtype)


@each_way
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel_size": 3},
        {"kernel_size": (2, 5), "stride": (3, 2), "padding": (0, 2), "bias": False},
        {"kernel_size": (4, 3), "padding": "same"},
        {"kernel_size": 2, "padding": "valid"},
    ],
)
def test_the_layer_stands_in_for_pytorchs(way, settings):
    ours, theirs = twins(way, 3, 4, **settings)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    batch = torch.randn(2, 3, 9, 8)
    for maps in (batch, batch[0], batch[:0], batch.contiguous(memory_format=torch.channels_last)):
        torch.testing.assert_close(outcome(ours, maps), outcome(theirs, maps), rtol=1e-4, atol=1e-4)
    for layer in (ours, theirs):
        layer.zero_grad()
        layer.weight.requires_grad_(False)
    torch.testing.assert_close(outcome(ours, batch), outcome(theirs, batch), rtol=1e-4, atol=1e-4)


@each_way
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_gives_pytorchs_dtypes_and_values(way, dtype):
    ours, theirs = twins(way, 3, 4, 3, padding=1)
    maps = torch.randn(2, 3, 6, 6)
    for actual, expected in zip(outcome(ours, maps, dtype), outcome(theirs, maps, dtype), strict=True):
        assert actual.dtype == expected.dtype
        assert_near(actual.detach(), expected.detach(), TOLERANCES[dtype])


@each_way
def test_the_layer_uses_the_form_that_was_asked_for(way, monkeypatch):
    monkeypatch.setattr(conv_torch, way, lambda gradient, weight, size, *_: torch.full((1, 2, *size), 7.0))
    assert outcome(Conv2d(2, 3, 3, local_gradient=way), torch.randn(1, 2, 5, 5))[1].eq(7).all()


@each_way
def test_an_overflow_stays_in_its_own_image(way):
    gradient = torch.ones(3, 2, 4, 4)
    gradient[1] = math.inf
    result = getattr(conv_torch, way)(gradient, torch.ones(2, 1, 3, 3), (6, 6), (1, 1), (0, 0))
    assert result.isfinite().flatten(1).all(dim=1).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"local_gradient": "pul"}, "Did you mean 'pull'"),
        ({"dilation": 2}, "cannot take dilation=2"),
        ({"groups": 2}, "cannot take groups=2"),
        ({"padding_mode": "reflect"}, "cannot take padding_mode"),
        ({"dtype": torch.complex64}, "cannot take dtype"),
        ({"stride": 0}, "stride must be"),
        ({"padding": -1}, "padding must be"),
        ({"kernel_size": (3, 3, 3)}, "kernel_size must be"),
        ({"in_channels": 0}, "in_channels must be"),
    ],
)
def test_anything_else_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Conv2d(**{"in_channels": 2, "out_channels": 2, "kernel_size": 3, **settings})


def test_a_second_derivative_is_refused():
    maps = torch.randn(1, 1, 4, 4, requires_grad=True)
    (first,) = torch.autograd.grad(Conv2d(1, 1, 3)(maps).square().sum(), maps, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        first.sum().backward()
