# mypy: disable-error-code="no-untyped-def, untyped-decorator"
# Triton reads a kernel's annotations as its own types, so pointers and sizes can have none.
"""A convolution's input gradient as Triton kernels, for ``Conv2d`` on NVIDIA GPUs.

A *unit* is a position in an image, a *tap* is one weight of a filter, and ``MAPS`` counts the output
channels. Each program computes a tile of ``UNITS`` units by ``ACROSS`` channels or taps, as a matrix product
that sums ``TERMS`` terms at a time and addresses its operands in place.

A layer's shape is compiled in, but the batch size and image size are not. The first call of each size tries
all tilings and keeps the best. The argument ``magnitude`` serves only as the autotuner's key.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from synclab.kernels.conv_torch import Pair


@triton.jit
def pull_kernel(
    gradient, weight, result, images, height, width, out_height, out_width, magnitude,
    CHANNELS: tl.constexpr, MAPS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    STRIDE_Y: tl.constexpr, STRIDE_X: tl.constexpr, PAD_Y: tl.constexpr, PAD_X: tl.constexpr,
    PRECISION: tl.constexpr, ACROSS: tl.constexpr, UNITS: tl.constexpr, TERMS: tl.constexpr,
):  # fmt: skip
    """A tile of input units gathers from the outputs that read it, and is stored once.

    The units of a tile lie a stride apart, so that all use the same weights and none is wasted.
    """
    first_y = tl.program_id(2) // STRIDE_X
    first_x = tl.program_id(2) % STRIDE_X
    down = tl.cdiv(height, STRIDE_Y)
    along = tl.cdiv(width, STRIDE_X)
    unit = tl.program_id(0) * UNITS + tl.arange(0, UNITS)
    image = unit // (down * along)
    y = unit // along % down * STRIDE_Y + first_y
    x = unit % along * STRIDE_X + first_x
    is_unit = (image < images) & (y < height) & (x < width)
    last_y = (y + PAD_Y) // STRIDE_Y
    last_x = (x + PAD_X) // STRIDE_X
    last_reader = (image * MAPS * out_height + last_y) * out_width + last_x
    channel = tl.program_id(1) * ACROSS + tl.arange(0, ACROSS)

    TAPS_Y: tl.constexpr = (ROWS + STRIDE_Y - 1) // STRIDE_Y
    TAPS_X: tl.constexpr = (COLUMNS + STRIDE_X - 1) // STRIDE_X
    total = tl.zeros((UNITS, ACROSS), tl.float32)
    for start in range(0, MAPS * TAPS_Y * TAPS_X, TERMS):
        term = start + tl.arange(0, TERMS)
        out_map = term // (TAPS_Y * TAPS_X)
        up = term // TAPS_X % TAPS_Y
        back = term % TAPS_X
        row = (first_y + PAD_Y) % STRIDE_Y + up * STRIDE_Y
        column = (first_x + PAD_X) % STRIDE_X + back * STRIDE_X
        is_term = (out_map < MAPS) & (row < ROWS) & (column < COLUMNS)
        out_y = last_y[:, None] - up[None, :]
        out_x = last_x[:, None] - back[None, :]
        inside = (out_y >= 0) & (out_y < out_height) & (out_x >= 0) & (out_x < out_width)
        readers = tl.load(
            gradient + last_reader[:, None] + ((out_map * out_height - up) * out_width - back)[None, :],
            mask=is_unit[:, None] & is_term[None, :] & inside,
            other=0.0,
        )
        tap = (out_map * CHANNELS * ROWS + row) * COLUMNS + column
        weights = tl.load(
            weight + tap[:, None] + channel[None, :] * (ROWS * COLUMNS),
            mask=is_term[:, None] & (channel < CHANNELS)[None, :],
            other=0.0,
        )
        total = tl.dot(readers, weights, total, input_precision=PRECISION)

    place = (image * CHANNELS * height + y) * width + x
    tl.store(
        result + place[:, None] + channel[None, :] * (height * width),
        total.to(result.dtype.element_ty),
        mask=is_unit[:, None] & (channel < CHANNELS)[None, :],
    )


@triton.jit
def push_kernel(
    gradient, weight, result, images, height, width, out_height, out_width, magnitude,
    CHANNELS: tl.constexpr, MAPS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    STRIDE_Y: tl.constexpr, STRIDE_X: tl.constexpr, PAD_Y: tl.constexpr, PAD_X: tl.constexpr,
    PRECISION: tl.constexpr, ACROSS: tl.constexpr, UNITS: tl.constexpr, TERMS: tl.constexpr,
):  # fmt: skip
    """A tile of output units adds to the inputs that it read. Writes collide, so they are atomic."""
    area = out_height * out_width
    unit = tl.program_id(0) * UNITS + tl.arange(0, UNITS)
    image = unit // area
    spot = unit % area
    tap = tl.program_id(1) * ACROSS + tl.arange(0, ACROSS)
    is_unit = image < images
    is_tap = tap < CHANNELS * ROWS * COLUMNS

    patches = tl.zeros((UNITS, ACROSS), tl.float32)
    for start in range(0, MAPS, TERMS):
        out_map = start + tl.arange(0, TERMS)
        outputs = tl.load(
            gradient + (image * MAPS * area + spot)[:, None] + out_map[None, :] * area,
            mask=is_unit[:, None] & (out_map < MAPS)[None, :],
            other=0.0,
        )
        weights = tl.load(
            weight + out_map[:, None] * (CHANNELS * ROWS * COLUMNS) + tap[None, :],
            mask=(out_map < MAPS)[:, None] & is_tap[None, :],
            other=0.0,
        )
        patches = tl.dot(outputs, weights, patches, input_precision=PRECISION)

    y = (spot // out_width * STRIDE_Y - PAD_Y)[:, None] + (tap // COLUMNS % ROWS)[None, :]
    x = (spot % out_width * STRIDE_X - PAD_X)[:, None] + (tap % COLUMNS)[None, :]
    in_map = image[:, None] * CHANNELS + (tap // (ROWS * COLUMNS))[None, :]
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    tl.atomic_add(
        result + (in_map * height + y) * width + x,
        patches,
        mask=is_unit[:, None] & is_tap[None, :] & inside,
        sem="relaxed",
    )


def _tilings(*choices: tuple[int, int, int]) -> list[triton.Config]:
    """The autotuner's configurations, from triples of (units, terms, warps)."""
    return [
        triton.Config({"UNITS": units, "TERMS": terms}, num_warps=warps, num_stages=2)
        for units, terms, warps in choices
    ]


