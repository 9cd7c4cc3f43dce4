"""Ranks the algorithms of a race to DDP's quality. Each figure is found for a seed, then summarised."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from synclab.lab.config.slowness import slowness_of
from synclab.lab.report.races import TIE, Entrant, Race, gain_in_words, races_of
from synclab.lab.report.records import REFERENCE, Record
from synclab.lab.runs.folder import Quality

LEGEND = (
    "* A baseline. > It had not reached the target at the longest length tried. "
    "Unpaced: trained at the CPU's speed, and multiplied by a timed step."
)


@dataclass(frozen=True)
class Spread:
    """A figure's values over the seeds."""

    figures: list[tuple[float, bool]]
    """Each seed's value, and whether it is only a lower bound because the run missed the target."""

    @property
    def median(self) -> float:
        """The median, in which a miss counts as infinite. If that decides it, it is the bounds' median."""
        if self.is_bound:
            return statistics.median(figure for figure, _ in self.figures)
        return self._median_at_worst

    @property
    def is_bound(self) -> bool:
        """Whether the median is only a lower bound, since at least half of the runs missed."""
        return math.isinf(self._median_at_worst)

    @property
    def _median_at_worst(self) -> float:
        return statistics.median(math.inf if is_bound else figure for figure, is_bound in self.figures)

    @property
    def range(self) -> tuple[float, float]:
        return min(self.figures)[0], max(self.figures)[0]

    def text(self, form: str, unit: str = "") -> str:
        """The median and the range in the format ``form``, with ">" before each lower bound."""

        def written(figure: float, is_bound: bool) -> str:
            return f">{figure:{form}}" if is_bound else f"{figure:{form}}"

        if not self.figures:
            return ""
        median = written(self.median, self.is_bound) + unit
        if len(self.figures) == 1:
            return median
        open_ended = any(is_bound for _, is_bound in self.figures)
        return f"{median} ({written(*min(self.figures))} to {written(self.range[1], open_ended)})"


@dataclass(frozen=True)
class Standing:
    """One algorithm's times to DDP's quality, over its seeds."""

    entrant: Entrant

    @cached_property
    def by_seed(self) -> dict[int, Quality]:
        found = {record.spec.seed: record.result.quality for record in self.entrant.counted}
        return {seed: quality for seed, quality in found.items() if quality is not None}

    def spread(self, figure: Callable[[Quality], float]) -> Spread:
        return Spread([(figure(quality), not quality.reached) for quality in self.by_seed.values()])

    @property
    def seconds(self) -> Spread:
        return self.spread(lambda quality: quality.seconds)

    @property
    def multiple(self) -> Spread:
        """The time as a multiple of the ideal."""
        return self.spread(lambda quality: quality.seconds / quality.ideal_seconds)

    @property
    def finished(self) -> bool:
        """Whether its median run reached DDP's quality."""
        return bool(self.by_seed) and not self.seconds.is_bound

    @property
    def has_time(self) -> bool:
        """Whether it has a time or a lower bound to show. If half of its runs diverged, it has neither."""
        diverged = sum(quality.gap is None for quality in self.by_seed.values())
        return 2 * diverged < len(self.by_seed)

    @property
    def obtained(self) -> str:
        """How its times were found: from "whole" timed trainings, or from "unpaced" ones."""
        return ", ".join(sorted({quality.obtained for quality in self.by_seed.values()}))

    def gain_over(self, other: "Standing") -> Spread:
        """How many times sooner than ``other`` it reached DDP's quality, with each seed that both have.

        Its own miss counts as infinitely slow, and so as a gain of 0.
        """
        gains = []
        for seed, ours in self.by_seed.items():
            theirs = other.by_seed.get(seed)
            if theirs is None:
                continue
            if ours.reached:
                gains.append((theirs.seconds / ours.seconds, not theirs.reached))
            else:
                gains.append((0.0, False))
        return Spread(gains)


