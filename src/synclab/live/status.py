"""How a job stands, as plain values that travel between nodes and lie in a status file."""

import math
import re
from dataclasses import astuple, dataclass, fields
from typing import Any, TypeVar

Record = TypeVar("Record")
# A host is called slow below this share of the fastest.
_SLOW = 0.8
_DIGITS = 4


@dataclass(frozen=True)
class Host:
    """One node of the job. On a job of one node, one of its devices. A figure that is not known is None."""

    name: str
    number: int
    """Of the node, or of the device's rank."""
    devices: int
    speed: float | None = None
    """Of its slowest device on an equal batch, as a share of the job's fastest."""
    share: float | None = None
    """Of the samples."""
    rate: float | None = None
    """The bytes a second that its link can carry."""
    latency: float | None = None
    """Of its link, in seconds."""
    traffic: float | None = None
    """The bytes a second through its network interface, in the busier direction."""
    silent_seconds: float | None = None
    """Since its last report, if that is overdue."""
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
    """What the leader makes of all ranks' reports."""

    job: str
    """Tells jobs apart, and outlasts a change of the leader."""
    method: str
    step: int
    seconds_since_step: float
    step_seconds: float | None = None
    speedup_over_ddp: float | None = None
    """The measured samples a second, over those that are predicted for DDP."""
    speedup_over_one_node: float | None = None
    """The same, for the fastest node alone."""
    saved_over_ddp: float | None = None
    """How many seconds more DDP is predicted to have needed for the samples so far."""
    saved_over_one_node: float | None = None
    loss_bound: float | None = None
    """How far above DDP's the final loss is expected to be, at most. 0 where the updates are DDP's."""
    is_one_node: bool = False
    rate_between_sites: float | None = None
    """Where links are unequal: the bytes a second of the slowest link out of a site."""
    hosts: tuple[Host, ...] = ()

    @property
    def slow_host(self) -> Host | None:
        """The slowest, if it is clearly slower than the fastest."""
        slow = [host for host in self.hosts if host.speed is not None and host.speed < _SLOW]
        return min(slow, key=lambda host: host.speed or 0, default=None)

    @property
    def sites(self) -> list[list[Host]]:
        """The hosts that are close to each other. It is empty where all links are alike."""
        numbers = dict.fromkeys(host.site for host in self.hosts if host.site is not None)
        return [[host for host in self.hosts if host.site == number] for number in numbers]

    @property
    def slow_link(self) -> Host | None:
        """The host that is far from all others, if those are close to each other."""
        alone = [site[0] for site in self.sites if len(site) == 1]
        return alone[0] if len(alone) == 1 and len(self.sites) == 2 else None

    def metrics(self) -> dict[str, float]:
        """The known figures, under names that every tracker takes."""
        figures = {
            "step_seconds": self.step_seconds,
            "between_sites_mbit_per_s": self.rate_between_sites and 8e-6 * self.rate_between_sites,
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
            figures[f"{prefix}/link_mbit_per_s"] = host.rate and 8e-6 * host.rate
            figures[f"{prefix}/link_latency_ms"] = host.latency and 1e3 * host.latency
            figures[f"{prefix}/link_busy"] = host.busy
            figures[f"{prefix}/traffic_mbit_per_s"] = host.traffic and 8e-6 * host.traffic
        return {f"synclab/{name}": float(value) for name, value in figures.items() if value is not None}

    @classmethod
    def of(cls, row: list[Any]) -> "Status":
        """The reverse of ``as_row``."""
        *own, hosts = row
        return from_row(cls, [*own, tuple(from_row(Host, host) for host in hosts)])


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
    """The dataclass with these values. Raises ValueError if their number or a type is wrong."""
    for field, value in zip(fields(kind), row, strict=True):  # type: ignore[arg-type]
        wanted: Any = getattr(field.type, "__origin__", field.type)
        if not isinstance(value, wanted):
            raise ValueError(f"{field.name} cannot be {value!r}")
    return kind(*row)
