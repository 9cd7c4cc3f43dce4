"""Starts a function on every rank of a cluster, by forking. No rank outlives its launcher."""

import multiprocessing
import os
import pickle
import re
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch.distributed as dist

from synclab.lab.cluster.children import Child, RankFailure
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.meeting import POLL_SECONDS, Meeting
from synclab.lab.cluster.placement import Placement
from synclab.lab.cluster.rank_context import RankContext, run_rank

if sys.platform == "linux":
    from synclab.lab.cluster import network

_GRACE_SECONDS, _LAST_WORDS_SECONDS = 1.0, 3.0
_LOST_PEER = re.compile(
    r"Connection (closed|reset)|Broken pipe|gloo/transport|NCCL|The interaction node"
    r"|RankLost|that shows as|exited with status 75"
)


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
    ) -> None:
        """``name`` keeps apart the jobs that follow one another under one torchrun.

        A ``tolerant`` job lasts as long as rank 0. Another rank that fails has a RankFailure as its value.
        """
        self._rendezvous = Path(tempfile.mkdtemp(prefix="rendezvous-", dir=scratch))
        self._supervisor = Child(
            lambda: _supervise(cluster, work, shaped, self._rendezvous / name, log, tolerant)
        )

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
        return list(value)


class _Elsewhere:
    """A rank on another host, whose report comes through the store."""

    def __init__(self) -> None:
        self.pipe, self.sender = multiprocessing.Pipe(duplex=False)

    def outcome(self) -> tuple[bool, Any]:
        outcome: tuple[bool, Any] = pickle.loads(self.pipe.recv_bytes())
        return outcome


def _supervise(
    cluster: Cluster,
    work: Callable[[RankContext], Any],
    shaped: bool,
    rendezvous: Path,
    log: Path | None,
    tolerant: bool,
) -> list[Any]:
    if log is not None:
        descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        os.dup2(descriptor, 1)
        os.dup2(descriptor, 2)
    if cluster.spans_hosts:
        try:
            return _supervise_node(cluster, work, rendezvous, tolerant)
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


def _change_rates(next_wish: Callable[[], float], change_rate: Callable[[float], None]) -> None:
    # The pipe closes when the ranks have ended.
    with suppress(EOFError):
        while True:
            change_rate(next_wish())


def _supervise_node(
    cluster: Cluster, work: Callable[[RankContext], Any], rendezvous: Path, tolerant: bool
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
        others = {worker.rank: _Elsewhere() for worker in cluster.workers if worker.node > 0}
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
            meeting.post(f"rank{rank}", pickle.dumps(ranks[rank].outcome()))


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
