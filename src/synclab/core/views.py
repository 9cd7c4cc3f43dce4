"""Between two steps of an elastic job: goes on without the nodes that have left, and takes in new ones."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from synclab.core import handover
from synclab.core.algorithm import Algorithm, Handover, State
from synclab.core.records import Records
from synclab.groups import preflight
from synclab.groups.base import ViewChange
from synclab.groups.elastic.admission import refuse_if_different
from synclab.groups.elastic.attempt import Attempt
from synclab.groups.elastic.group import ElasticGroup
from synclab.groups.elastic.transfer import receive_state, send_state


class Views:
    """A newcomer first gets the job's place in the training loop, and its state once its loop is there."""

    def __init__(self, algorithm: Algorithm, group: ElasticGroup, records: Records) -> None:
        self._algorithm = algorithm
        self._replica = algorithm.replica
        self._group = group
        self._records = records
        model = preflight.of_model(self._replica.module)
        self._model_facts = {name: fact.removesuffix(" (frozen)") for name, fact in model.items()}
        self._moving = ExitStack()
        self._unfinished: ViewChange | None = None
        """The change by which this rank joins, while its loop moves."""
        self._has_stepped = False
        self._began = 0.0
        self.on_change: Callable[[], None] = lambda: None

    def between_steps(self, place: Callable[[], State]) -> State | None:
        """See ``Synchroniser.between_steps``."""
        group = self._group
        group.step = self._replica.step
        if self._unfinished is not None:
            joining = self._unfinished
            self._unfinished = None
            self._moving.close()
            self._complete(joining)
        while group.stops_at_gate():
            self._algorithm.settle()
            self._replica.shares.settle()
            group.settle()
            if (change := group.next_view()) is None:
                continue
            self._began = time.monotonic()
            told = group.exchange(partial(self._tell_place, place), call="a join") if change.joined else None
            if told is not None:
                refuse_if_different(told["facts"], self._facts())
                self._unfinished = change
                self._moving.enter_context(group.aside())
                self._replica.shares.regroup()
                return dict(told["place"])
            self._complete(change)
        self._write_events()
        return None

    def after_step(self) -> None:
        self._has_stepped = True
        self._group.step = self._replica.step
        if not self._algorithm.syncs_gradients:
            self._replica.shares.end_local_step(self._algorithm.spec().every, self._algorithm.stats().agreed)

    def finish(self) -> None:
        if self._unfinished is not None:
            raise RuntimeError(
                "This node's loop ended before it had reached the job's epoch, so it does not hold the job's "
                "model. Run as many epochs as on the others, and decide nothing while sync.is_catching_up."
            )
        self._group.settle()
        self._group.exchange(lambda: None, call="the end of training")
        self._group.require_membership()
        self._write_events()

    def _facts(self) -> preflight.Facts:
        return self._model_facts | self._replica.shares.facts()

    def _attempt_with_a_donor(self) -> Attempt | None:
        """Inside an exchange of a join, once all have come to it. None if this rank is out."""
        group = self._group
        attempt = group.attempt
        assert attempt is not None
        attempt.compare_labels()
        if group.is_in and group.leader in group.newcomers:
            group.raise_for_lost_state()
        return attempt if group.is_in else None

    def _tell_place(self, place: Callable[[], State]) -> State | None:
        group = self._group
        if (attempt := self._attempt_with_a_donor()) is None:
            return None
        if group.rank == group.leader:
            told = {"place": place(), "facts": self._facts()}
            for rank in group.newcomers - group.lost:
                attempt.send(group.name_of(rank), "place", told)
        is_new = group.rank in group.newcomers
        return dict(attempt.receive(group.name_of(group.leader), "place")) if is_new else None

    @torch.no_grad()
    def _complete(self, change: ViewChange) -> None:
        if change.joined and self._group.is_in:
            self._hand_over()
        if self._group.is_in:
            self._algorithm.on_view(change)
            self._replica.shares.on_view(change)
            self._group.note_leader()
            self.on_change()

    def _hand_over(self) -> None:
        algorithm = self._algorithm
        group = self._group
        state = None
        if group.rank in group.newcomers:
            for optimizer in self._replica.optimizers:
                optimizer.state.clear()
        else:
            # Where each rank has an optimiser of its own, a new one soon forgets that it started afresh.
            is_shared = algorithm.syncs_gradients or not algorithm.spec().local_optimizers
            state = handover.job_state(algorithm, with_optimizers=is_shared or not self._has_stepped)
        received = group.exchange(partial(self._transfer, state), call="a join")
        if not group.is_in:
            return
        if received is not None:
            with group.aside():
                handover.take_up(algorithm, *received)
            group.step = self._replica.step
        seconds = time.monotonic() - self._began
        for rank in sorted(group.newcomers - group.lost):
            job_rank = group.job_ranks[rank]
            text = f"rank {job_rank} has joined at step {self._replica.step}, which took {seconds:.1f} s"
            group.events.record("joined", job_rank, text)
        group.newcomers = set()

    def _transfer(self, state: Handover | None) -> tuple[Any, Any] | None:
        group = self._group
        if (attempt := self._attempt_with_a_donor()) is None:
            return None
        if state is None:
            return receive_state(attempt, group.name_of(group.leader), self._replica.tensors())
        if group.rank == group.leader:
            for rank in sorted(group.newcomers - group.lost):
                send_state(attempt, group.name_of(rank), *state)
        return None

    def _write_events(self) -> None:
        """Only once the view is settled does it show who is to log."""
        events = self._group.events.take()
        if events and self._group.is_leader:
            self._records.write(events, self._replica.step, self._group.size - len(self._group.lost))
