"""The coordinator: a small server that decides the sequence of an elastic job's views, and its client.

It runs in a thread of rank 0, or standalone as ``synclab coordinator``. No model data passes through it, and
it stores nothing on disk: after a restart it learns the job again from the members' reports.

It answers every call at once, so a client that waits for something asks repeatedly. The calls are:

- ``enrol``: wait to found a job, or learn that one is running.
- ``ask``: get the running job and its view.
- ``replace``: compare-and-swap the view, to remove members or to add them.
- ``report``: a member's sign of life. The answer has the current view if the member's is older.
- ``meet``: all-gather among the devices of one node, before they have a process group.
- ``tally``: gather a few numbers from the founders, and keep them for nodes that join later.
"""

import logging
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from synclab.groups import preflight
from synclab.groups.elastic.views import Member, View
from synclab.net import handshake, wire
from synclab.net.address import listen
from synclab.net.listener import Server

Answer = dict[str, Any]
"""The coordinator's reply to a call, as JSON."""
# A process that has not repeated its ``enrol`` for this long is no longer waiting.
_WAITING_SECONDS = 2.0
log = logging.getLogger("synclab.coordinator")


@dataclass(frozen=True)
class Job:
    """What all members have in common, fixed when the job starts."""

    name: str
    ranks: int
    """How many ranks it started with, and so how many batches of the loader make a global batch."""
    facts: preflight.Facts
    timeout: float
    has_nodes: bool
    """Whether a node of several devices is among the founders. If not, each device is a node."""
    has_gpus: bool
    """Whether one of the founders trains on a GPU."""
    founders: Sequence[str] = ()
    """The names of the members of the first view."""

    @property
    def settings(self) -> preflight.Facts:
        """What every process must have been started with."""
        return self.facts | {"WORLD_SIZE": str(self.ranks)}


class _Enrolment(NamedTuple):
    """A process that waits to found a job."""

    asked_at: float
    member: Member
    offer: Job


class Coordinator:
    """The server, for one script. A script that trains several models at once has a ``Slot`` for each."""

    def __init__(self, host: str, port: int, secret: bytes) -> None:
        self.slots: dict[int, Slot] = defaultdict(Slot)
        self._lock = threading.Lock()
        try:
            self._server = Server(listen(host, [port]), secret, self._serve)
        except OSError:
            raise OSError(
                f"The coordinator cannot listen at {host}, port {port}. Choose a free port, and an address "
                "of this host."
            ) from None
        self.address = self._server.address

    def close(self) -> None:
        """Stop serving, after a short wait for clients to collect the answers that are ready for them."""
        deadline = time.monotonic() + _WAITING_SECONDS
        while any(slot.undelivered for slot in list(self.slots.values())) and time.monotonic() < deadline:
            time.sleep(0.01)
        self._server.close()

    def _serve(self, connection: socket.socket) -> None:
        """Answer one client's calls until it hangs up."""
        name = None
        try:
            while True:
                (number, call, arguments), _ = wire.receive(connection)
                name = arguments.get("name", name)
                with self._lock:
                    answer = self.slots[number].answer(call, arguments)
                wire.send(connection, answer)
                if answer is self.slots[number].undelivered.get(name):
                    self.slots[number].undelivered.pop(name, None)
        finally:
            with self._lock:
                for slot in self.slots.values():
                    slot.forget(name)


