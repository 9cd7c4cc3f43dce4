"""A finished run, with the figures that follow from its folder."""

import math
import statistics
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import Run
from synclab.lab.report.colours import PALETTE, colours_of
from synclab.lab.runs.folder import Evaluation, Result, RunFolder
from synclab.lab.runs.ideal import ideal_seconds
from synclab.lab.units import parse_bandwidth, parse_duration

REFERENCE = "ddp"


@dataclass(frozen=True)
class Record:
    folder: str
    run: Run
    result: Result
    evaluation: Evaluation
    ideal_seconds: float | None = None
    hue: str = PALETTE[0]
    shade: str = PALETTE[0]
    """Of its algorithm's hue, where the study has that algorithm with several settings."""

    @property
    def spec(self) -> RunSpec:
        return self.run.spec

    @property
    def swept(self) -> dict[str, Any]:
        return self.run.swept

    @property
    def tuned(self) -> dict[str, Any]:
        return self.run.trial.values if self.run.trial else {}

    @property
    def best_value(self) -> float | None:
        return self.result.best_value(self.spec.task.higher_is_better)

    @property
    def counts(self) -> bool:
        """Whether its time may be ranked. A divergence is the algorithm's own doing, and counts as a miss."""
        return self.result.status == "diverged" or (self.result.status == "ok" and self.result.valid)

    @property
    def seconds_to_target(self) -> float:
        seconds = self.result.seconds_to_target
        return math.inf if seconds is None else seconds

    def to_target(self, field: str) -> float:
        """A field of the curve's points, at the target. Infinite for a miss."""
        point = self.result.at_target
        quality = self.result.quality
        if field == "seconds" or point is None:
            return self.seconds_to_target
        # The length that reaches DDP's quality lies between two that were trained.
        return float(getattr(point, field)) * (1 if quality is None else quality.steps / point.step)

    @property
    def reason(self) -> str:
        return " ".join(filter(None, (self.result.reason, self.evaluation.reason)))

    @property
    def setting(self) -> tuple[str, ...]:
        """Runs that share this race each other."""
        shared = [f"{key}={value}" for key, value in self.swept.items() if not key.startswith("algorithm.")]
        return self.spec.task.name, self.spec.cluster.name, self.spec.timing, *shared

    @property
    def label(self) -> str:
        return label_of(self.run)

    @property
    def order(self) -> tuple[str, list[tuple[float, str]], str]:
        """By name, then by value, as a legend lists them."""
        own = (value for key, value in self.swept.items() if key.startswith("algorithm."))
        return self.spec.algorithm.name, list(map(quantity, own)), self.label


def quantity(value: object) -> tuple[float, str]:
    """Sorts numbers, rates and durations by size, and anything else after them."""
    for parse in (float, parse_bandwidth, parse_duration):
        with suppress(ValueError):
            return parse(str(value)), ""
    return math.inf, str(value)


def label_of(run: Run, *, tuned: bool = True) -> str:
    own = {key: value for key, value in run.swept.items() if key.startswith("algorithm.")}
    own |= run.trial.values if run.trial and tuned else {}
    return f"{run.spec.algorithm.name} ({in_short(own)})" if own else run.spec.algorithm.name


def in_short(settings: dict[str, Any]) -> str:
    """By the last word of each key, unless two keys end alike."""
    words = [key.rpartition(".")[2] for key in settings]
    names = words if len(set(words)) == len(words) else list(settings)
    return ", ".join(f"{name}={value}" for name, value in zip(names, settings.values(), strict=True))


def read_records(entries: list[tuple[RunFolder, Run]]) -> list[Record]:
    records = [
        Record(folder.path.name, run, folder.read_result(), folder.read_evaluation())
        for folder, run in entries
    ]
    references = defaultdict(list)
    for record in records:
        spec = record.spec
        result = record.result
        if spec.algorithm.name == REFERENCE and result.status == "ok" and spec.task.steps is None:
            steps = result.target_step
            seconds = math.inf if steps is None else ideal_seconds(spec, result, steps)
            references[record.setting].append((spec.seed, seconds))
    # Tuning may choose other values in each setting, and that makes no other algorithm.
    in_order = sorted(records, key=lambda each: each.order)
    colours = colours_of((each.spec.algorithm.name, label_of(each.run, tuned=False)) for each in in_order)

    def completed(record: Record) -> Record:
        hue, shade = colours[label_of(record.run, tuned=False)]
        return replace(record, ideal_seconds=_ideal(record, references[record.setting]), hue=hue, shade=shade)

    return list(map(completed, records))


def _ideal(record: Record, references: list[tuple[int, float]]) -> float | None:
    """DDP's steps to the target with this seed, on a free network and with perfect balance."""
    if record.result.quality is not None:
        return record.result.quality.ideal_seconds
    times = [seconds for seed, seconds in references if seed == record.spec.seed]
    times = times or [seconds for _, seconds in references]
    ideal = statistics.median(times) if times else math.inf
    return ideal if math.isfinite(ideal) else None
