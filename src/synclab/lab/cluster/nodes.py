"""Supervises an emulated cluster's nodes: starts their ranks, injects faults, and reports the ending.

``synclab launch`` uses it for scripts, and ``launcher.Job`` for elastic trainings.
"""

import math
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Protocol

import psutil

from synclab.lab.cluster import namespaces, network
from synclab.lab.cluster.description import Cluster, Worker
from synclab.lab.cluster.faults import Fault

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 5.0
# A node that returned this shortly before the others finished may be waiting to join them for ever.
_JOINING_SECONDS = 60.0
_FAULT_WORDS = {"kill": "is killed", "freeze": "freezes", "cut": "is cut off"}
_RETURN_WORDS = {"kill": "is started again", "freeze": "thaws", "cut": "is connected again"}


class Process(Protocol):
    """A rank's process, which leads a process group. ``subprocess.Popen`` is one."""

    @property
    def pid(self) -> int: ...

    def poll(self) -> int | None: ...


@dataclass(frozen=True)
class Ending:
    """How a job ended. The defaults mean success."""

    code: int = 0
    """The exit status, as ``subprocess`` gives it: negative for a signal."""
    rank: int | None = None
    """The rank whose failure ended the job."""


class Nodes:
    """The emulated nodes. Creating this moves the process for good into the switches' namespace."""

    def __init__(self, cluster: Cluster, say: Callable[[str], None], seed: int = 0) -> None:
        self.cluster = cluster
        self._say = say
        self.hosts, self._relay, _ = network.build(cluster.nodes, cluster.network, seed)
        self.switches = namespaces.current_network()
        """The namespace of the switches."""
        self.stop_signals: list[int] = []
        """A signal that is added here is passed on to the ranks, and ends ``run``."""
        self.faults: list[Fault] = []
        """The faults that were carried out, with the times at which that happened."""
        self._ranks: dict[Worker, Process] = {}
        self._away: dict[int, tuple[int, float]] = {}
        """For each node that is away: its fault's index in ``faults``, and when it is to return."""

    def inside(self, node: int) -> AbstractContextManager[None]:
        """Context in which this thread, and any process that it starts, is in a node's namespace."""
        return namespaces.inside_network(self.hosts[node])

    def run(
        self, start: Callable[[Worker], Process], faults: Iterator[Fault], clock: Callable[[], float | None]
    ) -> Ending:
        """Call ``start`` for each worker, and inject ``faults`` until all ranks end or one fails.

        ``clock`` gives the time on which the faults are scheduled. They wait while it gives None.
        """
        self._start = start
        try:
            for node in range(self.cluster.nodes):
                self._start_node(node)
            threading.Thread(target=self._serve_relay, daemon=True).start()
            return self._watch(faults, clock)
        finally:
            self._signal_and_wait(list(self._ranks), signal.SIGKILL)

    def _watch(self, faults: Iterator[Fault], clock: Callable[[], float | None]) -> Ending:
        """Poll the ranks and carry out the faults that are due, until the job ends."""
        next_fault = next(faults, None)
        deadline = math.inf
        # None until the first rank succeeds. From then on no fault is injected, and these nodes may fail.
        still_joining: set[int] | None = None
        while not self.stop_signals:
            codes = {worker: process.poll() for worker, process in self._ranks.items()}
            now = clock()
            if still_joining is None and 0 in codes.values():
                still_joining = self._finish_faults(now or 0.0)
                continue
            counted = {
                worker: code for worker, code in codes.items() if worker.node not in (still_joining or ())
            }
            # A rank that lost a peer exits with 1, so any other code is the cause.
            failures = [(code == 1, worker.rank, code) for worker, code in counted.items() if code]
            if failures:
                self._signal_and_wait(list(self._ranks), signal.SIGTERM)
                _, failed_rank, failed_code = min(failures)
                return Ending(failed_code, failed_rank)
            if still_joining is not None and None not in counted.values():
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
                if None not in codes.values() or time.monotonic() > deadline:
                    for node in sorted({worker.node for worker, code in codes.items() if code != 0}):
                        self._say(f"Node {node} had only just returned, and did not finish with the others.")
                    return Ending()
            if still_joining is None and now is not None:
                for node in [node for node, (_, until) in self._away.items() if until <= now]:
                    self._bring_back(node, now)
                while (
                    next_fault is not None and next_fault.start <= now and next_fault.node not in self._away
                ):
                    self._strike(next_fault, now)
                    next_fault = next(faults, None)
            time.sleep(_POLL_SECONDS)
        self._signal_and_wait(list(self._ranks), self.stop_signals[0])
        return Ending(-self.stop_signals[0])

    def _finish_faults(self, now: float) -> set[int]:
        """Kill the nodes that are away, as the job is ending. Returns those that may still be joining."""
        for node in self._away:
            self._kill(node)
        recent = {fault.node for fault in self.faults if fault.until > now - _JOINING_SECONDS}
        return recent - {worker.node for worker, process in self._ranks.items() if process.poll() == 0}

    def _strike(self, fault: Fault, now: float) -> None:
        if fault.kind == "kill":
            self._kill(fault.node)
        elif fault.kind == "freeze":
            self._signal(self._workers_of(fault.node), signal.SIGSTOP)
        else:
            network.plug(fault.node, self.cluster.nodes, self.cluster.network, connected=False)
        self._away[fault.node] = len(self.faults), fault.until
        self.faults.append(fault.model_copy(update={"start": round(now, 3), "end": None}))
        self._say(f"At {now:.1f} s, node {fault.node} {_FAULT_WORDS[fault.kind]}.")

    def _bring_back(self, node: int, now: float) -> None:
        index, _ = self._away.pop(node)
        fault = self.faults[index].model_copy(update={"end": round(now, 3)})
        self.faults[index] = fault
        if fault.kind == "kill":
            self._start_node(node)
        elif fault.kind == "freeze":
            self._signal(self._workers_of(node), signal.SIGCONT)
        else:
            network.plug(node, self.cluster.nodes, self.cluster.network, connected=True)
        self._say(f"At {now:.1f} s, node {node} {_RETURN_WORDS[fault.kind]}.")

    def _start_node(self, node: int) -> None:
        with self.inside(node):
            for worker in self.cluster.workers:
                if worker.node == node:
                    self._ranks[worker] = self._start(worker)

    def _workers_of(self, node: int) -> list[Worker]:
        return [worker for worker in self._ranks if worker.node == node]

    def _kill(self, node: int) -> None:
        workers = self._workers_of(node)
        self._signal_and_wait(workers, signal.SIGKILL)
        for worker in workers:
            del self._ranks[worker]

    def _signal_and_wait(self, workers: list[Worker], number: int) -> None:
        """Signal the workers, thaw any that are frozen, and wait a few seconds for them to exit."""
        self._signal(workers, number)
        self._signal([worker for worker in workers if worker.node in self._away], signal.SIGCONT)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(self._ranks[worker].poll() is None for worker in workers) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS / 10)

    def _signal(self, workers: list[Worker], number: int) -> None:
        """Signal the workers' process groups, and those of their descendants: torchrun makes its own."""
        groups = {self._ranks[worker].pid for worker in workers}
        for process in (self._ranks[worker] for worker in workers):
            with suppress(psutil.Error):
                if process.poll() is not None:
                    continue
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(ProcessLookupError):
                        groups.add(os.getpgid(child.pid))
        for group in groups - {os.getpgrp()}:
            with suppress(ProcessLookupError):
                os.killpg(group, number)

    def _serve_relay(self) -> None:
        """Run the relay, and stop the job if it fails, since the ranks would wait for ever."""
        try:
            self._relay.serve()
        except Exception:
            traceback.print_exc()
            self.stop_signals.append(signal.SIGTERM)
