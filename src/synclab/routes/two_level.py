"""A hierarchical all-reduce for nodes of several devices: exact inside each node, then across the nodes.

The fixed group wraps the user's route in it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch.distributed as dist
from torch import Tensor

from synclab._groups import own_group, release
from synclab.routes.base import Cost, Encoding, Place, Route, cut
from synclab.routes.native import Native


class TwoLevel(Route):
    """Sums inside each node, and then has the j-th devices of all nodes sum slice j through ``across``.

    So the bytes that leave a node do not grow with its devices. There are as many slices as the smallest node
    has devices. ``nodes`` lists the ranks of each node.
    """

    def __init__(self, across: Route, nodes: list[list[int]]) -> None:
        self.across = across
        self._nodes = nodes
        self._among_all = Native()

    @property
    def given(self) -> Route:
        return self.across

    def connect(self, place: Place) -> None:
        teams = [list(team) for team in zip(*self._nodes, strict=False)]
        self._rank = dist.get_rank()
        self._own = next(node for node in self._nodes if self._rank in node)
        self._slice_owners = self._own[: len(teams)]
        self.workers = dist.get_world_size()
        self.across.connect(replace(place, teams=teams))
        # A route that blocks the host runs in a thread, and two threads must not both call NCCL.
        backend = "gloo" if self.across.blocks_host else None
        self._among_all.connect(replace(place, backend=backend))
        self._inside = own_group(self._nodes, timeout=place.timeout, backend=backend)

    def close(self) -> None:
        self.across.close()
        self._among_all.close()
        release(self._inside)
        self._inside = None

    def in_slices(self, flat: Tensor, cross: Callable[[slice], None], block: int = 1) -> None:
        """Sum ``flat`` inside the node, run ``cross`` on this device's slice, and share all slices.

        ``cross`` must replace that slice of the node's sum with the sum over all nodes.
        """
        parts = zip(self._slice_owners, cut(flat.numel(), len(self._slice_owners), block), strict=True)
        slices = {owner: part for owner, part in parts if part.stop > part.start}
        if slices:
            dist.all_reduce(flat, group=self._inside)
        if self._rank in slices:
            cross(slices[self._rank])
        for owner, part in slices.items():
            dist.broadcast(flat[part], owner, group=self._inside)

    def mean_inside(self, flat: Tensor) -> None:
        """Replace ``flat`` with its mean over this node's devices."""
        dist.all_reduce(flat.div_(len(self._own)), group=self._inside)

    @property
    def for_exact_sums(self) -> Route:
        """The route for sums without a codec. Under NCCL it is the native one, which is hierarchical too."""
        return self._among_all if isinstance(self.across, Native) and not self.blocks_host else self

    def sum(self, flat: Tensor) -> None:
        if flat.is_sparse or (self.for_exact_sums is not self and flat.is_contiguous()):
            self._among_all.start_sum(flat).wait()
            return
        whole = flat.contiguous().view(-1)
        self.in_slices(whole, lambda part: self.across.sum(whole[part]))
        if not flat.is_contiguous():
            flat.copy_(whole.view_as(flat))

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        flat.add_(residual)
        residual.zero_()
        self.in_slices(
            flat, lambda part: self.across.sum_encoded(flat[part], residual[part], encoding), encoding.block
        )

    def all_gather(self, flat: Tensor, gathered: Tensor) -> None:
        self._among_all.all_gather(flat, gathered)

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return self.across.sum_cost(nbytes, len(self._nodes))

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return self.across.gather_cost(nbytes, len(self._nodes))

    @property
    def blocks_host(self) -> bool:
        return self.across.blocks_host

    def state_dict(self) -> dict[str, Any]:
        return self.across.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.across.load_state_dict(state)
