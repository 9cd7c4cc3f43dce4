"""A running job's speeds, links and predicted gains, for ``synclab status`` and the logged metrics.

They are sent between ranks and written to status files as JSON lists, so the order of the fields is part of
those formats.
"""

import math
import re
from dataclasses import astuple, dataclass, fields
from typing import Any, TypeVar, get_origin

Record = TypeVar("Record")
# A host is called slow below this share of the fastest.
_SLOW = 0.8
_DIGITS = 4
_MBIT_PER_BYTE = 8e-6


@dataclass(frozen=True)
class Host:
    """One node of the job. On a job of one node, one of its devices. A figure that is not known is None."""

    name: str
    number: int
    """The node's number, or on a job of one node the device's rank."""
    devices: int
    speed: float | None = None
    """The speed of its slowest device on an equal batch, as a share of the job's fastest."""
    share: float | None = None
    """Its share of the job's samples."""
    rate: float | None = None
    """The bytes a second that its link can carry."""
    latency: float | None = None
    """Its link's latency, in seconds."""
    traffic: float | None = None
    """The bytes a second through its network interface, in the busier direction."""
    silent_seconds: float | None = None
    """The seconds since its last report, if the next is overdue."""
    site: int | None = None
    """Where links are unequal: a number that it shares with the hosts that are close to it."""

    @property
    def busy(self) -> float | None:
        """The share of its link's rate that is in use."""
        if self.traffic is None or not self.rate:
            return None
        # The traffic includes headers, and the rate does not.
        return min(self.traffic / self.rate, 1.0)


@dataclass(frozen=True)
class Status:
    """The state of a whole job, which the leader computes from all ranks' reports.

    The leader is rank 0, unless an elastic job has lost that rank. A figure that is not known is None.
    """

    job: str
    """A random ID of the job, which outlasts a change of leader."""
    method: str
    """The algorithm's name, and in brackets how it synchronises at present."""
    step: int
    seconds_since_step: float
    step_seconds: float | None = None
    """The recent time of a step: the median over the ranks."""
    speedup_over_ddp: float | None = None
    """The measured samples a second, over those that are predicted for DDP."""
    speedup_over_one_node: float | None = None
    """The measured samples a second, over those that are predicted for the fastest node alone."""
    saved_over_ddp: float | None = None
    """How many seconds more DDP is predicted to have needed for the samples so far."""
    saved_over_one_node: float | None = None
    """The same for the fastest node alone. Either saving is negative where the job is the slower."""
    loss_bound: float | None = None
    """The most by which the final loss is expected to exceed DDP's, in the loss's own units.

    0 where the updates are DDP's.
    """
    is_one_node: bool = False
    rate_between_sites: float | None = None
    """Where links are unequal: the bytes a second of the slowest link out of a site."""
    hosts: tuple[Host, ...] = ()

    @property
    def slow_host(self) -> Host | None:
        """The slowest host, if it is clearly slower than the fastest."""
        slow = [host for host in self.hosts if host.speed is not None and host.speed < _SLOW]
        return min(slow, key=lambda host: host.speed or 0, default=None)

    @property
    def sites(self) -> list[list[Host]]:
        """The hosts, grouped by site. Empty where all links are alike."""
        numbers = dict.fromkeys(host.site for host in self.hosts if host.site is not None)
        return [[host for host in self.hosts if host.site == number] for number in numbers]

    @property
    def slow_link(self) -> Host | None:
        """The host that is far from all others, if those are close to each other."""
        alone = [site[0] for site in self.sites if len(site) == 1]
        return alone[0] if len(alone) == 1 and len(self.sites) == 2 else None

    def metrics(self) -> dict[str, float]:
        """The known figures, under names that every experiment tracker accepts."""
        figures = {
            "step_seconds": self.step_seconds,
            "between_sites_mbit_per_s": _scaled(self.rate_between_sites, _MBIT_PER_BYTE),
            "predicted/speedup_over_ddp": self.speedup_over_ddp,
            "predicted/speedup_over_one_node": self.speedup_over_one_node,
            "predicted/seconds_saved_over_ddp": self.saved_over_ddp,
            "predicted/seconds_saved_over_one_node": self.saved_over_one_node,
            "predicted/loss_bound": self.loss_bound,
        }
        kind = "rank" if self.is_one_node else "node"
        for host in self.hosts:
            prefix = f"{kind}{host.number}_{re.sub(r'[^A-Za-z0-9_-]', '_', host.name)}"
            figures[f"{prefix}/speed"] = host.speed
            figures[f"{prefix}/share"] = host.share
            figures[f"{prefix}/link_mbit_per_s"] = _scaled(host.rate, _MBIT_PER_BYTE)
            figures[f"{prefix}/link_latency_ms"] = _scaled(host.latency, 1e3)
            figures[f"{prefix}/link_busy"] = host.busy
            figures[f"{prefix}/traffic_mbit_per_s"] = _scaled(host.traffic, _MBIT_PER_BYTE)
        return {f"synclab/{name}": float(value) for name, value in figures.items() if value is not None}

    @classmethod
    def of(cls, row: list[Any]) -> "Status":
        """Rebuild a status from the list that ``as_row`` made of it."""
        *own, hosts = row
        return from_row(cls, [*own, tuple(from_row(Host, host) for host in hosts)])


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else factor * value


def as_row(record: Any) -> list[Any]:
    """A dataclass's values as a list for JSON, with few digits, since some links carry very little."""

    def shortened(value: Any) -> Any:
        if isinstance(value, tuple):
            return [shortened(item) for item in value]
        if isinstance(value, float):
            return float(f"{value:.{_DIGITS}g}") if math.isfinite(value) else None
        return value

    return list(shortened(astuple(record)))


def from_row(kind: type[Record], row: list[Any]) -> Record:
    """Build the dataclass ``kind`` from a list. Raises ValueError if its length or a type is wrong."""
    for field, value in zip(fields(kind), row, strict=True):  # type: ignore[arg-type]
        wanted: Any = tuple if get_origin(field.type) is tuple else field.type
        if not isinstance(value, wanted):
            raise ValueError(f"{field.name} cannot be {value!r}")
    return kind(*row)
