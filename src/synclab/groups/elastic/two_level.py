"""The elastic counterpart of ``routes/two_level.py``: a sum inside each node, then across the nodes."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor

from synclab.groups.elastic.attempt import Attempt
from synclab.groups.elastic.route import MeshCarrier, ViewRoute
from synclab.groups.elastic.wiring import Wiring
from synclab.routes.base import Cost, Encoding, Place, Route, cut
from synclab.routes.native import Native
from synclab.routes.two_level import TwoLevel

if TYPE_CHECKING:
    from synclab.groups.elastic.group import ElasticGroup


class ViewTwoLevel(TwoLevel):
    """``TwoLevel`` among the nodes of the current view.

    Both levels use the mesh, not the node's process group, so that an exchange can be given up at any point.
    """

    def __init__(self, route: Route, group: "ElasticGroup", wiring: Wiring) -> None:
        self._group = group
        self._lane = type(route).__name__
        self._in_node = MeshCarrier(wiring, lambda: group.attempt, _own_node)
        self._in_team = MeshCarrier(wiring, lambda: group.attempt, _own_team)
        self.across = ViewRoute(route, group, self._lane, self._in_team)
        self._among_all = ViewRoute(Native(), group, self._lane)  # type: ignore[assignment]

    @property
    def given(self) -> Route:
        return self.across.given

    @property
    def workers(self) -> int:  # type: ignore[override]
        return self._among_all.workers

    def connect(self, place: Place) -> None:
        self.across.connect(place)
        self._among_all.connect(place)

    def close(self) -> None:
        self.across.close()
        self._among_all.close()

    def in_slices(self, flat: Tensor, cross: Callable[[slice], None], block: int = 1) -> None:
        attempt = self._group.attempt
        if attempt is None:
            raise ValueError(
                "In an elastic job with several devices in a node, use codecs in group.exchange."
            )
        parts = cut(flat.numel(), min(map(len, attempt.nodes)), block)
        place = _own_node(attempt).index(attempt.name)
        own = parts[place] if place < len(parts) else slice(0, 0)
        self._in_node.sum(Native(), flat)
        if own.stop > own.start:
            cross(own)
        # Each device keeps only its slice, so a sum inside the node gives all devices all slices.
        flat[: own.start] = 0
        flat[own.stop :] = 0
        self._in_node.sum(Native(), flat)

    def mean_inside(self, flat: Tensor) -> None:
        self._run(lambda: self._in_node.sum(Native(), flat.div_(self._in_node.workers)), flat)

    def sum(self, flat: Tensor) -> None:
        self._run(partial(super().sum, flat), flat)

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        self._run(partial(super().sum_encoded, flat, residual, encoding), flat, residual)

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return self.across.sum_cost(nbytes, self._nodes_to_plan_for)

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return self.across.gather_cost(nbytes, self._nodes_to_plan_for)

    @property
    def _nodes_to_plan_for(self) -> int:
        """The node count for cost estimates. At least 2, so that a node left alone keeps its settings."""
        return max(self._group.replicas, 2)

    def _run(self, work: Callable[[], None], *changed: Tensor) -> None:
        self._group.exchange(work, undo=changed, lane=self._lane, among=self.given.sites)


def _own_node(attempt: Attempt) -> list[str]:
    """The members on this member's node."""
    return next(node for node in attempt.nodes if attempt.name in node)


def _own_team(attempt: Attempt) -> list[str]:
    """The members that have the same index in their nodes as this one."""
    place = _own_node(attempt).index(attempt.name)
    return [node[place] for node in attempt.nodes if place < len(node)]
