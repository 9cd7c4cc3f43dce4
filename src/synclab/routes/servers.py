"""Routes that sum as a parameter server does, with the servers running on the training nodes."""

from synclab.routes import plans
from synclab.routes.base import Cost, even_cost
from synclab.routes.point_to_point import PointToPoint


class ParameterServer(PointToPoint, name="ps"):
    """One parameter server, on node 0, which also trains. Named ``"ps"``; it is there for comparison.

    The server sends back the sum of one chunk while the next ones arrive. For N nodes, S bytes and links of
    rate B, a sum takes at least (N−1) · S/B, in 2 hops.
    """

    def lanes(self, node: int, nodes: int) -> list[plans.Plan]:
        return [plans.server(node, nodes)]

    def gather_lanes(self, node: int, nodes: int) -> list[plans.Plan]:
        return [plans.server_gather(node, nodes)]

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return Cost((workers - 1) * nbytes, 2 * (workers - 1) * nbytes, 2 if workers > 1 else 0)

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return Cost((workers - 1) ** 2 * nbytes, workers * (workers - 1) * nbytes, 2 if workers > 1 else 0)


class ShardedParameterServer(PointToPoint, name="sharded_ps"):
    """A parameter server on every node, each for an equal shard. Named ``"sharded_ps"``.

    It sends as many bytes as a ring in only 2 hops, so it suits small messages and high latency. For N nodes,
    S bytes and links of rate B, a sum takes at least 2(N−1)/N · S/B.
    """

    def lanes(self, node: int, nodes: int) -> list[plans.Plan]:
        return [plans.levels(node, nodes, [0])]

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(2 * nbytes / workers, workers, 2)

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(nbytes, workers, 1)
