"""The one place where a job's views are decided. No model data passes through it."""

import logging
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from synclab.groups import preflight
from synclab.groups.elastic.views import Member, View
from synclab.net import handshake, wire
from synclab.net.address import listen
from synclab.net.listener import Server

# A node that waits to start asks again many times in this span.
_WAITING_SECONDS = 2.0
log = logging.getLogger("synclab.coordinator")


@dataclass(frozen=True)
class Job:
    """What all members have in common, fixed when the job starts."""

    name: str
    ranks: int
    """How many it started with, and so how many batches of the loader make a global batch."""
    facts: preflight.Facts
    timeout: float
    has_nodes: bool
    """Whether a node of several devices is among the founders. If not, each device is a node."""
    has_gpus: bool
    """Whether one of the founders trains on a GPU."""
    founders: Sequence[str] = ()

    @property
    def settings(self) -> preflight.Facts:
        """What every process must have been started with."""
        return self.facts | {"WORLD_SIZE": str(self.ranks)}


class Coordinator:
    """Serves one script's jobs. It has several where it trains several models at once, each in a *slot*."""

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
        """Those for whom an answer is ready get it first."""
        deadline = time.monotonic() + _WAITING_SECONDS
        while any(slot.untold for slot in list(self.slots.values())) and time.monotonic() < deadline:
            time.sleep(0.01)
        self._server.close()

    def _serve(self, connection: socket.socket) -> None:
        name = None
        try:
            while True:
                (number, call, arguments), _ = wire.receive(connection)
                name = arguments.get("name", name)
                with self._lock:
                    answer = self.slots[number].answer(call, arguments)
                wire.send(connection, answer)
                if answer is self.slots[number].untold.get(name):
                    self.slots[number].untold.pop(name, None)
        finally:
            with self._lock:
                for slot in self.slots.values():
                    slot.forget(name)


