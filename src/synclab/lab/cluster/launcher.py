"""Starts a function on every rank of a cluster, by forking. No rank outlives its launcher."""

import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch.distributed as dist

from synclab.lab.cluster import outcomes
from synclab.lab.cluster.children import Child, RankFailure
from synclab.lab.cluster.description import Cluster, Worker
from synclab.lab.cluster.faults import Fault
from synclab.lab.cluster.meeting import POLL_SECONDS, Meeting
from synclab.lab.cluster.placement import Placement
from synclab.lab.cluster.rank_context import RankContext, run_elastic_rank, run_rank

if sys.platform == "linux":
    from synclab.lab.cluster import network, scripts
    from synclab.lab.cluster.nodes import Nodes

_GRACE_SECONDS = 1.0
_LAST_WORDS_SECONDS = 3.0
_LOST_PEER = re.compile(
    r"Connection (closed|reset)|Broken pipe|gloo/transport|NCCL|The interaction node"
    r"|RankLost|that shows as|exited with status 75"
)


@dataclass(frozen=True)
class FaultSchedule:
    """What is to strike the emulated nodes of an elastic job. It may be nothing."""

    faults: Iterator[Fault]
    clock: Callable[[], float | None]
    """The seconds by which the faults are timed. They wait while it gives None."""


class Job:
    """``work(context)``, running on every rank. Create it before this process computes or touches CUDA."""

    def __init__(
        self,
        cluster: Cluster,
        work: Callable[[RankContext], Any],
        *,
        shaped: bool,
        scratch: Path,
        log: Path | None = None,
        name: str = "job",
        tolerant: bool = False,
        elastic: FaultSchedule | None = None,
        returns: Any = Any,
    ) -> None:
        """``name`` keeps apart the jobs that follow one another under one torchrun.

        Between real hosts, the work's value must be plain data, or else of the dataclasses in ``returns``.

        A ``tolerant`` job lasts as long as rank 0. Another rank that fails has a RankFailure as its value.

        An ``elastic`` job runs on shaped links and has no process group. Its nodes are struck and brought
        back as the schedule says. A rank that does not see the end has the value None.
        """
        self.faults: list[Fault] = []
        """Those that were carried out, once ``results`` has returned."""
        self._rendezvous = Path(tempfile.mkdtemp(prefix="rendezvous-", dir=scratch))

        def supervise() -> tuple[list[Any], list[Fault]]:
            if log is not None:
                _send_output_to(log)
            if elastic is not None:
                return _supervise_under_faults(cluster, work, elastic)
            return _supervise(cluster, work, shaped, self._rendezvous / name, tolerant, returns), []

        self._supervisor = Child(supervise)

    def results(self) -> list[Any]:
        """Wait for each rank's return value. If one fails, stop the rest and raise RankFailure.

        On a real cluster, only node 0 is told of either. The other nodes get an empty list.
        """
        try:
            succeeded, value = self._supervisor.outcome()
        finally:
            self._supervisor.stop()
            shutil.rmtree(self._rendezvous, ignore_errors=True)
        if not succeeded:
            raise RankFailure(value.removeprefix("failed: RankFailure: "))
        values, self.faults = value
        return list(values)


class _Elsewhere:
    """A rank on another host, whose report comes through the store."""

    def __init__(self, returns: Any) -> None:
        self.pipe, self.sender = multiprocessing.Pipe(duplex=False)
        self._returns = returns

    def outcome(self) -> tuple[bool, Any]:
        return outcomes.decoded(self.pipe.recv_bytes(), self._returns)


