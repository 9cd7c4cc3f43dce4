"""Reads a study's ``tune`` key, and chooses the settings that each algorithm tries."""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from synclab._checks import is_count, is_number
from synclab.lab.errors import UsageError

Grid = dict[str, list[Any]]
DEFAULT_SEEDS = [100]
# Any other key would change the race itself, and the easiest race would win.
_TUNABLE = ("algorithm.", "task.model.", "task.data.", "task.trainer.")
_LARGEST_GRID = 10_000
_EXAMPLE = "such as task.model.lr: [0.001, 0.003, 0.01]"


@dataclass(frozen=True)
class Tuning:
    """The content of a ``tune`` key."""

    grid: Grid
    """The values to try, under dotted keys."""
    seeds: list[Any]
    """The seeds on which the values are compared. They are not reported."""
    trials: int | None
    where: str
    """The study's file, for messages."""
    own_grids: dict[str, Grid] = field(default_factory=dict)
    """Grids that replace ``grid`` for one algorithm, under its name."""

    @classmethod
    def read(cls, given: object, swept: Grid, where: str) -> "Tuning":
        """Validate a ``tune`` key. ``swept`` holds the axes beside it, which cannot be tuned as well."""
        if not isinstance(given, dict) or not given.keys() - {"seed", "trials"}:
            raise UsageError(f"{where}: tune needs keys with the values to try, {_EXAMPLE}.")
        grid = dict(given)
        seeds = grid.pop("seed", DEFAULT_SEEDS)
        trials = grid.pop("trials", None)
        if seeds == []:
            raise UsageError(f"{where}: tune.seed is an empty list. Give it a value, or remove it.")
        if trials is not None and not (is_count(trials) and trials > 1):
            raise UsageError(f"{where}: tune.trials must be a whole number of 2 or more, not {trials!r}.")
        own = {}
        for name in [key for key, value in grid.items() if isinstance(value, dict) and "." not in key]:
            own[name] = _checked({str(key): values for key, values in grid.pop(name).items()}, swept, where)
        return cls(
            _checked(grid, swept, where), seeds if isinstance(seeds, list) else [seeds], trials, where, own
        )

    def most_trials(self, grids: dict[str, Grid]) -> int | None:
        """The number of trials that each of these grids allows, or None if all are empty."""
        sizes = {name: _size(grid) for name, grid in grids.items() if grid}
        for name, size in sizes.items():
            if size < (self.trials or 0):
                raise UsageError(
                    f"{self.where}: tune.trials is {self.trials}, but {name} has only {size} settings. "
                    "Lower it, or add values, so that every algorithm gets the same."
                )
        return self.trials or min(sizes.values(), default=None)


@dataclass(frozen=True)
class Trial:
    """The tag of a run that takes part in tuning: whose hyperparameters it tries, and with which values."""

    entrant: str
    """Names the algorithm, task and cluster. One choice is made among the runs with the same name."""
    values: dict[str, Any]
    """Empty where no tuned key applies to the algorithm."""
    decides: bool
    """Whether it is on a tuning seed. The others run only if their values are chosen."""


def _checked(grid: Grid, swept: Grid, where: str) -> Grid:
    """The validated grid, with its lists of numbers sorted."""
    for key, values in grid.items():
        if not key.startswith(_TUNABLE):
            starts = ", ".join(_TUNABLE)
            raise UsageError(f"{where}: tune takes seed, trials, and keys under {starts} Not {key!r}.")
        if not isinstance(values, list) or len(set(map(repr, values))) != max(len(values), 2):
            raise UsageError(f"{where}: tune: {key} needs two or more different values, {_EXAMPLE}.")
        if len(swept.get(key, ())) > 1:
            raise UsageError(f"{where}: {key} is both swept and tuned. Keep one of the two.")
    if _size(grid) > _LARGEST_GRID:
        raise UsageError(f"{where}: tune has more than {_LARGEST_GRID} combinations. List fewer values.")
    return {key: sorted(values) if all(map(is_number, values)) else values for key, values in grid.items()}


def _size(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def spread(grid: Grid, count: int) -> list[dict[str, Any]]:
    """``count`` points of the grid, among which each key's values come up as evenly as they can."""
    # A point holds, for each key, the index of its value.
    points = list(itertools.product(*(range(len(values)) for values in grid.values())))
    if count < len(points):
        random.Random(0).shuffle(points)
        left = points
        points = []
        uses = Counter[tuple[int, int]]()
        while len(points) < count:
            least_used = min(left, key=lambda point: sum(uses[choice] for choice in enumerate(point)))
            left.remove(least_used)
            points.append(least_used)
            uses.update(enumerate(least_used))
    return [{key: grid[key][at] for key, at in zip(grid, point, strict=True)} for point in sorted(points)]
