"""One attempt at an exchange: messages and gathers among the members of one view.

``Transactions`` creates the attempts. Every wait in one raises ``ViewChanged`` once its view is out of date,
which is how a collective is given up when a member is lost.
"""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch

from synclab._gateways import gather_through_gateways
from synclab.groups.elastic.membership import LONGEST_WAIT_SECONDS, Evicted, Finished, Membership
from synclab.groups.elastic.mesh import DATA, Hop
from synclab.groups.elastic.views import View, rank_of
from synclab.net.values import Packet
from synclab.routes.plans import circulant_rounds

Label = list[Any]
"""The name of a call, and how many gates its caller has passed."""
_POLL_SECONDS = 0.5


class ViewChanged(Exception):
    """The attempt's view is no longer current, or this member's stay has ended."""


class Attempt:
    """Sends and receives messages that are keyed by view and lane, so none can reach another attempt.

    Args:
        membership: None for a member that is out. It is then alone, and nothing is sent.
        view: The view for which the attempt is valid.
        names: The members that take part.
        name: This member.
        lane: The sequence of exchanges to which the attempt belongs.
    """

    def __init__(self, membership: Membership | None, view: View, names: list[str], name: str, lane: str):
        self._membership = membership
        self.view = view
        self.names = names
        self.name = name
        self.lane = lane
        self.sites: Sequence[Sequence[int]] | None = None
        """The members' job ranks by site, if a gather is to cross only once between sites."""
        self.may_accuse = True
        """Whether a member that keeps this one waiting very long is proposed for eviction."""
        self.is_given_up = False
        """Whether ``ViewChanged`` has been raised."""
        self.label: Label | None = None
        """Which call this member is making. It travels with the first gather, and is None after that."""
        self.on_labels: Callable[[dict[str, Label]], None] = lambda labels: None
        """Called with all members' labels, for ``Lockstep`` to compare."""
        self.on_waiting: Callable[[], None] = lambda: None
        """Called now and then while a message is awaited."""

    @property
    def membership(self) -> Membership:
        assert self._membership is not None
        return self._membership

    @cached_property
    def nodes(self) -> list[list[str]]:
        """The names of the members that take part, grouped by node."""
        node_of = {member.name: member.node for member in self.view.members}
        nodes: dict[int | None, list[str]] = {}
        for name in self.names:
            nodes.setdefault(node_of.get(name), []).append(name)
        return list(nodes.values())

    def gather(self, value: Any, topic: str = "note") -> dict[str, Any]:
        """All-gather ``value``, and return every member's by name."""
        label = self.label
        self.label = None
        if len(self.names) == 1:
            return {self.name: value}
        mesh = self.membership.mesh
        own = mesh.unpack(mesh.pack([label, value]))
        all_gather = self._gather_in_rounds if self.sites is None else self._gather_by_sites
        pairs = all_gather(own, topic)
        if label is not None:
            self.on_labels({name: their_label for name, (their_label, _) in pairs.items()})
        return {name: their_value for name, (_, their_value) in pairs.items()}

    def time_messages(self, peers: list[str], nbytes: int) -> list[tuple[float, float]]:
        """See ``ReplicaGroup.time_messages``."""
        if len(self.names) == 1:
            return []
        mesh = self.membership.mesh
        # Connections open at their first message, which must therefore not be timed.
        for peer in peers:
            self.send(peer, "greeting", None, [(peer, DATA)])
        for peer in peers:
            self.receive(peer, "greeting")
        self.gather(None)
        began = time.monotonic()
        message = mesh.pack(torch.zeros(nbytes, dtype=torch.uint8, device="cpu"))
        for peer in peers + peers:
            self.send_packet(peer, "timed", message, [(peer, DATA)])
        arrivals: dict[str, list[float]] = {peer: [] for peer in peers}

        def have_arrived() -> bool:
            for peer, seconds in arrivals.items():
                key = self.view.number, peer, f"{self.lane}:timed"
                while len(seconds) < 2 and mesh.has(*key):
                    mesh.take(*key)
                    seconds.append(mesh.heard[peer, DATA] - began)
            return all(len(seconds) == 2 for seconds in arrivals.values())

        with mesh.changed:
            for peer in peers:
                self.wait_until(lambda: have_arrived() or len(arrivals[peer]) == 2, peer)  # noqa: B023
        return [(first, second) for first, second in arrivals.values()]

    def compare_labels(self) -> None:
        """Gather the labels, unless a gather has done so. Call it before sending any other message."""
        if self.label is not None:
            self.gather(None)

    def send(self, addressee: str, topic: str, value: object, path: Sequence[Hop] | None = None) -> None:
        """Send a value without blocking, along ``path`` or else along the shortest one."""
        self.send_packet(addressee, topic, self.membership.mesh.pack(value), path)

    def receive(self, sender: str, topic: str) -> Any:
        """Wait for the next value from ``sender`` under ``topic``."""
        return self.membership.mesh.unpack(self.receive_packet(sender, topic))

    def send_packet(self, addressee: str, topic: str, packet: Packet, path: Sequence[Hop] | None) -> None:
        path = path or self.membership.wiring.path(self.view, self.name, addressee)
        self.membership.mesh.send(path, self.view.number, f"{self.lane}:{topic}", packet)

    def receive_packet(self, sender: str, topic: str) -> Packet:
        mesh = self.membership.mesh
        key = self.view.number, sender, f"{self.lane}:{topic}"
        with mesh.changed:
            self.wait_until(lambda: mesh.has(*key), sender)
            return mesh.take(*key)

    def wait_until(self, holds: Callable[[], bool], awaited: str) -> None:
        """Wait, under the mesh's lock, until ``holds()`` or until the view changes.

        ``awaited`` names the member that is waited for. After a very long wait, it is proposed for eviction.
        """
        start = time.monotonic()
        while not holds():
            self.check_view()
            if self.may_accuse and time.monotonic() - start > LONGEST_WAIT_SECONDS:
                minutes = LONGEST_WAIT_SECONDS / 60
                self.membership.accuse(awaited, f"it kept the others waiting for {minutes:g} minutes")
            self.membership.mesh.changed.wait(_POLL_SECONDS)
            if time.monotonic() - start > _POLL_SECONDS:
                self.on_waiting()

    def check_view(self) -> None:
        """Raise ``ViewChanged`` if the attempt is out of date, or the job's error if it has stopped."""
        end = self.membership.end
        if end is not None and not isinstance(end, Evicted | Finished):
            raise end
        if end is not None or self.membership.view is not self.view:
            self.is_given_up = True
            raise ViewChanged

    def _gather_in_rounds(self, value: Any, topic: str) -> dict[str, Any]:
        """Bruck's all-gather, in which a member sends three messages for each factor of four members."""
        count = len(self.names)
        own = self.names.index(self.name)
        held = [value]
        for transfers in circulant_rounds(count):
            for distance, length in transfers:
                self.send(self.names[own - distance], topic, held[:length])
            for distance, _ in transfers:
                held += self.receive(self.names[(own + distance) % count], topic)
        return {name: held[place - own] for place, name in enumerate(self.names)}

    def _gather_by_sites(self, value: Any, topic: str) -> dict[str, Any]:
        def swap(sent: Any, to: Sequence[str], senders: Sequence[str]) -> list[Any]:
            for addressee in to:
                self.send(addressee, topic, sent)
            return [self.receive(sender, topic) for sender in senders]

        sites = [[name for name in self.names if rank_of(name) in ranks] for ranks in self.sites or ()]
        values = gather_through_gateways(value, self.name, list(filter(None, sites)), swap)
        return {name: values[name] for name in self.names}
