"""A planned set of runs, and the steps that the workflow's rules and ``synclab train`` take on it."""

import re
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import Axes, Run, expand
from synclab.lab.config.without_effect import refuse_overrides_without_effect
from synclab.lab.errors import UsageError
from synclab.lab.files import explaining_full_disk, machine_to_ourselves, write_text
from synclab.lab.isolation import Crash, isolated
from synclab.lab.plain_tables import as_csv
from synclab.lab.quality.measure import Measurement, Rhythms, required_ddp_arguments
from synclab.lab.quality.trainings import Store
from synclab.lab.report import tuning
from synclab.lab.report.records import in_short
from synclab.lab.roster import runs_in
from synclab.lab.runs.folder import Evaluation, Result, RunFolder
from synclab.lab.runs.listing import Listing
from synclab.lab.runs.progress import Countdown, Progress
from synclab.lab.runs.saving import blame_the_disk, run_and_save, train_isolated
from synclab.lab.tasks.sources import fetch_by_name

LOOSE_RUNS = Path("results", "train")
"""Where ``synclab train`` keeps its runs, which belong to no study."""


@dataclass(frozen=True)
class Study:
    """Runs that are trained and reported together. Methods take a run by the name of its folder."""

    name: str
    runs: dict[str, Run]
    """With a tuning stage, these are its trials and all the runs that it might choose."""
    place: Path | None = None
    """The study's folder, if that is not results/NAME."""
    tracked: bool = True
    """False on a compute node: SQLite's locks do not hold across hosts, so the login node publishes."""

    @classmethod
    def plan(cls, name: str, catalogue: Catalogue, axes: Axes) -> "Study":
        """The study of all combinations of ``axes``, checked, with each ``auto`` settled."""
        runs = expand(catalogue, axes)
        refuse_overrides_without_effect(axes, runs)
        return cls(name, {run.spec.folder_name: run for run in resolved_here(runs)})

    @classmethod
    def found_in(cls, root: Path) -> "Study":
        """The study of the runs that have ended in a folder of results."""
        # A sweep's folder may only link to the runs, and then goes by the name of theirs.
        home = (root / "runs").resolve().parent if (root / "runs").is_symlink() else root.resolve()
        return cls(home.name, runs_in(root), root)

    @property
    def root(self) -> Path:
        return self.place or Path("results", self.name)

    @property
    def trials(self) -> list[str]:
        """The runs on tuning seeds, whose results choose each algorithm's settings."""
        return [name for name, run in self.runs.items() if run.trial and run.trial.decides]

    @property
    def stale_report_marker(self) -> Path:
        """A file that exists if ``synclab report`` or a sweep wrote the report, so Snakemake's is gone."""
        return self.root / ".foreign-report"

    @property
    def slurm_rule(self) -> str:
        """The rule for runs on SLURM. Its name is in each job's comment, by which a study knows its jobs."""
        return "train_on_slurm_" + re.sub(r"[^A-Za-z0-9]", "_", self.name)

    def reported(self) -> list[str]:
        """The runs that the report ranks. A tuned algorithm has none until all its trials have run."""
        chosen = {key: choice.values for key, choice in tuning.choices(self.entries(self.trials)).items()}
        return [
            name
            for name, run in self.runs.items()
            if run.trial is None
            or (not run.trial.decides and run.trial.values in ({}, chosen.get(run.trial.entrant)))
        ]

    def expected(self) -> list[str]:
        """The runs that the whole study takes. Until tuning has chosen, the first values stand in."""
        reported = self.reported()
        trials_of_reported = (self.runs[name].trial for name in reported)
        decided = {trial.entrant for trial in trials_of_reported if trial is not None}
        first_values: dict[str, object] = {}
        stand_ins = []
        for name, run in self.runs.items():
            trial = run.trial
            if trial is None or trial.decides or trial.entrant in decided:
                continue
            if first_values.setdefault(trial.entrant, trial.values) == trial.values:
                stand_ins.append(name)
        return self.trials + reported + stand_ins

    def untrained(self) -> list[str]:
        """The expected runs that have no result."""
        return [name for name in self.expected() if not self.folder(name).result.exists()]

    def entries(self, runs: list[str]) -> list[tuple[RunFolder, Run]]:
        return [(self.folder(name), self.runs[name]) for name in runs]

    def folder(self, run: str) -> RunFolder:
        return RunFolder(self.root / "runs" / run)

    def measurement(self, run: str) -> Measurement:
        """The search for the time to DDP's quality, for a run whose task has ``steps``."""
        spec = self.runs[run].spec
        return Measurement(spec, self._ddp_arguments[spec.task.name], self._rhythms)

    def fetch_data(self, dataset: str, receipt: Path) -> None:
        """Download a data set unless it is there, and write its place into ``receipt``."""
        with explaining_full_disk(Path("data")):
            write_text(receipt, f"{fetch_by_name(dataset)}\n")

    def train(
        self,
        run: str,
        countdown: Countdown | None = None,
        *,
        holds_machine_lock: bool = False,
        store: Store | None = None,
    ) -> Result:
        """Give the run's folder a result, even of a failure, unless Ctrl-C or a full disk stops it.

        A task with ``steps`` trains only the shared trainings that ``store`` lacks. Without one, invalid
        timings are repeated too. A caller inside ``machine_to_ourselves`` sets ``holds_machine_lock``.
        """
        spec = self.runs[run].spec
        folder = self.folder(run)
        label = self._label(run)
        with (
            nullcontext() if holds_machine_lock else machine_to_ourselves(),
            explaining_full_disk(folder.path),
        ):
            heading = label if countdown is None else countdown.begin(run, label)
            if spec.task.steps is None:
                listing = self._listing(run) if self.tracked else None
                work = partial(train_isolated, "train", spec, folder, listing, heading)
            else:
                work = partial(self._measure, run, store or Store(retry=True), Progress(heading))
            result = run_and_save(spec, folder, work)
        self.publish([run])
        Progress(label).finish(_outcome(spec, result))
        return result

    def train_shared(self, run: str, training: RunSpec, store: Store, countdown: Countdown) -> None:
        """Train one of the shared trainings that a run's search has asked for."""
        with machine_to_ourselves():
            store.train(training, Progress(countdown.heading(run, self._label(run))))

    def evaluate(self, run: str) -> Evaluation:
        """Score the run's model on the test split, and keep the score or why there is none."""
        folder = self.folder(run)
        try:
            evaluation: Evaluation = isolated("synclab.lab.runs.evaluate:evaluate", folder.path)
        except (Crash, UsageError) as error:
            blame_the_disk(folder, str(error), failed=True)
            evaluation = Evaluation(reason=f"Evaluation failed: {error}")
        folder.write_evaluation(evaluation)
        return evaluation

    def publish(self, runs: list[str], *, with_report: bool = False) -> None:
        """Copy what these runs' folders hold to MLflow."""
        if self.tracked:
            listed = [(self.folder(run), self._listing(run)) for run in runs]
            isolated("synclab.lab.runs.tracking:publish", listed, with_report)

    def publish_all(self) -> None:
        """Copy the runs that have ended, and the report, to MLflow."""
        ended = [run for run in (*self.trials, *self.reported()) if self.folder(run).result.exists()]
        self.publish(ended, with_report=True)

    def tune(self, table: Path) -> None:
        """Write the trials' results into ``table``, and say which settings they choose."""
        choices = list(tuning.choices(self.entries(self.trials)).values())
        write_text(table, as_csv(tuning.trial_rows(choices)))
        for choice in choices:
            print(f"{choice.title}: chose {choice.trials[0].label}", file=sys.stderr)

    def report(self) -> None:
        """Write report.html, summary.csv and ranking.txt."""
        entries = self.entries(self.reported())
        trials = self.entries(self.trials)
        isolated("synclab.lab.report.build:build_report", self.name, entries, self.root, trials)

    def export_plots(self) -> None:
        isolated("synclab.lab.report.build:export_plots", self.entries(self.reported()), self.root / "plots")

    def ranking(self) -> str:
        return (self.root / "ranking.txt").read_text(encoding="utf-8")

    def _measure(self, run: str, store: Store, progress: Progress) -> Result:
        return self.measurement(run).complete(store, self.folder(run), progress)

    def _listing(self, name: str) -> Listing:
        run = self.runs[name]
        words = self._names_that_differ(run)
        if settings := _settings_that_differ(run):
            words.append(f"({in_short(settings)})")
        if run.trial and run.trial.decides:
            words.append("trial")
        parent = None if self.root.resolve() == LOOSE_RUNS.resolve() else self.root
        return Listing(self.name, parent, " ".join(words))

    def _label(self, name: str) -> str:
        """What the terminal calls a run."""
        run = self.runs[name]
        words = self._names_that_differ(run)
        words += [f"{key}={value}" for key, value in _settings_that_differ(run).items()]
        if run.trial and run.trial.decides:
            words.append("a trial")
        return f"{', '.join(words)}, seed {run.spec.seed}"

    def _names_that_differ(self, run: Run) -> list[str]:
        """The run's algorithm, and its task and cluster if the study has several."""
        return [run.spec.algorithm.name, *(getattr(run.spec, group).name for group in self._varied_groups)]

    @cached_property
    def _varied_groups(self) -> list[str]:
        return [
            group
            for group in ("task", "cluster")
            if len({getattr(run.spec, group).name for run in self.runs.values()}) > 1
        ]

    @cached_property
    def _ddp_arguments(self) -> dict[str, dict[str, object]]:
        """By the task's name, the arguments of the DDP that sets its target."""
        by_task: dict[str, list[RunSpec]] = {}
        for run in self.runs.values():
            by_task.setdefault(run.spec.task.name, []).append(run.spec)
        return {task: required_ddp_arguments(specs) for task, specs in by_task.items()}

    @cached_property
    def _rhythms(self) -> Rhythms:
        return {}


