"""Hands gradients to an algorithm in buckets, as DDP would. The reducers that replace DDP use it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from synclab._tensors import as_real, batched
from synclab.core.algorithm import Algorithm

_BUCKET_VALUES = 1 << 22


@dataclass(frozen=True)
class _Bucket:
    """Has the methods of ``dist.GradBucket`` that algorithms use. That class cannot be built in Python."""

    flat: Tensor
    members: list[Tensor]
    number: int
    last: bool

    def buffer(self) -> Tensor:
        return self.flat

    def parameters(self) -> list[Tensor]:
        return self.members

    def index(self) -> int:
        return self.number

    def is_last(self) -> bool:
        return self.last


def mean_gradients(
    algorithm: Algorithm, parameters: Sequence[Tensor], factor: float = 1.0
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each parameter with the ranks' mean of ``factor`` times its gradient. None counts as zero."""
    buckets = list(batched(dict(enumerate(map(as_real, parameters))), _BUCKET_VALUES))
    for number, values in enumerate(buckets):
        members = [parameters[index] for index in values]
        flat = torch.cat([_gradient_of(parameter, factor).flatten() for parameter in members])
        if factor != 1:
            flat.mul_(factor)
        bucket: Any = _Bucket(flat, members, number, number + 1 == len(buckets))
        means = algorithm.average(bucket).wait().split([own.numel() for own in values.values()])
        for parameter, mean, own in zip(members, means, values.values(), strict=True):
            yield parameter, mean.view(own.shape)


def set_gradient(parameter: Tensor, values: Tensor) -> None:
    """Copy ``values`` into the parameter's gradient, which becomes dense."""
    if parameter.grad is None or parameter.grad.is_sparse:
        parameter.grad = torch.empty_like(parameter)
    as_real(parameter.grad).copy_(values)


def _gradient_of(parameter: Tensor, factor: float) -> Tensor:
    if parameter.grad is None or not factor:
        return torch.zeros_like(as_real(parameter))
    return as_real(parameter.grad.to_dense() if parameter.grad.is_sparse else parameter.grad)
