"""Routes: the ways in which an all-reduce's bytes travel between ranks, such as a ring or a server.

An algorithm's ``route=`` takes one of these objects, or its name. ``base`` has the interface.
"""

from synclab._checks import unknown
from synclab.routes.base import Cost, Route
from synclab.routes.bml import BML
from synclab.routes.native import Native
from synclab.routes.ring import Ring, Striped
from synclab.routes.servers import ParameterServer, ShardedParameterServer

__all__ = ["BML", "Cost", "Native", "ParameterServer", "Ring", "Route", "ShardedParameterServer", "Striped"]


def resolve(route: str | Route) -> Route:
    """The route for a ``route=`` argument: the object itself, or a new route of that name."""
    if isinstance(route, Route):
        return route
    if not isinstance(route, str) or route not in Route.by_name:
        objects = " BML and Striped need their interfaces: synclab.routes.BML(interfaces=[...])."
        raise ValueError(unknown("route", route, Route.by_name) + objects)
    return Route.by_name[route]()
