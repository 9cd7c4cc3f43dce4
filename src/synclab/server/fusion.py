"""The server's side of mean fusion: it merges each worker's progress into the shared model θ as it arrives.

``Fusion`` is the service, and a ``Rule`` says how θ changes. The worker's side is in ``neuron_node.py``. A
worker's *base* is θ as that worker last received it, and its *delta* is the base minus its own model.
"""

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
    """How the workers' models change ``theta``. ``training`` is always the ranks that train at present."""

    theta: Tensor

    def add(self, rank: int, base: Tensor, delta: Tensor, training: set[int]) -> None:
        """Take in a worker's model, which is ``base − delta``."""

    def keep_only(self, training: set[int]) -> None:
        """Drop the contributions of the workers that no longer train."""

    def restart(self, training: set[int]) -> None:
        """Note that every worker now holds θ."""


class LatestMean:
    """The rule of the paper on mean fusion: θ is the mean of every worker's latest model.

    It keeps a copy of each worker's model, and their running sum.
    """

    def __init__(self, theta: Tensor, training: set[int]) -> None:
        self.theta = theta
        self.restart(training)

    def add(self, rank: int, base: Tensor, delta: Tensor, training: set[int]) -> None:
        if rank in self._copies:
            self._add_to_total(self._copies.pop(rank), -1)
        self._copies[rank] = base - delta
        self._add_to_total(self._copies[rank], 1)
        self.keep_only(training | {rank})

    def keep_only(self, training: set[int]) -> None:
        for rank in self._copies.keys() - training:
            self._add_to_total(self._copies.pop(rank), -1)
        if self._copies:
            self.theta.copy_(self._total).div_(len(self._copies))

    def restart(self, training: set[int]) -> None:
        self._copies = dict.fromkeys(training, self.theta.clone())
        # The sum is in fp64. In fp32 its rounding errors would add up, and bias every later mean.
        self._total = self.theta.to(torch.float64, copy=True).mul_(len(training))

    def _add_to_total(self, model: Tensor, sign: int) -> None:
        # In stretches, because a single add would first copy the whole model into fp64.
        for part in stretches(model):
            self._total[part].add_(model[part], alpha=sign)


class DelayedMomentum:
    """The delayed Nesterov update of https://arxiv.org/abs/2401.09135, an outer optimiser for θ.

    With M workers, rate η and momentum factor β, each delta Δ moves θ by −ηΔ/M at once. Every M-th delta also
    updates the momentum, m ← βm + ΣΔ/M, and applies it, θ ← θ − ηβm.
    """

    def __init__(self, theta: Tensor, lr: float, beta: float) -> None:
        self.theta = theta
        self._lr = lr
        self._beta = beta
        self.momentum = torch.zeros_like(theta)
        self._arrivals = 0

    def add(self, rank: int, base: Tensor, delta: Tensor, training: set[int]) -> None:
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
    """What the server keeps for one worker: its base, and the codecs from it and to it."""

    base: Tensor
    """θ as this worker last received it. Both ends hold it, and send differences from it."""
    up: OneWay
    down: OneWay


class Fusion:
    """The service that takes a worker's delta, and answers with how θ differs from that worker's base.

    An exchange makes a fixed number of passes over the model, however many workers there are. Only the rule's
    passes hold the lock, so workers encode and decode in parallel.
    """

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
        """Serve one delta. A *closing* one is not encoded and gets no update, since ``settle`` follows."""
        worker = self._workers[rank]
        closing = request.numbers[0]
        delta = request.payload.view(worker.base.dtype) if closing else worker.up.unpack(request.payload)
        with self._lock:
            self.rule.add(rank, worker.base, delta, self._training())
            if closing:
                return Message()
            update = torch.sub(self.rule.theta, worker.base, out=delta)
        # Packing rounds the update in place, so that both ends move the base by the same amount.
        payload = worker.down.pack(update)
        worker.base.add_(update)
        return Message(payload=payload)

    def current(self) -> Tensor:
        """A copy of θ."""
        with self._lock:
            return self.rule.theta.clone()

    def settle(self) -> Tensor:
        """Return the final θ of a round, and make it every worker's base. All workers must then adopt it."""
        with self._lock:
            training = self._training()
            self.rule.keep_only(training)
            self.rule.restart(training)
            for worker in self._workers.values():
                worker.base.copy_(self.rule.theta)
            return self.rule.theta.clone()

    def _training(self) -> set[int]:
        with self._members.changed:
            return self._members.training
