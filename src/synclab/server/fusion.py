"""The two rules by which the interaction node fuses the workers' models."""

import threading
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from synclab.codecs import Codec, Layout
from synclab.codecs.base import stretches
from synclab.server.members import Members
from synclab.server.messages import Message
from synclab.server.one_sender import OneWay


class Rule(Protocol):
    theta: Tensor

    def add(self, rank: int, view: Tensor, delta: Tensor, training: set[int]) -> None:
        """Take in a worker's model, which is ``view − delta``."""

    def keep_only(self, training: set[int]) -> None: ...

    def restart(self, training: set[int]) -> None:
        """Every worker now holds θ."""


class LatestMean:
    """The paper's rule: θ is the mean of every worker's latest model, kept as a running sum."""

    def __init__(self, theta: Tensor, training: set[int]) -> None:
        self.theta = theta
        self.restart(training)

    def add(self, rank: int, view: Tensor, delta: Tensor, training: set[int]) -> None:
        if rank in self._copies:
            self._add_to_total(self._copies.pop(rank), -1)
        self._copies[rank] = view - delta
        self._add_to_total(self._copies[rank], 1)
        self.keep_only(training | {rank})

    def keep_only(self, training: set[int]) -> None:
        for rank in self._copies.keys() - training:
            self._add_to_total(self._copies.pop(rank), -1)
        if self._copies:
            self.theta.copy_(self._total).div_(len(self._copies))

    def restart(self, training: set[int]) -> None:
        self._copies = dict.fromkeys(training, self.theta.clone())
        # In fp32 its rounding errors would add up, and push every later mean the same way.
        self._total = self.theta.to(torch.float64, copy=True).mul_(len(training))

    def _add_to_total(self, model: Tensor, sign: int) -> None:
        # All at once, the model would first be copied whole into fp64.
        for part in stretches(model):
            self._total[part].add_(model[part], alpha=sign)


class DelayedMomentum:
    """Each delta moves θ by ηΔ/M at once. Every M-th also does m ← βm + ΣΔ/M, θ ← θ − ηβm."""

    def __init__(self, theta: Tensor, lr: float, beta: float) -> None:
        self.theta = theta
        self._lr = lr
        self._beta = beta
        self.momentum = torch.zeros_like(theta)
        self._arrivals = 0

    def add(self, rank: int, view: Tensor, delta: Tensor, training: set[int]) -> None:
        workers = len(training | {rank})
        self.theta.sub_(delta, alpha=self._lr / workers)
        # Decaying first lets the deltas add up in m itself.
        if self._arrivals == 0:
            self.momentum.mul_(self._beta)
        self.momentum.add_(delta, alpha=1 / workers)
        self._arrivals += 1
        if self._arrivals >= workers:
            self.theta.sub_(self.momentum, alpha=self._lr * self._beta)
            self._arrivals = 0

    def keep_only(self, training: set[int]) -> None:
        pass

    def restart(self, training: set[int]) -> None:
        pass


@dataclass
class _Worker:
    view: Tensor
    """θ as this worker last heard it. Both ends hold it, and send differences from it."""
    up: OneWay
    down: OneWay


class Fusion:
    """An exchange makes a fixed number of passes over the model. Only the rule's passes hold the lock."""

    def __init__(self, members: Members, rule: Rule, layout: Layout, codec: Codec | None) -> None:
        self._members = members
        self.rule = rule
        self._lock = threading.Lock()
        dtype = rule.theta.dtype
        self._workers = {
            rank: _Worker(rule.theta.clone(), OneWay(codec, layout, dtype), OneWay(codec, layout, dtype))
            for rank in range(members.first_trainer, members.workers)
        }

    def __call__(self, rank: int, request: Message) -> Message:
        """A closing delta is exact and gets no model back: ``settle`` follows."""
        worker = self._workers[rank]
        closing = request.numbers[0]
        delta = request.payload.view(worker.view.dtype) if closing else worker.up.unpack(request.payload)
        with self._lock:
            self.rule.add(rank, worker.view, delta, self._training())
            if closing:
                return Message()
            news = torch.sub(self.rule.theta, worker.view, out=delta)
        payload = worker.down.pack(news)
        worker.view.add_(news)
        return Message(payload=payload)

    def current(self) -> Tensor:
        with self._lock:
            return self.rule.theta.clone()

    def settle(self) -> Tensor:
        """The fused model, which all workers are about to adopt."""
        with self._lock:
            training = self._training()
            self.rule.keep_only(training)
            self.rule.restart(training)
            for worker in self._workers.values():
                worker.view.copy_(self.rule.theta)
            return self.rule.theta.clone()

    def _training(self) -> set[int]:
        with self._members.changed:
            return self._members.training
