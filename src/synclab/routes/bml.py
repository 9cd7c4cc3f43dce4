"""The route of the paper "BML: A High-performance, Low-cost Gradient Synchronization Algorithm".

NeurIPS 2018,
https://papers.nips.cc/paper/7678-bml-a-high-performance-low-cost-gradient-synchronization-algorithm-for-dml-training
"""

from collections.abc import Sequence

from synclab._bcube import bcube_radix, bcube_switches
from synclab.routes import plans, ports
from synclab.routes.base import Cost, even_cost
from synclab.routes.point_to_point import PointToPoint


class BML(PointToPoint):
    """The all-reduce of BML, which uses all k ports of each node in a BCube(n, k) network at once.

    A message is cut into k parts that travel together. Part t is reduce-scattered on level t first and then
    on each other level, and all-gathered back in the reverse order. For N nodes, S bytes and links of rate B,
    a sum takes at least 2(N−1)/(kN) · S/B, in 2k hops.

    The job needs N = nᵏ nodes. Another count, or an unknown interface on any rank, stops all ranks before
    the first step.

    Args:
        interfaces: The names of this host's k network interfaces, one for each level. A node's address is
            its node rank in base n, with digit 0 the least significant. Nodes that differ only in digit l
            share a switch, which they reach through ``interfaces[l]``.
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
