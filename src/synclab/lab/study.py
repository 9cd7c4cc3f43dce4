"""A planned set of runs, and the steps that the workflow's rules and ``synclab train`` take on it."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import Axes, Run, expand
from synclab.lab.errors import UsageError
from synclab.lab.files import explaining_full_disk, machine_to_ourselves, write_text
from synclab.lab.isolation import Crash, isolated
from synclab.lab.plain_tables import as_csv
from synclab.lab.quality.measure import about_the_model, time_to_quality
from synclab.lab.report import tuning
from synclab.lab.report.records import in_short
from synclab.lab.roster import runs_in
from synclab.lab.runs.folder import Evaluation, Result, RunFolder
from synclab.lab.runs.keeping import attempt, blame_the_disk, keep
from synclab.lab.runs.listing import Listing
from synclab.lab.runs.progress import Countdown, Progress
from synclab.lab.tasks.sources import fetch_by_name

LOOSE_RUNS = Path("results", "train")
"""Where ``synclab train`` keeps its runs, which are no one study."""


@dataclass(frozen=True)
class Study:
    name: str
    runs: dict[str, Run]
    """By the name of the run's folder. With a tuning stage, these are all that it might choose."""
    place: Path | None = None
    tracked: bool = True
    """False on a compute node: SQLite's locks do not hold across hosts, so the login node publishes."""

    @classmethod
    def plan(cls, name: str, catalogue: Catalogue, axes: Axes) -> "Study":
        return cls(name, {run.spec.folder_name: run for run in fitted(expand(catalogue, axes))})

    @classmethod
    def found_in(cls, root: Path) -> "Study":
        # A sweep's folder may only link to the runs, and then goes by the name of theirs.
        home = (root / "runs").resolve().parent if (root / "runs").is_symlink() else root.resolve()
        return cls(home.name, runs_in(root), root)

    @property
    def root(self) -> Path:
        return self.place or Path("results", self.name)

    @property
    def trials(self) -> list[str]:
        return [name for name, run in self.runs.items() if run.trial and run.trial.decides]

    def reported(self) -> list[str]:
        """The runs that race. Of a tuned algorithm there are none until all its trials have run."""
        chosen = {key: choice.values for key, choice in tuning.choices(self.entries(self.trials)).items()}
        return [
            name
            for name, run in self.runs.items()
            if run.trial is None
            or (not run.trial.decides and run.trial.values in ({}, chosen.get(run.trial.entrant)))
        ]

    def untrained(self) -> list[str]:
        """Until tuning has chosen, an algorithm's first values stand in for those that it will choose."""
        due = self.trials + self.reported()
        racing: dict[str, object] = {}
        decided = {trial.entrant for name in self.reported() if (trial := self.runs[name].trial)}
        for name, run in self.runs.items():
            if (trial := run.trial) and not trial.decides and trial.entrant not in decided:
                due += [name] if racing.setdefault(trial.entrant, trial.values) == trial.values else []
        return [name for name in due if not self.folder(name).result.exists()]

    def entries(self, runs: list[str]) -> list[tuple[RunFolder, Run]]:
        return [(self.folder(name), self.runs[name]) for name in runs]

    def folder(self, run: str) -> RunFolder:
        return RunFolder(self.root / "runs" / run)

    def fetch_data(self, dataset: str, receipt: Path) -> None:
        with explaining_full_disk(Path("data")):
            write_text(receipt, f"{fetch_by_name(dataset)}\n")

    def train(self, run: str, countdown: Countdown | None = None, *, has_machine: bool = False) -> Result:
        """Unless it is interrupted or the disk is full, the run's folder gets a result."""
        spec = self.runs[run].spec
        folder = self.folder(run)
        with nullcontext() if has_machine else machine_to_ourselves(), explaining_full_disk(folder.path):
            label = self._labels[run] if countdown is None else countdown.begin(run, self._labels[run])
            if spec.task.steps is None:
                listing = self._listing(run) if self.tracked else None
                work = partial(attempt, "train", spec, folder, listing, label)
            else:
                alike = [each.spec for each in self.runs.values() if each.spec.task.name == spec.task.name]
                work = partial(time_to_quality, spec, about_the_model(alike), folder, Progress(label))
            result = keep(spec, folder, work)
        self.publish([run])
        Progress(self._labels[run]).finish(_outcome(spec, result))
        return result

    def evaluate(self, run: str) -> Evaluation:
        folder = self.folder(run)
        evaluation = Evaluation()
        try:
            # A whole training was scored when it ended.
            if self.runs[run].spec.task.steps is None:
                evaluation = isolated("synclab.lab.runs.evaluate:evaluate", folder.path)
        except (Crash, UsageError) as error:
            blame_the_disk(folder, str(error), failed=True)
            evaluation = Evaluation(reason=f"Evaluation failed: {error}")
        folder.write_evaluation(evaluation)
        return evaluation

    def publish(self, runs: list[str], *, with_report: bool = False) -> None:
        if self.tracked:
            listed = [(self.folder(run), self._listing(run)) for run in runs]
            isolated("synclab.lab.runs.tracking:publish", listed, with_report)

    def publish_all(self) -> None:
        """The runs that have ended, and the report."""
        ended = [run for run in (*self.trials, *self.reported()) if self.folder(run).result.exists()]
        self.publish(ended, with_report=True)

    def tune(self, table: Path) -> None:
        choices = list(tuning.choices(self.entries(self.trials)).values())
        write_text(table, as_csv(tuning.trial_rows(choices)))
        for choice in choices:
            print(f"{choice.title}: chose {choice.trials[0].label}", file=sys.stderr)

    @property
    def foreign_report(self) -> Path:
        """Exists while the report may be of other runs than the workflow's, which Snakemake cannot see."""
        return self.root / ".foreign-report"

    def report(self) -> None:
        entries = self.entries(self.reported())
        trials = self.entries(self.trials)
        isolated("synclab.lab.report.build:build_report", self.name, entries, self.root, trials)

    def export_plots(self) -> None:
        isolated("synclab.lab.report.build:export_plots", self.entries(self.reported()), self.root / "plots")

    def ranking(self) -> str:
        return (self.root / "ranking.txt").read_text(encoding="utf-8")

    def _listing(self, name: str) -> Listing:
        run = self.runs[name]
        words = [run.spec.algorithm.name, *(getattr(run.spec, group).name for group in self._varied)]
        shown = run.swept | (run.trial.values if run.trial else {})
        words += [f"({in_short(shown)})"] if shown else []
        words += ["trial"] if run.trial and run.trial.decides else []
        parent = None if self.root.resolve() == LOOSE_RUNS.resolve() else self.root
        return Listing(self.name, parent, " ".join(words))

    @cached_property
    def _varied(self) -> list[str]:
        return [
            group
            for group in ("task", "cluster")
            if len({getattr(run.spec, group).name for run in self.runs.values()}) > 1
        ]

    @cached_property
    def _labels(self) -> dict[str, str]:
        labels = {}
        for name, run in self.runs.items():
            words = [run.spec.algorithm.name, *(getattr(run.spec, group).name for group in self._varied)]
            shown = run.swept | (run.trial.values if run.trial else {})
            words += [f"{key}={value}" for key, value in shown.items()]
            words += ["a trial"] if run.trial and run.trial.decides else []
            labels[name] = f"{', '.join(words)}, seed {run.spec.seed}"
        return labels


def fitted(runs: list[Run]) -> list[Run]:
    """Check every run before any starts, and fit it to this machine."""
    resolved, obstacle = isolated("synclab.lab.config.resolve:resolve", runs)
    if obstacle is not None:
        print(f"Times will be predicted, not emulated. {obstacle}", file=sys.stderr)
    return list(resolved)


def _outcome(spec: RunSpec, result: Result) -> str:
    if result.status != "ok":
        return f"{result.status}: {result.reason}"
    point = result.at_target
    task = spec.task
    quality = result.quality
    if quality is not None:
        text = (
            f"DDP's quality after {'' if quality.reached else 'more than '}{quality.seconds:.1f} s "
            f"({spec.timing}) and {quality.steps:.0f} steps, {quality.seconds / quality.ideal_seconds:.2f}× "
            "the ideal"
        )
    elif point is None:
        best = result.best_value(task.higher_is_better)
        text = f"missed {task.metric} {task.target:g}; its best was {best:.4g}"
    else:
        text = (
            f"{task.metric} {task.target:g} after {point.seconds:.1f} s ({spec.timing}), at step {point.step}"
        )
    return f"{text}. {'INVALID: ' * (not result.valid)}{result.reason}" if result.reason else text
