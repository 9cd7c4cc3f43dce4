"""A finished run as the report sees it: its settings, its result, and the figures that follow from them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from synclab.lab.config.spec import RunSpec
from synclab.lab.config.sweep import Run
from synclab.lab.report.colours import PALETTE, colours_of
from synclab.lab.runs.folder import Evaluation, Result, RunFolder
from synclab.lab.runs.ideal import ideal_seconds
from synclab.lab.units import parse_bandwidth, parse_duration

REFERENCE = "ddp"


@dataclass(frozen=True)
class Record:
    """One finished run of a study."""

    folder: str
    """The name of the run's folder."""
    run: Run
    result: Result
    evaluation: Evaluation
    ideal_seconds: float | None = None
    hue: str = PALETTE[0]
    """The colour of its algorithm."""
    shade: str = PALETTE[0]
    """A lighter or darker ``hue``, where the study has that algorithm with several settings."""

    @property
    def spec(self) -> RunSpec:
        return self.run.spec

    @property
    def swept(self) -> dict[str, object]:
        """The run's values of the keys that vary in its study."""
        return self.run.swept

    @property
    def tuned(self) -> dict[str, object]:
        """The run's values of the keys that the study tunes."""
        return self.run.trial.values if self.run.trial else {}

    @property
    def best_value(self) -> float | None:
        """The best validation score at any time of the run."""
        return self.result.best_value(self.spec.task.higher_is_better)

    @property
    def is_rankable(self) -> bool:
        """Whether the run may be ranked. A divergence is the algorithm's own doing, and counts as a miss."""
        return self.result.status == "diverged" or (self.result.status == "ok" and self.result.valid)

    @property
    def seconds_to_target(self) -> float:
        """Infinite if the run missed its target."""
        seconds = self.result.seconds_to_target
        return math.inf if seconds is None else seconds

    def to_target(self, field: str) -> float:
        """A field of the curve's points, such as ``step``, at the target. Infinite for a miss."""
        point = self.result.at_target
        quality = self.result.quality
        if field == "seconds" or point is None:
            return self.seconds_to_target
        value = float(getattr(point, field))
        return value if quality is None else value * quality.share_of_training

    @property
    def reason(self) -> str:
        """What went wrong in training or in evaluation. Empty if nothing did."""
        return " ".join(filter(None, (self.result.reason, self.evaluation.reason)))

    @property
    def setting(self) -> tuple[str, ...]:
        """The task, the cluster, the timing and the swept values. Runs that share these race each other."""
        shared = [f"{key}={value}" for key, value in self.swept.items() if not key.startswith("algorithm.")]
        return self.spec.task.name, self.spec.cluster.name, self.spec.timing, *shared

    @property
    def label(self) -> str:
        return label_of(self.run)

    @property
    def order(self) -> tuple[str, list[tuple[float, str]], str]:
        """The sort key for legends: the algorithm's name, then its swept values."""
        own = (value for key, value in self.swept.items() if key.startswith("algorithm."))
        return self.spec.algorithm.name, list(map(quantity, own)), self.label


def quantity(value: object) -> tuple[float, str]:
    """A sort key that orders numbers, rates and durations by size, and puts anything else last."""
    for parse in (float, parse_bandwidth, parse_duration):
        with suppress(ValueError):
            return parse(str(value)), ""
    return math.inf, str(value)


def label_of(run: Run, *, tuned: bool = True) -> str:
    """The algorithm's name with its own swept values, and with its tuned ones if ``tuned``."""
    own = {key: value for key, value in run.swept.items() if key.startswith("algorithm.")}
    if run.trial and tuned:
        own |= run.trial.values
    return f"{run.spec.algorithm.name} ({in_short(own)})" if own else run.spec.algorithm.name


def in_short(settings: Mapping[str, object]) -> str:
    """Settings as "lr=0.1, every=4": by the last word of each key, unless two keys end alike."""
    words = [key.rpartition(".")[2] for key in settings]
    names = words if len(set(words)) == len(words) else list(settings)
    return ", ".join(f"{name}={value}" for name, value in zip(names, settings.values(), strict=True))


def read_records(entries: list[tuple[RunFolder, Run]]) -> list[Record]:
    """Read finished runs, and give each its ideal time and its colours, which depend on the others."""
    records = [
        Record(folder.path.name, run, folder.read_result(), folder.read_evaluation())
        for folder, run in entries
    ]
    ddp_ideals = defaultdict(list)
    for record in records:
        spec = record.spec
        result = record.result
        if spec.algorithm.name == REFERENCE and result.status == "ok" and spec.task.steps is None:
            steps = result.target_step
            seconds = math.inf if steps is None else ideal_seconds(spec, result, steps)
            ddp_ideals[record.setting].append((spec.seed, seconds))
    # Tuning may choose other values in each setting, and that makes no other algorithm.
    in_order = sorted(records, key=lambda record: record.order)
    colours = colours_of(
        (record.spec.algorithm.name, label_of(record.run, tuned=False)) for record in in_order
    )

    def completed(record: Record) -> Record:
        hue, shade = colours[label_of(record.run, tuned=False)]
        return replace(record, ideal_seconds=_ideal(record, ddp_ideals[record.setting]), hue=hue, shade=shade)

    return list(map(completed, records))


def _ideal(record: Record, ddp_ideals: list[tuple[int, float]]) -> float | None:
    """The time of DDP's steps to the target, on a free network and with perfect balance.

    ``ddp_ideals`` holds the seed and that time for each run of DDP in the same setting. The run's own seed
    is taken if DDP has it, and else the median of all.
    """
    if record.result.quality is not None:
        return record.result.quality.ideal_seconds
    times = [seconds for seed, seconds in ddp_ideals if seed == record.spec.seed]
    times = times or [seconds for _, seconds in ddp_ideals]
    ideal = statistics.median(times) if times else math.inf
    return ideal if math.isfinite(ideal) else None
