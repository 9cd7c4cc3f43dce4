"""Ranks the algorithms that raced to DDP's quality. Each figure is worked out for a seed, then summed up."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from synclab.lab.config.slowness import slowness_of
from synclab.lab.report.races import TIE, Entrant, Race, races_of
from synclab.lab.report.records import REFERENCE, Record
from synclab.lab.runs.folder import Quality

LEGEND = (
    "* A baseline. > It had not reached the target at the longest length tried. "
    "Unpaced: trained at the CPU's speed, and multiplied by a timed step."
)


@dataclass(frozen=True)
class Spread:
    """Over seeds: each figure, and whether it is only a lower bound."""

    figures: list[tuple[float, bool]]

    @property
    def median(self) -> float:
        return statistics.median(figure for figure, _ in self.figures)

    @property
    def is_bound(self) -> bool:
        return self.median < statistics.median(math.inf if more else each for each, more in self.figures)

    @property
    def range(self) -> tuple[float, float]:
        return min(self.figures)[0], max(self.figures)[0]

    def text(self, form: str, unit: str = "") -> str:
        if not self.figures:
            return ""
        middle = f"{'>' * self.is_bound}{self.median:{form}}{unit}"
        if len(self.figures) == 1:
            return middle
        (low, low_is_bound) = min(self.figures)
        open_ended = any(more for _, more in self.figures)
        return f"{middle} ({'>' * low_is_bound}{low:{form}} to {'>' * open_ended}{self.range[1]:{form}})"


@dataclass(frozen=True)
class Standing:
    entrant: Entrant

    @cached_property
    def by_seed(self) -> dict[int, Quality]:
        found = {record.spec.seed: record.result.quality for record in self.entrant.counted}
        return {seed: quality for seed, quality in found.items() if quality is not None}

    def spread(self, figure: Callable[[Quality], float]) -> Spread:
        return Spread([(figure(each), not each.reached) for each in self.by_seed.values()])

    @property
    def seconds(self) -> Spread:
        return self.spread(lambda each: each.seconds)

    @property
    def multiple(self) -> Spread:
        """Of the ideal."""
        return self.spread(lambda each: each.seconds / each.ideal_seconds)

    @property
    def finished(self) -> bool:
        return bool(self.by_seed) and not self.seconds.is_bound

    @property
    def obtained(self) -> str:
        return ", ".join(sorted({each.obtained for each in self.by_seed.values()}))

    def gain_over(self, other: "Standing") -> Spread:
        """How many times sooner, seed by seed."""
        pairs = ((own, other.by_seed.get(seed)) for seed, own in self.by_seed.items() if own.reached)
        return Spread([(its.seconds / own.seconds, not its.reached) for own, its in pairs if its is not None])


@dataclass(frozen=True)
class Standings:
    race: Race

    @cached_property
    def ranked(self) -> list[Standing]:
        def order(each: Standing) -> tuple[bool, float]:
            return not each.finished, each.seconds.median if each.by_seed else math.inf

        return sorted(map(Standing, self.race.entrants), key=order)

    def named(self, algorithm: str) -> Standing | None:
        return next(map(Standing, self.race.named(algorithm)), None)

    @property
    def winner(self) -> Standing | None:
        return self.ranked[0] if self.ranked[0].finished else None

    @property
    def slowness(self) -> float | None:
        return slowness_of(self.race.example.spec)

    @property
    def title(self) -> str:
        task, cluster, _, *swept = self.race.example.setting
        words = [each for each in swept if not each.startswith("cluster.network.slowness=")]
        words += [] if self.slowness is None else [f"R = {self.slowness:.3g}"]
        return ", ".join([f"{task} on {cluster}", *words])

    @property
    def conditions(self) -> str:
        spec = self.race.example.spec
        facts = [
            f"Time to within {spec.task.search.tolerance:.1%} of DDP's perplexity at {spec.task.steps} steps"
        ]
        if spec.task.metric != "perplexity":
            slack = math.log1p(spec.task.search.tolerance)
            facts = [f"Time to within {slack:.3f} of DDP's loss at {spec.task.steps} steps"]
        facts.append(spec.cluster.in_words())
        if ideals := [each.ideal_seconds for standing in self.ranked for each in standing.by_seed.values()]:
            facts.append(f"the ideal is {statistics.median(ideals):.1f} s")
        return f"{'; '.join(facts)}; {spec.timing}, median and range over seeds."

    @property
    def verdict(self) -> str:
        winner = self.winner
        ddp = self.named(REFERENCE)
        if winner is None:
            if not any(each.by_seed for each in self.ranked):
                return "No run gave a usable time."
            return "No algorithm reached DDP's quality. Raise task.search.longest."
        parts = [f"{winner.entrant.label} wins in {winner.seconds.median:.1f} s"]
        gain = winner.gain_over(ddp) if ddp else Spread([])
        parts += [f"{gain.median:.1f}× sooner than DDP"] if gain.figures and gain.median > 1 else []
        parts.append(f"{winner.multiple.median:.2f}× the ideal time")
        close = [each for each in self.ranked[1:] if each.by_seed]
        close = [each for each in close if each.seconds.median <= (1 + TIE) * winner.seconds.median]
        level = (
            f" Not shown to be slower: {', '.join(each.entrant.label for each in close)}." if close else ""
        )
        return f"{', '.join(parts)}.{level}"

    @property
    def warnings(self) -> list[str]:
        def left_out(record: Record) -> str:
            quality = record.result.quality
            if quality is None or record.counts:
                return ""
            multiple = Spread([(quality.seconds / quality.ideal_seconds, not quality.reached)])
            return f" Left out: {multiple.text('.2f', '×')} the ideal."

        noted = (record for record in self.race.records if record.reason)
        return [f"{each.label}, seed {each.spec.seed}: {each.reason}{left_out(each)}" for each in noted]

    def rows(self) -> list[list[str]]:
        """A header, then a row for each algorithm. Loss and metric are those of a training that ran."""
        metric = self.race.example.spec.task.metric
        ddp = self.named(REFERENCE)
        header = ["", "algorithm", "time / ideal", "seconds", "gain over DDP", "steps", "loss over DDP's"]
        rows = [[*header, metric, "seeds", "training"]]
        for place, each in enumerate(self.ranked, start=1):
            gaps = [(one.gap, False) for one in each.by_seed.values() if one.gap is not None]
            ends = (record.result.curve[-1].value for record in each.entrant.counted)
            values = [value for value in ends if value is not None]
            rows.append(
                [
                    str(place) if each.finished else "",
                    each.entrant.label + " *" * each.entrant.baseline,
                    each.multiple.text(".2f", "×") or each.entrant.outcome,
                    each.seconds.text(".1f"),
                    each.gain_over(ddp).text(".1f", "×") if ddp else "",
                    each.spread(lambda one: one.steps).text(".0f"),
                    f"{Spread(gaps).median:+.3f}" if gaps else "",
                    f"{statistics.median(values):.4g}" if values else "",
                    str(len(each.by_seed)),
                    each.obtained,
                ]
            )
        return rows

    def attempts(self) -> list[tuple[Record, str]]:
        """Each run, with the lengths that it tried."""

        def tried(quality: Quality) -> str:
            return "; ".join(
                f"{each.steps} steps: "
                + ("diverged" if each.loss is None else f"{each.loss - quality.ddp_loss:+.4f}")
                + f" in {each.seconds:.1f} s"
                for each in quality.attempts
            )

        return [
            (each, tried(each.result.quality) if each.result.quality else "") for each in self.race.records
        ]


def split(records: list[Record]) -> tuple[list[Standings], list[Race]]:
    """The races to DDP's quality, and those to a target."""
    whole = [record for record in records if record.spec.task.steps is not None]
    rest = [record for record in records if record.spec.task.steps is None]
    return list(map(Standings, races_of(whole))), races_of(rest)
