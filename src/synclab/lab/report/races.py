"""Groups a study's runs into races, one for each setting, and ranks the algorithms in each by time."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from synclab.lab.report.python_line import python_of
from synclab.lab.report.records import REFERENCE, Record
from synclab.lab.runs.folder import Point

# Snapshots fall a few percent of a run apart, so a smaller lead decides nothing.
TIE = 0.03
SIZE_KEYS = ("cluster.nodes", "cluster.devices_per_node")


@dataclass(frozen=True)
class Entrant:
    """One algorithm in one race, with a record for each seed."""

    label: str
    records: list[Record]

    @cached_property
    def counted(self) -> list[Record]:
        """The records that may be ranked."""
        return [record for record in self.records if record.is_rankable]

    @cached_property
    def times(self) -> list[float]:
        """The counted runs' times to the target, in rising order. A miss is infinite."""
        return sorted(record.seconds_to_target for record in self.counted)

    @cached_property
    def seconds(self) -> float:
        """The median time to the target."""
        return statistics.median(self.times) if self.times else math.inf

    @property
    def finished(self) -> bool:
        """Whether its median run reached the target."""
        return math.isfinite(self.seconds)

    def to_target(self, field: str) -> float:
        """The median of a field of the curve's points at the target. A miss is infinite."""
        return statistics.median([record.to_target(field) for record in self.counted] or [math.inf])

    def at_end(self, figure: Callable[[Point], float]) -> float:
        """The median of a figure of the runs' last points. Call it only if there is a ``typical`` run."""
        return statistics.median(figure(record.result.curve[-1]) for record in self._usable)

    @cached_property
    def _usable(self) -> list[Record]:
        """The counted runs that did not diverge, fastest first."""
        usable = (record for record in self.counted if record.result.status == "ok")
        return sorted(usable, key=lambda record: record.seconds_to_target)

    @property
    def typical(self) -> Record | None:
        """The run with the median time, for what cannot be averaged over seeds, such as a timeline."""
        return self._usable[len(self._usable) // 2] if self._usable else None

    @property
    def typical_label(self) -> str:
        """The label, with the typical run's seed if there are several."""
        typical = self.typical
        return f"{self.label}, seed {typical.spec.seed}" if typical and len(self.records) > 1 else self.label

    @property
    def colour(self) -> str:
        return self.records[0].shade

    @property
    def order(self) -> tuple[object, ...]:
        return self.records[0].order

    @property
    def choice(self) -> str:
        """What the strategy of the typical run said that it chose, and why. Only Auto says so."""
        return self.typical.result.choice if self.typical else ""

    @property
    def baseline(self) -> bool:
        return self.records[0].spec.algorithm.baseline

    @property
    def test_value(self) -> float | None:
        """The median score on the test split. An invalid timing does not spoil a run's score."""
        return _median(record.evaluation.value for record in self.records)

    @property
    def ddp_loss(self) -> float | None:
        """The median of DDP's final losses, where those are the target."""
        qualities = (record.result.quality for record in self.records)
        return _median(quality.ddp_loss for quality in qualities if quality is not None)

    @property
    def outcome(self) -> str:
        """The median time and its range, or else a word for why there is none."""
        if not self.finished:
            statuses = {record.result.status for record in self.counted or self.records}
            if_ok = "missed" if self.counted else "invalid"
            return ", ".join(sorted(if_ok if status == "ok" else status for status in statuses))
        text = f"{_seconds(self.seconds)} s"
        if len(self.times) > 1:
            text += f" ({_seconds(self.times[0])} to {_seconds(self.times[-1])})"
        if left_out := len(self.records) - len(self.counted):
            text += f", {left_out} left out"
        return text

    @property
    def python(self) -> str:
        """The line of Python that trains with this algorithm."""
        record = self.records[0]
        return python_of(record.spec, record.tuned)


@dataclass(frozen=True)
class Race:
    """The algorithms that ran in one setting."""

    entrants: list[Entrant]
    """Fastest first."""

    @cached_property
    def records(self) -> list[Record]:
        return [record for entrant in self.entrants for record in entrant.records]

    @property
    def example(self) -> Record:
        """Any one record, for the settings that all of them share."""
        return self.entrants[0].records[0]

    @property
    def title(self) -> str:
        return title_of(self.example.setting)

    @property
    def workers(self) -> int:
        return len(self.example.spec.cluster.workers)

    @property
    def conditions(self) -> str:
        """A sentence that states the target, the cluster, the kind of timing and the seeds."""
        spec = self.example.spec
        seeds = len({record.spec.seed for record in self.records})
        sample = "one seed" if seeds == 1 else f"median and range of {seeds} seeds"
        if any(len(entrant.records) < seeds for entrant in self.entrants):
            sample = f"median and range of up to {seeds} seeds"
        goal = f"validation {spec.task.metric} {spec.task.target:g}"
        facts = [f"Time to {goal}", spec.cluster.in_words()]
        if spec.task.partition:
            facts.append(spec.task.partition.in_words())
        if spec.task.measured and spec.task.measured.cpu_step:
            facts.append("step time derived from this CPU")
        return f"{'; '.join(facts)}; {spec.timing}, {sample}."

    @property
    def winner(self) -> Entrant | None:
        return self.entrants[0] if self.entrants[0].finished else None

    @property
    def runners_up(self) -> list[Entrant]:
        """The entrants that are too close to the winner to be called slower."""
        limit = (1 + TIE) * self.entrants[0].seconds
        return [entrant for entrant in self.entrants[1:] if entrant.finished and entrant.seconds <= limit]

    @cached_property
    def ideal_seconds(self) -> float | None:
        """The median ideal time over the seeds. That of a seed with which DDP missed is infinite."""
        by_seed = {record.spec.seed: record.ideal_seconds or math.inf for record in self.records}
        ideal = statistics.median(by_seed.values())
        return ideal if math.isfinite(ideal) else None

    def named(self, algorithm: str) -> list[Entrant]:
        """The entrants of this algorithm: several, if one of its settings is swept."""
        return [entrant for entrant in self.entrants if entrant.records[0].spec.algorithm.name == algorithm]

    @cached_property
    def reference(self) -> Entrant | None:
        """DDP's entrant, if it took part."""
        return next(iter(self.named(REFERENCE)), None)

    def gain(self, entrant: Entrant) -> float | None:
        """How many times sooner than DDP the entrant reached the target. None unless both did."""
        reference = self.reference
        if reference is None or not reference.finished or not entrant.finished:
            return None
        return reference.seconds / entrant.seconds

    def times_ideal(self, entrant: Entrant) -> float | None:
        """The entrant's time as a multiple of the ideal."""
        return entrant.seconds / self.ideal_seconds if self.ideal_seconds and entrant.finished else None

    @property
    def verdict(self) -> str:
        """A sentence that names the winner, or says why there is none."""
        if self.winner is None:
            if not any(entrant.typical for entrant in self.entrants):
                return "No run gave a usable time."
            return "No algorithm reached the target. Raise task.epochs, or ease task.target."
        gain = self.gain(self.winner)
        times_ideal = self.times_ideal(self.winner)
        parts = [f"{self.winner.label} wins in {_seconds(self.winner.seconds)} s"]
        used = self.winner.records[0].spec.used_cluster
        given = self.example.spec.cluster
        if used.network.ports > given.network.ports:
            parts[0] += f" on {used.wiring_in_words()}"
        if gain and gain > 1:
            parts.append(gain_in_words(gain))
        if times_ideal:
            parts.append(f"{times_ideal:.2f}× the ideal time")
        text = f"{', '.join(parts)}."
        if self.runners_up:
            text += f" Level with it: {', '.join(entrant.label for entrant in self.runners_up)}."
        return text


def races_of(records: list[Record]) -> list[Race]:
    """Group records by their setting, and within it by their algorithm."""
    grouped: dict[tuple[str, ...], dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        grouped[record.setting][record.label].append(record)
    races = []
    for by_label in grouped.values():
        entrants = [Entrant(label, own) for label, own in by_label.items()]
        races.append(Race(sorted(entrants, key=lambda entrant: (entrant.seconds, entrant.typical is None))))
    return races


def scalings(races: list[Race]) -> dict[str, list[Race]]:
    """Series of races that differ only in the cluster's size, smallest first, by their shared title."""
    series = defaultdict(list)
    for race in races:
        shared = [part for part in race.example.setting if part.partition("=")[0] not in SIZE_KEYS]
        series[title_of(shared)].append(race)
    return {
        title: sorted(members, key=lambda race: race.workers)
        for title, members in series.items()
        if len(members) > 1 and any(race.winner for race in members)
    }


def gain_in_words(gain: float) -> str:
    """Such as "2.5× sooner than DDP". A small gain gets a second decimal, so that it is not "1.0×"."""
    decimals = 2 if gain < 1.1 else 1
    return f"{gain:.{decimals}f}× sooner than DDP"


def title_of(setting: Sequence[str]) -> str:
    """A record's ``setting`` as "task on cluster, key=value"."""
    task, cluster, _, *swept = setting
    return ", ".join([f"{task} on {cluster}", *swept])


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _seconds(seconds: float) -> str:
    if math.isinf(seconds):
        return "never"
    return f"{seconds:.1f}" if seconds >= 1 else f"{seconds:.2g}"
