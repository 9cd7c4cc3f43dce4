"""Nodes of several devices: which ranks share a node, and the exact gradient sync inside each node."""

from collections.abc import Sequence
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._groups import own_group, release
from synclab._tensors import as_real, batched
from synclab.balance.solver import Floats

_BUCKET_VALUES = 1 << 22
# The kinds of gradient. Where a node's devices disagree, the highest counts.
_ABSENT = 0
_DENSE = 1
_SPARSE = 2


class Nodes:
    """The layout and process groups of a job in which some node has several devices.

    The j-th devices of all nodes form a *team*. There are as many teams as the smallest node has devices.
    """

    def __init__(self, members: list[list[int]], timeout: timedelta) -> None:
        """All ranks call this together, since it creates process groups."""
        self.members = members
        """The ranks of each node."""
        self.teams = [list(team) for team in zip(*members, strict=False)]
        self.own = next(node for node in members if dist.get_rank() in node)
        """The ranks of this rank's node."""
        self.devices = len(self.own)
        """How many devices this rank's node has."""
        self.place = self.own.index(dist.get_rank())
        """This rank's index in its node."""
        self.own_team = next((team for team in self.teams if dist.get_rank() in team), [])
        self.inside = own_group(members, timeout=timeout)
        """The process group of this rank's node."""
        self.team = own_group(self.teams, timeout=timeout)
        """The process group of this rank's team."""
        self._inside_on_host = own_group(members, timeout=timeout, backend="gloo")

    def average_gradients(self, parameters: Sequence[Tensor], *, adopt: bool = True) -> None:
        """Replace the parameters' gradients with their mean over this node's devices.

        A parameter that no device has used keeps None. With ``adopt=False``, this device adds zeros to the
        mean, and leaves its own gradients as they are.
        """
        if self.devices == 1:
            return
        gradients = [parameter.grad if adopt else None for parameter in parameters]
        kinds = torch.tensor([_kind_of(gradient) for gradient in gradients])
        dist.all_reduce(kinds, dist.ReduceOp.MAX, self._inside_on_host)
        dense = {
            index: torch.zeros_like(parameters[index]) if gradient is None else gradient.to_dense()
            for index, (gradient, kind) in enumerate(zip(gradients, kinds.tolist(), strict=True))
            if kind != _ABSENT
        }
        real = {index: as_real(gradient) for index, gradient in dense.items()}
        for bucket in batched(real, _BUCKET_VALUES):
            flat = torch.cat([gradient.flatten() for gradient in bucket.values()]).div_(self.devices)
            dist.all_reduce(flat, group=self.inside)
            means = flat.split([gradient.numel() for gradient in bucket.values()])
            for gradient, mean in zip(bucket.values(), means, strict=True):
                gradient.copy_(mean.view_as(gradient))
        if adopt:
            for index, gradient in dense.items():
                parameters[index].grad = gradient.to_sparse(1) if kinds[index] == _SPARSE else gradient

    def gather_inside(self, numbers: Sequence[float]) -> Floats:
        """All-gather ``numbers`` in this node, a row per device. It uses gloo, so it waits for no GPU."""
        table = torch.empty(self.devices, len(numbers), dtype=torch.float64)
        dist.all_gather(list(table), torch.tensor(numbers, dtype=torch.float64), self._inside_on_host)
        return table.numpy()

    def close(self) -> None:
        release(self.inside, self.team, self._inside_on_host)


def _kind_of(gradient: Tensor | None) -> int:
    if gradient is None:
        return _ABSENT
    return _SPARSE if gradient.is_sparse else _DENSE
