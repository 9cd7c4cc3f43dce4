"""How a process gets into an elastic job: by founding it with the others, or by joining it later.

Every process first calls ``Admission.found``, which enrols it with the coordinator. When all ranks are
waiting, the coordinator makes them the first view. If a job is running already, the process checks that its
settings match, and stays out while it sets up its training loop.

Before its first step, such a process calls ``Admission.join``, as does one that was evicted. The node's first
device checks that every member answers it, and then asks the coordinator to append the whole node to the
view. From there on, ``Transactions`` brings it onto the roster.

All of this polls the coordinator. A poll that must be repeated returns a string that says what it waits for.
"""

import logging
import os
import secrets
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

import torch.distributed as dist

from synclab._checks import host_and_port, require_timeout
from synclab.groups import preflight
from synclab.groups.elastic.coordinator import Coordinator, CoordinatorLink, Job
from synclab.groups.elastic.membership import LONGEST_WAIT_SECONDS, Finished, Membership
from synclab.groups.elastic.mesh import CONTROL, Mesh
from synclab.groups.elastic.views import Member, Seat, View
from synclab.groups.elastic.wiring import Wiring
from synclab.net import handshake
from synclab.net.address import address_towards, is_loopback, own_address

Result = TypeVar("Result")
DEFAULT_TIMEOUT_SECONDS = 15.0
_POLL_SECONDS = 0.05
_REMIND_SECONDS = 30.0
# After a job has finished, a rank that it had lost waits this long for a new job's other ranks.
_LATE_SECONDS = 20.0
log = logging.getLogger("synclab")


class _Script(threading.local):
    """The state that the elastic jobs of one script share. Thread-local, so that a thread can be a node."""

    def __init__(self) -> None:
        self.slots: set[int] = set()
        """The coordinator's slots that this script's open jobs use."""
        self.coordinator: Coordinator | None = None
        """The coordinator that this script hosts, if any."""
        self.past_jobs: set[str] = set()
        """The names of the jobs that this script has left, which its next job must not join."""


_script = _Script()


