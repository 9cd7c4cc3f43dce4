"""The replicas' mean of parameters that the loop edits, in which its clamps, masks and norms still hold."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from synclab._tensors import batched
from synclab.core.pseudo_gradient import weight_factor
from synclab.groups.base import ReplicaGroup, mean_dtype
from synclab.routes import Route

_VALUES_AT_ONCE = 1 << 22
_ROUNDINGS = 8


def edited_means(
    group: ReplicaGroup, route: Route, tensors: dict[str, Tensor], factor: Tensor | None = None
) -> Iterator[tuple[str, Tensor]]:
    """The name and the mean of each tensor that differs between the ranks. They travel uncompressed.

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
    if group.is_elastic and factor is not None:
        # Those who are left must add up to the whole again.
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
        means[name] = _held_to(bounds[name], mean).view_as(shaped)
    return means


def _restore_lengths(route: Route, own: Tensor, mean: Tensor) -> None:
    """Give the mean's rows, its columns or its whole the lengths that they have in every replica."""
    matrix = (len(own), -1) if own.dim() > 1 else (1, -1)
    # The columns of a vector are its values, which would double its bytes.
    sides = [(1,), (0,), (0, 1)] if own.dim() > 1 else [(1,)]
    lengths = [torch.linalg.vector_norm(own.reshape(matrix), dim=side, keepdim=True) for side in sides]
    flat = torch.cat([length.flatten() for length in lengths]).double()
    moments = torch.stack([flat, flat.square()])
    route.sum(moments.view(-1))
    usual, square = moments / route.workers
    is_common = square - usual.square() <= (_ROUNDINGS * torch.finfo(torch.float32).eps) ** 2 * square
    counts = [length.numel() for length in lengths]
    for side, wanted, common in zip(sides, usual.split(counts), is_common.split(counts), strict=True):
        if common.all():
            found = torch.linalg.vector_norm(mean.view(matrix), dim=side, keepdim=True)
            mean.view(matrix).mul_((wanted.view_as(found) / found).nan_to_num(1.0, 1.0))
            return


def _bounds(tensor: Tensor) -> Tensor:
    """The least value, the greatest, and the number of zeros."""
    zeros = tensor.numel() - tensor.count_nonzero()
    return torch.stack([tensor.min().double(), tensor.max().double(), zeros.double()])


def _held_to(bounds: Tensor, mean: Tensor) -> Tensor:
    least, greatest, zeros = bounds.T
    mean.clamp_(least.min().to(mean.dtype), greatest.max().to(mean.dtype))
    counts = set(map(int, zeros.tolist()))
    if len(counts) == 1 and (count := counts.pop()) > mean.numel() - mean.count_nonzero():
        magnitudes = mean.abs()
        mean.masked_fill_(magnitudes <= magnitudes.kthvalue(count).values, 0)
    return mean
