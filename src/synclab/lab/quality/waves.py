"""The searches of many runs, cut into waves of trainings that Snakemake can schedule.

A search's next length depends on its results so far, so each wave ends in a Snakemake checkpoint. After a
checkpoint Snakemake goes over its whole graph again, and one for each training would take quadratic time.
So runs search together in a bounded number of *cohorts*, and a wave holds the next trainings of a cohort.
"""

import math
from collections.abc import Callable

from synclab.lab.config.spec import RunSpec
from synclab.lab.quality.measure import Measurement
from synclab.lab.quality.trainings import Store

# Cohorts go one after another, so that a study that is stopped half-way has finished half its runs.
_MOST_COHORTS = 16

Wave = dict[str, list[RunSpec]]
"""The pending trainings of each run whose search has not ended."""


class Waves:
    """Works each wave out once, when it is first asked for: after the wave before it has been trained."""

    def __init__(self, measurement_of: Callable[[str], Measurement], store: Store) -> None:
        self._measurement_of = measurement_of
        self._store = store
        self._cohort_of: dict[str, int] = {}
        self._cohorts: list[list[str]] = []
        self._waves: list[list[Wave]] = []
        self.asked_for: dict[str, tuple[RunSpec, str]] = {}
        """Each training of a wave by its name, with the first run that needed it."""

    def add(self, runs: list[str]) -> None:
        """Divide those of ``runs`` that are new into cohorts."""
        new = [run for run in runs if run not in self._cohort_of]
        size = max(1, math.ceil(len(new) / _MOST_COHORTS))
        for start in range(0, len(new), size):
            members = new[start : start + size]
            self._cohort_of |= dict.fromkeys(members, len(self._cohorts))
            self._cohorts.append(members)
            self._waves.append([])

    def cohort_of(self, run: str) -> int:
        self.add([run])
        return self._cohort_of[run]

    def wave(self, cohort: int, number: int) -> Wave:
        """The cohort's wave of this ``number``, from 0. The earlier ones must have been trained."""
        waves = self._waves[cohort]
        if number == len(waves):
            searching = self._cohorts[cohort]
            if waves:
                searching = list(waves[-1])
                for training in trainings_of(waves[-1]):
                    self._store.accept(training)
            waves.append(self._next_wave(searching))
        return waves[number]

    def _next_wave(self, runs: list[str]) -> Wave:
        wave: Wave = {}
        for run in runs:
            for training in self._measurement_of(run).state(self._store.find).pending:
                wave.setdefault(run, []).append(training)
                self.asked_for.setdefault(training.folder_name, (training, run))
        return wave


def trainings_of(wave: Wave) -> list[RunSpec]:
    """The wave's trainings, each once however many runs need it."""
    by_name = {training.folder_name: training for pending in wave.values() for training in pending}
    return list(by_name.values())
