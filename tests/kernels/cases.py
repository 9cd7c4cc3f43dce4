"""Shapes and oracles for the kernels. Needs PyTorch alone, so the GPU tests and the interpreter share it."""

import math
import random
from dataclasses import dataclass

import torch
from torch.nn.functional import conv2d

from synclab.codecs import Int8

# As shares of the largest expected value. The oracle is given the rounded operands.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


@dataclass(frozen=True)
class Shape:
    images: int
    channels: int
    maps: int
    size: tuple[int, int]
    kernel: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)


LENET = [Shape(1, 1, 6, (28, 28), (5, 5), padding=(2, 2)), Shape(2, 6, 16, (14, 14), (5, 5))]
# More channels and maps than one tile holds, on maps of one row.
WIDE = Shape(2, 67, 35, (1, 3), (1, 2))


def random_shapes(count, seed=0):
    """Strides above the kernel size, padding beyond it and unread edges all occur."""
    draw = random.Random(seed)
    for _ in range(count):
        kernel, stride, padding = (
            (draw.randint(low, high), draw.randint(low, high)) for low, high in ((1, 5), (1, 3), (0, 3))
        )
        size = tuple(max(1, k - 2 * p) + draw.randint(0, 7) for k, p in zip(kernel, padding, strict=True))
        counts = draw.randint(1, 3), draw.randint(1, 5), draw.randint(1, 5)
        yield Shape(*counts, size, kernel, stride if draw.random() < 0.7 else (1, 1), padding)


def assert_near(actual, expected, share, what=""):
    torch.testing.assert_close(
        actual.double().cpu(),
        expected.double().cpu(),
        rtol=0,
        atol=share * float(expected.abs().max()),
        msg=lambda text: f"{what}: {text}",
    )


def check_local_gradient(form, shape, dtype=torch.float32, device="cpu"):
    """``form(gradient, weight, size, stride, padding)`` against autograd in fp64."""
    torch.manual_seed(0)
    maps = torch.zeros(shape.images, shape.channels, *shape.size, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(shape.maps, shape.channels, *shape.kernel).to(dtype)
    output = conv2d(maps, weight.double(), None, shape.stride, shape.padding)
    gradient = torch.randn(output.shape).to(dtype)
    output.backward(gradient.double())
    result = form(gradient.to(device), weight.to(device), shape.size, shape.stride, shape.padding)
    assert result.dtype == dtype
    assert_near(result, maps.grad, TOLERANCES[dtype], shape)


def quantiser_inputs():
    """Short and partial blocks, fp32's whole range, zeros, ties, and overflows."""
    torch.manual_seed(0)
    for count, exponent in ((1, 0), (255, -42), (256, -36), (257, 30), (2048, -4), (9001, 0)):
        values, error = torch.randn(2, count) * 10.0**exponent
        values[: count // 3] = error[: count // 3] = 0
        yield values, error / 100
    yield torch.arange(-127, 127.5, 0.5), torch.zeros(509)
    for poison in (math.inf, -math.inf, math.nan):
        values, error = torch.randn(2, 700)
        values[300] = poison
        yield values, error


def check_quantiser(encode, encode_with_error, device="cpu"):
    """Both must write the bytes, and leave the error, of the PyTorch form on a CPU."""
    codec = Int8()
    for values, error in quantiser_inputs():
        for tried, oracle in ((encode, codec.encode), (encode_with_error, codec.encode_with_error)):
            actual, expected = _encoded(tried, values, error, device), _encoded(oracle, values, error, "cpu")
            torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def _encoded(encode, values, error, device):
    codec, count = Int8(), len(values)
    # What follows the payload must stay as it is.
    payload = torch.full((codec.encoded_bytes(count) + 4096,), 77, dtype=torch.uint8, device=device)
    error = error.to(device, copy=True)
    encode(values.to(device, copy=True), payload[:-4096], error)
    head = 4 * math.ceil(count / codec.block)
    # Scales are compared as floats, since NaN has many encodings.
    return payload[:head].view(torch.float32).cpu(), payload[head:].cpu(), error.cpu()
