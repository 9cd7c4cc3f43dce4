"""Chooses each algorithm's hyperparameters from its trials, by the validation split alone."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from synclab._checks import is_number
from synclab.lab.config.sweep import Run
from synclab.lab.report.races import Entrant, title_of
from synclab.lab.report.records import Record, in_short, label_of
from synclab.lab.runs.folder import Evaluation, RunFolder

CSV_FORMAT = 1


@dataclass(frozen=True)
class Choice:
    """The trials of one algorithm on one task and cluster. The first is the one that is chosen."""

    trials: list[Entrant]
    """Each holds the runs of one set of values on all tuning seeds.

    The best is first: by the time to the target, and among misses by the best validation score.
    """

    @property
    def winner(self) -> Record:
        """A run with the chosen values."""
        return self.trials[0].records[0]

    @property
    def values(self) -> dict[str, object]:
        """The chosen values of the tuned keys."""
        return self.winner.tuned

    @property
    def title(self) -> str:
        return f"{label_of(self.winner.run, tuned=False)}, {title_of(self.winner.setting)}"

    @property
    def warnings(self) -> list[str]:
        """Reasons to distrust the choice: a winner at the edge of its range, or unusable trials."""
        found = []
        for key, value in self.values.items():
            tried: list[Any] = [trial.records[0].tuned[key] for trial in self.trials]
            # A winner of 0, such as no warm-up or no momentum, has no smaller value to try.
            if all(map(is_number, tried)) and value != 0 and value in (min(tried), max(tried)):
                edge = "largest" if value == max(tried) else "smallest"
                beyond = "above" if value == max(tried) else "below"
                found.append(
                    f"The best {key}, {value}, is the {edge} that was tried. Add values {beyond} it."
                )
        if left_out := sum(len(trial.records) - len(trial.counted) for trial in self.trials):
            statuses = {record.result.status for trial in self.trials for record in trial.records}
            retry = "" if statuses == {"skipped"} else " --retry trains them again."
            found.append(f"{left_out} of its tuning runs gave no usable time.{retry}")
        if not self.trials[0].finished:
            found.append("No trial reached the target with most of its seeds, so validation scores decided.")
        return [f"{self.title}: {warning}" for warning in found]


def choices(entries: list[tuple[RunFolder, Run]]) -> dict[str, Choice]:
    """The choice of each tuned entrant whose trials have all run, by ``Trial.entrant``."""
    trials: dict[str, list[tuple[RunFolder, Run]]] = defaultdict(list)
    for folder, run in entries:
        if run.trial is not None and run.trial.decides:
            trials[run.trial.entrant].append((folder, run))
    return {
        entrant: _choice(own)
        for entrant, own in trials.items()
        if all(folder.result.exists() for folder, _ in own)
    }


def _choice(entries: list[tuple[RunFolder, Run]]) -> Choice:
    by_values = defaultdict(list)
    for folder, run in entries:
        record = Record(folder.path.name, run, folder.read_result(), Evaluation())
        by_values[in_short(record.tuned)].append(record)
    trials = [Entrant(label, records) for label, records in by_values.items()]
    return Choice(sorted(trials, key=lambda trial: (trial.seconds, _score_to_minimise(trial))))


def _score_to_minimise(trial: Entrant) -> float:
    """The trial's median best validation score, with its sign such that lower is better."""
    sign = -1 if trial.records[0].spec.task.higher_is_better else 1
    best = (record.best_value if record.result.status == "ok" else None for record in trial.records)
    return statistics.median(math.inf if value is None else sign * value for value in best)


def warnings_of(made: list[Choice], records: list[Record]) -> list[str]:
    """The choices' warnings, and a note that names the algorithms that had nothing to tune."""
    untuned = {record.label for record in records if record.run.trial and not record.tuned}
    notes = [f"Not tuned, as no key under tune applies: {', '.join(sorted(untuned))}."] if untuned else []
    return [warning for choice in made for warning in choice.warnings] + notes


def choice_rows(made: list[Choice]) -> list[list[str]]:
    """A header, then a row for each choice."""
    rows = [["tuned", "trials", "chosen", "on the tuning seeds"]]
    return rows + [
        [choice.title, str(len(choice.trials)), choice.trials[0].label, choice.trials[0].outcome]
        for choice in made
    ]


def trial_rows(made: list[Choice]) -> list[dict[str, object]]:
    """The rows of tuning.csv: one for each run of each trial."""
    return [
        {
            "task": record.spec.task.name,
            "cluster": record.spec.cluster.name,
            "algorithm": record.spec.algorithm.name,
            "seed": record.spec.seed,
            "chosen": trial is choice.trials[0],
            "status": record.result.status,
            "valid": record.result.valid,
            "timing": record.spec.timing,
            "time_to_target_s": record.seconds_to_target if record.result.at_target else None,
            "best_validation_value": record.best_value,
            "run": record.folder,
            "format": CSV_FORMAT,
            **record.swept,
            **record.tuned,
        }
        for choice in made
        for trial in choice.trials
        for record in trial.records
    ]
