"""BML, for BCube networks (NeurIPS 2018)."""

from collections.abc import Sequence

from synclab._bcube import bcube_radix, bcube_switches
from synclab.routes import plans, ports
from synclab.routes.base import Cost, even_cost
from synclab.routes.point_to_point import PointToPoint


class BML(PointToPoint):
    """Cuts a message into k parts that travel together. Part t starts on level t, and visits every level.

    Args:
        interfaces: Entry l is this host's port on level l. A node's address is its node rank in base n,
            and digit 0 is the least significant.
    """

    def __init__(self, *, interfaces: Sequence[str] = ("eth0", "eth1")) -> None:
        super().__init__()
        self.interfaces = ports.checked_names(interfaces)

    def switches(self, port: int, nodes: int) -> list[list[int]]:
        return bcube_switches(nodes, len(self.interfaces), port)

    def lanes(self, node: int, nodes: int) -> list[plans.Plan]:
        k = len(self.interfaces)
        orders = ([(part + step) % k for step in range(k)] for part in range(k))
        return [plans.levels(node, bcube_radix(nodes, k), order) for order in orders]

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(2 * nbytes / workers, workers, 2 * len(self.interfaces), len(self.interfaces))

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(nbytes, workers, len(self.interfaces), len(self.interfaces))
