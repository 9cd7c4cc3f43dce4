"""Which runs a published study needs, and which of them have a current record.

It needs neither a data set nor the emulator, so any machine can build the pages.
"""

import statistics
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.results import behaviours, records
from benchmarks.results.studies import Publication
from synclab.lab import papers
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.resolve import check
from synclab.lab.config.slowness import with_links
from synclab.lab.config.study_file import PAPERS, study_axes
from synclab.lab.config.sweep import Run, expand
from synclab.lab.papers.claims import MOST_SEEDS, Claim
from synclab.lab.report.build import finished
from synclab.lab.report.races import Race, races_of
from synclab.lab.study import Study

_RECORDS_FOR_AN_ESTIMATE = 5


@dataclass(frozen=True)
class State:
    """A study's runs, by the names of their folders."""

    current: list[str]
    missing: list[str]
    outdated: list[str]
    awaiting_tuning: int
    """How many more runs are missing, whose settings the unfinished trials have yet to choose."""

    @property
    def to_train(self) -> list[str]:
        return self.missing + self.outdated

    @property
    def missing_count(self) -> int:
        return len(self.missing) + self.awaiting_tuning


class Ledger:
    """One published study, beside the records. Current records are unpacked into ``scratch`` to be read."""

    def __init__(self, publication: Publication, revisions: behaviours.Revisions, scratch: Path) -> None:
        self.publication = publication
        self.name = publication.name
        self._revisions = revisions
        planned = _plan(publication)
        self._planned = Study(self.name, planned, scratch)
        self._further_seeds = _further_seeds(planned)
        self.runs = planned | self._further_seeds
        self._all = Study(self.name, self.runs, scratch)
        self._current: dict[str, records.PublishedRun] = {}
        self._outdated: set[str] = set()

    def refresh(self) -> State:
        """Take up the records that have appeared since the last call, and say what is left."""
        for name, run in self.runs.items():
            record = None if name in self._current else records.read(name)
            if record is None:
                continue
            if self._revisions.are_current(record.revisions, behaviours.used_by(run.spec)):
                self._current[name] = record
                record.unpack(self._all.folder(name))
            else:
                self._outdated.add(name)
        needed = list(dict.fromkeys([*self._planned.trials, *self._reported(), *self._for_close_claims()]))
        to_train = [name for name in needed if name not in self._current]
        return State(
            current=[name for name in needed if name in self._current],
            missing=[name for name in to_train if name not in self._outdated],
            outdated=[name for name in to_train if name in self._outdated],
            awaiting_tuning=len(set(self._planned.expected()) - set(needed)),
        )

    def complete_races(self) -> dict[str | None, list[Race]]:
        """The races of each paper whose planned runs are all current. Runs of no paper stand under None."""
        planned = [*self._planned.trials, *self._planned.reported()]
        incomplete = {self.runs[name].paper for name in planned if name not in self._current}
        races = races_of(finished(self._all.entries(self._reported())))
        grouped: dict[str | None, list[Race]] = {}
        for race in races:
            if race.example.run.paper not in incomplete:
                grouped.setdefault(race.example.run.paper, []).append(race)
        return grouped

    def claims(self) -> list[Claim]:
        """The claims of the papers whose planned runs are all current."""
        if not self._further_seeds:
            return []
        complete = self.complete_races()
        return papers.claims([race for paper in PAPERS for race in complete.get(paper, [])])

    def seconds_per_run(self) -> float:
        """The mean wall time of the study's records, or the study's own guess while there are few."""
        known = [run.wall_seconds for run in self._current.values() if run.wall_seconds is not None]
        if len(known) < _RECORDS_FOR_AN_ESTIMATE:
            return self.publication.seconds_per_run
        return statistics.mean(known)

    def _reported(self) -> list[str]:
        return [*self._planned.reported(), *(name for name in self._further_seeds if name in self._current)]

    def _for_close_claims(self) -> list[str]:
        """The runs that would give each undecided claim one more seed."""
        needed = []
        for claim in self.claims():
            if claim.verdict != "undecided":
                continue
            specs = [entrant.records[0].spec for entrant in claim.entrants]
            for seed in range(MOST_SEEDS):
                names = [spec.model_copy(update={"seed": seed}).folder_name for spec in specs]
                if lacking := [name for name in names if name not in self._current]:
                    needed += lacking
                    break
        return needed


def _plan(publication: Publication) -> dict[str, Run]:
    """The runs under the names that the workflow gives them on a machine that can emulate."""
    catalogue = Catalogue()
    runs = expand(catalogue, study_axes(catalogue, publication.name, list(publication.overrides)))
    parameter_counts = check(runs)
    planned = {}
    for run, parameters in zip(runs, parameter_counts, strict=True):
        timing = "emulated" if run.spec.timing == "auto" else run.spec.timing
        spec = with_links(run.spec.model_copy(update={"timing": timing}), parameters)
        planned[spec.folder_name] = replace(run, spec=spec)
    return planned


def _further_seeds(planned: dict[str, Run]) -> dict[str, Run]:
    """Each run of a paper, with the seeds up to the most that a verdict takes."""
    further = {}
    for run in planned.values():
        if run.paper is None or run.spec.seed != 0:
            continue
        for seed in range(1, MOST_SEEDS):
            spec = run.spec.model_copy(update={"seed": seed})
            if spec.folder_name not in planned:
                further[spec.folder_name] = replace(run, spec=spec)
    return further
