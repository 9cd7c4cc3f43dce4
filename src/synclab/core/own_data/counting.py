"""Counts each rank's samples under ``own_data=True``. The counts set an epoch's length and the weights."""

import math
import pickle
from typing import TypeVar

from synclab.core.copies import difference, summary_of
from synclab.core.own_data.order import Device, Holding, OwnOrder
from synclab.groups.base import ReplicaGroup
from synclab.groups.nodes import Nodes

_Value = TypeVar("_Value")


def count_own_data(loader: object, group: ReplicaGroup) -> tuple[OwnOrder, list[Holding]]:
    """This rank's order over its node's loader, and how much data each rank holds. All ranks call this."""
    order = OwnOrder(loader, _device_sharing(loader, group))
    holdings = [Holding(*fields) for fields in group.tally(list(order.holding))]
    _require_countable(dict(enumerate(holdings)), order.holding)
    return order, holdings


def _device_sharing(loader: object, group: ReplicaGroup) -> Device:
    """This rank's place among the devices of its node. Raises if those hold different data."""
    nodes = group.nodes
    if nodes is None or nodes.devices == 1:
        return Device(group.job_rank)
    summaries = _gather_inside(nodes, summary_of(loader))
    if reason := difference({f"its device {place}": summary for place, summary in enumerate(summaries)}):
        raise ValueError(
            f"The devices of this node hold different data: {reason}. With own_data=True, give each "
            "of them all of the node's data, which synclab then shares among them."
        )
    return Device(group.node, nodes.place, nodes.devices)


def _require_countable(holdings: dict[int, Holding], own: Holding) -> None:
    """Raise if a rank's data is empty or has no length. ``holdings`` lacks ``own`` on a joining node."""
    named = {f"Rank {rank}'s": holding for rank, holding in holdings.items()}
    named["This rank's"] = own
    for whose, holding in named.items():
        if math.isinf(holding.samples):
            raise ValueError(
                f"{whose} training loader has no length, and with own_data=True a node counts by its number "
                "of samples. Give the data set a __len__; an estimate will do."
            )
        if not holding.samples:
            raise ValueError(f"{whose} training loader has no samples. Leave its node out of the job.")


def _gather_inside(nodes: Nodes, value: _Value) -> list[_Value]:
    """All-gather an object among the devices of one node, so that nothing of it leaves the node."""
    own = pickle.dumps(value)
    longest = int(nodes.gather_inside([len(own)]).max())
    # A gather needs equal lengths, and pickle ignores the padding.
    rows = nodes.gather_inside(list(own.ljust(longest)))
    return [pickle.loads(row.astype("uint8").tobytes()) for row in rows]
