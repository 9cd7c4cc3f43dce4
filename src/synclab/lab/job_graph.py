"""The edges of Snakemake's graph of a study: what each job reads, and which finished jobs run again.

The rules in workflow/rules call these methods as their input functions. Two things shape them:

- A finished run has no inputs. Its folder may have come from another machine, with neither the shared
  trainings nor Snakemake's metadata, and new data or a new synclab must not train it again.
- Only a result says whether it failed and which of the user's modules it imported, so no ``params`` could
  say so beforehand. An outdated result is handed to Snakemake as ``--forcerun`` would hand it.
"""

import sys
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from synclab.lab.config.spec import RunSpec
from synclab.lab.quality.trainings import STORE, Store, folder_of
from synclab.lab.quality.waves import Waves, trainings_of
from synclab.lab.runs.folder import RunFolder
from synclab.lab.runs.progress import Countdown
from synclab.lab.runs.reuse import Outdated
from synclab.lab.runs.saving import reason_to_skip
from synclab.lab.study import Study

if TYPE_CHECKING:
    from snakemake.checkpoints import Checkpoint  # type: ignore[import-untyped]
    from snakemake.workflow import Workflow  # type: ignore[import-untyped]


class JobGraph:
    """Changes no file while Snakemake builds the graph, so a dry run is safe.

    ``leading`` is false in a Snakemake that another has started for one job, whose inputs are there already.
    """

    def __init__(
        self, study: Study, workflow: "Workflow", *, leading: bool, retry: bool, rerun: bool
    ) -> None:
        self._study = study
        self._workflow = workflow
        self._leading = leading
        self._retry = retry
        self._rerun = rerun and leading
        folders = {run: study.folder(run) for run in study.runs} if leading else {}
        self._outdated = Outdated(folders, retry=retry, everything=rerun)
        self._runs_to_train: set[str] = set()
        self.countdown = Countdown(lambda: self._runs_to_train)

    def rule_of(self, run: str) -> str:
        """The name of the rule that writes the run's result."""
        spec = self._study.runs[run].spec
        if spec.cluster.launcher == "slurm":
            return self._study.slurm_rule
        return "train" if spec.task.steps is None else "measure"

    def pattern(self, rule: str) -> str:
        """A wildcard constraint that matches the runs of this rule, and no other."""
        return "|".join(run for run in self._study.runs if self.rule_of(run) == rule) or "(?!)"

    def is_finished(self, run: str) -> bool:
        """Whether the run had a result when the command began, and keeps it."""
        return not self._leading or run in self._finished

    def files_of(self, runs: list[str], name: str) -> list[Path]:
        """The file of this name in each run's folder. Those runs that need a search make it together."""
        self._waves.add([run for run in runs if self._searches(run)])
        # Snakemake asks again once tuning has chosen, which is when the expected runs change.
        self._runs_to_train = {run for run in self._study.expected() if not self.is_finished(run)}
        return [self._study.folder(run).path / name for run in runs]

    def inputs_of_train(self, run: str) -> list[str]:
        if self.is_finished(run):
            return []
        self._mark_for_training(run)
        return self._data(self._study.runs[run].spec)

    def inputs_of_measure(self, run: str, search: "Checkpoint") -> list[Path]:
        """The trainings behind a run's result. While one is pending, this raises as checkpoints do."""
        if not self.is_finished(run):
            self._mark_for_training(run)
        if not self._searches(run):
            return []
        cohort = self._waves.cohort_of(run)
        ended_waves = []
        for number in count():
            if run not in self._waves.wave(cohort, number):
                break
            ended_waves += search.get(cohort=str(cohort), wave=str(number)).output
        used = self._study.measurement(run).state(self.store.find).used
        return [*map(Path, ended_waves), *(RunFolder(STORE / name).result for name in used)]

    def inputs_of_search(self, cohort: int, number: int) -> list[Path]:
        """The trainings of one wave."""
        if not self._leading:
            return []
        # An earlier command's wave of these numbers held other trainings.
        self._force(self._study.root / "search" / f"{cohort}-{number}.txt")
        return [folder_of(training).result for training in trainings_of(self._waves.wave(cohort, number))]

    def inputs_of_train_shared(self, name: str) -> list[str]:
        """A training that is in no wave is there already, and has no inputs."""
        if name not in self._waves.asked_for:
            return []
        training, _ = self._waves.asked_for[name]
        self._force(folder_of(training).result)
        return self._data(training)

    def priority_of_train_shared(self, name: str) -> float:
        """Between 0 and 1, and higher in an earlier cohort."""
        if name not in self._waves.asked_for:
            return 0
        _, run = self._waves.asked_for[name]
        return 1 / (1 + self._waves.cohort_of(run))

    def train_shared(self, name: str) -> None:
        """The job of one shared training."""
        if not self._leading:
            # Only its name has come along, so find the search that waits for it.
            for run in filter(self._has_trainings, self._study.runs):
                self._waves.wave(self._waves.cohort_of(run), 0)
        training, run = self._waves.asked_for[name]
        self._study.train_shared(run, training, self.store, self.countdown)

    @cached_property
    def store(self) -> Store:
        return Store(retry=self._retry, rerun=self._rerun or "train_shared" in self._forced_rules)

    @cached_property
    def _waves(self) -> Waves:
        return Waves(self._study.measurement, self.store)

    @cached_property
    def _forced_rules(self) -> set[str]:
        """By ``--forcerun`` or ``--forceall``. Snakemake knows them only once it has read the Snakefile."""
        if not self._leading:
            return set()
        return {rule.name for rule in self._workflow.dag.forcerules}

    @cached_property
    def _finished(self) -> set[str]:
        self._outdated.force(filter(self._is_forced, self._study.runs))
        for line in self._outdated.lines():
            print(line, file=sys.stderr)
        return set(self._outdated.reused)

    def _is_forced(self, run: str) -> bool:
        rule = self.rule_of(run)
        if rule in self._forced_rules or (rule == "measure" and "train_shared" in self._forced_rules):
            return True
        return str(self._study.folder(run).result) in self._workflow.dag.forcefiles

    def _mark_for_training(self, run: str) -> None:
        # A command that names files as its targets never asks ``files_of``, so its runs are counted here.
        self._runs_to_train.add(run)
        self._force(self._study.folder(run).result)

    def _force(self, path: Path) -> None:
        """Have Snakemake write this file anew. A missing one needs no force, and shows as missing."""
        if path.exists():
            self._workflow.dag.forcefiles.add(str(path))

    def _has_trainings(self, run: str) -> bool:
        return self.rule_of(run) == "measure" and reason_to_skip(self._study.runs[run].spec) is None

    def _searches(self, run: str) -> bool:
        return not self.is_finished(run) and self._has_trainings(run)

    def _data(self, spec: RunSpec) -> list[str]:
        dataset = spec.task.dataset
        return [] if dataset is None else [f"{self._study.root}/data/{dataset}.txt"]
