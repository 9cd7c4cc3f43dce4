"""The elastic group's heartbeat thread, whose policy is to evict, and the change to the next view."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from synclab.faults.heartbeat import Heartbeat, HoldUps
from synclab.faults.progress import Progress, Reading, State
from synclab.groups.elastic.coordinator import CoordinatorLink, Job
from synclab.groups.elastic.mesh import Mesh
from synclab.groups.elastic.views import Link, View, link_between, rank_of
from synclab.groups.elastic.wiring import Wiring
from synclab.net.handshake import Refused

LONGEST_WAIT_SECONDS = 1800.0
"""For a node that lives but never comes, and for a network that stays apart."""
_BEATS_IN_TIMEOUT = 10
# A member sends no more than this many in a second, unless the time-out needs them.
_BEATS_IN_SECOND = 12
_SHORTEST_BEAT_SECONDS = 0.25
_GOODBYE_SECONDS = 2.0
_OWN_ERROR_SECONDS = 1.0
log = logging.getLogger("synclab")


class Evicted(Exception):
    """The others have gone on without this node. It can join them again."""


class Finished(Exception):
    """The others have trained to the end."""


class Membership:
    """A closed connection is a dead member, and silence on all connections is a frozen or cut-off one.

    ``host`` names the member that is the coordinator too, if one is.
    """

    def __init__(
        self,
        mesh: Mesh,
        link: CoordinatorLink,
        job: Job,
        view: View,
        host: str | None,
        wiring: Wiring,
    ) -> None:
        self.mesh = mesh
        self._link = link
        self._job = job
        self._host = host
        self.wiring = wiring
        self.view = View(0, ())
        self.name = mesh.own.name
        self.end: Exception | None = None
        """What every wait raises from now on."""
        self.first_view = view
        self.epoch = 0
        self.on_note: Callable[[int, Any], None] = lambda sender, note: None
        self.tally: list[list[float]] = []
        """The job's, once it has one. The coordinator keeps it for nodes that come later."""
        self.position: Callable[[], list[int]] = list
        """How far this member has come, for its heartbeats."""
        self.positions: dict[str, list[int]] = {}
        """What the others' last heartbeats said."""
        self._loading: set[str] = set()
        """The others that wait for their loaders."""
        self._heartbeat = Heartbeat(job.timeout)
        self._hold_ups = HoldUps[str]()
        self._reasons: dict[str, str] = {}
        self._mended_since: dict[Link, float] = {}
        """Of the broken links that carry heartbeats again."""
        self._were_silent: set[str] = set()
        self._whole_at = time.monotonic()
        self._minority_since: float | None = None
        self._wake = threading.Event()
        self._ended = threading.Event()
        self._has_warned = False
        self._has_asked_after_host = False
        """Whether the coordinator was called once the connection to its member had closed."""
        self._threads = [threading.Thread(target=each, daemon=True) for each in (self._watch, self._consult)]

    def start(self, on_view: Callable[[View, View], None], progress: Progress) -> None:
        """``on_view`` gets the old view and the new one, under the mesh's lock."""
        self._on_view = on_view
        self._progress = progress
        self.mesh.on_news = self._hear
        self._adopt(self.first_view, announce=True)
        for thread in self._threads:
            thread.start()

    @property
    def peers(self) -> list[str]:
        return [name for name in self.view.names if name != self.name]

    def send_note(self, rank: int, note: Any) -> None:
        """See ``ReplicaGroup.send_note``."""
        for name in self.peers:
            if rank_of(name) == rank and self.end is None:
                self.mesh.tell(name, "note", note)

    def accuse(self, name: str, reason: str) -> None:
        self._reasons.setdefault(name, reason)
        self._wake.set()

    def withdraw(self, reason: str) -> None:
        """Have the others go on without this member, which may join them again."""
        self._tell_all("leaves", reason)
        self._stop(Evicted(reason))

    def leave(self, reason: str | None) -> None:
        """Without a reason, the job has finished."""
        was_in = self.end is None
        self._stop(Evicted(reason))
        if isinstance(self.end, Finished):
            # Another member may see this one's connection close before the news reaches it.
            self._tell_all("finished", None)
        elif was_in:
            self._tell_all("finished" if reason is None else "leaves", reason)
        self._link.close()
        if reason is None and self._host in (None, self.name):
            link = self._link.with_timeout(_GOODBYE_SECONDS)
            link.call("report", job=self._job.name, number=self.view.number, epoch=0, finished=True)
            link.close()
        self.mesh.close(0 if isinstance(self.end, Evicted) and not was_in else _GOODBYE_SECONDS)

    @property
    def _beat(self) -> float:
        """The seconds between two heartbeats."""
        wanted = max(_SHORTEST_BEAT_SECONDS, len(self.peers) / _BEATS_IN_SECOND)
        return min(self._job.timeout / _BEATS_IN_TIMEOUT, wanted)

    def _tell_all(self, topic: str, value: Any) -> None:
        """On the route's ports too, since in a BCube the main network runs over those links and servers."""
        for name in self.peers:
            self.mesh.tell(name, topic, value)
        for name, port in self.wiring.neighbours(self.view, self.name):
            self.mesh.tell(name, topic, value, port)

    def _hear(self, sender: str, topic: str, value: Any) -> None:
        if topic == "view":
            self._adopt(View.of(value), announce=bool(self.wiring.addresses))
        elif topic == "knock":
            self.mesh.tell(sender, "beat")
        elif sender not in self.view.names:
            return
        elif topic == "beat":
            self._hear_beat(sender, *(value or (False, None, {})))
        elif topic == "note":
            self.on_note(rank_of(sender), value)
        elif topic == "finished":
            self._stop(Finished())
        elif topic == "stops":
            self._stop(RuntimeError(value))
        elif topic == "leaves":
            self.accuse(sender, value)
        elif topic == "closed":
            self._wake.set()

    def _hear_beat(self, sender: str, is_loading: bool, position: list[int] | None, silences: Any) -> None:
        self._loading = self._loading | {sender} if is_loading else self._loading - {sender}
        if position:
            self.positions[sender] = position
        for name, silence in (silences or {}).items():
            # News ages a little at each hop, or it would echo for ever.
            self._heartbeat.hear(name, time.monotonic() - silence - self._beat / 4)

    def _adopt(self, view: View, *, announce: bool = False) -> None:
        with self.mesh.changed:
            if view.number <= self.view.number or self.end is not None:
                return
            before = self.view
            self.view = view
            gone = set(before.names) - set(view.names)
            for member in view.members:
                self.mesh.introduce(member)
                if member.name not in before.names:
                    self._heartbeat.expect(member.name)
            if announce:
                self._tell_all("view", asdict(view))
                for name in gone - {self.name}:
                    self.mesh.tell(name, "view", asdict(view))
            if self.name not in view.names:
                self._stop(Evicted(view.reasons.get(self.name, "it did not answer in time")))
                return
            self.mesh.forget(view.number, gone)
            self._on_view(before, view)
            self.mesh.changed.notify_all()

    def _stop(self, end: Exception) -> None:
        with self.mesh.changed:
            self.end = self.end or end
            self.mesh.changed.notify_all()
        self._wake.set()
        self._ended.set()

    def _watch(self) -> None:
        while self.end is None:
            if self._heartbeat.has_stood_still:
                self._mended_since.clear()
            if self._heartbeat.since_last_beat > self._job.timeout:
                # The others may have gone on without this member, and hung up though they live.
                self._were_silent |= set(self.peers)
            self._heartbeat.beat(self._beat)
            # Where members relay for each other, they also tell whom they have heard.
            silences = self._silences() if self.wiring.addresses else None
            began = self._progress.fetch_began
            is_loading = began is not None and time.monotonic() - began > self._beat
            self._tell_all("beat", [is_loading, self.position(), silences])
            self._leave_if_stuck(is_loading)
            if self._verdict() is not None:
                self._wake.set()
            self._ended.wait(self._heartbeat.next_beat - time.monotonic())

    def _leave_if_stuck(self, is_loading: bool) -> None:
        """A long step or validation is no fault, but a loader that gives no batch is."""
        loading = self._loading | {self.name} if is_loading else self._loading
        readings = {
            name: Reading(State.BUSY if name in loading else State.MOVING, place=0)
            for name in self.view.names
        }
        # A fault shows up to two beats late.
        limit = round(self._job.timeout / self._beat) - 2
        if self.name in self._hold_ups.count(readings, limit):
            self.withdraw(f"its loader has given no batch for {self._job.timeout:g} s")

    def _consult(self) -> None:
        """In a thread of its own, since the coordinator may not answer."""
        wants_whole = False
        while self.end is None:
            self._wake.clear()
            is_host_closed = self._host in self.mesh.closed
            view = self.view
            proposal = self._verdict()
            job = self._job
            whole = {"job": asdict(job), "view": asdict(view)} if wants_whole and self._has_majority else None
            try:
                if proposal is not None and proposal.number == view.number + 1 and not wants_whole:
                    answer = self._link.call("replace", job=job.name, old=asdict(view), new=asdict(proposal))
                    wants_whole = (
                        answer is not None and answer.get("view", {}).get("number", 0) <= view.number
                    )
                else:
                    place = {"number": view.number, "epoch": self.epoch, "finished": False}
                    answer = self._link.call("report", job=job.name, whole=whole, tally=self.tally, **place)
                    wants_whole = bool(answer and answer.get("wants_whole"))
            except Refused:
                answer = None
            if answer and answer.get("replaced"):
                self._stop(RuntimeError("The coordinator has given this job up, and serves another now."))
            elif answer and answer.get("finished"):
                # This member came too late for the others to tell it.
                self._stop(Finished())
            elif answer and "view" in answer:
                self._adopt(View.of(answer["view"]), announce=True)
            self._has_asked_after_host = is_host_closed
            self._wake.wait(self._beat)
        self._link.close()

    def _silences(self) -> dict[str, float]:
        """Bytes on any connection are a sign of life."""
        for (name, _), heard in self.mesh.heard.copy().items():
            self._heartbeat.hear(name, heard)
        return {name: self._heartbeat.silence(name) for name in self.peers}

    @property
    def _has_majority(self) -> bool:
        """Among those that are not known to be dead. Of two equal halves, the coordinator's goes on."""
        silences = self._silences()
        dead = self.mesh.closed - self._were_silent
        living = [name for name in silences if name not in dead]
        heard = [
            name for name in living if silences[name] < self._job.timeout / 2 and name not in self.mesh.closed
        ]
        half = (len(living) + 1) / 2
        return len(heard) + 1 > half or (len(heard) + 1 == half and self._host in (None, self.name, *heard))

    def _verdict(self) -> View | None:
        """The view that should follow, if one should."""
        stood_still = self._heartbeat.has_stood_still
        view = self.view
        silences = self._silences()
        timeout = self._job.timeout
        now = time.monotonic()
        # Asked before and after, since the other thread's beat may fall in between.
        if stood_still or self._heartbeat.has_stood_still:
            return None
        closed = self.mesh.closed & silences.keys()
        silent = {name for name in silences if silences[name] > timeout} - closed
        if now - self._whole_at > timeout or silent:
            self._whole_at = now
            self._were_silent = silent | (self._were_silent & closed)
        reasons = dict.fromkeys(silent, f"it was silent for {timeout:g} s, so it is frozen or cut off")
        reasons |= dict.fromkeys(closed, "its connection closed, so its process has ended")
        reasons |= {name: reason for name, reason in self._reasons.copy().items() if name in silences}
        reasons = view.with_whole_nodes(reasons)
        broken = self._broken_links(silences)
        if not reasons and broken == set(view.broken):
            self._minority_since = None
            self._has_warned = False
            return None
        return view.without(reasons, broken) if self._may_go_on(reasons) else None

    def _may_go_on(self, reasons: dict[str, str]) -> bool:
        now = time.monotonic()
        has_majority = self._has_majority
        closed = self.mesh.closed
        waited = now - (since := self._minority_since or now)
        self._minority_since = since
        if self._host in closed and not self._has_asked_after_host:
            # It also hangs up on a member that it has gone on without.
            self._wake.set()
            return False
        if self._host in self._reasons and waited < _OWN_ERROR_SECONDS:
            # Rank 0 has said why it leaves, and this member may be about to raise the same error itself.
            return False
        if self._host in reasons and (has_majority or self._host in closed):
            self._stop_all(
                f"Rank 0 is lost ({reasons[self._host or '']}), and it was the job's coordinator, so the job "
                "stops. Go on from the last checkpoint. With `synclab coordinator` and coordinator=, any "
                "node may be lost."
            )
        elif not has_majority and self._host == self.name and closed.issuperset(self.peers):
            self._stop_all("Rank 0 was frozen or cut off, and the other nodes have stopped the job.")
        elif waited > LONGEST_WAIT_SECONDS:
            self._stop_all(
                f"This node has been cut off for {LONGEST_WAIT_SECONDS / 60:g} minutes, and stops."
            )
        elif waited > 1 and not self._has_warned:
            self._has_warned = True
            ranks = sorted(map(rank_of, reasons))
            log.warning("synclab: ranks %s are out of reach, and this node may not go on. It waits.", ranks)
        # A majority that can reach the coordinator gets there first.
        return self.end is None and (has_majority or (self._host is None and waited > 3 * self._beat))

    def _stop_all(self, message: str) -> None:
        self._tell_all("stops", message)
        self._stop(RuntimeError(message))

    def _broken_links(self, silences: dict[str, float]) -> set[Link]:
        """Those that carry nothing, though the member at their other end lives."""
        now = time.monotonic()
        timeout = self._job.timeout
        view = self.view
        broken = {link for link in view.broken if {*link[:2]} <= {*view.names}}
        for name, port in self.wiring.neighbours(view, self.name):
            link = link_between(self.name, name, port)
            heard = self.mesh.heard.get((name, port), 0.0)
            self._heartbeat.hear(link, heard)
            quiet = self._heartbeat.silence(link)
            if link not in broken and quiet > timeout and silences.get(name, quiet) < quiet - timeout / 4:
                broken.add(link)
            elif link in broken and now - heard < timeout / 4:
                # Both ends must have found it mended, so the other gets time to.
                if now - self._mended_since.setdefault(link, now) > timeout:
                    broken.remove(link)
            elif link in broken:
                self._mended_since.pop(link, None)
                if quiet > timeout:
                    self._heartbeat.expect(link)
                    self.mesh.redial((name, port))
        return broken