class Admission:
    """One process's way into one elastic job.

    Args:
        seat: The process's rank and node, as the launcher gave them.
        main: The host and port of rank 0. Without a ``coordinator``, rank 0 runs one there, in a thread.
        coordinator: The "host:port" of a standalone coordinator.
        timeout: How long a member may be silent before it is evicted.
    """

    def __init__(
        self,
        seat: Seat,
        main: tuple[str, int] | None,
        coordinator: str | None,
        timeout: timedelta | None,
    ) -> None:
        # As in a fixed job, the devices of an only node are its replicas.
        self.seat = seat if seat.devices < seat.ranks else Seat(seat.rank, seat.ranks)
        self.rank = seat.rank
        self.ranks = seat.ranks
        self.has_nodes = self.seat.devices > 1
        self.has_gpus = False
        """This and ``has_nodes`` describe this process until it has found its ``Job``, and then the job."""
        self.epoch = 0
        """The epoch that the job had reached when this process found it."""
        self._tally: list[list[float]] = []
        """Filled in place, because the ``Membership`` shares this list and reports it to the coordinator."""
        self._secret = handshake.job_secret()
        self._timeout = require_timeout(timeout).total_seconds() if timeout else DEFAULT_TIMEOUT_SECONDS
        self._is_hosted = coordinator is None
        self._address = host_and_port(coordinator) if coordinator else _address_of_rank_zero(main)
        self._job: Job | None = None
        self._hosted: Coordinator | None = None
        if self._is_hosted and self.rank == 0:
            if _script.coordinator is None:
                _script.coordinator = self._start_coordinator()
            self._hosted = _script.coordinator
        self._open_slots = _script.slots
        self._slot: int | None = min(set(range(len(_script.slots) + 1)) - _script.slots)
        """The lowest slot that was free, which is the same on all ranks. None once closed."""
        self._open_slots.add(self._slot)
        self._link = CoordinatorLink(self._address, self._slot, self._secret, self._timeout)

    def found(self, facts: preflight.Facts, wiring: Wiring) -> Membership | None:
        """Wait for all ranks, and start the job with them. Returns None if the job is running already."""
        membership = self._enter(facts, wiring, lambda _: self._enrol)
        if not self.has_nodes:
            self.seat = Seat(self.rank, self.ranks)
        return membership

    def gather_in_node(self, note: object) -> list[Any]:
        """All-gather ``note`` among the devices of this process's node, through the coordinator."""
        seat = self.seat
        ranks = list(range(seat.node, seat.node + seat.devices))
        name = secrets.token_hex(8)

        def ask(_waited: float) -> list[Any] | str:
            answer = self._link.call("meet", name=name, rank=seat.rank, ranks=ranks, note=note)
            if answer is None:
                return self._the_coordinator
            return list(answer["notes"]) if "notes" in answer else f"ranks {answer['missing']} of its node"

        return self._poll(ask)

    def tally(self, numbers: list[float]) -> list[list[float]]:
        """The numbers of all the job's founders, once all have given theirs. See ``ReplicaGroup.tally``."""

        def ask(waited: float) -> list[list[float]] | str:
            answer = self._link.call("tally", rank=self.rank, numbers=numbers)
            if answer is None:
                return self._the_coordinator
            if "tally" in answer:
                return list(answer["tally"])
            if answer.get("finished") or (
                self._job is None and not answer["missing"] and waited > self._timeout
            ):
                # The job is over, which this node learns when it tries to join.
                return [numbers]
            return f"ranks {answer['missing']} to count their data"

        if not self._tally:
            self._tally += self._poll(ask)
        return self._tally

    def join(
        self, facts: preflight.Facts, wiring: Wiring, node_of: Callable[[Member], list[Member]]
    ) -> Membership:
        """Get into the view of the running job. Raises ``Finished`` if the job is over.

        All devices of a node call this together. ``node_of`` all-gathers their new ``Member`` records.
        """
        membership = self._enter(facts, wiring, lambda mesh: partial(self._ask_to_join, node_of(mesh.own)))
        assert membership is not None
        return membership

    def close(self) -> None:
        """Free the slot, and stop the hosted coordinator if this was the script's last open job."""
        self._link.close()
        if self._slot is None:
            return
        self._open_slots.discard(self._slot)
        self._slot = None
        if self._job is not None:
            _script.past_jobs.add(self._job.name)
        if self._hosted is not None and not self._open_slots:
            self._hosted.close()
            _script.coordinator = None

    def _start_coordinator(self) -> Coordinator:
        host, port = self._address
        # The others dial this address, whichever interface their data is to take.
        own = address_towards(host)
        # On the host itself its name often resolves to loopback, where no other host could connect.
        everywhere = is_loopback(own) and host.strip("[]") not in (own, "localhost")
        return Coordinator("0.0.0.0" if everywhere else own, port, self._secret)

    def _enter(
        self, facts: preflight.Facts, wiring: Wiring, asker: Callable[[Mesh], "_Poll"]
    ) -> Membership | None:
        """Open a new member's mesh, and repeat the poll that ``asker`` makes for it until that decides."""
        hosts = [own_address(self._address[0]), *wiring.addresses]
        mesh = Mesh(self.seat, hosts, self._secret, self._timeout)
        offer = Job(secrets.token_hex(8), self.ranks, facts, self._timeout, self.has_nodes, self.has_gpus)
        try:
            found = self._poll(partial(asker(mesh), mesh, offer))
        except BaseException:
            mesh.close()
            raise
        if found is None:
            mesh.close()
            return None
        job, view = found
        self._job = job
        self._take_up(job)
        link = self._link.with_timeout(max(job.timeout / 4, 1.0))
        host = job.founders[0] if self._is_hosted else None
        membership = Membership(mesh, link, job, view, host, wiring)
        membership.tally = self._tally
        return membership

    def _poll(self, ask: Callable[[float], Result | str]) -> Result:
        """Call ``ask`` with the seconds waited so far, until it returns something other than a string.

        A string says what it is waiting for, and goes into the reminders and the time-out's error.
        """
        start = time.monotonic()
        reminded = start
        while isinstance(outcome := ask(time.monotonic() - start), str):
            now = time.monotonic()
            if now - start > LONGEST_WAIT_SECONDS:
                minutes = LONGEST_WAIT_SECONDS / 60
                raise TimeoutError(f"Rank {self.rank} has waited {minutes:g} minutes for {outcome}.")
            if now - reminded > _REMIND_SECONDS:
                reminded = now
                log.warning("synclab: rank %d is waiting for %s.", self.rank, outcome)
            time.sleep(_POLL_SECONDS)
        return outcome

    @property
    def _the_coordinator(self) -> str:
        host, port = self._address
        return f"the coordinator at {host}:{port}"

    def _enrol(self, mesh: Mesh, offer: Job, waited: float) -> "_Outcome":
        """One poll of ``found``."""
        answer = self._link.call("enrol", name=mesh.own.name, member=vars(mesh.own), job=asdict(offer))
        if answer is None:
            return self._the_coordinator
        if "refusal" in answer:
            raise ValueError(answer["refusal"])
        if "job" not in answer:
            # A rank that a finished job had lost looks like the first of a new job, until nobody follows it.
            if answer["finished"] and answer.get("was_lost") and waited > _LATE_SECONDS:
                raise Finished
            return f"ranks {answer['missing']} to start"
        job = Job(**answer["job"])
        view = View.of(answer["view"])
        if mesh.own.name in job.founders:
            # The view may have moved on, and every founder starts from the first.
            return job, View.of(answer["first_view"])
        if job.name in _script.past_jobs or not any(map(self._is_reachable, view.members)):
            return "the last job to end"
        self._check_job(job, offer)
        self._take_up(job)
        self.epoch = answer["epoch"]
        return None

    def _ask_to_join(self, node: list[Member], mesh: Mesh, offer: Job, waited: float) -> "_Outcome":
        """One poll of ``join``, for the members of one ``node``.

        The node is added to the view only once it has heard from every member, so that it cannot hold them
        up.
        """
        answer = self._link.call("ask")
        if answer is None:
            if self._is_hosted and self._link.was_turned_away and waited > 1:
                raise RuntimeError("Rank 0, which was the job's coordinator, has ended, and the job with it.")
            return self._the_coordinator
        if "job" not in answer:
            if answer["finished"]:
                raise Finished
            if self._job is None and waited > self._timeout:
                raise RuntimeError("The job that this node came to join has ended. Start all nodes again.")
            return "a node that holds the model"
        job = Job(**answer["job"])
        view = View.of(answer["view"])
        self._check_job(job, offer)
        own_ranks = {member.rank for member in node}
        if any(member.rank in own_ranks and member not in node for member in view.members):
            return "another process with its rank to leave the job"
        should_propose = mesh.own == node[0] and mesh.own.name not in view.names
        if should_propose and self._hears_all(mesh, view, job.timeout):
            larger = asdict(view.joined_by(node))
            answer = self._link.call("replace", job=job.name, old=asdict(view), new=larger) or {}
            view = View.of(answer["view"]) if "view" in answer else view
        return (job, view) if mesh.own.name in view.names else "all of the job's nodes to answer"

    def _hears_all(self, mesh: Mesh, view: View, timeout: float) -> bool:
        """Ping every member of the view, and return whether all have answered lately."""
        for member in view.members:
            mesh.introduce(member)
            mesh.tell(member.name, "knock")
        time.sleep(_POLL_SECONDS)
        fresh = time.monotonic() - timeout / 2
        return all(mesh.heard.get((name, CONTROL), 0) > fresh for name in view.names)

    def _take_up(self, job: Job) -> None:
        self.has_nodes = job.has_nodes
        self.has_gpus = job.has_gpus

    def _is_reachable(self, member: Member) -> bool:
        """Whether a member accepts a connection. The coordinator is slow to give up a job that has died."""
        try:
            handshake.dial(member.addresses[0], self._secret, self._timeout / 4).close()
        except OSError:
            return False
        return True

    def _check_job(self, job: Job, offer: Job) -> None:
        """Raise unless the running ``job`` is the one that this process belongs to, with equal settings."""
        if self._job is not None and job.name != self._job.name:
            raise RuntimeError("The coordinator has given this node's job up, and serves another now.")
        refuse_if_different(job.settings, offer.settings)


