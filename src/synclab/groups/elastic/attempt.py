"""One try at an exchange, among the members of one view."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from synclab.groups.elastic.membership import LONGEST_WAIT_SECONDS, Evicted, Finished, Membership
from synclab.groups.elastic.mesh import Hop
from synclab.groups.elastic.views import View
from synclab.net.values import Packet
from synclab.routes.plans import circulant_rounds

_LOOK_SECONDS = 0.5


class ViewChanged(Exception):
    """The members are no longer those of the attempt."""


class Attempt:
    """Its messages belong to a ``view`` and a ``lane``, so none can reach another attempt.

    Without a ``membership``, this member is the only one, and nothing is sent.
    """

    def __init__(self, membership: Membership | None, view: View, names: list[str], name: str, lane: str):
        self._membership = membership
        self.view = view
        self.names = names
        self.name = name
        self.lane = lane
        self.is_given_up = False
        self.label: Any = None
        """What this member has come for. It travels with the first gather, and is None after that."""
        self.on_labels: Callable[[dict[str, Any]], None] = lambda labels: None
        self.on_waiting: Callable[[], None] = lambda: None
        """Called now and then while a message is awaited."""

    @property
    def membership(self) -> Membership:
        assert self._membership is not None
        return self._membership

    @cached_property
    def nodes(self) -> list[list[str]]:
        """The names, node by node."""
        node_of = {member.name: member.node for member in self.view.members}
        nodes: dict[int | None, list[str]] = {}
        for name in self.names:
            nodes.setdefault(node_of.get(name), []).append(name)
        return list(nodes.values())

    def gather(self, value: Any, topic: str = "note") -> dict[str, Any]:
        """A copy of every member's value, by name. A member sends three messages for each factor of four."""
        label = self.label
        self.label = None
        count = len(self.names)
        if count == 1:
            return {self.name: value}
        own = self.names.index(self.name)
        mesh = self.membership.mesh
        held = [mesh.unpack(mesh.pack([label, value]))]
        for transfers in circulant_rounds(count):
            for distance, length in transfers:
                self.send(self.names[own - distance], topic, held[:length])
            for distance, _ in transfers:
                held += self.receive(self.names[(own + distance) % count], topic)
        pairs = {name: held[place - own] for place, name in enumerate(self.names)}
        if label is not None:
            self.on_labels({name: their_label for name, (their_label, _) in pairs.items()})
        return {name: their_value for name, (_, their_value) in pairs.items()}

    def compare_labels(self) -> None:
        """Before any message that is not a gather's."""
        if self.label is not None:
            self.gather(None)

    def send(self, addressee: str, topic: str, value: Any, path: Sequence[Hop] | None = None) -> None:
        self.send_packet(addressee, topic, self.membership.mesh.pack(value), path)

    def receive(self, sender: str, topic: str) -> Any:
        return self.membership.mesh.unpack(self.receive_packet(sender, topic))

    def send_packet(self, addressee: str, topic: str, packet: Packet, path: Sequence[Hop] | None) -> None:
        path = path or self.membership.wiring.path(self.view, self.name, addressee)
        self.membership.mesh.send(path, self.view.number, f"{self.lane}:{topic}", packet)

    def receive_packet(self, sender: str, topic: str) -> Packet:
        mesh = self.membership.mesh
        place = self.view.number, sender, f"{self.lane}:{topic}"
        with mesh.changed:
            self.wait_until(lambda: mesh.has(*place), sender)
            return mesh.take(*place)

    def wait_until(self, holds: Callable[[], bool], awaited: str) -> None:
        """Under the mesh's lock. ``awaited`` is the member that is to make it hold."""
        start = time.monotonic()
        while not holds():
            self.check_view()
            if time.monotonic() - start > LONGEST_WAIT_SECONDS:
                minutes = LONGEST_WAIT_SECONDS / 60
                self.membership.accuse(awaited, f"it kept the others waiting for {minutes:g} minutes")
            self.membership.mesh.changed.wait(_LOOK_SECONDS)
            if time.monotonic() - start > _LOOK_SECONDS:
                self.on_waiting()

    def check_view(self) -> None:
        end = self.membership.end
        if end is not None and not isinstance(end, Evicted | Finished):
            raise end
        if end is not None or self.membership.view is not self.view:
            self.is_given_up = True
            raise ViewChanged
