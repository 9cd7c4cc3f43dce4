"""The plain data of elastic membership: members, and views, which list the members at one time.

Both travel as JSON: ``dataclasses.asdict`` makes the record, and ``of`` reads it.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

Link = tuple[str, str, int]
"""A link of a multi-port route: the sorted names of its two members, and the index of its port."""


class Seat(NamedTuple):
    """A process's position in its job, as the launcher gave it."""

    rank: int
    ranks: int
    """The world size with which the job started."""
    local_rank: int = 0
    devices: int = 1
    """How many devices its node has."""

    @property
    def node(self) -> int:
        """The rank of the node's first device."""
        return self.rank - self.local_rank


@dataclass(frozen=True)
class Member:
    """One stay of a process in the job. A process that rejoins is a new member with its old job rank."""

    name: str
    """The job rank, a colon, and a random suffix that is new for each stay."""
    rank: int
    node: int
    """The rank of its node's first device."""
    addresses: tuple[tuple[str, int], ...]
    """The hosts and TCP ports where it listens: on the main network, then on each interface of the route."""

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Member":
        return cls(record["name"], record["rank"], record["node"], tuple(map(tuple, record["addresses"])))


@dataclass(frozen=True)
class View:
    """The members of the job at one time, oldest first.

    The coordinator accepts exactly one successor for each view, so a number identifies a view within its job.
    """

    number: int
    members: tuple[Member, ...]
    broken: tuple[Link, ...] = ()
    """The links that are down, around which messages are relayed."""
    reasons: dict[str, str] = field(default_factory=dict)
    """By name, why each member that the previous view had and this one lacks has left."""

    @classmethod
    def of(cls, record: dict[str, Any]) -> "View":
        members = tuple(map(Member.of, record["members"]))
        return cls(record["number"], members, tuple(map(tuple, record["broken"])), record["reasons"])

    @cached_property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    def joined_by(self, members: list[Member]) -> "View":
        """The next view, with ``members`` added."""
        return replace(self, number=self.number + 1, members=(*self.members, *members), reasons={})

    def with_whole_nodes(self, reasons: dict[str, str]) -> dict[str, str]:
        """Extend ``reasons`` for leaving, by name, to the other devices of the leavers' nodes."""
        lost_rank_of_node = {member.node: member.rank for member in self.members if member.name in reasons}
        whole_nodes = {
            member.name: f"its node has lost rank {lost_rank_of_node[member.node]}"
            for member in self.members
            if member.node in lost_rank_of_node
        }
        return whole_nodes | reasons

    def without(self, reasons: dict[str, str], broken: set[Link]) -> "View":
        """The next view, without the members named in ``reasons``, and with these ``broken`` links."""
        members = tuple(member for member in self.members if member.name not in reasons)
        return View(self.number + 1, members, tuple(sorted(broken)), reasons)


def rank_of(name: str) -> int:
    """The job rank in a member's name."""
    return int(name.partition(":")[0])


def link_between(name: str, other: str, port: int) -> Link:
    """The key of the link between two members, which is the same from both ends."""
    return min(name, other), max(name, other), port
