"""Changes the view of an elastic job between two steps: drops the nodes that left, and admits new ones."""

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
    """Takes the algorithm and the shares from one view, or set of members, to the next.

    A node joins in two stages. First it gets the job's position in the training loop, and moves its loop
    there while isolated from the others. Then the leader sends it the weights and the state.
    """

    def __init__(self, algorithm: Algorithm, group: ElasticGroup, records: Records) -> None:
        self._algorithm = algorithm
        self._replica = algorithm.replica
        self._group = group
        self._records = records
        model = preflight.of_model(self._replica.module)
        self._model_facts = {name: fact.removesuffix(" (frozen)") for name, fact in model.items()}
        self._isolation = ExitStack()
        self._pending_join: ViewChange | None = None
        """The view change by which this rank joins, while its loop moves to the job's position."""
        self._has_stepped = False
        self._change_began = 0.0
        self.on_change: Callable[[], None] = lambda: None

    def between_steps(self, place: Callable[[], State]) -> State | None:
        """Apply the pending view changes. See ``Synchroniser.between_steps`` for argument and result."""
        group = self._group
        group.step = self._replica.step
        if self._pending_join is not None:
            joining = self._pending_join
            self._pending_join = None
            self._isolation.close()
            self._complete_change(joining)
        while group.stops_at_gate():
            self._algorithm.settle()
            self._replica.shares.settle()
            group.settle()
            if (change := group.next_view()) is None:
                continue
            self._change_began = time.monotonic()
            position = (
                group.exchange(partial(self._send_position, place), call="a join") if change.joined else None
            )
            if position is not None:
                refuse_if_different(position["facts"], self._facts())
                self._pending_join = change
                self._isolation.enter_context(group.aside())
                self._replica.shares.regroup()
                return dict(position["place"])
            self._complete_change(change)
        self._write_events()
        return None

    def after_step(self) -> None:
        self._has_stepped = True
        self._group.step = self._replica.step
        if not self._algorithm.syncs_gradients:
            self._replica.shares.end_local_step(self._algorithm.spec().every, self._algorithm.stats().agreed)

    def finish(self) -> None:
        """Wait for all members at the end of training. Raise if this node does not hold the job's model."""
        if self._pending_join is not None:
            raise RuntimeError(
                "This node's loop ended before it had reached the job's epoch, so it does not hold the job's "
                "model. Run as many epochs as on the others, and decide nothing while sync.is_catching_up."
            )
        self._group.settle()
        self._group.exchange(lambda: None, call="the end of training")
        self._group.require_membership()
        self._write_events()

    def _facts(self) -> preflight.Facts:
        """What a joining node must have in common with the job."""
        return self._model_facts | self._replica.shares.facts()

    def _attempt_with_leader(self) -> Attempt | None:
        """The current attempt of a join's exchange, once all have reached it. None if this rank is out.

        It raises if no member that holds the job's state is left.
        """
        group = self._group
        attempt = group.attempt
        assert attempt is not None
        attempt.compare_labels()
        if group.is_in and group.leader in group.newcomers:
            group.raise_for_lost_state()
        return attempt if group.is_in else None

    def _send_position(self, place: Callable[[], State]) -> State | None:
        """The leader sends the loop's position to the joining ranks, which return it. Others return None."""
        group = self._group
        if (attempt := self._attempt_with_leader()) is None:
            return None
        if group.rank == group.leader:
            position = {"place": place(), "facts": self._facts()}
            for rank in group.newcomers - group.lost:
                attempt.send(group.name_of(rank), "place", position)
        is_new = group.rank in group.newcomers
        return dict(attempt.receive(group.name_of(group.leader), "place")) if is_new else None

    @torch.no_grad()
    def _complete_change(self, change: ViewChange) -> None:
        if change.joined and self._group.is_in:
            self._hand_over()
        if self._group.is_in:
            if change.left and (codec := self._algorithm.spec().codec) is not None:
                codec.on_ranks_lost()
            self._algorithm.on_view(change)
            self._replica.shares.on_view(change)
            self._group.note_leader()
            self.on_change()

    def _hand_over(self) -> None:
        """Give the leader's state to the joining ranks. All members call this."""
        algorithm = self._algorithm
        group = self._group
        state = None
        if group.rank in group.newcomers:
            for optimizer in self._replica.optimizers:
                optimizer.state.clear()
        else:
            # Where ranks have optimiser states of their own, a fresh one catches up soon, so none is sent.
            shares_optimizers = algorithm.syncs_gradients or not algorithm.spec().local_optimizers
            state = handover.job_state(algorithm, with_optimizers=shares_optimizers or not self._has_stepped)
        received = group.exchange(partial(self._transfer, state), call="a join")
        if not group.is_in:
            return
        if received is not None:
            with group.aside():
                handover.load_job_state(algorithm, *received)
            group.step = self._replica.step
        seconds = time.monotonic() - self._change_began
        for rank in sorted(group.newcomers - group.lost):
            job_rank = group.job_ranks[rank]
            text = f"rank {job_rank} has joined at step {self._replica.step}, which took {seconds:.1f} s"
            group.events.record("joined", job_rank, text)
        group.newcomers = set()

    def _transfer(self, state: Handover | None) -> tuple[Any, Any] | None:
        """Send ``state`` from the leader. A joining rank has none, and returns what it receives."""
        group = self._group
        if (attempt := self._attempt_with_leader()) is None:
            return None
        if state is None:
            return receive_state(attempt, group.name_of(group.leader), self._replica.tensors())
        if group.rank == group.leader:
            for rank in sorted(group.newcomers - group.lost):
                send_state(attempt, group.name_of(rank), *state)
        return None

    def _write_events(self) -> None:
        """Log who left and joined. This waits for the new view, which decides who the leader is."""
        events = self._group.events.take()
        if events and self._group.is_leader:
            self._records.write(events, self._replica.step, self._group.size - len(self._group.lost))
