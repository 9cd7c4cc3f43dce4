"""A replica group whose ranks are threads. One runs at a time, and a seed decides which."""

import copy
import random
import threading
from collections import deque
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import torch

from synclab.balance.loaders import set_epoch
from synclab.core.algorithm import Replica
from synclab.core.shares import Epoch, Shares
from synclab.core.synchroniser import Synchroniser
from synclab.groups.base import ReplicaGroup
from synclab.integrations.loop.sharding import distributed, own_stream
from synclab.routes import Native
from synclab.server.members import Members
from synclab.server.messages import Message

_MOST_IDLE_TURNS = 20_000


class Killed(BaseException):
    pass


class Cluster:
    """``speeds`` are the odds that a rank runs next. ``kills`` maps a rank to its number of turns to live."""

    def __init__(self, speeds, seed, kills=None):
        self.speeds, self.kills, self.random = speeds, dict(kills or {}), random.Random(seed)
        self.members, self.services = Members(len(speeds), dedicated=False), {}
        self.members.wait_until = self.wait_until
        self._baton, self._running, self._failure = self.members.changed, 0, None
        self._alive, self._offers = set(range(len(speeds))), {}

    def run(self, work):
        """``work(group)`` of each rank, or None for a killed one."""
        results = [None] * len(self.speeds)

        def live(rank):
            with self._baton:
                try:
                    self._await_baton(rank)
                    results[rank] = work(Group(self, rank))
                except Killed:
                    self.members.present.discard(rank)
                except Exception as error:
                    self._failure = error
                self._alive.remove(rank)
                self._pass_baton()

        threads = [threading.Thread(target=live, args=(rank,)) for rank in self._alive]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if self._failure is not None:
            raise self._failure
        return results

    def take_turns(self):
        rank = self._running
        self._pass_baton()
        self._await_baton(rank)

    def wait_until(self, holds):
        for _ in range(_MOST_IDLE_TURNS):
            if holds():
                return
            self.take_turns()
        raise AssertionError("the ranks wait for each other")

    def gather(self, rank, value):
        offers = self._offers
        offers[rank] = copy.deepcopy(value)
        self.wait_until(lambda: self._alive <= offers.keys())
        if offers is self._offers:
            self._offers = {}
        return [copy.deepcopy(offers.get(each)) for each in range(len(self.speeds))]

    def _pass_baton(self):
        if alive := sorted(self._alive):
            (self._running,) = self.random.choices(alive, [self.speeds[rank] for rank in alive])
        self._baton.notify_all()

    def _await_baton(self, rank):
        self._baton.wait_for(lambda: self._running == rank)
        if self._failure is not None:
            raise Killed


class Group(ReplicaGroup):
    def __init__(self, cluster, rank):
        super().__init__(rank, len(cluster.speeds), rank, torch.device("cpu"))
        self.cluster = cluster

    def compute(self):
        """A step takes time, in which the others get on and this rank may die."""
        self.cluster.take_turns()
        if self.rank in self.cluster.kills:
            self.cluster.kills[self.rank] -= 1
            if not self.cluster.kills[self.rank]:
                raise Killed

    def gather(self, value, *, to=None):
        values = self.cluster.gather(self.rank, value)
        self._lost |= set(range(self.size)) - self.cluster.members.present
        return values if to in (None, self.rank) else []

    def start_gather(self, numbers):
        table = np.stack(self.gather(numbers))
        return lambda: table

    def copy_from_rank_zero(self, tensors):
        for name, value in self.broadcast(tensors).items():
            tensors[name].copy_(value)

    def connect(self, route):
        return _Route(self)

    def serve(self, offer, *, dedicated):
        self.trains = self.rank > 0 or not dedicated
        if self.rank == 0:
            self.cluster.members.first_trainer = int(dedicated)
            offer(self.cluster.members, self.cluster.services)
        self.gather(None)
        return SimpleNamespace(control=_Channel(self), data=_Channel(self), background=_Background(self))


class _Route(Native):
    blocks_host = False

    def __init__(self, group):
        self._ranks, self.workers = group, group.size

    def sum(self, flat):
        flat.copy_(sum(self._ranks.gather(flat.clone())))

    def all_gather(self, flat, gathered):
        gathered.copy_(torch.stack(self._ranks.gather(flat.clone())))

    def sum_encoded(self, flat, residual, encoding):
        raise NotImplementedError("requantising routes are tested with real processes")


class _Channel:
    answer_is_late = False

    def __init__(self, group):
        self._group, self._answers = group, deque()

    @property
    def unanswered(self):
        return len(self._answers)

    def send(self, request):
        request = Message(request.kind, (*request.numbers, 0, 0, 0, 0)[:4], request.payload.clone())
        answer = self._group.cluster.services[request.kind](self._group.rank, request)
        self._answers.append(
            Message(numbers=(*answer.numbers, 0, 0, 0, 0)[:4], payload=answer.payload.clone())
        )

    def receive(self):
        return self._answers.popleft()

    def ask(self, request):
        self.send(request)
        return self.receive()

    def skip_answers(self):
        self._answers.clear()


class _Background:
    """An exchange reaches the node at once, and its answer takes a while."""

    def __init__(self, group):
        self._random = group.cluster.random

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        future.done = lambda: self._random.random() < 0.7
        return future


def train(group, algorithm, net, optimizer, loader, loss_of, epochs, rate_at=None):
    """The least that an integration does. Returns the batches that this rank took in each epoch."""

    def replay_step(set_gradients):
        set_gradients()
        optimizer.step()

    def take(batch):
        group.compute()
        taken[-1].append(batch)
        optimizer.zero_grad()
        loss_of(net, batch).backward()
        sync.after_backward()
        optimizer.step()

    sync, taken = Synchroniser(algorithm, Replica(net, group, Shares(group), replay_step, print), None), []
    loader = sync.batches.dealt_from(distributed(loader, group.rank, group.size, seed=0), may_resume=False)
    stream, unequal = own_stream(loader), algorithm.spec().unequal_steps
    sync.start([optimizer], 0)
    for epoch in range(epochs):
        taken.append([])
        set_epoch(loader, epoch)
        sync.begin_epoch(Epoch(loader, 0, len(loader), stream=stream))
        own = iter(() if unequal else loader)
        for index in range(len(loader)):
            if rate_at is not None:
                optimizer.param_groups[0]["lr"] = rate_at(sync.step / (epochs * len(loader)))
            if unequal:
                with sync.cluster_steps.step(index) as step:
                    for turn in step.turns:
                        take(*turn.batches)
            else:
                take(next(own))
            sync.end_batch()
            sync.reach_step(sync.step + 1)
        sync.end_epoch()
    sync.finish()
    sync.equalise()
    return taken
