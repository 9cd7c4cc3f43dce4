"""Parameter servers that run on the workers."""

from synclab.routes import plans
from synclab.routes.base import Cost, even_cost
from synclab.routes.point_to_point import PointToPoint


class ParameterServer(PointToPoint, name="ps"):
    """Node 0 sums everything. It answers for one chunk while the next ones come in."""

    def lanes(self, node: int, nodes: int) -> list[plans.Plan]:
        return [plans.server(node, nodes)]

    def gather_lanes(self, node: int, nodes: int) -> list[plans.Plan]:
        return [plans.server_gather(node, nodes)]

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return Cost((workers - 1) * nbytes, 2 * (workers - 1) * nbytes, 2 * (workers > 1))

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return Cost((workers - 1) ** 2 * nbytes, workers * (workers - 1) * nbytes, 2 * (workers > 1))


class ShardedParameterServer(PointToPoint, name="sharded_ps"):
    """Each node serves an equal shard: a ring's bytes, in two hops."""

    def lanes(self, node: int, nodes: int) -> list[plans.Plan]:
        return [plans.levels(node, nodes, [0])]

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(2 * nbytes / workers, workers, 2)

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(nbytes, workers, 1)
