"""Measures this rank's speed, and gathers all ranks' speeds in the background, for both kinds of balancing.

*Work* is a batch's size in the unit that its time grows with: samples, or what ``batch_weight`` counts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from synclab.balance.solver import Floats
from synclab.balance.stopwatch import Stopwatch
from synclab.balance.time_model import Floor, TimeModel


@dataclass(frozen=True)
class Reports:
    """All ranks' reports, with one entry for each rank. All get the same bits, and so make the same plans."""

    slopes: Floats
    overheads: Floats
    """A batch takes slope × work + overhead seconds. The slope is 0 until it is known."""
    noises: Floats
    """The standard deviation of a batch's time, as a share of that time."""
    work: Floats
    """The work done since the last report."""
    idle: Floats
    """The seconds spent waiting since the last report."""
    weights: Floats
    """The work in the batch that was about to run."""
    stops: Floats
    """1 if the rank wants training to stop, and else 0."""
    floors: Floats
    """The work below which the rank is no faster, or 0."""

    @property
    def complete(self) -> bool:
        """Whether every rank knows its speed."""
        return bool(self.slopes.all())


class Speeds:
    """Fits this rank's time model to the stopwatch's laps, and exchanges it with the other ranks."""

    def __init__(self, stopwatch: Stopwatch, start_gather: Callable[[Floats], Callable[[], Floats]]):
        self._stopwatch = stopwatch
        self._start_gather = start_gather
        self._model = TimeModel()
        self._warm = False
        self._shortest = math.inf
        self._unreported = np.zeros(2)
        """This rank's work and idle seconds since its last report."""
        self._most_work = 0.0
        self._floor = Floor()
        self._in_flight: Callable[[], Floats] | None = None
        self._unlogged: Floats = np.zeros((2, 1))
        """Every rank's work and idle seconds since the last call of ``metrics``."""

    def post(self, *, weight: float = 0.0, stop: bool = False) -> None:
        """Start gathering the ranks' reports. The last ones must have been collected."""
        self.read_laps()
        model = self._model
        work, idle = self._unreported
        self._unreported = np.zeros(2)
        own = [model.slope, model.overhead, model.noise, work, idle, weight, stop, self._floor.work]
        self._in_flight = self._start_gather(np.array(own, np.float64))

    def collect(self) -> Reports | None:
        """Wait for the reports that ``post`` started, and return them. None if there are none under way."""
        if self._in_flight is None:
            return None
        in_flight = self._in_flight
        self._in_flight = None
        with self._stopwatch.paused():
            table = in_flight().T
        self._unlogged = self._unlogged + table[3:5]
        return Reports(*table)

    def forget_reports(self) -> None:
        """Drop the sums for ``metrics``, after the view has changed."""
        self._unlogged = np.zeros((2, 1))

    def metrics(self, steps: int) -> dict[str, float]:
        """Each rank's share of the work and its idle seconds in a step, over the last ``steps``."""
        work, idle = self._unlogged
        self._unlogged = np.zeros((2, 1))
        columns = {"share": work / work.sum(), "waiting": idle / steps} if work.any() else {}
        return {
            f"balance/{name}/rank{rank}": value
            for name, column in columns.items()
            for rank, value in enumerate(column.tolist())
        }

    def shortest_lap(self) -> float:
        """This rank's least seconds of work in a batch so far. It waits for the device."""
        self._stopwatch.await_device()
        self.read_laps()
        return self._shortest

    def seconds_for(self, work: float) -> float:
        """This rank's predicted seconds for ``work``, or its shortest lap while its speed is not known."""
        shortest = self.shortest_lap()
        return self._model.slope * work + self._model.overhead or shortest

    def fixed_share(self, work: float) -> float:
        """The overhead's share in this rank's time for ``work``, or 0 until it is known."""
        seconds = self._model.slope * work + self._model.overhead
        return self._model.overhead / seconds if seconds else 0.0

    def read_laps(self) -> None:
        """Feed the stopwatch's finished laps to the time model."""
        for lap in self._stopwatch.finished_laps():
            self._unreported += (lap.work, lap.idle)
            if lap.work >= self._most_work:
                # An epoch's short last batch says little.
                self._shortest = min(self._shortest, lap.busy)
                self._most_work = lap.work
            self._floor.add(lap.work, lap.busy)
            # The first batch pays for compiling and allocating.
            if self._warm:
                self._model.add(lap.work, lap.busy)
            self._warm = True
