"""Which members meet on which port, and the ways round those that are lost."""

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
    """On one network, any two meet by their main addresses."""

    def __init__(self, route: Route, ranks: int) -> None:
        self._ranks = ranks
        self.addresses: list[str] = []
        self._switches: list[list[list[int]]] = []
        if not isinstance(route, PointToPoint):
            return
        names = [name for name in route.interfaces if name is not None]
        if problem := ports.unknown_interface(names):
            raise ValueError(problem)
        self.addresses = [interfaces()[name][0] for name in names]
        self._switches = [route.switches(port, ranks) for port in range(len(names))]

    def neighbours(self, view: View, name: str) -> list[tuple[str, int]]:
        """The members that it meets on a port of the route, each with that port."""
        return [
            (other.name, port)
            for port, switches in enumerate(self._switches)
            for other in view.members
            if other.name != name and any(rank_of(name) in each and other.rank in each for each in switches)
        ]

    def lanes(self, route: Route, names: list[str], name: str, nbytes: int) -> tuple[list[Plan], list[Plan]]:
        """A member's plans for a sum and for a gather, of so many bytes that are not encoded."""
        node = names.index(name)
        nodes = len(names)
        if isinstance(route, SiteRoute):
            plan = route.plan(list(map(rank_of, names)), rank_of(name))
            return [plan], [replace(plan, reduce=[])]
        if not isinstance(route, PointToPoint):
            # A ring fills the links best, but takes a message for each member, one after the other.
            is_large = nbytes >= nodes * SMALLEST_ATOM_BYTES
            plan = plans.ring(node, nodes) if is_large else plans.circulant(node, nodes)
            return [plan], [replace(plan, reduce=[])]
        if not isinstance(route, BML) or list(map(rank_of, names)) == list(range(self._ranks)):
            return route.lanes(node, nodes), route.gather_lanes(node, nodes)
        # In a BCube with holes each member serves a shard, and each lane starts out on another level.
        sums = [_on_port(plans.levels(node, nodes, [0]), port) for port in range(len(self._switches))]
        return sums, [replace(plan, reduce=[]) for plan in sums]

    def path(self, view: View, source: str, target: str, first_port: int | None = None) -> list[Hop]:
        """The shortest over living members and links. Where there is none, the main network serves.

        Data names a ``first_port``, and a meeting's small messages do not.
        """
        paths: dict[str, list[Hop]] = {source: []}
        ahead = deque([source])
        while self._switches and ahead and target not in paths:
            hops = self.neighbours(view, name := ahead.popleft())
            for other, port in sorted(
                hops, key=lambda hop: (hop[1] - (first_port or 0)) % len(self._switches)
            ):
                if other not in paths and link_between(name, other, port) not in view.broken:
                    paths[other] = [*paths[name], (other, port)]
                    ahead.append(other)
        return paths.get(target) or [(target, CONTROL if first_port is None else DATA)]


def _on_port(plan: Plan, port: int) -> Plan:
    reduce, gather = ([replace(stage, port=port) for stage in each] for each in (plan.reduce, plan.gather))
    return Plan(plan.owners, reduce, gather)