# Small tiles spread one pattern over the GPU; large ones load each weight less often.
PULL_TILINGS = _tilings((16, 128, 4), (32, 64, 4), (64, 32, 4), (128, 32, 4), (128, 16, 8))
PUSH_TILINGS = _tilings((16, 16, 2), (32, 16, 4), (64, 32, 4), (128, 16, 8))
_KEY = ["magnitude", "CHANNELS", "MAPS", "ROWS", "COLUMNS", "STRIDE_Y", "STRIDE_X", "PRECISION"]
tuned_pull = triton.autotune(PULL_TILINGS, _KEY)(pull_kernel)
tuned_push = triton.autotune(PUSH_TILINGS, _KEY, reset_to_zero=["result"])(push_kernel)


def pull(gradient: Tensor, weight: Tensor, size: Pair, stride: Pair, padding: Pair) -> Tensor:
    """The gradient for input maps of ``size``, gathered by each input unit from the output's ``gradient``."""
    result = gradient.new_empty(len(gradient), weight.shape[1], *size)
    units = len(gradient) * -(-size[0] // stride[0]) * -(-size[1] // stride[1])
    extent = units, weight.shape[1], stride[0] * stride[1]
    _launch(tuned_pull, extent, gradient, weight, result, stride, padding)
    return result


def push(gradient: Tensor, weight: Tensor, size: Pair, stride: Pair, padding: Pair) -> Tensor:
    """The gradient for input maps of ``size``, scattered by each output unit and summed in fp32."""
    result = gradient.new_zeros(len(gradient), weight.shape[1], *size, dtype=torch.float32)
    extent = gradient.numel() // len(weight), weight.numel() // len(weight), 1
    _launch(tuned_push, extent, gradient, weight, result, stride, padding)
    return result.to(gradient.dtype)


def _launch(
    kernel: Any,
    extent: tuple[int, int, int],
    gradient: Tensor,
    weight: Tensor,
    result: Tensor,
    stride: Pair,
    padding: Pair,
) -> None:
    """Launch a kernel. ``extent`` counts the units, the channels or taps of each, and the stride's phases."""
    units, breadth, phases = extent
    maps, channels, rows, columns = weight.shape
    across = 16 if breadth <= 16 else 32 if breadth <= 32 else 64
    # The same switch as for cuDNN's convolutions.
    tf32 = gradient.dtype == torch.float32 and torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
    with torch.cuda.device_of(gradient):
        kernel[lambda tiling: (-(-units // tiling["UNITS"]), -(-breadth // across), phases)](
            gradient.contiguous(), weight.contiguous(), result,
            len(result), *result.shape[2:], *gradient.shape[2:],
            # Sizes within a factor of two share a tiling, so that changing batches are not tuned for ever.
            units.bit_length(),
            CHANNELS=channels, MAPS=maps, ROWS=rows, COLUMNS=columns,
            STRIDE_Y=stride[0], STRIDE_X=stride[1], PAD_Y=padding[0], PAD_X=padding[1],
            PRECISION="tf32" if tf32 else "ieee", ACROSS=across,
        )  # fmt: skip
