"""Nodes as processes or as threads, which can be made to fail at any message that they send."""

import ctypes
import faulthandler
import logging
import math
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import traceback
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from unittest.mock import patch

import psutil
import torch

from synclab._tensors import digest
from synclab.faults.heartbeat import Heartbeat
from synclab.groups.elastic.coordinator import Coordinator, CoordinatorLink
from synclab.groups.elastic.group import ElasticGroup
from synclab.groups.elastic.mesh import Mesh
from synclab.integrations.loop import attached
from tests.elastic.jobs import SECRET, train, weights
from tests.gpu.ranks import HANG_SECONDS, PRELOAD
from tests.ports import free_port

POINTS = (
    "note",
    "data",
    "holds",
    "standing",
    "roster",
    "knock",
    "place",
    "outline",
    "state",
    "write",
    "step",
)
IN_LOCKSTEP = ("GradientSync", "BatchOrchestration", "Auto")
KINDS = ("kill", "freeze", "not finite", "error")
_processes = multiprocessing.get_context("forkserver")


class Shared(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int)
        for name in ("step", "point", "countdown", "kind", "fired", "hold", "overdue", "has_overslept")
    ]


class Life:
    """One process, or one thread, of a rank."""

    is_dead = False

    def __init__(self, job, rank, number):
        self.job, self.rank, self.number = job, rank, number
        self.shared = _processes.RawValue(Shared)
        self.shared.overdue = -1
        self.path = job.folder / f"life {rank}.{number}"
        self.bad_batches, self.has_started = 0, False
        self.group = self.net = None
        self.starting = ExitStack()

    def arm(self, kind, point, count=1):
        self.shared.fired, self.shared.kind, self.shared.point = 0, KINDS.index(kind), POINTS.index(point)
        self.shared.countdown = count

    def reach(self, point):
        shared = self.shared
        if shared.countdown > 0 and POINTS[shared.point] == point:
            shared.countdown -= 1
            if not shared.countdown:
                # Some of what it has sent has then left, and some has not.
                time.sleep(random.choice([0, 0, 0.002]))
                shared.fired = 1
                {"kill": self.die, "freeze": self.freeze, "not finite": self.fail, "error": self.err}[
                    KINDS[shared.kind]
                ]()

    def err(self):
        raise OSError("The disk is gone.")

    def fail(self):
        self.bad_batches = self.job.arguments.get("every", 1) * 100

    def on_batch(self, inputs):
        self.bad_batches -= self.bad_batches > 0
        return math.nan if self.bad_batches else 1.0

    def on_step(self, step):
        if self.group is not None and not self.group.is_in:
            return
        if self.job.algorithm in IN_LOCKSTEP and not self.job.arguments.get("lossy"):
            self.on_agreed(step)
        self.shared.step = step
        self.reach("step")
        while 0 < self.shared.hold <= step:
            time.sleep(0.005)

    def on_agreed(self, step):
        """Every node that is in the job must hold these very weights now."""
        if self.group is not None and self.group.is_in:
            with self.path.with_name(f"{self.path.name}.agreed").open("a") as file:
                file.write(f"{self.group.name_of(self.group.rank)} {step} {digest(weights(self.net))}\n")

    @property
    def agreed(self):
        """The steps and models that the others must have held too.

        An exchange counts for the members that live on. One that is being lost may act on a last result
        whose confirmation the others never get, and which they work out again without it.
        """
        by_member = defaultdict(list)
        for line in self._read("agreed").split("\n")[:-1]:
            member, step, model = line.split()
            by_member[member].append((step, model))
        # A node that joins again is a new member, so all but the last were lost.
        lost = list(by_member.values())
        survivor = lost.pop() if lost and self.weights is not None else []
        return [*survivor, *(entry for entries in lost for entry in entries[:-1])]

    def run(self):
        try:
            torch.save(train(self.job, self.rank, self), self.path.with_name(f"{self.path.name}.pt"))
        except SystemExit as stop:
            assert stop.code == 0
        except BaseException:
            if self.is_dead:
                return
            self.path.with_name(f"{self.path.name}.error").write_text(traceback.format_exc())
            raise

    @property
    def weights(self):
        path = self.path.with_name(f"{self.path.name}.pt")
        return torch.load(path) if path.exists() else None

    @property
    def error(self):
        return self._read("error")

    @property
    def log(self):
        return self._read("log")

    def _read(self, kind):
        path = self.path.with_name(f"{self.path.name}.{kind}")
        return path.read_text() if path.exists() else ""


class Killed(Exception):
    pass


