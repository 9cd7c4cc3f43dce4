"""The papers' blocks: each paper's verdicts for docs/results.md, and its runs for docs/reports/papers.md."""

import re
from collections.abc import Callable

from benchmarks.results import gpu_record
from benchmarks.results.pages import Blocks, Picture
from benchmarks.results.tables import machines, table
from synclab.lab import papers
from synclab.lab.papers.claims import Claim
from synclab.lab.papers.figures import by_seed, is_cut_short, median, seconds_per_step
from synclab.lab.report import curves, drawing, plots
from synclab.lab.report.races import Entrant, Race, scalings

_UNTESTED = "No current record from a GPU exists, so this claim has not been tested."


def blocks(complete: dict[str | None, list[Race]]) -> Blocks:
    found: Blocks = {}
    for paper, runs_block in _RUNS_BLOCKS.items():
        races = complete.get(paper)
        found[f"claims.{paper}"] = [_verdicts(papers.claims(races))] if races else None
        found[paper] = [*runs_block(races), machines(races)] if races else None
    on_gpu = gpu_record.claim()
    found["claims.gpu"] = [_UNTESTED] if on_gpu is None else [_verdicts([on_gpu]), on_gpu.setting]
    return found


def _verdicts(claims: list[Claim]) -> str:
    rows = [[claim.says, claim.ours, claim.needed, f"**{claim.judgement}**", claim.why] for claim in claims]
    return table(["claim", "ours (90% interval)", "needed", "verdict", "why"], rows)


def _bml(races: list[Race]) -> list[str | Picture]:
    return [_times(races, _time_and_step)]


def _boa(races: list[Race]) -> list[str | Picture]:
    caption = "Each worker's share of the samples, on disturbed devices"
    pictures = [
        Picture("boa", caption, drawing.as_svg(plots.shares_over_time, race))
        for race in races
        if plots.has_unequal_shares(race)
    ]
    return [_times(races, _time_and_step), *pictures]


def _model_averaging(races: list[Race]) -> list[str | Picture]:
    whole = [race for race in races if not is_cut_short(race)]
    on_four = sorted((race for race in whole if race.workers == 4), key=_alpha)
    unlike, alike = (drawing.as_svg(curves.quality, race, "time") for race in on_four)
    return [
        _times(whole),
        Picture("like-shards", "Four workers with like shards", alike),
        Picture("unlike-shards", "Four workers with unlike shards", unlike),
        *(Picture(plot.name, plot.heading, drawing.as_svg(plot.draw)) for plot in papers.exhibits(races)),
    ]


def _alpha(race: Race) -> float:
    return race.example.spec.task.partition.alpha


def _mean_fusion(races: list[Race]) -> list[str | Picture]:
    return [_times([race for race in races if race.example.spec.task.stop_at_target])]


def _cnn(races: list[Race]) -> list[str | Picture]:
    (sizes,) = scalings(races).values()
    svg = drawing.as_svg(plots.scaling, sizes)
    return [_times(races), Picture("cnn", "Both modes on one to eight workers, at 1 Gbit/s", svg)]


_RUNS_BLOCKS = {
    "bml": _bml,
    "boa": _boa,
    "model_averaging": _model_averaging,
    "mean_fusion": _mean_fusion,
    "cnn": _cnn,
}


def _time(entrant: Entrant) -> str:
    return entrant.outcome


def _time_and_step(entrant: Entrant) -> str:
    step = f"{median(by_seed(entrant, seconds_per_step)) * 1e3:.0f} ms a step"
    return step if is_cut_short(Race([entrant])) else f"{entrant.outcome}; {step}"


def _times(races: list[Race], cell: Callable[[Entrant], str] = _time) -> str:
    """Times to the target: a row for each race, and a column for each algorithm."""
    labels = sorted({entrant.label for race in races for entrant in race.entrants})
    rows = []
    for race in races:
        cells = {entrant.label: cell(entrant) for entrant in race.entrants}
        # "cluster.network.slowness=3" becomes "slowness=3".
        title = re.sub(r"\b(\w+\.)+(?=\w+=)", "", race.title)
        rows.append([title, race.example.spec.timing, *(cells.get(label, "") for label in labels)])
    return table(["", "times", *(f"`{label}`" for label in labels)], rows)