_Outcome = tuple[Job, View] | str | None
"""A job and a view with this process in it; or what it waits for; or None if the job began without it."""
_Poll = Callable[[Mesh, Job, float], _Outcome]


def refuse_if_different(theirs: preflight.Facts, own: preflight.Facts) -> None:
    """Raise a ValueError if this node's facts differ from ``theirs``, which are the running job's."""
    for key in theirs | own:
        if preflight.differ(key, theirs, own):
            advice = "Start it with the job's script and arguments, or give its own job another coordinator."
            if key == "the number of samples":
                advice += " If each node holds data of its own, set own_data=True on all."
            raise ValueError(
                f"This node was refused, since the running job is another: {key} is "
                f"{theirs.get(key, 'absent')} there, but {own.get(key, 'absent')} here. "
                f"{preflight.advice_on([key], advice)}"
            )


def _address_of_rank_zero(main: tuple[str, int] | None) -> tuple[str, int]:
    """Where rank 0 hosts the coordinator: at ``main``, or on the next port if that one is taken."""
    if main is None:
        raise RuntimeError(
            "An elastic node must find its job. Set MASTER_ADDR and MASTER_PORT, or pass coordinator=."
        )
    # torchrun, or the script's own process group, listens on that port already.
    is_taken = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" or dist.is_initialized()
    host, port = main
    return host, port + 1 if is_taken else port


def from_environment(coordinator: str | None, timeout: timedelta | None) -> Admission:
    """The ``Admission`` of this process, from the environment variables that torchrun would set."""
    if dist.is_initialized():
        warnings.warn(
            "The script has started a process group, which a restarted node would wait in vain to join. "
            "An elastic job needs none: leave out init_process_group.",
            stacklevel=6,
        )
    wanted = ["RANK", "WORLD_SIZE"]
    if coordinator is None:
        wanted += ["MASTER_ADDR", "MASTER_PORT"]
    values = {name: os.environ.get(name, "").strip() for name in wanted}
    for name, value in values.items():
        if (
            not value
            or (name != "MASTER_ADDR" and not value.isdecimal())
            or (name, value) == ("WORLD_SIZE", "0")
        ):
            raise RuntimeError(
                f"{name} is {repr(value) if value else 'not set'}. Start each node of an elastic job with "
                f"{', '.join(wanted)}, as in `RANK=0 WORLD_SIZE=4 MASTER_ADDR=desk1 MASTER_PORT=29500`."
            )
    main = None if coordinator else (values["MASTER_ADDR"], int(values["MASTER_PORT"]))
    devices = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    local_rank = int(os.environ.get("LOCAL_RANK") or 0) if devices > 1 else 0
    seat = Seat(int(values["RANK"]), int(values["WORLD_SIZE"]), local_rank, devices)
    return Admission(seat, main, coordinator, timeout)
