"""Which ranks share a node, and the exact gradient sync between them."""

from collections.abc import Sequence
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._groups import own_group, release
from synclab._tensors import as_real, batched
from synclab.balance.solver import Floats

_BUCKET_VALUES = 1 << 22
_ABSENT, _DENSE, _SPARSE = range(3)


class Nodes:
    """Of a job in which some node has several devices. The j-th devices of all nodes are a team."""

    def __init__(self, members: list[list[int]], timeout: timedelta) -> None:
        self.members = members
        self.teams = [list(team) for team in zip(*members, strict=False)]
        self.own = next(node for node in members if dist.get_rank() in node)
        self.devices = len(self.own)
        """Of this rank's node."""
        self.place = self.own.index(dist.get_rank())
        """This rank's among them."""
        self.own_team = next((team for team in self.teams if dist.get_rank() in team), [])
        self.inside, self.team = (own_group(each, timeout=timeout) for each in (members, self.teams))
        self._inside_on_host = own_group(members, timeout=timeout, backend="gloo")

    def average_gradients(self, parameters: Sequence[Tensor], *, adopt: bool = True) -> None:
        """A parameter that no device has used keeps None. Without ``adopt``, this device only takes part."""
        if self.devices == 1:
            return
        gradients = [each.grad if adopt else None for each in parameters]
        kinds = torch.tensor(
            [_ABSENT if g is None else _SPARSE if g.is_sparse else _DENSE for g in gradients]
        )
        dist.all_reduce(kinds, dist.ReduceOp.MAX, self._inside_on_host)
        dense = {
            number: torch.zeros_like(parameters[number]) if own is None else own.to_dense()
            for number, (own, kind) in enumerate(zip(gradients, kinds.tolist(), strict=True))
            if kind != _ABSENT
        }
        for bucket in batched({number: as_real(each) for number, each in dense.items()}, _BUCKET_VALUES):
            flat = torch.cat([each.flatten() for each in bucket.values()]).div_(self.devices)
            dist.all_reduce(flat, group=self.inside)
            means = flat.split([each.numel() for each in bucket.values()])
            for gradient, mean in zip(bucket.values(), means, strict=True):
                gradient.copy_(mean.view_as(gradient))
        for number, gradient in dense.items() if adopt else ():
            parameters[number].grad = gradient.to_sparse(1) if kinds[number] == _SPARSE else gradient

    def gather_inside(self, numbers: Sequence[float]) -> Floats:
        """A row for each of this node's devices. It passes between their hosts, so no GPU is waited for."""
        table = torch.empty(self.devices, len(numbers), dtype=torch.float64)
        dist.all_gather(list(table), torch.tensor(numbers, dtype=torch.float64), self._inside_on_host)
        return table.numpy()

    def close(self) -> None:
        release(self.inside, self.team, self._inside_on_host)
