"""Lightning's collectives, where the process group's would wait for ever."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from synclab.groups.base import ReplicaGroup

_REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sum": lambda stacked: stacked.sum(0),
    "mean": lambda stacked: stacked.sum(0) / len(stacked),
    "avg": lambda stacked: stacked.sum(0) / len(stacked),
    "min": lambda stacked: stacked.amin(0),
    "max": lambda stacked: stacked.amax(0),
    "product": lambda stacked: stacked.prod(0),
}


class Collectives:
    """Over the ranks of the group that are still there, or else over this rank alone."""

    def __init__(self, group: ReplicaGroup | None) -> None:
        self._group = group

    def barrier(self, *_: Any, **__: Any) -> None:
        self._gather(None)

    def broadcast(self, value: Any, source: int) -> Any:
        group = self._group
        if group is None or group.has_process_group:
            return value if group is None else group.broadcast(value, source)
        # Lightning's ranks are the shown ones. If the source is missing, the leader's value holds.
        offers = group.exchange(lambda: group.gather(_offer(group, value, source)))
        ranked = sorted(filter(None, offers), key=lambda offer: offer[0] != source)
        return value if not ranked or ranked[0][0] == group.shown_rank else ranked[0][1]

    def reduce(self, tensor: Any, _group: Any, reduce_op: Any) -> Any:
        if self._group is None or not isinstance(tensor, Tensor):
            return tensor
        reduction = _REDUCTIONS[str(getattr(reduce_op, "name", reduce_op or "sum")).lower()]
        return tensor.copy_(reduction(torch.stack(self.gather_tensors(tensor))))

    def reduce_boolean_decision(self, decision: bool, unanimous: bool) -> bool:
        votes = self._gather(bool(decision))
        return False not in votes if unanimous else True in votes

    def all_gather(self, tensor: Tensor, _group: Any = None, sync_grads: bool = False) -> Tensor:
        if self._group is None:
            raise RuntimeError(
                "Where ranks take unequal numbers of steps, a training batch cannot call all_gather. "
                "Use BatchOrchestrationStrategy, or gather at the epoch's end."
            )
        if sync_grads:
            gathered: Tensor = _GatherWithGradients.apply(tensor, self, self._group)
            return gathered
        return torch.stack(self.gather_tensors(tensor))

    def gather_tensors(self, tensor: Tensor) -> list[Tensor]:
        if self._group is None:
            return [tensor]
        offers = self._group.gather_present(tensor.detach().to("cpu", copy=True))
        return [offer.to(tensor.device) for offer in offers.values()]

    def _gather(self, value: Any) -> list[Any]:
        return [value] if self._group is None else self._group.gather(value)


class Oneself(Collectives):
    """A group of one, as against a rank that must not meet its group."""

    def __init__(self) -> None:
        super().__init__(None)

    def all_gather(self, tensor: Tensor, _group: Any = None, sync_grads: bool = False) -> Tensor:
        return tensor[None] if sync_grads else tensor[None].detach()


class _GatherWithGradients(torch.autograd.Function):
    """A rank's tensor gets the gradient of every rank's loss, as from PyTorch's own."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, collectives: Collectives, group: ReplicaGroup) -> Tensor:
        rows = collectives.gather_tensors(tensor)
        context.collectives = collectives
        context.row = len(set(range(group.rank)) - group.lost)
        return torch.stack(rows)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Tensor, None, None]:
        of_each_rank = torch.stack(context.collectives.gather_tensors(gradients[0]))
        return of_each_rank[:, context.row].sum(0), None, None


def _offer(group: ReplicaGroup, value: Any, source: int) -> tuple[int, Any] | None:
    return (group.shown_rank, value) if group.shown_rank in (source, 0) else None


def route_metrics(module: Any, patches: Any, group: Callable[[], ReplicaGroup | None]) -> None:
    """TorchMetrics would gather on the process group, past the strategy.

    And a value that it cached while alone would keep this rank out of the next gathering.
    """

    def gather(tensor: Tensor, **_: Any) -> list[Tensor]:
        return Collectives(group()).gather_tensors(tensor)

    for metric in module.modules():
        if getattr(metric, "dist_sync_fn", 0) is None:
            patches.set(metric, dist_sync_fn=gather, distributed_available_fn=lambda: True)
            patches.set(metric, compute_with_cache=False)