class Slot:
    """The coordinator's state for one job at a time. Its methods run under the coordinator's lock."""

    def __init__(self) -> None:
        self.view: Any = None
        """The current view as a JSON record, or None before the first job."""
        self._first_view: Any = None
        self._job: Job | None = None
        self._heard = 0.0
        """When a member with the current view last reported."""
        self._epoch = 0
        self._tallied: dict[int, list[float]] = {}
        """The numbers that each job rank has given for the tally."""
        self._tally: list[list[float]] = []
        """The finished tally. Empty until all members have given their numbers."""
        self._has_finished = False
        self._waiting: dict[int, _Enrolment] = {}
        self._node_notes: dict[int, tuple[str, object]] = {}
        """By rank, the name and the note of each device that waits for the others of its node."""
        self.undelivered: dict[str | None, Answer] = {}
        """Answers decided for several processes at once, by the name of each that has yet to ask again."""

    def answer(self, call: str, arguments: dict[str, Any]) -> Answer:
        """Carry out one call, unless an answer is already waiting for the caller."""
        calls: dict[str, Callable[..., Answer]] = {
            "ask": self._ask,
            "enrol": self._enrol,
            "meet": self._gather_in_node,
            "report": self._report,
            "replace": self._replace,
            "tally": self._add_to_tally,
        }
        return self.undelivered.get(arguments.get("name")) or calls[call](**arguments)

    def forget(self, name: str | None) -> None:
        """Drop a client that has hung up, so that no job starts with a process that has stopped waiting."""
        self._waiting = {rank: entry for rank, entry in self._waiting.items() if entry.member.name != name}
        self._node_notes = {rank: entry for rank, entry in self._node_notes.items() if entry[0] != name}
        self.undelivered.pop(name, None)

    @property
    def _is_running(self) -> bool:
        """Whether there is an unfinished job whose members have reported within its time-out."""
        is_heard = self._job is not None and time.monotonic() - self._heard < self._job.timeout
        return is_heard and not self._has_finished

    def _ask(self) -> Answer:
        if self._job is None or not self._is_running:
            return {"finished": self._has_finished}
        views = {"view": self.view, "first_view": self._first_view}
        return {"job": asdict(self._job), "epoch": self._epoch, **views}

    def _gather_in_node(self, name: str, rank: int, ranks: list[int], note: object) -> Answer:
        """Answer with the notes of a node's devices, which have these ``ranks``, once all have called."""
        self._node_notes[rank] = name, note
        missing = [other for other in ranks if other not in self._node_notes]
        if missing:
            return {"missing": missing}
        names, notes = zip(*map(self._node_notes.pop, ranks), strict=True)
        self.undelivered |= {caller: {"notes": notes} for caller in names}
        return self.undelivered[name]

    def _add_to_tally(self, rank: int, numbers: list[float]) -> Answer:
        """Take a member's numbers, and answer with the tally once all members have given theirs."""
        if not self._is_running:
            return {"finished": self._has_finished, "missing": []}
        self._tallied[rank] = numbers
        missing = [member.rank for member in View.of(self.view).members if member.rank not in self._tallied]
        if not self._tally and not missing:
            self._tally = [self._tallied[job_rank] for job_rank in sorted(self._tallied)]
        return {"tally": self._tally} if self._tally else {"missing": missing}

    def _enrol(self, name: str, member: dict[str, Any], job: dict[str, Any]) -> Answer:
        """Note that a process waits to start ``job``, which starts once all its ranks are waiting."""
        if self._is_running:
            return self._ask()
        now = time.monotonic()
        caller = Member.of(member)
        offer = Job(**job)
        self._waiting[caller.rank] = _Enrolment(now, caller, offer)
        waiting = {
            rank: entry for rank, entry in self._waiting.items() if now - entry.asked_at < _WAITING_SECONDS
        }
        missing = [rank for rank in range(offer.ranks) if rank not in waiting]
        if missing:
            # If no rank that finished the last job is waiting, the caller may be one that it had lost.
            finishers = {last.rank for last in View.of(self.view).members} if self._has_finished else None
            return self._ask() | {"missing": missing, "was_lost": finishers and finishers.isdisjoint(waiting)}
        return self._found(name, [waiting[rank] for rank in range(offer.ranks)])

    def _found(self, name: str, enrolments: list[_Enrolment]) -> Answer:
        """Start a job, or refuse all its ranks if their settings differ, and answer the caller ``name``."""
        founders = tuple(entry.member for entry in enrolments)
        offers = [entry.offer for entry in enrolments]
        try:
            facts = [offer.settings for offer in offers]
            preflight.require_equal("settings", facts, "Start every rank with the same script and arguments.")
        except ValueError as difference:
            self.undelivered |= {founder.name: {"refusal": str(difference)} for founder in founders}
            self._waiting = {}
            return self.undelivered[name]
        job = replace(
            offers[0],
            has_nodes=any(offer.has_nodes for offer in offers),
            has_gpus=any(offer.has_gpus for offer in offers),
            founders=[founder.name for founder in founders],
        )
        self._begin(job, asdict(View(1, founders)))
        self._first_view = self.view
        self._waiting = {}
        return self._ask()

    def _report(
        self,
        job: str,
        number: int,
        epoch: int,
        finished: bool,
        whole: dict[str, Any] | None = None,
        tally: Sequence[list[float]] = (),
    ) -> Answer:
        """Take a sign of life from a member of ``job`` whose view has this ``number``.

        If the coordinator does not know the job, or has an older view, it answers ``wants_whole``. The
        member's next report then has the job and the view in ``whole``.
        """
        is_known = self._job is not None and self._job.name == job
        is_news = number > self.view["number"] if is_known else not self._is_running
        if whole is not None and is_news:
            self._begin(Job(**whole["job"]), whole["view"])
        elif not is_known:
            return {"replaced": self._is_running, "wants_whole": True}
        self._tally = self._tally or list(tally)
        view = self.view
        if number == view["number"]:
            self._heard = time.monotonic()
            self._epoch = max(self._epoch, epoch)
        if finished and not self._has_finished:
            log.info("The job has finished.")
            self._has_finished = True
        return {"view": view} if view["number"] > number else {"wants_whole": view["number"] < number}

    def _replace(self, job: str, old: dict[str, Any], new: dict[str, Any]) -> Answer:
        """Make ``new`` the view if ``old`` is still current. The answer has the resulting view."""
        if self._job is None or self._job.name != job:
            return {}
        if self._has_finished:
            return {"finished": True}
        if View.of(old) == View.of(self.view):
            self.view = new
            self._log_view()
        return {"view": self.view}

    def _begin(self, job: Job, view: dict[str, Any]) -> None:
        """Serve ``job`` from this view on."""
        if self._job is None or self._job.name != job.name:
            self._tallied = {}
            self._tally = []
        self._job = job
        self._heard = time.monotonic()
        self._epoch = 0
        self._has_finished = False
        self.view = view
        self._log_view()

    def _log_view(self) -> None:
        view = View.of(self.view)
        log.info("View %d: ranks %s.", view.number, ", ".join(str(member.rank) for member in view.members))


