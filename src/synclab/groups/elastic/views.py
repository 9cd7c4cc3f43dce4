"""Who is in the job."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

Link = tuple[str, str, int]
"""Two members' names, in order, and the port on which they meet."""


class Seat(NamedTuple):
    """Where a process stands in its job."""

    rank: int
    ranks: int
    local_rank: int = 0
    devices: int = 1
    """Of its node."""

    @property
    def node(self) -> int:
        """The rank of the node's first device."""
        return self.rank - self.local_rank


@dataclass(frozen=True)
class Member:
    """One life of a process in the job. A node that comes back is a new member with the old rank."""

    name: str
    rank: int
    node: int
    """The rank of its node's first device."""
    addresses: tuple[tuple[str, int], ...]
    """Where it listens: towards the coordinator, and then on each port of the route."""

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Member":
        return cls(record["name"], record["rank"], record["node"], tuple(map(tuple, record["addresses"])))


@dataclass(frozen=True)
class View:
    """The members, oldest first. Each view follows from exactly one other, by the coordinator's word."""

    number: int
    members: tuple[Member, ...]
    broken: tuple[Link, ...] = ()
    reasons: dict[str, str] = field(default_factory=dict)
    """Why those of the last view that are not in this one have left."""

    @classmethod
    def of(cls, record: dict[str, Any]) -> "View":
        members = tuple(map(Member.of, record["members"]))
        return cls(record["number"], members, tuple(map(tuple, record["broken"])), record["reasons"])

    @cached_property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    def joined_by(self, members: list[Member]) -> "View":
        return replace(self, number=self.number + 1, members=(*self.members, *members), reasons={})

    def with_whole_nodes(self, reasons: dict[str, str]) -> dict[str, str]:
        """Those who leave, with the other devices of their nodes."""
        first_lost = {member.node: member.rank for member in self.members if member.name in reasons}
        others = (member for member in self.members if member.node in first_lost)
        return {each.name: f"its node has lost rank {first_lost[each.node]}" for each in others} | reasons

    def without(self, reasons: dict[str, str], broken: set[Link]) -> "View":
        members = tuple(member for member in self.members if member.name not in reasons)
        return View(self.number + 1, members, tuple(sorted(broken)), reasons)


def rank_of(name: str) -> int:
    return int(name.partition(":")[0])


def link_between(one: str, other: str, port: int) -> Link:
    return min(one, other), max(one, other), port
