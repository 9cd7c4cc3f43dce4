"""Chooses a study's plots: the few that its page has room for, and all that it exports."""

import re
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from synclab.lab.config.slowness import slowness_of
from synclab.lab.files import write_text
from synclab.lab.plain_tables import as_latex
from synclab.lab.report import against_slowness, curves, drawing, plots, sweeps
from synclab.lab.report.races import SIZE_KEYS, Race, scalings
from synclab.lab.report.standings import Standings
from synclab.lab.report.tables import ranking_rows

# Drawing takes about a second for a race of four, and a page of a thousand runs should take under a minute.
_ENTRANTS_ON_A_PAGE = 80
_RACES_ON_A_PAGE = 24
_SCALINGS_ON_A_PAGE = 6
_FASTEST_IN_A_PLOT = 12
_BASELINES_IN_A_PLOT = 4


@dataclass(frozen=True)
class Exhibit:
    """A plot that has yet to be drawn, with its heading, its note, and any table of its numbers."""

    name: str
    heading: str
    note: str
    draw: Callable[[], drawing.Plot]
    table: list[list[str]] | None = None

    def svg(self) -> str:
        return drawing.as_svg(self.draw)


def exhibits(whole: Race, against: tuple[str, ...] = ("time",)) -> list[Exhibit]:
    """The plots of one race. ``against`` names the horizontal axes of its quality curves."""
    race = _fastest_and_baselines(whole)
    found = list[Exhibit]()

    def add(name: str, heading: str, note: str, draw: Callable[..., drawing.Plot], *more: str) -> None:
        found.append(Exhibit(name, heading, note, partial(draw, race, *more)))

    if not any(entrant.typical for entrant in race.entrants):
        return []
    note = (
        "Dashed lines are baselines; a dot marks the first snapshot that meets the target. With several "
        "seeds, the line is their median and the band their range. "
        "The ideal is DDP's steps on a free network, with perfect balance."
    )
    if len(race.entrants) < len(whole.entrants):
        note += f" The plots show {len(race.entrants)} of {len(whole.entrants)}: the fastest, and baselines."
    for axis in against:
        add(f"quality-against-{axis}", f"Quality against {axis}", note, curves.quality, axis)
    note = "One bar for each worker, rank 0 on top. Transfer is what computing did not hide, with encoding."
    add("where-time-went", "Where each worker's time went", note, plots.where_time_went)
    if plots.has_timelines(race):
        note = "A long run is drawn in stretches of several steps, each with its compute first."
        add("timelines", "Each worker's timeline", note, plots.timelines)
    if plots.has_unequal_shares(race):
        note = "Each worker's part of the samples, where parts were unequal. Dropped gradients count too."
        add("shares", "Shares over time", note, plots.shares_over_time)
    counted = race.example.spec.timing == "emulated"
    note = "Counted by the kernel on each port." if counted else "The payload, without headers."
    add("bytes", "Bytes", note, plots.bytes_sent)
    return found


def scaling_exhibits(races: list[Race]) -> list[Exhibit]:
    """A plot for each series of races that differ only in the cluster's size."""
    note = "Time to target and throughput against the number of workers."
    return [
        Exhibit(
            title,
            f"Scaling: {title}",
            note,
            partial(plots.scaling, list(map(_fastest_and_baselines, series))),
        )
        for title, series in scalings(races).items()
    ]


def slowness_exhibits(standings: list[Standings]) -> list[Exhibit]:
    """A plot for each task that raced to DDP's quality at several values of R."""
    note = "Time to DDP's quality against the link's slowness: the median over seeds, and their range."
    return [
        Exhibit(name, f"Time against R: {name}", note, partial(against_slowness.draw, panels))
        for name, panels in against_slowness.series(standings).items()
        if any(len({race.slowness for race in panel}) > 1 for panel in panels)
    ]


