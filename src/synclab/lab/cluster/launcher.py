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
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from synclab.lab.cluster import namespaces
from synclab.lab.cluster.description import Cluster, Worker
from synclab.lab.cluster.meeting import POLL_SECONDS, Meeting
from synclab.lab.cluster.placement import Placement
from synclab.lab.errors import UsageError, describe
from synclab.lab.isolation import exit_with_parent, how_it_ended

if sys.platform == "linux":
    from synclab.lab.cluster import network

LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
_GRACE_SECONDS, _LAST_WORDS_SECONDS = 1.0, 3.0
_LOST_PEER = re.compile(
    r"Connection (closed|reset)|Broken pipe|gloo/transport|NCCL|The interaction node"
    r"|RankLost|that shows as|exited with status 75"
)


class RankFailure(Exception):
    pass


@dataclass(frozen=True)
class Seat:
    """What a rank is told. Its default process group is ready."""

    cluster: Cluster
    worker: Worker
    control: dist.ProcessGroup
    """A gloo group for the laboratory's own messages, off the shaped links."""


class Job:
    """``work(seat)``, running on every rank. Create it before this process computes or touches CUDA."""

    def __init__(
        self,
        cluster: Cluster,
        work: Callable[[Seat], Any],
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
        self._supervisor = _Child(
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


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_gpus(needed: int) -> None:
    if (gpus := torch.cuda.device_count()) < needed:
        raise UsageError(
            f"PyTorch sees {gpus} GPUs on {os.uname().nodename}, which should have {needed}. "
            "Correct the cluster's devices_per_node, or set accelerator: cpu."
        )


def emulation_obstacle() -> str | None:
    """One line on why this machine cannot emulate and how to change that, or None if it can."""
    if sys.platform != "linux":
        return "Emulation needs Linux network namespaces: run on Linux, or in a privileged Linux container."
    probe = _Child(lambda: network.build(2, Cluster(nodes=2).network)[0], quiet=True)
    succeeded, error = probe.outcome()
    probe.stop()
    if succeeded:
        return None
    restriction = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
    if restriction.exists() and restriction.read_text().strip() == "1":
        fix = "run 'sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0'"
    else:
        fix = (
            "start the container with --privileged, or raise user.max_user_namespaces and max_net_namespaces"
        )
    return f"Building a private network {error}; to enable emulation, {fix}."


class _Child:
    """A forked process that reports its function's value or error, and dies with its parent."""

    def __init__(self, function: Callable[[], Any], *, quiet: bool = False) -> None:
        self.pipe, sender = multiprocessing.Pipe(duplex=False)
        context = multiprocessing.get_context("fork")
        self.process: BaseProcess = context.Process(
            target=_report, args=(function, os.getpid(), sender, quiet)
        )
        self.process.start()
        sender.close()

    def outcome(self) -> tuple[bool, Any]:
        try:
            outcome: tuple[bool, Any] = pickle.loads(self.pipe.recv_bytes())
        except (EOFError, OSError):
            self.process.join()
            return False, how_it_ended(self.process.exitcode)
        return outcome

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


class _Elsewhere:
    """A rank on another host, whose report comes through the store."""

    def __init__(self) -> None:
        self.pipe, self.sender = multiprocessing.Pipe(duplex=False)

    def outcome(self) -> tuple[bool, Any]:
        outcome: tuple[bool, Any] = pickle.loads(self.pipe.recv_bytes())
        return outcome


def _report(function: Callable[[], Any], parent: int, out: Connection, quiet: bool) -> None:
    if sys.platform == "linux":
        namespaces.die_with(parent)
    else:
        exit_with_parent()
    try:
        message = pickle.dumps((True, function()))
    except BaseException as error:
        if not quiet and not isinstance(error, RankFailure):
            traceback.print_exc()
        message = pickle.dumps((False, f"failed: {describe(error)}"))
    sys.stdout.flush()
    sys.stderr.flush()
    out.send_bytes(message)
    os._exit(0)


def _supervise(
    cluster: Cluster,
    work: Callable[[Seat], Any],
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
    hosts, relay = network.build(cluster.nodes, cluster.network) if shaped else (None, None)
    ranks = {}
    for worker in cluster.workers:
        host = None if hosts is None else hosts[worker.node]
        ranks[worker.rank] = _Child(lambda: _run_rank(cluster, worker, work, host, rendezvous, tolerant))  # noqa: B023
    if relay is not None:
        threading.Thread(target=_relay_or_die, args=(relay.serve,), daemon=True).start()
    try:
        return _collect(ranks, tolerant)
    finally:
        for child in ranks.values():
            child.stop()


def _supervise_node(
    cluster: Cluster, work: Callable[[Seat], Any], rendezvous: Path, tolerant: bool
) -> list[Any]:
    meeting = Meeting(rendezvous.name)
    if not meeting.begins():
        return []
    own = {
        worker.rank: _Child(partial(_run_rank, cluster, worker, work, None, rendezvous, tolerant))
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


def _pass_on(ranks: dict[int, _Child], meeting: Meeting) -> None:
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


def _collect(ranks: Mapping[int, _Child | _Elsewhere], tolerant: bool) -> list[Any]:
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


def _run_rank(
    cluster: Cluster,
    worker: Worker,
    work: Callable[[Seat], Any],
    host: int | None,
    rendezvous: Path,
    tolerant: bool,
) -> Any:
    emulated = cluster.launcher == "emulated"
    torch.set_num_threads(1 if emulated else max(1, cores() // cluster.devices[worker.node]))
    backend = "nccl" if cluster.accelerator == "gpu" else "gloo"
    if backend == "nccl":
        torch.cuda.set_device(worker.local_rank)
    if cluster.spans_hosts:
        meeting = Meeting(rendezvous.name, dist.default_pg_timeout.total_seconds())
        if interface := meeting.interface(cluster.nodes):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        dist.init_process_group(
            backend, store=meeting.store, rank=worker.rank, world_size=len(cluster.workers)
        )
        control = dist.new_group(backend="gloo")
    else:
        if host is not None:
            namespaces.enter_network(host)
        # gloo reads the interface when a group is made, and takes it from nowhere else.
        data_port, control_port = (
            (LOOPBACK,) * 2 if host is None else (network.DATA_PORT, network.CONTROL_PORT)
        )
        os.environ["GLOO_SOCKET_IFNAME"] = data_port
        store = dist.FileStore(str(rendezvous), len(cluster.workers))
        dist.init_process_group(backend, store=store, rank=worker.rank, world_size=len(cluster.workers))
        os.environ["GLOO_SOCKET_IFNAME"] = control_port
        control = dist.new_group(backend="gloo")
        os.environ["GLOO_SOCKET_IFNAME"] = data_port
    value = work(Seat(cluster, worker, control))
    # A rank that left early would reset the connections of those still receiving.
    if not tolerant:
        dist.barrier(group=control)
    return value
