"""What Lightning must do otherwise where each node has validation data of its own, in unequal amounts."""

from typing import Any

import torch
from torch import Tensor, nn

from synclab._checks import is_a
from synclab.groups.base import ReplicaGroup

GATHER_IN_A_BATCH = (
    "With own_data=True the nodes evaluate unequal numbers of batches, so a batch cannot call all_gather. "
    "Log a score with on_epoch=True, and synclab pools it."
)


def sampler_arguments(group: ReplicaGroup | None, *, is_training: bool) -> dict[str, int]:
    """Of a ``DistributedSampler``. The training samples are shared among a node's devices later."""
    nodes = None if group is None or is_training else group.nodes
    return {"num_replicas": nodes.devices, "rank": nodes.place} if nodes else {"num_replicas": 1, "rank": 0}


def for_a_mean(value: Any, reduce_op: Any) -> Any:
    """Lightning divides by the ranks' mean count of samples, which it would round down."""
    is_count = isinstance(value, Tensor) and value.dtype == torch.int64
    return value.to(torch.get_default_dtype()) if is_count and reduce_op in ("mean", "avg") else value


def refuse_metrics_that_send_labels(module: nn.Module) -> None:
    """A TorchMetrics metric with a list among its states gathers every sample's entry from all ranks."""
    for name, metric in module.named_modules():
        if not is_a(metric, "Metric") or not getattr(metric, "sync_on_compute", False):
            continue
        if any(isinstance(state, list) for state in metric.metric_state.values()):
            raise ValueError(
                f"{name} is a {type(metric).__name__}, which would send every prediction and label to the "
                "other nodes, against own_data=True. Give it thresholds= if it takes any, or "
                "sync_on_compute=False for a score of each node's own."
            )
