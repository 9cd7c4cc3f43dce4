"""The report's plots, as SVG."""

import io
import math
from collections import defaultdict
from collections.abc import Callable
from functools import wraps

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from synclab.lab.report.races import Race
from synclab.lab.runs.folder import Stretch
from synclab.lab.units import format_bytes

STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.frameon": False,
    # Names are the user's text, not formulae.
    "text.parse_math": False,
    "svg.hashsalt": "synclab",
}
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C564B", "#6A3D9A", "#999933"]
_PARTS = {"compute": "#0072B2", "transfer": "#E69F00", "waiting": "#BBBBBB"}
_IDLE = "#DDDDDD"
_WIDTH = 9.0


def svg_plot(draw: Callable[..., Figure]) -> Callable[..., str]:
    @wraps(draw)
    def as_svg(*arguments: object) -> str:
        text = io.StringIO()
        with mpl.rc_context(STYLE):  # type: ignore[arg-type]
            draw(*arguments).savefig(text, format="svg", metadata={"Date": None})
        return text.getvalue()

    return as_svg


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _canvas(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    return figure, figure.add_subplot()


@svg_plot
def quality_against_time(race: Race) -> Figure:
    figure, axes = _canvas(4.2)
    task = race.example.spec.task
    handles, labels, values = [], [], []
    for index, entrant in enumerate(race.entrants):
        hue, dashes = colour(index), "--" if entrant.baseline else "-"
        for record in entrant.counted:
            points = [(p.seconds, p.value) for p in record.result.curve if p.value is not None]
            if not points:
                continue
            values += [value for _, value in points]
            bold = record is entrant.typical
            (line,) = axes.plot(
                *zip(*points, strict=True),
                dashes,
                color=hue,
                linewidth=1.8 if bold else 0.8,
                alpha=1 if bold else 0.3,
                marker="." if len(points) == 1 else None,
            )
            if bold:
                handles.append(line)
                labels.append(entrant.label)
                if (point := record.result.at_target) is not None and point.value is not None:
                    axes.plot(point.seconds, point.value, "o", color=hue, markeredgecolor="white", zorder=5)
    handles.append(axes.axhline(task.target, color="black", linewidth=0.8))
    labels.append(f"target, {task.target:g}")
    if race.ideal_seconds is not None:
        handles.append(axes.axvline(race.ideal_seconds, color="black", linewidth=0.8, linestyle=":"))
        labels.append("ideal time")
    # The first few readings would squeeze the part that decides the race.
    worst_first = sorted(values, reverse=not task.higher_is_better)
    ends = sorted([worst_first[len(values) // 20], worst_first[-1], task.target])
    margin = 0.08 * (ends[-1] - ends[0]) or 0.01
    axes.set(xlim=(0, None), ylim=(ends[0] - margin, ends[-1] + margin))
    axes.set(xlabel=f"seconds ({race.example.spec.timing})", ylabel=f"validation {task.metric}")
    figure.legend(handles, labels, loc="outside right upper", ncols=math.ceil(len(labels) / 18))
    return figure


@svg_plot
def where_time_went(race: Race) -> Figure:
    shown = [(entrant.label, entrant.typical.result.workers) for entrant in race.entrants if entrant.typical]
    figure, axes = _canvas(1.0 + 0.5 * len(shown))
    thickness = 0.8 / max(len(workers) for _, workers in shown)
    for row, (_, workers) in enumerate(shown):
        rows = [row + thickness * (index - (len(workers) - 1) / 2) for index in range(len(workers))]
        starts = [0.0] * len(workers)
        for part, hue in _PARTS.items():
            lengths = [getattr(worker, part) for worker in workers]
            axes.barh(rows, lengths, 0.85 * thickness, starts, color=hue, label=None if row else part)
            starts = [start + length for start, length in zip(starts, lengths, strict=True)]
    axes.set_yticks(range(len(shown)), [label for label, _ in shown])
    axes.invert_yaxis()
    axes.set_xlabel(f"seconds ({race.example.spec.timing})")
    figure.legend(loc="outside right upper")
    return figure


def _with_timelines(race: Race) -> list[tuple[str, dict[int, list[Stretch]]]]:
    shown = (
        (entrant.label, entrant.typical.result.timelines) for entrant in race.entrants if entrant.typical
    )
    return [(label, timelines) for label, timelines in shown if len(timelines) > 1]


def has_timelines(race: Race) -> bool:
    return bool(_with_timelines(race))


def _with_unequal_shares(race: Race) -> list[tuple[str, dict[int, list[Stretch]]]]:
    return [
        (label, timelines)
        for label, timelines in _with_timelines(race)
        if len({tuple(stretch.samples for stretch in own) for own in timelines.values()}) > 1
    ]


def has_unequal_shares(race: Race) -> bool:
    return bool(_with_unequal_shares(race))


def _panels(race: Race, count: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_WIDTH, 0.5 + count * height), layout="constrained")
    panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    panels[-1].set_xlabel(f"seconds ({race.example.spec.timing})")
    return figure, panels


@svg_plot
def shares_over_time(race: Race) -> Figure:
    shown = _with_unequal_shares(race)
    figure, panels = _panels(race, len(shown), 1.8)
    legend: dict[int, Artist] = {}
    for axes, (label, timelines) in zip(panels, shown, strict=True):
        ends = np.median([[stretch.seconds for stretch in own] for own in timelines.values()], axis=0)
        samples = np.array([[own[0].samples, *(each.samples for each in own)] for own in timelines.values()])
        shares = 100 * samples / samples.sum(axis=0).clip(min=1)
        bands = axes.stackplot(
            [0, *ends], shares, colors=list(map(colour, timelines)), step="pre", linewidth=0
        )
        legend |= dict(zip(timelines, bands, strict=True))
        axes.set(ylim=(100, 0), ylabel="% of samples")
        axes.set_title(label, loc="left", fontsize=10)
    panels[-1].set_xlim(left=0)
    ranks = sorted(legend)
    handles, names = [legend[rank] for rank in ranks], [f"rank {rank}" for rank in ranks]
    figure.legend(handles, names, loc="outside right upper", ncols=math.ceil(len(ranks) / 9))
    return figure


@svg_plot
def timelines(race: Race) -> Figure:
    shown = _with_timelines(race)
    rows = max(len(timelines) for _, timelines in shown)
    figure, panels = _panels(race, len(shown), 0.45 + min(0.14 * rows, 2.5))
    for axes, (label, timelines) in zip(panels, shown, strict=True):
        for rank, own in timelines.items():
            starts = [0.0, *(stretch.seconds for stretch in own)]
            busy = [(at, each.seconds - at - each.blocked) for at, each in zip(starts, own, strict=False)]
            idle = axes.broken_barh([(0, starts[-1])], (rank - 0.4, 0.8), color=_IDLE, linewidth=0)
            computing = axes.broken_barh(busy, (rank - 0.4, 0.8), color=_PARTS["compute"], linewidth=0)
        axes.set(ylim=(max(timelines) + 0.5, -0.5), ylabel="rank", yticks=[0, max(timelines)])
        axes.set_title(label, loc="left", fontsize=10)
    panels[-1].set_xlim(left=0)
    figure.legend([computing, idle], ["compute", "transfer or\nwaiting"], loc="outside right upper")
    return figure


@svg_plot
def scaling(races: list[Race]) -> Figure:
    figure = Figure(figsize=(_WIDTH, 3.2), layout="constrained")
    to_target, throughput = figure.subplots(1, 2)
    series = defaultdict(list)
    for race in races:
        for entrant in race.entrants:
            if entrant.typical is not None:
                last = entrant.typical.result.curve[-1]
                seconds = entrant.seconds if entrant.finished else math.nan
                series[entrant.label].append((race.workers, seconds, last.samples / last.seconds))
    lines = []
    for index, label in enumerate(sorted(series)):
        workers, times, rates = zip(*series[label], strict=True)
        lines += to_target.plot(workers, times, "o-", color=colour(index))
        throughput.plot(workers, rates, "o-", color=colour(index))
    sizes, timing = [race.workers for race in races], races[0].example.spec.timing
    for axes, what in ((to_target, "seconds to target"), (throughput, "samples a second")):
        axes.set_xscale("log", base=2)
        axes.set_xticks(sizes, list(map(str, sizes)))
        axes.set(xlabel="workers", ylabel=f"{what} ({timing})", ylim=(0, None))
    figure.legend(lines, sorted(series), loc="outside right upper")
    return figure


@svg_plot
def bytes_sent(race: Race) -> Figure:
    shown = [(each.label, each.typical.result.curve[-1].bytes_sent) for each in race.entrants if each.typical]
    figure, axes = _canvas(0.9 + 0.3 * len(shown))
    counts = [count for _, count in shown]
    bars = axes.barh(range(len(shown)), counts, 0.65, color=_PARTS["transfer"])
    axes.bar_label(bars, [format_bytes(count) for count in counts], padding=4)
    axes.set_yticks(range(len(shown)), [label for label, _ in shown])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(FuncFormatter(lambda count, _: format_bytes(count)))
    axes.set(xlim=(0, 1.12 * max(*counts, 10)), xlabel="sent by all nodes together")
    return figure
