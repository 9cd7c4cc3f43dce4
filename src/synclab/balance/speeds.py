"""What the workers tell each other about their speeds."""

import math
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import torch
import torch.distributed as dist

from synclab._groups import joined_group
from synclab.balance.solver import Floats
from synclab.balance.stopwatch import Stopwatch
from synclab.balance.time_model import TimeModel


@dataclass(frozen=True)
class Reports:
    """One entry for each rank. All ranks get the same bits, and so make the same plans."""

    slopes: Floats
    overheads: Floats
    noises: Floats
    work: Floats
    idle: Floats
    """Like ``work``, since the last report."""
    weights: Floats
    """Of the batch that was about to run."""
    stops: Floats

    @property
    def complete(self) -> bool:
        return bool(self.slopes.all())


class Speeds:
    """Each rank fits its own time model. Reports travel in the background, on a group of their own."""

    def __init__(self, device: torch.device, timeout: timedelta | None) -> None:
        self.stopwatch = Stopwatch(device)
        self._model = TimeModel()
        self._warm, self._shortest, self._unreported = False, math.inf, np.zeros(2)
        self._most_work = 0.0
        self._group = joined_group(timeout=timeout, backend="gloo")
        self._table = torch.empty(dist.get_world_size(), 7, dtype=torch.float64)
        self._rows = list(self._table)
        self._in_flight: dist.Work | None = None
        self._work, self._idle = np.zeros((2, len(self._table)))

    def post(self, *, weight: float = 0.0, stop: bool = False) -> None:
        """Start a report. The last one must have been collected."""
        self._read_laps()
        model, (work, idle), self._unreported = self._model, self._unreported, np.zeros(2)
        own = torch.tensor(
            [model.slope, model.overhead, model.noise, work, idle, weight, stop], dtype=torch.float64
        )
        self._in_flight = dist.all_gather(self._rows, own, group=self._group, async_op=True)

    def collect(self) -> Reports | None:
        if self._in_flight is None:
            return None
        in_flight, self._in_flight = self._in_flight, None
        in_flight.wait()
        reports = Reports(*self._table.numpy().T.copy())
        self._work += reports.work
        self._idle += reports.idle
        return reports

    def metrics(self, steps: int) -> dict[str, float]:
        """Each rank's share of the work and its idle seconds in a step, over the last ``steps``."""
        if not self._work.any():
            return {}
        columns = {"share": self._work / self._work.sum(), "waiting": self._idle / steps}
        self._work, self._idle = np.zeros((2, len(self._table)))
        return {
            f"balance/{name}/rank{rank}": value
            for name, column in columns.items()
            for rank, value in enumerate(column.tolist())
        }

    def shortest_lap(self) -> float:
        """This rank's least seconds of work in a batch so far. It waits for the device."""
        self.stopwatch.await_device()
        self._read_laps()
        return self._shortest

    def _read_laps(self) -> None:
        for lap in self.stopwatch.finished_laps():
            self._unreported += (lap.work, lap.idle)
            if lap.work >= self._most_work:
                # An epoch's short last batch says little.
                self._shortest, self._most_work = min(self._shortest, lap.busy), lap.work
            # The first batch pays for compiling and allocating.
            if self._warm:
                self._model.add(lap.work, lap.busy)
            self._warm = True

    def close(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group(self._group)
