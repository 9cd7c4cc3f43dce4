"""The physical links of an elastic job's route, and the plans and paths that avoid lost members.

Every route gets its plans here. Only those that name several network interfaces, such as BML, need relays: on
a single network any two members reach each other directly.
"""

from collections import deque
from dataclasses import replace

from synclab.groups.elastic.mesh import CONTROL, DATA, Hop
from synclab.groups.elastic.views import View, link_between, rank_of
from synclab.net.address import interfaces
from synclab.routes import BML, Route, plans, ports
from synclab.routes.pipeline import SMALLEST_ATOM_BYTES
from synclab.routes.plans import Plan
from synclab.routes.point_to_point import PointToPoint
from synclab.routes.sites import SiteRoute


class Wiring:
    """Knows which job ranks share a switch on each port of ``route``, in a job that began with ``ranks``."""

    def __init__(self, route: Route, ranks: int) -> None:
        self._ranks = ranks
        self.addresses: list[str] = []
        """This host's address on each port. Empty if the route names no interface."""
        self._switches: list[list[list[int]]] = []
        """For each port, the job ranks on each of its switches."""
        if not isinstance(route, PointToPoint):
            return
        names = [name for name in route.interfaces if name is not None]
        if problem := ports.unknown_interface(names):
            raise ValueError(problem)
        self.addresses = [interfaces()[name][0] for name in names]
        self._switches = [route.switches(port, ranks) for port in range(len(names))]

    def neighbours(self, view: View, name: str) -> list[tuple[str, int]]:
        """The members that share a switch with the member ``name``, each with that switch's port."""
        return [
            (other.name, port)
            for port, switches in enumerate(self._switches)
            for other in view.members
            if other.name != name
            and any(rank_of(name) in switch and other.rank in switch for switch in switches)
        ]

    def lanes(self, route: Route, names: list[str], name: str, nbytes: int) -> tuple[list[Plan], list[Plan]]:
        """The plans of the member ``name`` for a sum and for a gather among ``names``.

        ``nbytes`` is the size of the message, or 0 if it is encoded.
        """
        node = names.index(name)
        nodes = len(names)
        if isinstance(route, SiteRoute):
            plan = route.plan(list(map(rank_of, names)), rank_of(name))
            return [plan], [replace(plan, reduce=[])]
        if not isinstance(route, PointToPoint):
            # The native route has no plan of its own. A ring fills the links best, but its hops grow with
            # the members, so small messages take the circulant plan.
            is_large = nbytes >= nodes * SMALLEST_ATOM_BYTES
            plan = plans.ring(node, nodes) if is_large else plans.circulant(node, nodes)
            return [plan], [replace(plan, reduce=[])]
        if not isinstance(route, BML) or list(map(rank_of, names)) == list(range(self._ranks)):
            return route.lanes(node, nodes), route.gather_lanes(node, nodes)
        # BML's plan needs a whole BCube. With members missing, each one serves a shard instead, and each lane
        # prefers another port.
        sums = [_on_port(plans.levels(node, nodes, [0]), port) for port in range(len(self._switches))]
        return sums, [replace(plan, reduce=[]) for plan in sums]

    def path(self, view: View, source: str, target: str, first_port: int | None = None) -> list[Hop]:
        """The shortest path over the view's members and working links, or else one hop on the main network.

        A route's data gives the ``first_port`` to prefer. Small control messages give none.
        """

        def preference(neighbour: tuple[str, int]) -> int:
            _, port = neighbour
            return (port - (first_port or 0)) % len(self._switches)

        # A breadth-first search.
        paths: dict[str, list[Hop]] = {source: []}
        frontier = deque([source])
        while self._switches and frontier and target not in paths:
            name = frontier.popleft()
            for other, port in sorted(self.neighbours(view, name), key=preference):
                if other not in paths and link_between(name, other, port) not in view.broken:
                    paths[other] = [*paths[name], (other, port)]
                    frontier.append(other)
        return paths.get(target) or [(target, CONTROL if first_port is None else DATA)]


def _on_port(plan: Plan, port: int) -> Plan:
    """A copy of ``plan`` with all its stages on ``port``."""
    reduce = [replace(stage, port=port) for stage in plan.reduce]
    gather = [replace(stage, port=port) for stage in plan.gather]
    return Plan(plan.owners, reduce, gather)
