"""Lightning's loaders and scores under ``own_data=True``, where nodes hold unequal amounts of data."""

from typing import Any

import torch
from torch import Tensor, nn

from synclab._checks import is_a
from synclab.balance.loaders import Redirected
from synclab.core.own_data.counting import count_own_data
from synclab.core.own_data.order import batches_in_epoch
from synclab.groups.base import ReplicaGroup
from synclab.integrations.aliases import Loader

GATHER_IN_A_BATCH = (
    "With own_data=True the nodes evaluate unequal numbers of batches, so a batch cannot call all_gather. "
    "Log a score with on_epoch=True, and synclab pools it."
)


def sampler_arguments(group: ReplicaGroup | None, *, is_training: bool) -> dict[str, int]:
    """The ``DistributedSampler`` arguments that split a node's evaluation data among its devices.

    Training data is left whole here, and split later by the synchroniser.
    """
    nodes = None if group is None or is_training else group.nodes
    return {"num_replicas": nodes.devices, "rank": nodes.place} if nodes else {"num_replicas": 1, "rank": 0}


def with_length_of_epoch(loader: Loader, group: ReplicaGroup) -> Redirected:
    """A stand-in for a node's training loader, whose length is that of the job's epoch.

    It serves a module that reads ``estimated_stepping_batches`` in ``setup``, before any synchroniser exists.
    """
    group.arrange(set(), group.gather)
    _, holdings = count_own_data(loader, group)
    return Redirected(loader, length=batches_in_epoch(holdings))


def float_if_averaged(value: Any, reduce_op: object) -> Any:
    """Turn an integer count into a float before a mean. Lightning divides by it, and would round it down."""
    is_count = isinstance(value, Tensor) and value.dtype == torch.int64
    return value.to(torch.get_default_dtype()) if is_count and reduce_op in ("mean", "avg") else value


def refuse_metrics_that_send_labels(module: nn.Module) -> None:
    """Raise for a TorchMetrics metric with a list among its states, which gathers every sample's entry."""
    metric: Any
    for name, metric in module.named_modules():
        if not is_a(metric, "Metric") or not getattr(metric, "sync_on_compute", False):
            continue
        if any(isinstance(state, list) for state in metric.metric_state.values()):
            raise ValueError(
                f"{name} is a {type(metric).__name__}, which would send every prediction and label to the "
                "other nodes, against own_data=True. Give it thresholds= if it takes any, or "
                "sync_on_compute=False for a score of each node's own."
            )
