"""Rings, on one port or on several at once."""

from collections.abc import Sequence

from synclab.routes import plans, ports
from synclab.routes.base import Cost, even_cost
from synclab.routes.point_to_point import PointToPoint


class Ring(PointToPoint, name="ring"):
    """Each node sends to the next alone: the fewest bytes, in the most hops."""

    def lanes(self, node: int, nodes: int) -> list[plans.Plan]:
        return [plans.ring(node, nodes, port) for port in range(len(self.interfaces))]

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(2 * nbytes / workers, workers, 2 * (workers - 1), len(self.interfaces))

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(nbytes, workers, workers - 1, len(self.interfaces))


class Striped(Ring):
    """A ring on each of several full networks, each carrying an equal share."""

    def __init__(self, *, interfaces: Sequence[str]) -> None:
        super().__init__()
        self.interfaces = ports.checked_names(interfaces)
