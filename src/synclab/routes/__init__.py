"""Routes: how bytes travel between ranks."""

from synclab._checks import unknown
from synclab.routes.base import Cost, Route
from synclab.routes.native import Native

__all__ = ["Cost", "Native", "Route"]


def resolve(route: str | Route) -> Route:
    if isinstance(route, Route):
        return route
    if not isinstance(route, str) or route not in Route.by_name:
        raise ValueError(unknown("route", route, Route.by_name))
    return Route.by_name[route]()
