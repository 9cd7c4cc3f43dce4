"""The interface of a route, what it is given to connect, and the cost model that the planner uses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor


@dataclass(frozen=True)
class Cost:
    """The traffic of one exchange, without packet headers."""

    port_bytes: float = 0.0
    """The bytes through the busiest port, in one direction."""
    total_bytes: float = 0.0
    """The bytes that all workers send together."""
    hops: int = 0
    """How many messages must follow one another, each of which adds the link's latency."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.port_bytes + other.port_bytes, self.total_bytes + other.total_bytes, self.hops + other.hops
        )

    def seconds(self, bytes_per_second: float, latency: float = 0.0) -> float:
        """The least time on links of this rate and one-way latency."""
        return self.port_bytes / bytes_per_second + self.hops * latency


def even_cost(to_each_peer: float, workers: int, hops: int, ports: int = 1) -> Cost:
    """The cost of an exchange in which every worker sends equally much, spread over its ``ports``.

    Each sends ``to_each_peer`` bytes for every other worker.
    """
    sent = (workers - 1) * to_each_peer
    return Cost(sent / ports, workers * sent, hops if workers > 1 else 0)


@dataclass(frozen=True)
class Place:
    """What a replica group tells a route when it connects it: where this rank runs, and among whom."""

    device: torch.device
    node: int
    """The number of this rank's node."""
    timeout: timedelta | None = None
    """The time-out of the process groups that the route creates."""
    teams: list[list[int]] | None = None
    """If the route ``takes_teams``: sets of ranks, one on each node, that exchange among themselves alone."""
    backend: str | None = None
    """The backend that the native route is to use in place of the job's."""
    in_order: bool = False
    """If true, a route without ``blocks_host`` is called only from the training thread."""
    carrier: "Carrier | None" = None
    """In an elastic job, which has no process group: what carries a route's messages."""


class Encoding(Protocol):
    """A compressed form, such as int8, that must be decoded before it can be summed.

    Each stretch of a tensor that is encoded on its own starts at a multiple of ``block``.
    """

    block: int

    def encoded_bytes(self, count: int) -> int:
        """The size of the payload for ``count`` values."""

    def encode(self, values: Tensor, payload: Tensor, residual: Tensor, /) -> None:
        """Encode ``values + residual`` into ``payload``, and leave the rounding error in ``residual``."""

    def decode(self, payload: Tensor, values: Tensor, *, add: bool = False) -> None:
        """Decode ``payload`` into ``values``, or with ``add``, add it to them."""


class Carrier(Protocol):
    """Makes a route's calls for it in an elastic job, by the route's plans and among the present ranks."""

    @property
    def ranks(self) -> list[int]:
        """The job ranks that take part in the call that is under way."""

    def sum(self, route: "Route", flat: Tensor) -> None: ...

    def sum_encoded(self, route: "Route", flat: Tensor, residual: Tensor, encoding: Encoding) -> None: ...

    def all_gather(self, route: "Route", flat: Tensor, gathered: Tensor) -> None: ...

    def fill_rows(self, route: "Route", rows: Tensor) -> None:
        """All-gather in place. ``rows`` has one for each owner in the route's plan for a gather."""


class Route(ABC):
    """Sums and gathers flat tensors, and leaves the same bits on every rank.

    All ranks make the same calls in the same order, from one thread at a time. A route that ``blocks_host``
    runs in a thread beside training, so it needs process groups of its own, and none of them NCCL's.

    A subclass that is declared with ``name="..."`` can be chosen by that name.
    """

    by_name: ClassVar[dict[str, type["Route"]]] = {}
    workers: int
    """The number of ranks, known once connected."""
    takes_teams = False
    """Whether it honours ``Place.teams``. Only then can it carry shards, or sum in two levels."""
    sites: Sequence[Sequence[int]] | None = None
    """For a route that follows sites: the job ranks with which this rank exchanges, grouped by site."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            Route.by_name[name] = cls

    @abstractmethod
    def connect(self, place: Place) -> None:
        """Make the route's groups. All ranks call this, once the default process group exists."""

    @abstractmethod
    def close(self) -> None:
        """Release groups and buffers. The route may be connected again."""

    @abstractmethod
    def sum(self, flat: Tensor) -> None:
        """Replace ``flat`` with its sum over all ranks."""

    @abstractmethod
    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        """Replace ``flat`` with the sum of ``flat + residual`` over all ranks, sending encoded bytes.

        Each rank encodes each element once, and ``residual`` becomes the rounding error. So the result plus
        all ranks' residuals is the exact sum. Inside one node, nothing need be encoded.
        """

    @abstractmethod
    def all_gather(self, flat: Tensor, gathered: Tensor) -> None:
        """Fill row r of the contiguous ``gathered`` with rank r's ``flat``."""

    @abstractmethod
    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        """The traffic of a ``sum`` of ``nbytes`` among this many workers."""

    @abstractmethod
    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        """The traffic of an ``all_gather`` to which each of this many workers gives ``nbytes``."""

    @property
    def blocks_host(self) -> bool:
        """Whether calls wait for the network, as against queueing work on a CUDA stream."""
        return True

    @property
    def given(self) -> "Route":
        """The route that the user gave: this one, unless it is a group's wrapper around that."""
        return self

    def channels(self, device: torch.device) -> list["Route"]:
        """Routes over the same connections whose ``sum_encoded`` may run at once, each in its own thread."""
        return [self]

    def state_dict(self) -> dict[str, Any]:
        """This rank's state, as tensors and plain values."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what ``state_dict`` returned."""


def cut(count: int, parts: int, block: int = 1) -> list[slice]:
    """Cut ``count`` elements into ``parts`` nearly equal stretches that start at multiples of ``block``."""
    blocks = (count + block - 1) // block
    edges = [min(count, blocks * part // parts * block) for part in range(parts + 1)]
    return [slice(edges[part], edges[part + 1]) for part in range(parts)]