class Process(Life):
    def start(self):
        _processes.set_forkserver_preload(PRELOAD)
        process = _processes.Process(target=self._main)
        process.start()
        self._process, self.has_started = process, True
        return self

    def _main(self):
        with self.path.with_name(f"{self.path.name}.log").open("w") as log:
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
        logging.getLogger("synclab").addHandler(logging.StreamHandler(sys.stderr))
        multiprocessing.set_start_method("fork", force=True)
        torch.set_num_threads(1)
        with watching(lambda mesh=None: self), skipping_time(self.shared, 2 * self.job.timeout):
            self.run()

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def freeze(self):
        os.kill(os.getpid(), signal.SIGSTOP)

    def thaw(self):
        with suppress(psutil.NoSuchProcess):
            # It says that it freezes just before it does.
            deadline, process = time.monotonic() + 1, psutil.Process(self._process.pid)
            while process.status() != psutil.STATUS_STOPPED and time.monotonic() < deadline:
                time.sleep(0.001)
            process.resume()

    @property
    def is_frozen(self):
        return psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED

    def stop(self):
        self._process.kill()
        self._process.join()

    @property
    def is_alive(self):
        return self._process.is_alive()


class Thread(Life):
    """Its freeze is a cut: it runs on, but nothing passes to or from it. Needs ``threads()``."""

    local = threading.local()
    by_name = {}  # noqa: RUF012
    held = []  # noqa: RUF012
    is_cut = False
    mesh = sync = None

    def start(self):
        self._thread = threading.Thread(target=self._main, daemon=True)
        self.has_started = True
        self._thread.start()
        return self

    def _main(self):
        Thread.local.life = self
        with suppress(Exception):
            self.run()
        if self.sync in attached._unfinished:
            self.sync._close(None)

    def die(self):
        self.is_dead = True
        if self.mesh is not None:
            if membership := getattr(self.mesh.on_news, "__self__", None):
                membership._stop(Killed())
            threading.Thread(target=self.mesh.close).start()

    def reach(self, point):
        super().reach(point)
        if self.is_dead and point in ("write", "step", "knock"):
            raise Killed

    def freeze(self):
        self.is_cut = True

    def stop(self):
        self.die()
        self.shared.hold = 0
        self._thread.join(5)

    @property
    def is_alive(self):
        return self._thread.is_alive()


def point_of(topic):
    lane, _, kind = topic.rpartition(":")
    return lane if lane in POINTS else "data" if "/" in kind else kind


@contextmanager
def watching(life_of):
    send, replace_file, make_group = Mesh.send, os.replace, ElasticGroup.__init__

    def making_group(group, *arguments):
        make_group(group, *arguments)
        life_of().group = group
        life_of().starting.close()

    def sending(mesh, path, view, topic, packet):
        life_of(mesh).reach(point_of(topic))
        send(mesh, path, view, topic, packet)

    def writing(source, target, **keywords):
        # The live view's thread writes its status at any time, and belongs to no life.
        if not str(target).endswith(".status"):
            life_of().reach("write")
        replace_file(source, target, **keywords)

    with (
        patch.object(Mesh, "send", sending),
        patch.object(os, "replace", writing),
        patch.object(ElasticGroup, "__init__", making_group),
    ):
        yield


@contextmanager
def skipping_time(shared, seconds):
    """Adds ``seconds`` to the silence of the rank that is ``overdue``, and to that rank's own standstill."""
    silence = Heartbeat.silence
    since_last_beat = Heartbeat.since_last_beat.fget
    beat = Heartbeat.beat

    def longer_silence(heartbeat, peer):
        is_frozen = str(peer).startswith(f"{shared.overdue}:")
        return silence(heartbeat, peer) + seconds * is_frozen

    def longer_standstill(heartbeat):
        return since_last_beat(heartbeat) + seconds * shared.has_overslept

    def waking_beat(heartbeat, period):
        beat(heartbeat, period)
        shared.has_overslept = 0

    with patch.multiple(
        Heartbeat, silence=longer_silence, since_last_beat=property(longer_standstill), beat=waking_beat
    ):
        yield


