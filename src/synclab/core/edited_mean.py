"""Averages parameters that the loop constrains, so that the mean keeps its clamps, masks and norms.

Model averaging and partial averaging use it for the parameters that ``Edits`` reports.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from synclab._tensors import batched
from synclab.core.pseudo_gradient import weight_factor
from synclab.groups.base import ReplicaGroup, mean_dtype
from synclab.routes import Route

_VALUES_AT_ONCE = 1 << 22
_TOLERANCE_IN_EPS = 8


def edited_means(
    group: ReplicaGroup, route: Route, tensors: dict[str, Tensor], factor: Tensor | None = None
) -> Iterator[tuple[str, Tensor]]:
    """Yield the name and the ranks' mean of each tensor that differs between them, uncompressed.

    A mean stays within the range of the replicas' values, which rounding alone could leave. Where all
    replicas have equally many zeros, as after pruning by magnitude, so has the mean. Where their rows or
    columns are equally long, as after normalising them, so are the mean's. ``factor`` is this rank's weight
    over the mean of all.
    """
    differing = {name: tensors[name] for name in group.differing(tensors) if tensors[name].numel()}
    for part in batched(differing, _VALUES_AT_ONCE):
        yield from group.exchange(partial(_means_of, group, route, part, factor)).items()


def _means_of(
    group: ReplicaGroup, route: Route, tensors: dict[str, Tensor], factor: Tensor | None
) -> dict[str, Tensor]:
    """The constrained means of one batch of tensors. It runs inside an exchange."""
    if group.is_elastic and factor is not None:
        # Normalise the weights again, since a rank may have been lost.
        factor = weight_factor(route, float(factor), group.device)
    own = torch.stack([_bounds(tensor).to(group.device) for tensor in tensors.values()])
    gathered = own.new_empty(route.workers, own.numel())
    route.all_gather(own.view(-1), gathered)
    bounds = dict(zip(tensors, gathered.view(route.workers, -1, 3).unbind(1), strict=True))
    flat = torch.cat([tensor.flatten().to(group.device, mean_dtype(tensor)) for tensor in tensors.values()])
    route.sum(flat.mul_((1.0 if factor is None else factor) / route.workers))
    means = {}
    for name, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors.values()]), strict=True):
        shaped = mean.view(tensors[name].shape)
        _restore_lengths(route, tensors[name].to(mean), shaped)
        means[name] = _constrained(bounds[name], mean).view_as(shaped)
    return means


def _restore_lengths(route: Route, own: Tensor, mean: Tensor) -> None:
    """Rescale the mean's rows, columns or whole, if their norms are the same in every replica."""
    matrix = (len(own), -1) if own.dim() > 1 else (1, -1)
    # A vector's columns are single values, whose norms would double the bytes sent.
    dim_choices = [(1,), (0,), (0, 1)] if own.dim() > 1 else [(1,)]
    lengths = [torch.linalg.vector_norm(own.reshape(matrix), dim=dims, keepdim=True) for dims in dim_choices]
    flat = torch.cat([length.flatten() for length in lengths]).double()
    moments = torch.stack([flat, flat.square()])
    route.sum(moments.view(-1))
    mean_lengths, mean_squares = moments / route.workers
    # A norm is common to the replicas if its variance among them is no more than rounding.
    tolerance = _TOLERANCE_IN_EPS * torch.finfo(torch.float32).eps
    is_common = mean_squares - mean_lengths.square() <= tolerance**2 * mean_squares
    counts = [length.numel() for length in lengths]
    for dims, wanted, common in zip(
        dim_choices, mean_lengths.split(counts), is_common.split(counts), strict=True
    ):
        if common.all():
            found = torch.linalg.vector_norm(mean.view(matrix), dim=dims, keepdim=True)
            mean.view(matrix).mul_((wanted.view_as(found) / found).nan_to_num(1.0, 1.0))
            return


def _bounds(tensor: Tensor) -> Tensor:
    """The least value, the greatest, and the number of zeros."""
    zeros = tensor.numel() - tensor.count_nonzero()
    return torch.stack([tensor.min().double(), tensor.max().double(), zeros.double()])


def _constrained(bounds: Tensor, mean: Tensor) -> Tensor:
    """Clamp the mean to the replicas' range, and give it their number of zeros if that is common."""
    least, greatest, zeros = bounds.T
    mean.clamp_(least.min().to(mean.dtype), greatest.max().to(mean.dtype))
    counts = set(map(int, zeros.tolist()))
    if len(counts) != 1:
        return mean
    count = counts.pop()
    if count > mean.numel() - mean.count_nonzero():
        magnitudes = mean.abs()
        mean.masked_fill_(magnitudes <= magnitudes.kthvalue(count).values, 0)
    return mean
