"""Lets one rank ask how many optimiser steps the others have taken, without a collective.

A user's loop may skip a step on one rank only, say for a loss that is not finite. That rank must find out
whether the others took the step, while they train on or already wait for it in a collective.
"""

import json
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch.distributed as dist

from synclab._upstream import collectives_issued
from synclab.groups.base import ReplicaGroup

_POINTS_KEPT = 100_000
_FIRST_PAUSE = 0.0002
_LONGEST_PAUSE = 0.02


class Count(NamedTuple):
    """A rank's step count at one point of the loop. It is the form of both questions and answers."""

    point: int = 0
    steps: int = 0
    """The steps that it took before the point, or so far if it has not reached the point."""
    has_arrived: bool = True
    """Whether it has reached the point, so that ``steps`` is final."""
    collectives: float = 0
    """How many collectives it has issued. Infinite while it waits for the others' counts."""
    is_open: bool = False
    """In a question: whether the rank still waits for answers."""


class StepCounts:
    """Asks and answers questions about step counts, through the job's key-value store.

    A *point* is a numbered place in the loop that all ranks pass, such as the end of each batch. The training
    thread writes to the store only when it has a question. A background thread must call ``answer`` now and
    then. All ranks create this object together.
    """

    def __init__(self, group: ReplicaGroup, store: dist.Store, steps: Callable[[], int]) -> None:
        self._store = store
        self._steps = steps
        self._rank = group.rank
        self._others = [rank for rank in range(group.size) if rank != group.rank]
        self._point = 0
        self._steps_at: dict[int, int] = {}
        self._answered = dict.fromkeys(self._others, 0)
        """For each other rank, the last point about which it has been given a final answer."""
        self._write(f"question/{self._rank}", Count())
        for other in self._others:
            self._write(f"answer/{other}/{self._rank}", Count())
        # A barrier, because reading a key that does not exist yet would block the store for both threads.
        group.gather(None)

    def pass_point(self) -> None:
        """Record this rank's step count at the next point."""
        self._steps_at[self._point + 1] = self._steps()
        self._steps_at.pop(self._point - _POINTS_KEPT, None)
        self._point += 1

    def most_steps(self) -> Iterator[int]:
        """Yield the most steps that any other rank took before the last point, until all have passed it.

        The count is yielded as it grows, since another rank may need this one to take a step before it can go
        on.
        """
        question = Count(self._point, self._steps_at[self._point])
        for counts in self._ask(question):
            yield max(count.steps for count in counts)
            if all(count.has_arrived for count in counts):
                break
        self._write(f"question/{self._rank}", question)

    def is_behind(self) -> bool:
        """Whether another rank takes more steps than this one has, before the next point.

        It waits until one has, or until each has reached that point or a collective that needs this rank.
        """
        own = self._steps()
        issued = collectives_issued()
        question = Count(self._point + 1, own, False, math.inf)
        for counts in self._ask(question):
            is_behind = any(count.steps > own for count in counts)
            if is_behind or all(count.has_arrived or count.collectives > issued for count in counts):
                break
        self._write(f"question/{self._rank}", question)
        return is_behind

    def answer(self) -> bool:
        """Answer the other ranks' open questions, and return whether there were any."""
        questions = self._read([f"question/{other}" for other in self._others])
        is_asked = False
        for other, question in zip(self._others, questions, strict=True):
            if question.is_open and question.point != self._answered[other]:
                is_asked = True
                count = self._count_at(question.point)
                self._write(f"answer/{other}/{self._rank}", count)
                if count.has_arrived:
                    self._answered[other] = question.point
        return is_asked

    def _count_at(self, point: int) -> Count:
        # Training goes on meanwhile, so the order matters: the steps must not be older than the collectives.
        issued = collectives_issued()
        steps = self._steps()
        if self._point >= point:
            return Count(point, self._steps_at.get(point, 0))
        return Count(point, steps, False, issued)

    def _ask(self, question: Count) -> Iterator[list[Count]]:
        """Post a question, and yield the other ranks' latest counts for as long as the caller iterates."""
        self._write(f"question/{self._rank}", question._replace(is_open=True))
        keys = [key for rank in self._others for key in (f"question/{rank}", f"answer/{self._rank}/{rank}")]
        pause = _FIRST_PAUSE
        while True:
            found = self._read(keys)
            # Another rank's question about the same point is an answer too.
            yield [_newest(question.point, found[at : at + 2]) for at in range(0, len(found), 2)]
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _write(self, key: str, count: Count) -> None:
        self._store.set(key, json.dumps(count))

    def _read(self, keys: list[str]) -> list[Count]:
        return [Count(*json.loads(value)) for value in self._store.multi_get(keys)] if keys else []


def _newest(point: int, counts: list[Count]) -> Count:
    """The furthest of the counts that are about ``point``, or an empty one if none is."""
    about_it = [count for count in counts if count.point == point]
    return max(about_it, default=Count(point, 0, False))
