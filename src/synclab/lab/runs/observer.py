"""Scores snapshots as they arrive, in the launcher, on cores that no rank wants."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from synclab.lab.config.spec import RunSpec
from synclab.lab.runs.evaluate import Scorer
from synclab.lab.runs.snapshots import Snapshot, Snapshots

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Score:
    """A snapshot's value of the task's metric on the validation split, or None if that is not finite."""

    step: int
    train_loss: float | None
    value: float | None


class Observer:
    """A thread that scores snapshots, and asks the ranks to stop at the target or after a divergence.

    Its scores end at the snapshot that decides the run, so they do not depend on when the ranks stop.
    """

    def __init__(
        self, spec: RunSpec, scorer: Scorer, snapshots: Snapshots, on_score: Callable[[Score], None]
    ) -> None:
        self.scores: list[Score] = []
        self.last: Snapshot | None = None
        self._task = spec.task
        self._scorer = scorer
        self._snapshots = snapshots
        self._on_score = on_score
        self._ranks_are_timed = spec.timing != "predicted"
        self._decided = False
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Score what is left, at full priority."""
        self._closing.set()
        self._thread.join()
        if self._error is not None:
            raise self._error
        self._score_arrivals(until=lambda: False)

    def _watch(self) -> None:
        if self._ranks_are_timed:
            # On Linux this applies to the calling thread alone.
            with suppress(AttributeError, OSError):
                os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        try:
            while not self._closing.wait(_POLL_SECONDS):
                self._score_arrivals(until=self._closing.is_set)
        except Exception as error:
            self._error = error
            self._snapshots.ask_to_stop()

    def _score_arrivals(self, until: Callable[[], bool]) -> None:
        for snapshot in self._snapshots.collect():
            if self._decided:
                continue
            value = self._scorer.score(snapshot["state_dict"], "val")
            if value is None or (self._task.stop_at_target and self._task.meets_target(value)):
                self._decided = True
                self._snapshots.ask_to_stop()
            self.last = snapshot
            self.scores.append(Score(snapshot["step"], snapshot["train_loss"], value))
            self._on_score(self.scores[-1])
            if until():
                return
