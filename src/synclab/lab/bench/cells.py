"""Chooses the *cells* that ``synclab bench`` times on a cluster: combinations of route, codec and size."""

import math
from dataclasses import dataclass
from typing import TypeVar

from synclab import codecs, routes
from synclab._bcube import bcube_radix
from synclab._checks import unknown
from synclab.lab.cluster.description import Cluster
from synclab.lab.config.components import build
from synclab.lab.errors import UsageError

EXACT = "none"
"""The codec name that stands for uncompressed values."""
_Part = TypeVar("_Part")
_LARGEST_WITHOUT_A_LINK = 1 << 26


@dataclass(frozen=True)
class Cell:
    """One all-reduce to time: ``nbytes`` of fp32 values, over a route and with a codec, both by name."""

    route: str
    codec: str
    nbytes: int

    @property
    def label(self) -> str:
        return self.route if self.codec == EXACT else f"{self.route} + {self.codec}"

    @property
    def layout(self) -> codecs.Layout:
        """The values' shapes: a near-square matrix, which PowerSGD needs, and the rest as a vector."""
        count = self.nbytes // 4
        side = math.isqrt(count)
        return codecs.Layout(("matrix", "rest"), ((side, count // side), (count % side,)))

    def cost(self, cluster: Cluster) -> routes.Cost:
        """The cell's predicted network cost. The backend's collectives count each node as one worker."""
        route = make_route(self.route, cluster.network.port_names)
        codec = make_codec(self.codec)
        if codec is None:
            return route.sum_cost(self.nbytes, cluster.nodes)
        return codec.cost(self.layout, route, cluster.nodes)


@dataclass(frozen=True)
class Timing:
    """The median time of a cell's all-reduce, and its traffic."""

    cell: Cell
    seconds: float
    port_bytes: list[dict[str, float]]
    """For each emulated node, what each port sent in one exchange."""


def make_route(name: str, interfaces: list[str]) -> routes.Route:
    """Build a route from its name, or from the dotted path of a user's class."""
    if "." in name:
        return _build_users_class(name, routes.Route, "--routes")  # type: ignore[type-abstract]
    with_ports = {"bml": routes.BML, "striped": routes.Striped}
    return with_ports[name](interfaces=interfaces) if name in with_ports else routes.resolve(name)


def make_codec(name: str) -> codecs.Codec | None:
    """Build a codec from its name, or from the dotted path of a user's class. None for ``EXACT``."""
    if "." in name:
        return _build_users_class(name, codecs.Codec, "--codecs")  # type: ignore[type-abstract]
    return None if name == EXACT else codecs.resolve(name)


def _build_users_class(name: str, kind: type[_Part], option: str) -> _Part:
    part = build({"_target_": name}, option)
    if not isinstance(part, kind):
        raise UsageError(f"{option}: {name} is not a {kind.__name__}.")
    return part


def choose_cells(
    cluster: Cluster, route_names: list[str] | None, codec_names: list[str] | None, sizes: list[int] | None
) -> list[Cell]:
    """The cells to time. The native route without a codec is always among them, as the baseline.

    By default they are every route without a codec, and every codec on the native route, or on BML in a
    BCube. If routes or codecs are named, each of those routes is paired with each of those codecs.
    """
    usable = _usable_routes(cluster)
    all_codecs = [EXACT, *sorted(codecs.Codec.by_name)]
    for kind, given, choices, make in (
        ("route on this network", route_names, usable, lambda name: make_route(name, [])),
        ("codec", codec_names, all_codecs, make_codec),
    ):
        for name in given or ():
            if "." in name:
                make(name)
            elif name not in choices:
                raise UsageError(f"{unknown(kind, name, choices)} Name your own as my_file.MyClass.")
    if route_names or codec_names:
        pairs = [(route, codec) for route in route_names or ["native"] for codec in codec_names or [EXACT]]
    else:
        carrier = "bml" if cluster.network.topology == "bcube" else "native"
        pairs = [(route, EXACT) for route in usable] + [(carrier, codec) for codec in all_codecs[1:]]
    pairs = list(dict.fromkeys([("native", EXACT), *pairs]))
    return [Cell(*pair, nbytes) for pair in pairs for nbytes in sizes or _default_sizes(cluster)]


def _usable_routes(cluster: Cluster) -> list[str]:
    """The names of the routes that the cluster's wiring allows."""
    network = cluster.network
    if network.topology == "bcube":
        return ["native", "bml"]
    names = list(routes.Route.by_name)
    if network.ports > 1:
        names.append("striped")
        try:
            bcube_radix(cluster.nodes, network.ports)
        except ValueError:
            return names
        names.append("bml")
    return names


def _default_sizes(cluster: Cluster) -> list[int]:
    """Sizes from 4 bytes to what one port carries in a second, whose all-reduce takes about two."""
    top = int(cluster.network.bytes_per_second) // 4 * 4 if cluster.nodes > 1 else _LARGEST_WITHOUT_A_LINK
    top = max(4, min(top, 1 << 30))
    return [size for size in (4 * 16**power for power in range(8)) if 2 * size <= top] + [top]