class CoordinatorLink:
    """A client of the coordinator, for use by one thread. It reconnects after a failure."""

    def __init__(self, address: tuple[str, int], slot: int, secret: bytes, timeout: float) -> None:
        self.address = address
        self._slot = slot
        self._secret = secret
        self._timeout = timeout
        self._connection: socket.socket | None = None
        self.was_turned_away = False
        """Whether the last failure was a refused connection: the host is up, but the coordinator is not."""

    def with_timeout(self, timeout: float) -> "CoordinatorLink":
        """A further link to the same slot."""
        return CoordinatorLink(self.address, self._slot, self._secret, timeout)

    def call(self, name: str, /, **arguments: object) -> Answer | None:
        """Make a call, and return its answer, or None if the coordinator cannot be reached now.

        Raises ``Refused`` if the other end has another secret or protocol, since trying again cannot help.
        """
        try:
            connection = self._connection or handshake.dial(self.address, self._secret, self._timeout)
            self._connection = connection
            wire.send(connection, [self._slot, name, arguments])
            return dict(wire.receive(connection)[0])
        except handshake.Refused as reason:
            host, port = self.address
            raise handshake.Refused(
                f"The coordinator at {host}:{port} refused this node: {reason}. Check that the address is "
                "this job's, and that all nodes have the same SYNCLAB_SECRET."
            ) from None
        except OSError as error:
            self.was_turned_away = isinstance(error, ConnectionRefusedError)
            self.close()
            return None

    def interrupt(self) -> None:
        """From another thread, make a call that is under way return None.

        It does not close the socket, since a new one could get its number before the waiting thread wakes.
        """
        if (connection := self._connection) is not None:
            wire.shut_down(connection)

    def close(self) -> None:
        connection = self._connection
        self._connection = None
        if connection is not None:
            wire.hang_up(connection)
