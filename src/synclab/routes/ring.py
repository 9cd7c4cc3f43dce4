"""The ring all-reduce, on one network or on several at once."""

from collections.abc import Sequence

from synclab.routes import plans, ports
from synclab.routes.base import Cost, even_cost
from synclab.routes.point_to_point import PointToPoint


class Ring(PointToPoint, name="ring"):
    """A ring all-reduce, in which each node sends only to the next. Named ``"ring"``; suits large messages.

    For N nodes, S bytes and links of rate B, a sum takes at least 2(N−1)/N · S/B, in 2(N−1) hops.
    """

    def lanes(self, node: int, nodes: int) -> list[plans.Plan]:
        return [plans.ring(node, nodes, port) for port in range(len(self.interfaces))]

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(2 * nbytes / workers, workers, 2 * (workers - 1), len(self.interfaces))

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(nbytes, workers, workers - 1, len(self.interfaces))


class Striped(Ring):
    """A ring all-reduce on each of k networks at once, each of which carries an equal share of a message.

    For N nodes, S bytes and links of rate B, a sum takes at least 2(N−1)/(kN) · S/B, in 2(N−1) hops.

    Args:
        interfaces: The names of this host's k network interfaces, such as ``["eth0", "eth1"]``. Each must
            reach all other nodes, and entry i must be on the same network on every host. An unknown name on
            any rank stops all ranks before the first step.
    """

    def __init__(self, *, interfaces: Sequence[str]) -> None:
        super().__init__()
        self.interfaces = ports.checked_names(interfaces)