@dataclass(frozen=True)
class Standings:
    """A race to DDP's quality, with the texts and the table that the report shows of it."""

    race: Race

    @cached_property
    def ranked(self) -> list[Standing]:
        """Fastest first, and those that missed the target last."""

        def order(standing: Standing) -> tuple[bool, float]:
            return not standing.finished, standing.seconds.median if standing.has_time else math.inf

        return sorted(map(Standing, self.race.entrants), key=order)

    def named(self, algorithm: str) -> Standing | None:
        return next(map(Standing, self.race.named(algorithm)), None)

    @property
    def winner(self) -> Standing | None:
        return self.ranked[0] if self.ranked[0].finished else None

    @property
    def slowness(self) -> float | None:
        """R: the time of an fp32 all-reduce on the slowest link, over that of a balanced step."""
        return slowness_of(self.race.example.spec)

    @property
    def title(self) -> str:
        task, cluster, _, *swept = self.race.example.setting
        # R says the same as the swept slowness, unless a site's link is slower.
        is_r = self.race.example.spec.cluster.network.slowness == self.slowness
        words = [part for part in swept if not (is_r and part.startswith("cluster.network.slowness="))]
        if self.slowness is not None:
            words.append(f"R = {self.slowness:.3g}")
        return ", ".join([f"{task} on {cluster}", *words])

    @property
    def conditions(self) -> str:
        """A sentence that states the target, the cluster, the ideal and the kind of timing."""
        spec = self.race.example.spec
        search = spec.task.search
        qualities = [quality for standing in self.ranked for quality in standing.by_seed.values()]
        if spec.task.metric == "perplexity":
            goal = f"within {search.tolerance:.1%} of DDP's perplexity"
        elif qualities:
            margin = statistics.median(search.margin(quality.ddp_loss) for quality in qualities)
            goal = f"within {margin:.2g} of DDP's loss"
        else:
            goal = "DDP's loss"
        facts = [f"Time to {goal} at {spec.task.steps} steps", spec.cluster.in_words()]
        if qualities:
            ideal = statistics.median(quality.ideal_seconds for quality in qualities)
            facts.append(f"the ideal is {ideal:.1f} s")
        return f"{'; '.join(facts)}; {spec.timing}, median and range over seeds."

    @property
    def verdict(self) -> str:
        """A sentence that names the winner, or says why there is none."""
        winner = self.winner
        ddp = self.named(REFERENCE)
        if winner is None:
            if not any(standing.has_time for standing in self.ranked):
                return "No run gave a usable time."
            return "No algorithm reached DDP's quality. Raise task.search.longest."
        parts = [f"{winner.entrant.label} wins in {winner.seconds.median:.1f} s"]
        gain = winner.gain_over(ddp) if ddp else Spread([])
        if gain.figures and gain.median > 1:
            parts.append(gain_in_words(gain.median))
        parts.append(f"{winner.multiple.median:.2f}× the ideal time")
        text = f"{', '.join(parts)}."
        limit = (1 + TIE) * winner.seconds.median
        close = [other for other in self.ranked[1:] if other.has_time and other.seconds.median <= limit]
        if close:
            text += f" Not shown to be slower: {', '.join(other.entrant.label for other in close)}."
        return text

    @property
    def warnings(self) -> list[str]:
        """A line for each run in which something went wrong."""

        def left_out(record: Record) -> str:
            quality = record.result.quality
            if quality is None or record.is_rankable:
                return ""
            multiple = Spread([(quality.seconds / quality.ideal_seconds, not quality.reached)])
            return f" Left out: {multiple.text('.2f', '×')} the ideal."

        noted = (record for record in self.race.records if record.reason)
        return [
            f"{record.label}, seed {record.spec.seed}: {record.reason}{left_out(record)}" for record in noted
        ]

    def rows(self) -> list[list[str]]:
        """A header, then a row for each algorithm. Loss and metric are those of a training that ran."""
        metric = self.race.example.spec.task.metric
        ddp = self.named(REFERENCE)
        header = ["", "algorithm", "time / ideal", "seconds", "gain over DDP", "steps", "loss over DDP's"]
        rows = [[*header, metric, "seeds", "training"]]
        for place, standing in enumerate(self.ranked, start=1):
            gaps = [quality.gap for quality in standing.by_seed.values() if quality.gap is not None]
            ends = (record.result.curve[-1].value for record in standing.entrant.counted)
            values = [value for value in ends if value is not None]
            rows.append(
                [
                    str(place) if standing.finished else "",
                    f"{standing.entrant.label} *" if standing.entrant.baseline else standing.entrant.label,
                    *_time_cells(standing, ddp),
                    f"{statistics.median(gaps):+.3f}" if gaps else "",
                    f"{statistics.median(values):.4g}" if values else "",
                    str(len(standing.by_seed)),
                    standing.obtained,
                ]
            )
        return rows

    def attempts(self) -> list[tuple[Record, str]]:
        """Each run, with its loss over DDP's and its time at each length that it tried."""
        return [(record, _attempts_in_words(record.result.quality)) for record in self.race.records]


def _time_cells(standing: Standing, ddp: Standing | None) -> list[str]:
    """A row's time over the ideal, its seconds, its gain over DDP and its steps."""
    if not standing.has_time:
        return [standing.entrant.outcome, "", "", ""]
    return [
        standing.multiple.text(".2f", "×"),
        standing.seconds.text(".1f"),
        standing.gain_over(ddp).text(".1f", "×") if ddp and standing.finished else "",
        standing.spread(lambda quality: quality.steps).text(".0f"),
    ]


def _attempts_in_words(quality: Quality | None) -> str:
    if quality is None:
        return ""
    parts = []
    for attempt in quality.attempts:
        gap = "diverged" if attempt.loss is None else f"{attempt.loss - quality.ddp_loss:+.4f}"
        parts.append(f"{attempt.steps} steps: {gap} in {attempt.seconds:.1f} s")
    return "; ".join(parts)


def split(records: list[Record]) -> tuple[list[Standings], list[Race]]:
    """Sort records into races to DDP's quality, and races to a stated target."""
    whole = [record for record in records if record.spec.task.steps is not None]
    rest = [record for record in records if record.spec.task.steps is None]
    return list(map(Standings, races_of(whole))), races_of(rest)
