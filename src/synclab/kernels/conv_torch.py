"""A convolution's input gradient in PyTorch operations. ``Conv2d`` uses it where Triton cannot run.

A *map* is one channel of one image, and a *unit* is one value in a map. ``gradient`` is that of the layer's
output, and ``size`` is the height and width of its input.
"""

from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import fold

Pair = tuple[int, int]

# A CPU takes a batch in parts of this many intermediate values: as fast as all at once, in less memory.
_PART_ELEMENTS = 1 << 19


def push(gradient: Tensor, weight: Tensor, size: Pair, stride: Pair, padding: Pair) -> Tensor:
    """Each output unit works out a patch, and the overlapping patches are added into the input maps."""
    patches = _at_least_fp32(weight).flatten(1).T @ _at_least_fp32(gradient).flatten(2)
    return fold(patches, size, weight.shape[2:], padding=padding, stride=stride).to(gradient.dtype)


def pull(gradient: Tensor, weight: Tensor, size: Pair, stride: Pair, padding: Pair) -> Tensor:
    """Each input unit sums over the output units that read it, and is written once.

    With a stride, an input unit is multiplied by only every stride-th weight. Units with the same weights
    form a phase, and each phase is a convolution without a stride.
    """
    result = gradient.new_empty(len(gradient), weight.shape[1], *size)
    outputs = _at_least_fp32(gradient)
    filters = _at_least_fp32(weight).transpose(0, 1)
    if stride == (1, 1):
        _gather(outputs, filters, padding, result)
        return result
    for y, x in product(range(min(stride[0], size[0])), range(min(stride[1], size[1]))):
        top, row = divmod(y + padding[0], stride[0])
        left, column = divmod(x + padding[1], stride[1])
        taps = filters[:, :, row :: stride[0], column :: stride[1]]
        _gather(outputs, taps, (top, left), result[:, :, y :: stride[0], x :: stride[1]])
    return result


def _gather(maps: Tensor, filters: Tensor, corner: Pair, out: Tensor) -> None:
    """out[n, c, y, x] = Σ maps[n, k, top + y − i, left + x − j] · filters[c, k, i, j] over k, i and j."""
    if maps.shape[2] * maps.shape[3] < filters.shape[2] * filters.shape[3]:
        # The rule is symmetric, and the work grows with the area of whichever slides.
        maps, filters = filters, maps
        out = out.transpose(0, 1)
    channels, depth, rows, columns = filters.shape
    height, width = out.shape[2:]
    # The margins of zeros above and to the left. Where padding makes one negative, the maps are cropped.
    above = rows - 1 - corner[0]
    before = columns - 1 - corner[1]
    maps = maps[:, :, max(0, -above) : height + corner[0], max(0, -before) : width + corner[1]]
    if not maps.numel() or not filters.numel():
        out.zero_()
        return
    by_column = filters.flip(2, 3).permute(3, 0, 2, 1).reshape(columns * channels, rows * depth)
    margins = max(0, above), max(0, before)
    step = len(maps)
    if maps.device.type == "cpu":
        step = max(1, _PART_ELEMENTS // (height * width * max(columns * channels, depth)))
    if step >= len(maps):
        _gather_images(maps, by_column, margins, out)
        return
    for maps_part, out_part in zip(maps.split(step), out.split(step), strict=True):
        _gather_images(maps_part, by_column, margins, out_part)


def _gather_images(maps: Tensor, by_column: Tensor, margins: Pair, out: Tensor) -> None:
    """``_gather`` for some images: a matrix product over rows and a sum over columns, on strided views.

    The maps are laid out as [row, map, image and column]. The rows that one input row reads are then one
    matrix, whose long lines keep the product fast even for a layer with very few channels.
    """
    images, channels, height, width = out.shape
    depth = maps.shape[1]
    above, before = margins
    columns = len(by_column) // channels
    rows = by_column.shape[1] // depth
    # Neighbouring images share the zeros between them.
    pitch = max(width, before + maps.shape[3], width + columns - 1 - before)
    units = images * pitch
    line = units + columns - 1
    padded = maps.new_zeros(height + rows - 1, depth, line)
    padded.as_strided(maps.shape, (pitch, line, depth * line, 1), above * depth * line + before).copy_(maps)

    windows = padded.as_strided((height, rows * depth, line), (depth * line, line, 1))
    terms = torch.bmm(by_column.expand(height, -1, -1), windows)
    # The term of filter column j lies j places further along its line.
    steps = (channels * line + 1, columns * channels * line, line, 1)
    sums = terms.as_strided((columns, height, channels, units), steps).sum(0).contiguous()
    out.copy_(sums.as_strided(out.shape, (pitch, units, channels * units, 1)))


def _at_least_fp32(tensor: Tensor) -> Tensor:
    """Widen a 16-bit tensor, so that partial sums are kept in fp32, as in the Triton kernels."""
    return tensor.float() if tensor.itemsize < 4 else tensor
