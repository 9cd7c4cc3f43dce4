"""Runs a function on every rank of a cluster. Trainings, benchmarks and the doctor all start a ``Job``.

A job forks a supervisor process, which builds the emulated network if there is one, forks the ranks, and
collects their outcomes. On a real cluster each node has a supervisor, and node 0's collects for all. No rank
outlives its launcher.
"""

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

from synclab.faults.halt import LOST_RANK_STATUS
from synclab.lab.cluster import outcomes
from synclab.lab.cluster.children import Child, RankFailure
from synclab.lab.cluster.description import Cluster, Worker
from synclab.lab.cluster.faults import Fault
from synclab.lab.cluster.placement import Placement
from synclab.lab.cluster.rank_context import RankContext, run_elastic_rank, run_rank
from synclab.lab.cluster.rendezvous import POLL_SECONDS, RendezvousClient

if sys.platform == "linux":
    from synclab.lab.cluster import network, scripts
    from synclab.lab.cluster.nodes import Nodes

# After the first failure, the other ranks have this long to report theirs.
_GRACE_SECONDS = 1.0
# In a tolerant job, the other ranks have this long to finish after rank 0.
_STRAGGLER_SECONDS = 3.0
# Matches errors that are only a consequence of another rank's failure, in the words of Gloo, NCCL,
# ``server.link`` and ``groups.fixed``.
_LOST_PEER = re.compile(
    r"Connection (closed|reset)|Broken pipe|gloo/transport|NCCL|The interaction node"
    rf"|RankLost|that shows as|exited with status {LOST_RANK_STATUS}"
)


@dataclass(frozen=True)
class FaultSchedule:
    """The faults for the emulated nodes of an elastic job. There may be none."""

    faults: Iterator[Fault]
    clock: Callable[[], float | None]
    """Returns the time, in seconds, on which the faults are scheduled. None holds them back."""


class Job:
    """Starts ``work(context)`` on every rank. It forks, so create it before using threads or CUDA."""

    def __init__(
        self,
        cluster: Cluster,
        work: Callable[[RankContext], object],
        *,
        shaped: bool,
        scratch: Path,
        log: Path | None = None,
        name: str = "job",
        tolerant: bool = False,
        elastic: FaultSchedule | None = None,
        returns: object = Any,
    ) -> None:
        """Start the job. With ``shaped``, each node gets a network namespace and rate-limited links.

        ``log`` takes the ranks' output. ``name`` keeps apart successive jobs under one torchrun.

        Between real hosts, the work's value must be plain data, or else of the dataclasses in ``returns``.

        A ``tolerant`` job lasts as long as rank 0. Another rank that fails has a RankFailure as its value.

        An ``elastic`` job runs on shaped links and has no process group. Its nodes fail and come
        back as the schedule says. A rank that does not see the end has the value None.
        """
        self.faults: list[Fault] = []
        """The faults that were carried out, once ``results`` has returned."""
        self._rendezvous = Path(tempfile.mkdtemp(prefix="rendezvous-", dir=scratch))

        def supervise() -> tuple[list[object], list[Fault]]:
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


class _RemoteRank:
    """Stands in for the ``Child`` of a rank on another host, whose outcome arrives through the store."""

    def __init__(self, returns: object) -> None:
        self.pipe, self.sender = multiprocessing.Pipe(duplex=False)
        self._returns = returns

    def outcome(self) -> outcomes.Outcome:
        return outcomes.decoded(self.pipe.recv_bytes(), self._returns)


class GroupLeader:
    """A forked rank that leads a process group, so that ``Nodes`` can signal it with all that it starts."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._child = Child(work)
        self.pid = self._child.process.pid or 0
        os.setpgid(self.pid, self.pid)
        self._code: int | None = None
        self.value: Any = None
        """Once the rank has ended: what its work returned, or how it failed."""

    def poll(self) -> int | None:
        """The rank's exit status, or None while it runs."""
        if self._code is None and self._child.pipe.poll():
            succeeded, self.value = self._child.outcome()
            if succeeded:
                self._code = 0
            else:
                self._code = self._child.process.exitcode or 1
            self._child.stop()
        return self._code


def _send_output_to(log: Path) -> None:
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)