def sweep_exhibits(found: list[sweeps.Sweep]) -> list[Exhibit]:
    """A plot and a table for each swept key."""
    plotted = []
    for sweep in found:
        note = (
            "The median, and the range of the seeds that met the target. "
            "An algorithm that has no such setting is a horizontal line."
        )
        if sweep.moves_target:
            note += " The target is DDP's loss at each value, so a worse value may look faster."
        draw = partial(sweeps.draw, sweep)
        plotted.append(Exhibit(sweep.name, f"Against {sweep.name}", note, draw, sweep.table()))
    return plotted


def sweeps_for_the_page(standings: list[Standings], races: list[Race]) -> tuple[list[Exhibit], int]:
    """The page's sweeps, and how many more it has no room for. R and the cluster's size have other plots."""
    found = [sweep for sweep in sweeps.sweeps(races) if sweep.key not in SIZE_KEYS]
    whole = sweeps.sweeps([ranking.race for ranking in standings])
    found += [sweep for sweep in whole if not _is_plotted_against_r(sweep)]
    # Every key gets a plot before any gets a second.
    seen = Counter[str]()
    turns = []
    for sweep in found:
        turns.append(seen[sweep.key])
        seen[sweep.key] += 1
    chosen = sorted(sorted(range(len(found)), key=turns.__getitem__)[:_SCALINGS_ON_A_PAGE])
    return sweep_exhibits([found[index] for index in chosen]), len(found) - len(chosen)


def _is_plotted_against_r(sweep: sweeps.Sweep) -> bool:
    """Whether the key is the link's rate and moves R, as it does unless a site's link is slower."""
    slownesses = {slowness_of(entrant.records[0].spec) for _, _, entrant in sweep.points}
    return sweep.key in against_slowness.LINK_KEYS and len(slownesses) >= len(sweep.values)


def for_the_page(races: list[Race]) -> tuple[list[Exhibit], list[list[Exhibit] | None]]:
    """The scaling plots, and each race's: None for a race that the page has no room to draw."""
    of_races: list[list[Exhibit] | None] = []
    entrants = 0
    for index, race in enumerate(races):
        entrants += len(_fastest_and_baselines(race).entrants)
        has_room = index < _RACES_ON_A_PAGE and entrants <= _ENTRANTS_ON_A_PAGE
        of_races.append(exhibits(race) if has_room else None)
    return scaling_exhibits(races)[:_SCALINGS_ON_A_PAGE], of_races


def export(standings: list[Standings], races: list[Race], folder: Path) -> None:
    """Replace ``folder`` with every plot and table. Names start with a number, to keep like ones apart."""
    shutil.rmtree(folder, ignore_errors=True)
    for number, exhibit in enumerate(slowness_exhibits(standings), start=1):
        drawing.export(folder / "slowness" / f"{number}-{_slug(exhibit.name)}", exhibit.draw)
    found = sweeps.sweeps(races) + sweeps.sweeps([ranking.race for ranking in standings])
    for number, exhibit in enumerate(sweep_exhibits(found), start=1):
        stem = folder / "sweeps" / f"{number}-{_slug(exhibit.name)}"
        drawing.export(stem, exhibit.draw)
        write_text(stem.with_suffix(".tex"), as_latex(exhibit.table or []))
    for number, ranking in enumerate(standings, start=1):
        write_text(folder / "standings" / f"{number}-{_slug(ranking.title)}.tex", as_latex(ranking.rows()))
    for number, race in enumerate(races, start=1):
        write_text(folder / f"{number}-{_slug(race.title)}" / "ranking.tex", as_latex(ranking_rows(race)))
        for exhibit in exhibits(race, tuple(curves.AXES)):
            drawing.export(folder / f"{number}-{_slug(race.title)}" / exhibit.name, exhibit.draw)
    for number, exhibit in enumerate(scaling_exhibits(races), start=1):
        drawing.export(folder / "scaling" / f"{number}-{_slug(exhibit.name)}", exhibit.draw)


def _fastest_and_baselines(race: Race) -> Race:
    """The race cut to what one plot can show: its fastest entrants, and a few slower baselines."""
    fastest = race.entrants[:_FASTEST_IN_A_PLOT]
    rest = race.entrants[_FASTEST_IN_A_PLOT:]
    return Race(fastest + [entrant for entrant in rest if entrant.baseline][:_BASELINES_IN_A_PLOT])


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:100]