@contextmanager
def threads():
    own = Mesh.__init__, Mesh._pass_on, CoordinatorLink.__init__, CoordinatorLink.call

    def make_mesh(mesh, *arguments):
        own[0](mesh, *arguments)
        Thread.by_name[mesh.own.name] = mesh.life = Thread.local.life
        mesh.life.mesh = mesh

    def pass_on(mesh, path, *rest):
        if mesh.life.is_dead:
            return
        # The mesh's lock first, as everywhere.
        with mesh.changed:
            if (
                mesh.life.is_cut
                or Thread.by_name[path[0][0]].is_cut
                or any(each is mesh and given[0][0][0] == path[0][0] for each, given in Thread.held)
            ):
                Thread.held.append((mesh, (path, *rest)))
            else:
                own[1](mesh, path, *rest)

    def thaw(life):
        life.is_cut = False
        for mesh in {mesh for mesh, _ in list(Thread.held)}:
            with mesh.changed:
                for entry in [each for each in list(Thread.held) if each[0] is mesh]:
                    if not (mesh.life.is_cut or Thread.by_name[entry[1][0][0][0]].is_cut):
                        Thread.held.remove(entry)
                        own[1](mesh, *entry[1])

    def make_link(link, *arguments):
        own[2](link, *arguments)
        link.life = Thread.local.life

    def call(link, name, /, **arguments):
        if link.life.is_dead and threading.current_thread() is link.life._thread:
            raise Killed
        return None if link.life.is_cut or link.life.is_dead else own[3](link, name, **arguments)

    with (
        patch.multiple(Mesh, __init__=make_mesh, _pass_on=pass_on),
        patch.multiple(CoordinatorLink, __init__=make_link, call=call),
        patch.object(Thread, "thaw", thaw, create=True),
        patch.dict(os.environ),
        watching(lambda mesh=None: Thread.local.life if mesh is None else mesh.life),
    ):
        yield


class Cluster:
    """Closing it ends all that it has started."""

    def __init__(self, job, kind=Process, *, coordinator=True):
        self.coordinator = Coordinator("127.0.0.1", 0, SECRET.encode()) if coordinator else None
        address = coordinator and "{}:{}".format(*self.coordinator.address)
        self.job = replace(job, port=free_port(), coordinator=address or None)
        self.job.folder.mkdir(exist_ok=True)
        self.kind, self.lives, self.nodes = kind, [], {}
        self.restarts = False
        """Whether the whole job is started again, and so takes some steps twice."""

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        for life in self.lives:
            if life.has_started:
                life.stop()
            if kind is not None:
                print(f"--- {life.path.name}, at step {life.shared.step}")
                print(life.log[-1500:], life.error[-1500:])
        if self.coordinator is not None:
            self.coordinator.close()

    def node(self, rank, **changes):
        """One that is yet to be started."""
        number = sum(life.rank == rank for life in self.lives)
        self.lives.append(life := self.kind(replace(self.job, **changes), rank, number))
        self.nodes[rank] = life
        return life

    def found(self, hold=0, held=None, **faults):
        """``rank_1=("kill", "step", 3)``

        The ranks in ``held``, or all, wait after the step ``hold`` until ``release``. Otherwise a short job
        may be over before the test has had its turn on a core.
        """
        for rank in range(self.job.ranks):
            life = self.node(rank)
            if held is None or rank in held:
                life.shared.hold = hold
            if fault := faults.get(f"rank_{rank}"):
                life.arm(*fault)
            life.start()

    def reach(self, rank, step):
        life = self.nodes[rank]
        wait_until(lambda: life.shared.step >= step or not life.is_alive)

    def let_time_out(self, rank):
        """Once that process has frozen, the time-out passes at a stroke, however long it is."""
        wait_until(lambda: self.nodes[rank].is_frozen)
        self.nodes[rank].shared.has_overslept = 1
        for life in self.nodes.values():
            life.shared.overdue = rank

    def release(self):
        for life in self.nodes.values():
            life.shared.hold = 0

    def admit(self, *lives):
        """Start or thaw a node's processes, and release the others once it is in the view."""
        before = self.coordinator.slots[0].view["number"]
        # Otherwise the others would skip time for a thawed rank too, and evict it again.
        for life in self.nodes.values():
            life.shared.overdue = -1
        for life in lives:
            if life.has_started:
                life.thaw()
            else:
                life.start()
        wait_until(lambda: self.coordinator.slots[0].view["number"] > before or not lives[0].is_alive)
        self.release()

    @property
    def step(self):
        return max(life.shared.step for life in self.lives)

    @property
    def is_running(self):
        return any(life.is_alive for life in self.nodes.values())

    def finish(self, seconds=HANG_SECONDS):
        """The weights of the nodes that have trained to the end, by rank.

        The job hangs if it gets no further for ``seconds``. On a busy machine, all of it may take longer.
        """
        while self.is_running:
            step = self.step
            wait_until(lambda step=step: self.step > step or not self.is_running, seconds)
        models = defaultdict(set)
        for step, model in (entry for life in self.lives for entry in life.agreed):
            models[step].add(model)
        differing = {step: found for step, found in models.items() if len(found) > 1}
        assert self.restarts or not differing, differing
        return {rank: life.weights for rank, life in self.nodes.items() if life.weights is not None}


def wait_until(condition, seconds=HANG_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            faulthandler.dump_traceback(sys.__stderr__)
            raise TimeoutError("It hangs.")
        time.sleep(0.003)