class Slot:
    """Holds one job at a time. After a restart it learns the job again from its members."""

    def __init__(self) -> None:
        self.view: Any = None
        self._first_view: Any = None
        self._job: Job | None = None
        self._heard = 0.0
        self._epoch = 0
        self._tallied: dict[int, list[float]] = {}
        self._tally: list[list[float]] = []
        """Those numbers, once all members had given theirs."""
        self._has_finished = False
        self._waiting: dict[int, tuple[float, Member, Job]] = {}
        self._meeting: dict[int, tuple[str, Any]] = {}
        """By rank, the name and the note of each device that waits for the others of its node."""
        self.untold: dict[str | None, dict[str, Any]] = {}
        """Answers that hold for several processes, by the name of each that has yet to ask again."""

    def answer(self, call: str, arguments: dict[str, Any]) -> dict[str, Any]:
        calls: dict[str, Callable[..., dict[str, Any]]] = {
            "ask": self._ask,
            "enrol": self._enrol,
            "meet": self._meet,
            "report": self._report,
            "replace": self._replace,
            "tally": self._add_to_tally,
        }
        return self.untold.get(arguments.get("name")) or calls[call](**arguments)

    def forget(self, name: str | None) -> None:
        """A job must not start with a node that has stopped waiting."""
        self._waiting = {rank: entry for rank, entry in self._waiting.items() if entry[1].name != name}
        self._meeting = {rank: entry for rank, entry in self._meeting.items() if entry[0] != name}
        self.untold.pop(name, None)

    @property
    def _is_running(self) -> bool:
        is_heard = self._job is not None and time.monotonic() - self._heard < self._job.timeout
        return is_heard and not self._has_finished

    def _ask(self) -> dict[str, Any]:
        if self._job is None or not self._is_running:
            return {"finished": self._has_finished}
        views = {"view": self.view, "first_view": self._first_view}
        return {"job": asdict(self._job), "epoch": self._epoch, **views}

    def _meet(self, name: str, rank: int, ranks: list[int], note: Any) -> dict[str, Any]:
        """The notes of a node's devices, which have these ``ranks``, once all are waiting."""
        self._meeting[rank] = name, note
        if missing := [each for each in ranks if each not in self._meeting]:
            return {"missing": missing}
        names, notes = zip(*map(self._meeting.pop, ranks), strict=True)
        self.untold |= {each: {"notes": notes} for each in names}
        return self.untold[name]

    def _add_to_tally(self, rank: int, numbers: list[float]) -> dict[str, Any]:
        if not self._is_running:
            return {"finished": self._has_finished, "missing": []}
        self._tallied[rank] = numbers
        missing = [each.rank for each in View.of(self.view).members if each.rank not in self._tallied]
        if not self._tally and not missing:
            self._tally = [self._tallied[each] for each in sorted(self._tallied)]
        return {"tally": self._tally} if self._tally else {"missing": missing}

    def _enrol(self, name: str, member: dict[str, Any], job: dict[str, Any]) -> dict[str, Any]:
        """A job starts once all its ranks are waiting, and no other is running."""
        if self._is_running:
            return self._ask()
        now = time.monotonic()
        own = Member.of(member)
        offer = Job(**job)
        self._waiting[own.rank] = now, own, offer
        waiting = {rank: each for rank, each in self._waiting.items() if now - each[0] < _WAITING_SECONDS}
        if missing := [rank for rank in range(offer.ranks) if rank not in waiting]:
            stayed = {each.rank for each in View.of(self.view).members} if self._has_finished else None
            return self._ask() | {"missing": missing, "was_lost": stayed and stayed.isdisjoint(waiting)}
        _, members, jobs = zip(*(waiting[rank] for rank in range(offer.ranks)), strict=True)
        try:
            facts = [each.settings for each in jobs]
            preflight.require_equal("settings", facts, "Start every rank with the same script and arguments.")
        except ValueError as difference:
            self.untold |= {each.name: {"refusal": str(difference)} for each in members}
            self._waiting = {}
            return self.untold[name]
        founded = replace(
            jobs[0],
            has_nodes=any(each.has_nodes for each in jobs),
            has_gpus=any(each.has_gpus for each in jobs),
            founders=[each.name for each in members],
        )
        self._begin(founded, asdict(View(1, members)))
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
    ) -> dict[str, Any]:
        """A member's sign of life. It gives the ``whole`` job and view where they are wanted."""
        is_known = self._job is not None and self._job.name == job
        if whole is not None and (number > self.view["number"] if is_known else not self._is_running):
            self._begin(Job(**whole["job"]), whole["view"])
        elif not is_known:
            return {"replaced": self._is_running, "wants_whole": True}
        self._tally = self._tally or list(tally)
        if number == (view := self.view)["number"]:
            self._heard, self._epoch = time.monotonic(), max(self._epoch, epoch)
        if finished and not self._has_finished:
            log.info("The job has finished.")
            self._has_finished = True
        return {"view": view} if view["number"] > number else {"wants_whole": view["number"] < number}

    def _replace(self, job: str, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        """Of several proposals for the same view, the first holds."""
        if self._job is None or self._job.name != job:
            return {}
        if self._has_finished:
            return {"finished": True}
        if View.of(old) == View.of(self.view):
            self.view = new
            self._tell()
        return {"view": self.view}

    def _begin(self, job: Job, view: dict[str, Any]) -> None:
        if self._job is None or self._job.name != job.name:
            self._tallied = {}
            self._tally = []
        self._job = job
        self._heard = time.monotonic()
        self._epoch = 0
        self._has_finished = False
        self.view = view
        self._tell()

    def _tell(self) -> None:
        view = View.of(self.view)
        log.info("View %d: ranks %s.", view.number, ", ".join(str(each.rank) for each in view.members))


class CoordinatorLink:
    """A node's connection to the coordinator, for one thread. It is made again whenever it fails."""

    def __init__(self, address: tuple[str, int], slot: int, secret: bytes, timeout: float) -> None:
        self.address = address
        self._slot = slot
        self._secret = secret
        self._timeout = timeout
        self._connection: socket.socket | None = None
        self.was_turned_away = False
        """Whether the last failure was its host's word that nothing listens there."""

    def with_timeout(self, timeout: float) -> "CoordinatorLink":
        """A further link to the same slot."""
        return CoordinatorLink(self.address, self._slot, self._secret, timeout)

    def call(self, name: str, /, **arguments: Any) -> dict[str, Any] | None:
        """None if there is no answer now. Raises ``Refused`` if there never will be."""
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

    def close(self) -> None:
        connection = self._connection
        self._connection = None
        if connection is not None:
            wire.hang_up(connection)
