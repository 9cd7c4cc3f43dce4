"""Lightning's collectives on the replica group, for when the process group's would wait for ever.

That is so in an elastic job, after a worker is lost, and while ranks take unequal numbers of steps.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from synclab.groups.base import ReplicaGroup
from synclab.integrations.lightning.patches import Patches

_REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sum": lambda stacked: stacked.sum(0),
    "mean": lambda stacked: stacked.sum(0) / len(stacked),
    "avg": lambda stacked: stacked.sum(0) / len(stacked),
    "min": lambda stacked: stacked.amin(0),
    "max": lambda stacked: stacked.amax(0),
    "product": lambda stacked: stacked.prod(0),
}


class Collectives:
    """A strategy's collectives over the live ranks of ``group``, or with None over this rank alone."""

    def __init__(self, group: ReplicaGroup | None) -> None:
        self._group = group

    def barrier(self, *_: object, **__: object) -> None:
        self._gather(None)

    def broadcast(self, value: Any, source: int) -> Any:
        group = self._group
        if group is None:
            return value
        if group.has_process_group:
            return group.broadcast(value, source)
        # ``source`` is a rank as Lightning is shown it. If that rank is missing, the leader's value holds.
        offers = group.exchange(lambda: group.gather(_offer(group, value, source)))
        source_first = sorted(filter(None, offers), key=lambda offer: offer[0] != source)
        if not source_first:
            return value
        sender, sent = source_first[0]
        return value if sender == group.shown_rank else sent

    def reduce(self, tensor: Any, _group: object, reduce_op: object) -> Any:
        if self._group is None or not isinstance(tensor, Tensor):
            return tensor
        reduction = _REDUCTIONS[str(getattr(reduce_op, "name", reduce_op or "sum")).lower()]
        return tensor.copy_(reduction(torch.stack(self.gather_tensors(tensor))))

    def reduce_boolean_decision(self, decision: bool, unanimous: bool) -> bool:
        votes = self._gather(bool(decision))
        return False not in votes if unanimous else True in votes

    def all_gather(self, tensor: Tensor, _group: object = None, sync_grads: bool = False) -> Tensor:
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
        """Every live rank's tensor, on this rank's device. Their shapes may differ."""
        if self._group is None:
            return [tensor]
        offers = self._group.gather_present(tensor.detach().to("cpu", copy=True))
        return [offer.to(tensor.device) for offer in offers.values()]

    def _gather(self, value: Any) -> list[Any]:
        return [value] if self._group is None else self._group.gather(value)


class SingleRankCollectives(Collectives):
    """The collectives of a node that works outside its elastic job, and so may call ``all_gather``."""

    def __init__(self) -> None:
        super().__init__(None)

    def all_gather(self, tensor: Tensor, _group: object = None, sync_grads: bool = False) -> Tensor:
        return tensor[None] if sync_grads else tensor[None].detach()


class _GatherWithGradients(torch.autograd.Function):
    """An all-gather whose backward pass gives each rank's tensor the gradients of all ranks' losses."""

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
    """This rank's part in a broadcast: its rank and value if it is the source or the leader, else None."""
    return (group.shown_rank, value) if group.shown_rank in (source, 0) else None


def route_metrics(module: nn.Module, patches: Patches, group: Callable[[], ReplicaGroup | None]) -> None:
    """Make the module's TorchMetrics gather on ``group()``, where they would use the process group.

    Their caches are turned off: a value cached while alone would keep this rank out of the next gather.
    """

    def gather(tensor: Tensor, **_: object) -> list[Tensor]:
        return Collectives(group()).gather_tensors(tensor)

    for metric in module.modules():
        if getattr(metric, "dist_sync_fn", 0) is None:
            patches.set(metric, dist_sync_fn=gather, distributed_available_fn=lambda: True)
            patches.set(metric, compute_with_cache=False)