class GroupLeader:
    """A forked rank that leads a process group, so that ``Nodes`` can signal it with all that it starts."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._child = Child(work)
        self.pid = self._child.process.pid or 0
        os.setpgid(self.pid, self.pid)
        self._code: int | None = None
        self.value: Any = None
        """Once it has ended: what its work returned, or how it failed."""

    def poll(self) -> int | None:
        """Its exit status, or None while it runs."""
        if self._code is None and self._child.pipe.poll():
            succeeded, self.value = self._child.outcome()
            self._code = 0 if succeeded else self._child.process.exitcode or 1
            self._child.stop()
        return self._code


def _send_output_to(log: Path) -> None:
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)


def _supervise(
    cluster: Cluster,
    work: Callable[[RankContext], Any],
    shaped: bool,
    rendezvous: Path,
    tolerant: bool,
    returns: Any,
) -> list[Any]:
    if cluster.spans_hosts:
        try:
            return _supervise_node(cluster, work, rendezvous, tolerant, returns)
        except dist.DistError:
            # Under srun the store ends with node 0's ranks. To fail now would cut its record short.
            if cluster.launcher == "slurm" and Placement.here().node > 0:
                return []
            raise
    hosts, relay, change_rate = network.build(cluster.nodes, cluster.network) if shaped else (None,) * 3
    wishes, wisher = multiprocessing.Pipe(duplex=False)
    ranks = {}
    for worker in cluster.workers:
        host = None if hosts is None else hosts[worker.node]
        ranks[worker.rank] = Child(
            partial(run_rank, cluster, worker, work, host, rendezvous, tolerant, wisher.send)
        )
    if change_rate is not None and cluster.network.changes:
        serve = partial(_change_rates, wishes.recv, change_rate)
        threading.Thread(target=_relay_or_die, args=(serve,), daemon=True).start()
    if relay is not None:
        threading.Thread(target=_relay_or_die, args=(relay.serve,), daemon=True).start()
    try:
        return _collect(ranks, tolerant)
    finally:
        for child in ranks.values():
            child.stop()


def _supervise_under_faults(
    cluster: Cluster, work: Callable[[RankContext], Any], schedule: FaultSchedule
) -> tuple[list[Any], list[Fault]]:
    """The value of each rank's last start, and the faults that were carried out."""
    nodes = Nodes(cluster, partial(print, flush=True))
    ranks: dict[int, GroupLeader] = {}
    with scripts.coordinator(cluster) as variables:

        def start(worker: Worker) -> GroupLeader:
            rank = partial(run_elastic_rank, cluster, worker, work, variables, nodes.switches)
            ranks[worker.rank] = GroupLeader(rank)
            return ranks[worker.rank]

        ending = nodes.run(start, schedule.faults, schedule.clock)
    if ending.rank is not None:
        raise RankFailure(f"rank {ending.rank} {ranks[ending.rank].value}")
    if ending.code:
        raise RankFailure("the relay failed")
    return [rank.value if rank.poll() == 0 else None for rank in ranks.values()], nodes.faults


def _change_rates(next_wish: Callable[[], float], change_rate: Callable[[float], None]) -> None:
    # The pipe closes when the ranks have ended.
    with suppress(EOFError):
        while True:
            change_rate(next_wish())


def _supervise_node(
    cluster: Cluster, work: Callable[[RankContext], Any], rendezvous: Path, tolerant: bool, returns: Any
) -> list[Any]:
    meeting = Meeting(rendezvous.name)
    if not meeting.begins():
        return []
    own = {
        worker.rank: Child(partial(run_rank, cluster, worker, work, None, rendezvous, tolerant))
        for worker in cluster.workers
        if worker.node == meeting.node
    }
    try:
        if meeting.node > 0:
            _pass_on(own, meeting)
            return []
        others = {worker.rank: _Elsewhere(returns) for worker in cluster.workers if worker.node > 0}
        listen = partial(
            Meeting(rendezvous.name).outcomes,
            cluster,
            lambda rank, report: others[rank].sender.send_bytes(report),
        )
        threading.Thread(target=_relay_or_die, args=(listen,), daemon=True).start()
        try:
            return _collect({**own, **others}, tolerant)
        finally:
            meeting.post("over")
    finally:
        for child in own.values():
            child.stop()


def _pass_on(ranks: dict[int, Child], meeting: Meeting) -> None:
    pending = {child.pipe: rank for rank, child in ranks.items()}
    while pending and not meeting.has("over"):
        meeting.beat()
        ready = wait(list(pending), POLL_SECONDS)
        for pipe in [each for each in pending if each in ready]:
            rank = pending.pop(pipe)
            meeting.post(f"rank{rank}", outcomes.encoded(ranks[rank].outcome()))


def _relay_or_die(serve: Callable[[], None]) -> None:
    """Without the relay the ranks would wait for ever."""
    try:
        serve()
    except Exception:
        traceback.print_exc()
        os._exit(1)


def _collect(ranks: Mapping[int, Child | _Elsewhere], tolerant: bool) -> list[Any]:
    pending = {child.pipe: rank for rank, child in ranks.items()}
    values: dict[int, Any] = {}
    errors: dict[int, str] = {}
    deadline = None
    while pending:
        ready = wait(list(pending), None if deadline is None else max(0.0, deadline - time.monotonic()))
        if not ready:
            break
        for pipe in [each for each in pending if each in ready]:
            rank = pending.pop(pipe)
            succeeded, value = ranks[rank].outcome()
            (values if succeeded else errors)[rank] = value
        if tolerant and 0 in values:
            deadline = deadline or time.monotonic() + _LAST_WORDS_SECONDS
        elif errors and deadline is None and (0 in errors or not tolerant):
            # The first to report may only have lost its peer; the cause follows within moments.
            deadline = time.monotonic() + _GRACE_SECONDS
    if tolerant and 0 in values:
        lost = {rank: RankFailure(f"rank {rank} {errors.get(rank, 'stopped responding')}") for rank in ranks}
        return list((lost | values).values())
    if errors:
        culprit = min(errors, key=lambda rank: bool(_LOST_PEER.search(errors[rank])))
        if pending and _LOST_PEER.search(errors[culprit]):
            silent = min(pending.values())
            raise RankFailure(f"rank {silent} stopped responding, and rank {culprit} {errors[culprit]}")
        raise RankFailure(f"rank {culprit} {errors[culprit]}")
    return [values[rank] for rank in ranks]