def _supervise(
    cluster: Cluster,
    work: Callable[[RankContext], object],
    shaped: bool,
    rendezvous: Path,
    tolerant: bool,
    returns: object,
) -> list[object]:
    """Run a job with a fixed set of ranks, and return their values."""
    if cluster.spans_hosts:
        try:
            return _supervise_node(cluster, work, rendezvous, tolerant, returns)
        except dist.DistError:
            # Under srun the store ends with node 0's ranks. An error here would make srun kill node 0 before
            # it has written the result.
            if cluster.launcher == "slurm" and Placement.here().node > 0:
                return []
            raise
    hosts = None
    relay = None
    change_rate = None
    if shaped:
        hosts, relay, change_rate = network.build(cluster.nodes, cluster.network)
    rate_requests, rate_requester = multiprocessing.Pipe(duplex=False)
    ranks = {}
    for worker in cluster.workers:
        host = None if hosts is None else hosts[worker.node]
        ranks[worker.rank] = Child(
            partial(run_rank, cluster, worker, work, host, rendezvous, tolerant, rate_requester.send)
        )
    if change_rate is not None and cluster.network.changes:
        serve = partial(_change_rates, rate_requests.recv, change_rate)
        threading.Thread(target=_serve_or_exit, args=(serve,), daemon=True).start()
    if relay is not None:
        threading.Thread(target=_serve_or_exit, args=(relay.serve,), daemon=True).start()
    try:
        return _collect(ranks, tolerant)
    finally:
        for child in ranks.values():
            child.stop()


def _supervise_under_faults(
    cluster: Cluster, work: Callable[[RankContext], object], schedule: FaultSchedule
) -> tuple[list[object], list[Fault]]:
    """Run an elastic job. Returns the value of each rank's last start, and the faults carried out."""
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
        # No rank failed, so the job was stopped by the relay that delays the emulated network's packets.
        raise RankFailure("the relay failed")
    return [rank.value if rank.poll() == 0 else None for rank in ranks.values()], nodes.faults


def _change_rates(next_request: Callable[[], float], change_rate: Callable[[float], None]) -> None:
    """Set the links' bandwidth whenever a rank asks for it."""
    # The pipe closes when the ranks have ended.
    with suppress(EOFError):
        while True:
            change_rate(next_request())


def _supervise_node(
    cluster: Cluster, work: Callable[[RankContext], object], rendezvous: Path, tolerant: bool, returns: object
) -> list[object]:
    """Run this host's ranks of a real cluster. Returns all ranks' values on node 0, and [] elsewhere."""
    store = RendezvousClient(rendezvous.name)
    if not store.begins():
        return []
    own = {
        worker.rank: Child(partial(run_rank, cluster, worker, work, None, rendezvous, tolerant))
        for worker in cluster.workers
        if worker.node == store.node
    }
    try:
        if store.node > 0:
            _forward_outcomes(own, store)
            return []
        others = {worker.rank: _RemoteRank(returns) for worker in cluster.workers if worker.node > 0}
        listen = partial(
            RendezvousClient(rendezvous.name).outcomes,
            cluster,
            lambda rank, report: others[rank].sender.send_bytes(report),
        )
        threading.Thread(target=_serve_or_exit, args=(listen,), daemon=True).start()
        try:
            return _collect({**own, **others}, tolerant)
        finally:
            store.post("over")
    finally:
        for child in own.values():
            child.stop()


def _forward_outcomes(ranks: dict[int, Child], store: RendezvousClient) -> None:
    """Send this node's heartbeat and its ranks' outcomes to node 0, until the job is over."""
    pending = {child.pipe: rank for rank, child in ranks.items()}
    while pending and not store.has("over"):
        store.beat()
        ready = wait(list(pending), POLL_SECONDS)
        for pipe in [pipe for pipe in pending if pipe in ready]:
            rank = pending.pop(pipe)
            store.post(f"rank{rank}", outcomes.encoded(ranks[rank].outcome()))


def _serve_or_exit(serve: Callable[[], None]) -> None:
    """Run a background service, and end the supervisor if it fails, or the ranks would wait for ever."""
    try:
        serve()
    except Exception:
        traceback.print_exc()
        os._exit(1)


def _collect(ranks: Mapping[int, Child | _RemoteRank], tolerant: bool) -> list[object]:
    """Wait for the ranks' values. On failure, raise RankFailure for the rank that most likely caused it."""
    pending = {child.pipe: rank for rank, child in ranks.items()}
    values: dict[int, object] = {}
    errors: dict[int, str] = {}
    deadline = None
    while pending:
        ready = wait(list(pending), None if deadline is None else max(0.0, deadline - time.monotonic()))
        if not ready:
            break
        for pipe in [pipe for pipe in pending if pipe in ready]:
            rank = pending.pop(pipe)
            succeeded, value = ranks[rank].outcome()
            if succeeded:
                values[rank] = value
            else:
                errors[rank] = value
        if tolerant and 0 in values:
            deadline = deadline or time.monotonic() + _STRAGGLER_SECONDS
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