def resolved_here(runs: list[Run]) -> list[Run]:
    """Check every run before any starts, and settle each ``auto`` for this machine."""
    resolved, unemulated_reason = isolated("synclab.lab.config.resolve:resolve", runs)
    if unemulated_reason is not None:
        print(f"Times will be predicted, not emulated. {unemulated_reason}", file=sys.stderr)
    return list(resolved)


def _settings_that_differ(run: Run) -> dict[str, object]:
    """The run's values of the keys that its study sweeps or tunes."""
    return run.swept | (run.trial.values if run.trial else {})


def _outcome(spec: RunSpec, result: Result) -> str:
    """One line for the terminal on how a run has ended."""
    if result.status != "ok":
        return f"{result.status}: {result.reason}"
    point = result.at_target
    task = spec.task
    quality = result.quality
    if quality is not None:
        bound = "" if quality.reached else "more than "
        text = (
            f"DDP's quality after {bound}{quality.seconds:.1f} s ({spec.timing}) and "
            f"{quality.steps:.0f} steps, {quality.seconds / quality.ideal_seconds:.2f}× the ideal"
        )
    elif point is None:
        best = result.best_value(task.higher_is_better)
        text = f"missed {task.metric} {task.target:g}; its best was {best:.4g}"
    else:
        text = (
            f"{task.metric} {task.target:g} after {point.seconds:.1f} s ({spec.timing}), at step {point.step}"
        )
    if not result.reason:
        return text
    verdict = "" if result.valid else "INVALID: "
    return f"{text}. {verdict}{result.reason}"
