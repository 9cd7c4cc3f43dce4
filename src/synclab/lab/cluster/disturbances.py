"""Changes in the speed of emulated devices and links: scheduled ones, and seeded random stalls.

``Slowdown``, ``Stalls`` and ``LinkChange`` are entries of a cluster file. ``SpeedOverTime`` turns the first
two into the speed at which the emulator paces a device.
"""

import bisect
import math
import random
from typing import Annotated, Self

from pydantic import Field, model_validator

from synclab.lab.config.schema import Description, Positive
from synclab.lab.units import Duration

_Factor = Annotated[float, Field(ge=0, strict=True)]


class Slowdown(Description):
    """Multiplies a device's speed by ``factor`` from ``start`` to ``end``, in seconds from the first step."""

    device: Annotated[int, Field(ge=0, strict=True)]
    factor: _Factor
    start: Duration = 0.0
    end: Duration | None = None

    @model_validator(mode="after")
    def _check_end(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise ValueError("A slowdown's end must lie after its start.")
        if self.end is None and self.factor == 0:
            raise ValueError("A device that stands still for ever never finishes. Give an end.")
        return self


class Stalls(Description):
    """Random periods of ``lasting`` seconds, in which a device's speed is multiplied by ``factor``.

    Each device stalls independently, after exponentially distributed gaps of mean ``every``.
    """

    every: Annotated[Duration, Field(ge=0.01)]
    lasting: Annotated[Duration, Field(gt=0)]
    factor: _Factor = 0.0


class LinkChange(Description):
    """Multiplies every link's rate by ``factor`` from ``start`` to ``end``, as fractions of the steps."""

    factor: Positive
    start: _Factor = 0.0
    end: _Factor = 1.0

    @model_validator(mode="after")
    def _check_end(self) -> Self:
        if not self.start < self.end <= 1:
            raise ValueError("start and end are shares of the steps, from 0 to 1, and start comes first.")
        return self


def link_factor(changes: list[LinkChange], progress: float) -> float:
    """The factor on the links' rates once the fraction ``progress`` of the steps is done."""
    return math.prod(change.factor for change in changes if change.start <= progress < change.end)


class SpeedOverTime:
    """One emulated device's speed as a function of time, given its slowdowns and stalls."""

    def __init__(self, speed: float, slowdowns: list[Slowdown], stalls: Stalls | None, seed: str) -> None:
        self._speed = speed
        self._slowdowns = slowdowns
        self._stalls = stalls
        self._random = random.Random(seed)
        self._stall_edges = [0.0]
        """The stalls drawn so far, as times: 0, then the start and the end of each."""

    def at(self, moment: float) -> tuple[float, float]:
        """The speed at ``moment``, and the time at which it next may change."""
        speed = self._speed
        until = math.inf
        for slowdown in self._slowdowns:
            end = math.inf if slowdown.end is None else slowdown.end
            if moment < slowdown.start:
                until = min(until, slowdown.start)
            elif moment < end:
                speed = speed * slowdown.factor
                until = min(until, end)
        if self._stalls is not None:
            while self._stall_edges[-1] <= moment:
                start = self._stall_edges[-1] + self._random.expovariate(1 / self._stalls.every)
                self._stall_edges += [start, start + self._stalls.lasting]
            edge = bisect.bisect_right(self._stall_edges, moment)
            is_stalled = edge % 2 == 0
            if is_stalled:
                speed *= self._stalls.factor
            until = min(until, self._stall_edges[edge])
        return speed, until


def seconds_for(work: float, start: float, devices: list[SpeedOverTime]) -> float:
    """Seconds that ``devices`` need together, from ``start``, for ``work`` seconds of work at speed 1."""
    moment = start
    while work > 0:
        speeds, limits = zip(*(device.at(moment) for device in devices), strict=True)
        speed = math.fsum(speeds)
        until = float(min(limits))
        if speed and moment + work / speed <= until:
            return moment - start + work / speed
        work = work - speed * (until - moment)
        moment = until
    return moment - start
