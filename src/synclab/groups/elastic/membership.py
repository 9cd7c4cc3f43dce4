"""Keeps one member's view up to date: sends heartbeats, detects failures, and proposes the next view.

Two background threads do the work. One sends heartbeats to all other members. The other talks to the
coordinator, which may be slow or unreachable and so must not delay the heartbeats. A view changes like this:

1. A member finds that another has closed its connection, has been silent for the time-out, or has said that
   it leaves. The other devices of that member's node go with it.
2. If it still hears a majority, it proposes a view without them. With a standalone coordinator a minority may
   propose too, but only after a few beats.
3. The coordinator accepts the first proposal for the current view, and answers every later one with the view
   that it has accepted. So at most one side of a network partition trains on.
4. A member that gets a new view from the coordinator adopts it, and passes it on to all the others.

A member that finds itself missing from a view has been evicted, and may join again as a new member.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from synclab.faults.heartbeat import Heartbeat, HoldUps
from synclab.faults.progress import Progress, Reading, State
from synclab.groups.elastic.coordinator import Answer, CoordinatorLink, Job
from synclab.groups.elastic.mesh import DATA, Mesh
from synclab.groups.elastic.views import Link, View, link_between, rank_of
from synclab.groups.elastic.wiring import Wiring
from synclab.net.handshake import Refused

LONGEST_WAIT_SECONDS = 1800.0
"""The longest wait for a node that is alive but never arrives, or for a partition to heal."""
_BEATS_IN_TIMEOUT = 10
# A member sends at most this many heartbeats a second to all peers together, unless the time-out needs more.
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
    """One member's failure detector and its current view, for one stay in the job.

    Args:
        mesh: The connections to the other members. Its condition ``changed`` also guards the view.
        link: The connection to the coordinator.
        job: The job's fixed settings.
        view: The first view that has this member.
        host: The member in whose process the coordinator runs, or None if the coordinator is standalone.
        wiring: The links of the route, which are watched too.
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
        """Why this stay has ended: ``Evicted``, ``Finished`` or the job's error. None while it lasts."""
        self.first_view = view
        self.epoch = 0
        self.on_note: Callable[[int, Any], None] = lambda sender, note: None
        self.tally: list[list[float]] = []
        """The result of ``ReplicaGroup.tally``, which is reported so that a restarted coordinator has it."""
        self.position: Callable[[], list[int]] = list
        """Returns how far this member has come, for its heartbeats. ``Lockstep`` sets it."""
        self.positions: dict[str, list[int]] = {}
        """The position in each peer's last heartbeat."""
        self._loader_states: dict[str, int | None] = {}
        """Each member's latest ``_loader_state``."""
        self._heartbeat = Heartbeat(job.timeout)
        self._hold_ups = HoldUps[str]()
        self._reasons: dict[str, str] = {}
        """The members given to ``accuse``, each with the reason for removing it."""
        self._mended_since: dict[Link, float] = {}
        """For each broken link that carries heartbeats again, since when it has."""
        self._were_silent: set[str] = set()
        """The peers that were recently out of reach. If one hangs up, it may be alive and have evicted us."""
        self._silence_noted_at = time.monotonic()
        self._wants_change_since: float | None = None
        """Since when this member has wanted another view."""
        self._wake = threading.Event()
        """Set to have the coordinator consulted now, and not at the next beat."""
        self._ended = threading.Event()
        self._has_warned = False
        self._has_polled_since_host_closed = False
        """Whether the coordinator has been called since the connection to the host member closed."""
        self._threads = [
            threading.Thread(target=loop, daemon=True)
            for loop in (self._send_heartbeats, self._consult_coordinator)
        ]

    def start(self, on_view: Callable[[View, View], None], progress: Progress) -> None:
        """Adopt the first view, and start the threads.

        ``on_view`` is called with the old and the new view at each change, under the mesh's lock.
        ``progress`` shows whether the training thread is stuck in its data loader.
        """
        self._on_view = on_view
        self._progress = progress
        self._batches_at_start = progress.batches
        self.mesh.on_news = self._hear
        self._adopt(self.first_view, announce=True)
        for name in self.peers:
            self.mesh.dial_ahead(name, DATA)
        for thread in self._threads:
            thread.start()

    @property
    def peers(self) -> list[str]:
        """The names of the view's other members."""
        return [name for name in self.view.names if name != self.name]

    def send_note(self, rank: int, note: object) -> None:
        """See ``ReplicaGroup.send_note``."""
        for name in self.peers:
            if rank_of(name) == rank and self.end is None:
                self.mesh.tell(name, "note", note)

    def accuse(self, name: str, reason: str) -> None:
        """Have the next proposal remove the member ``name``, for this reason."""
        self._reasons.setdefault(name, reason)
        self._wake.set()

    def withdraw(self, reason: str) -> None:
        """Have the others go on without this member, which may join them again."""
        self._tell_all("leaves", reason)
        self._stop(Evicted(reason))

    def leave(self, reason: str | None) -> None:
        """Tell the others why this member leaves, and close its connections. None means the job is done."""
        was_in = self.end is None
        self._stop(Evicted(reason))
        if isinstance(self.end, Finished):
            # Another member may see this one's connection close before the news reaches it.
            self._tell_all("finished", None)
        elif was_in:
            self._tell_all("finished" if reason is None else "leaves", reason)
        self._link.interrupt()
        if reason is None and self._host in (None, self.name):
            link = self._link.with_timeout(_GOODBYE_SECONDS)
            link.call("report", job=self._job.name, number=self.view.number, epoch=0, finished=True)
            link.close()
        was_evicted = isinstance(self.end, Evicted) and not was_in
        self.mesh.close(linger=0 if was_evicted else _GOODBYE_SECONDS)

    @property
    def _period(self) -> float:
        """The seconds between two heartbeats."""
        wanted = max(_SHORTEST_BEAT_SECONDS, len(self.peers) / _BEATS_IN_SECOND)
        return min(self._job.timeout / _BEATS_IN_TIMEOUT, wanted)

    def _tell_all(self, topic: str, value: object) -> None:
        """Send news to all peers, and again to the neighbours on each of the route's links.

        In a BCube the main network is relayed by other nodes, so it can fail while a direct link works.
        """
        for name in self.peers:
            self.mesh.tell(name, topic, value)
        for name, port in self.wiring.neighbours(self.view, self.name):
            self.mesh.tell(name, topic, value, port)

    def _hear(self, sender: str, topic: str, value: Any) -> None:
        """Handle news from another process. It runs in the mesh's receiving threads."""
        if topic == "view":
            self._adopt(View.of(value), announce=bool(self.wiring.addresses))
        elif topic == "knock":
            # A node that wants to join is checking that it can reach this member.
            self.mesh.tell(sender, "beat")
        elif sender not in self.view.names:
            return
        elif topic == "beat":
            self._hear_beat(sender, *(value or (None, None, {})))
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

    def _hear_beat(
        self, sender: str, state: int | None, position: list[int] | None, silences: dict[str, float] | None
    ) -> None:
        """Take in a heartbeat. ``silences`` are the seconds since the sender last heard each of its peers."""
        self._loader_states[sender] = state
        if position:
            self.positions[sender] = position
        for name, silence in (silences or {}).items():
            # A second-hand sign of life ages a little at each hop, or it would echo for ever.
            self._heartbeat.hear(name, time.monotonic() - silence - self._period / 4)

    def _adopt(self, view: View, *, announce: bool = False) -> None:
        """Make ``view`` current if it is newer. With ``announce``, send it to its members and the evicted."""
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
        """End this stay, and wake all waits. Only the first cause is kept."""
        with self.mesh.changed:
            self.end = self.end or end
            self.mesh.changed.notify_all()
        self._wake.set()
        self._ended.set()

    def _send_heartbeats(self) -> None:
        """The heartbeat thread."""
        while self.end is None:
            if self._heartbeat.has_stood_still:
                self._mended_since.clear()
            if self._heartbeat.since_last_beat > self._job.timeout:
                # This process was suspended. The others may have evicted it and hung up, yet be alive.
                self._were_silent |= set(self.peers)
            self._heartbeat.beat(self._period)
            # Where members relay for each other, they also tell whom they have heard.
            silences = self._silences() if self.wiring.addresses else None
            state = self._loader_states[self.name] = self._loader_state()
            self._tell_all("beat", [state, self.position(), silences])
            self._leave_if_stuck()
            if self._proposal() is not None:
                self._wake.set()
            self._ended.wait(self._heartbeat.next_beat - time.monotonic())

    def _loader_state(self) -> int | None:
        """The ``State`` ``BUSY`` while this member waits for its data loader, and otherwise ``MOVING``.

        None until it has trained in this stay: a node that is still joining is not held up by a slow loader.
        """
        began = self._progress.fetch_began
        if began is not None and time.monotonic() - began > self._period:
            return State.BUSY.value
        return State.MOVING.value if self._progress.batches > self._batches_at_start else None

    def _leave_if_stuck(self) -> None:
        """Withdraw if this member's data loader has given no batch for the time-out, while others get on.

        A long step or validation is no fault.
        """
        states = {name: self._loader_states.get(name) for name in self.view.names}
        readings = {
            name: Reading(State(state), place=0) for name, state in states.items() if state is not None
        }
        # A stall is noticed up to two beats after it began.
        limit = round(self._job.timeout / self._period) - 2
        if self.name in self._hold_ups.count(readings, limit):
            self.withdraw(f"its loader has given no batch for {self._job.timeout:g} s")

    def _consult_coordinator(self) -> None:
        """The coordinator's thread: in each beat, propose the next view or else report the current one."""
        # A coordinator that has restarted, or is behind, asks for the whole job and view.
        wants_whole = False
        while self.end is None:
            self._wake.clear()
            is_host_closed = self._host in self.mesh.closed
            view = self.view
            proposal = self._proposal()
            job = self._job
            whole = {"job": asdict(job), "view": asdict(view)} if wants_whole and self._has_majority else None
            try:
                if proposal is not None and proposal.number == view.number + 1 and not wants_whole:
                    answer = self._link.call("replace", job=job.name, old=asdict(view), new=asdict(proposal))
                    wants_whole = (
                        answer is not None and answer.get("view", {}).get("number", 0) <= view.number
                    )
                else:
                    status = {"number": view.number, "epoch": self.epoch, "finished": False}
                    answer = self._link.call("report", job=job.name, whole=whole, tally=self.tally, **status)
                    wants_whole = bool(answer and answer.get("wants_whole"))
            except Refused:
                answer = None
            if answer:
                self._follow(answer)
            self._has_polled_since_host_closed = is_host_closed
            self._wake.wait(self._period)
        self._link.close()

    def _follow(self, answer: Answer) -> None:
        """Act on the coordinator's answer to a proposal or a report."""
        if answer.get("replaced"):
            self._stop(RuntimeError("The coordinator has given this job up, and serves another now."))
        elif answer.get("finished"):
            # This member joined too late for the others to tell it.
            self._stop(Finished())
        elif "view" in answer:
            self._adopt(View.of(answer["view"]), announce=True)

    def _silences(self) -> dict[str, float]:
        """The seconds since each peer's last sign of life. Bytes on any connection count as one."""
        for (name, _), heard in self.mesh.heard.copy().items():
            self._heartbeat.hear(name, heard)
        return {name: self._heartbeat.silence(name) for name in self.peers}

    @property
    def _has_majority(self) -> bool:
        """Whether this member and those it hears are a majority of the members not known to be dead.

        Of two equal halves, the one with the coordinator's host counts. With a standalone coordinator both
        do.
        """
        silences = self._silences()
        dead = self.mesh.closed - self._were_silent
        living = [name for name in silences if name not in dead]
        heard = [
            name for name in living if silences[name] < self._job.timeout / 2 and name not in self.mesh.closed
        ]
        half = (len(living) + 1) / 2
        return len(heard) + 1 > half or (len(heard) + 1 == half and self._host in (None, self.name, *heard))

    def _proposal(self) -> View | None:
        """The view to propose next, or None if nothing has changed or this member may not propose."""
        stood_still = self._heartbeat.has_stood_still
        view = self.view
        silences = self._silences()
        timeout = self._job.timeout
        now = time.monotonic()
        # After a suspension the silences mean nothing. That is checked before and after reading them, since
        # the heartbeat thread may reset the flag in between.
        if stood_still or self._heartbeat.has_stood_still:
            return None
        closed = self.mesh.closed & silences.keys()
        silent = {name for name in silences if silences[name] > timeout} - closed
        if now - self._silence_noted_at > timeout or silent:
            self._silence_noted_at = now
            self._were_silent = silent | (self._were_silent & closed)
        reasons = dict.fromkeys(silent, f"it was silent for {timeout:g} s, so it is frozen or cut off")
        reasons |= dict.fromkeys(closed, "its connection closed, so its process has ended")
        reasons |= {name: reason for name, reason in self._reasons.copy().items() if name in silences}
        reasons = view.with_whole_nodes(reasons)
        broken = self._broken_links(silences)
        if not reasons and broken == set(view.broken):
            self._wants_change_since = None
            self._has_warned = False
            return None
        return view.without(reasons, broken) if self._may_go_on(reasons) else None

    def _may_go_on(self, reasons: dict[str, str]) -> bool:
        """Whether this member may propose a view without the members in ``reasons``.

        It also stops the job where waiting is pointless: the coordinator's host is lost, or a partition has
        lasted too long.
        """
        now = time.monotonic()
        has_majority = self._has_majority
        closed = self.mesh.closed
        since = self._wants_change_since or now
        waited = now - since
        self._wants_change_since = since
        if self._host in closed and not self._has_polled_since_host_closed:
            # The host may be alive, and have hung up because it evicted this member. Ask before concluding.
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
        # A minority waits a few beats, so that a majority that can reach the coordinator gets there first.
        return self.end is None and (has_majority or (self._host is None and waited > 3 * self._period))

    def _stop_all(self, message: str) -> None:
        """Stop the whole job with this error."""
        self._tell_all("stops", message)
        self._stop(RuntimeError(message))

    def _broken_links(self, silences: dict[str, float]) -> set[Link]:
        """The route's links that carry nothing, although the members at both ends are alive.

        This member judges only its own links, and takes the rest from the view. It redials its broken ones.
        """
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
                # Wait a whole time-out, so that the other end finds it mended too.
                if now - self._mended_since.setdefault(link, now) > timeout:
                    broken.remove(link)
            elif link in broken:
                self._mended_since.pop(link, None)
                if quiet > timeout:
                    self._heartbeat.expect(link)
                    self.mesh.redial((name, port))
        return broken
