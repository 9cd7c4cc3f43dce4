"""Plots of where a race's time and bytes went, and of how it scales."""

import math
from collections import defaultdict

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from synclab.lab.report.churn import mark_faults
from synclab.lab.report.drawing import WIDTH, Plot, canvas, colour
from synclab.lab.report.races import Race
from synclab.lab.report.records import label_of
from synclab.lab.runs.folder import Stretch
from synclab.lab.units import format_bytes

_PARTS = {"compute": "#0072B2", "transfer": "#E69F00", "waiting": "#BBBBBB"}
_IDLE = "#DDDDDD"


def where_time_went(race: Race) -> Plot:
    """A bar for each worker of each algorithm's typical run: compute, transfer and waiting."""
    shown = [
        (entrant.typical_label, entrant.typical.result.workers)
        for entrant in race.entrants
        if entrant.typical
    ]
    figure, axes = canvas(1.0 + 0.5 * len(shown))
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
    return Plot(
        figure,
        [
            {"algorithm": label, "timing": race.example.spec.timing, "worker": index, **worker.model_dump()}
            for label, workers in shown
            for index, worker in enumerate(workers)
        ],
    )


def _with_timelines(race: Race) -> list[tuple[str, dict[int, list[Stretch]]]]:
    """The label and the ranks' timelines of each typical run that has several ranks."""
    shown = (
        (entrant.typical_label, entrant.typical.result.timelines)
        for entrant in race.entrants
        if entrant.typical
    )
    return [(label, timelines) for label, timelines in shown if len(timelines) > 1]


def has_timelines(race: Race) -> bool:
    return bool(_with_timelines(race))


def _with_unequal_shares(race: Race) -> list[tuple[str, dict[int, list[Stretch]]]]:
    """Those of ``_with_timelines`` in which the ranks took different numbers of samples."""
    return [
        (label, timelines)
        for label, timelines in _with_timelines(race)
        if len({tuple(stretch.samples for stretch in own) for own in timelines.values()}) > 1
    ]


def has_unequal_shares(race: Race) -> bool:
    return bool(_with_unequal_shares(race))


def _stretches(race: Race, shown: list[tuple[str, dict[int, list[Stretch]]]]) -> list[dict[str, object]]:
    """The timelines as rows of the exported CSV."""
    return [
        {"algorithm": label, "timing": race.example.spec.timing, "rank": rank, **stretch.model_dump()}
        for label, timelines in shown
        for rank, own in timelines.items()
        for stretch in own
    ]


def _panels(race: Race, count: int, height: float) -> tuple[Figure, list[Axes]]:
    """A figure of ``count`` panels, one above the other, that share the axis of time."""
    figure = Figure(figsize=(WIDTH, 0.5 + count * height), layout="constrained")
    panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    panels[-1].set_xlabel(f"seconds ({race.example.spec.timing})")
    return figure, panels


def shares_over_time(race: Race) -> Plot:
    """Each rank's share of the samples over time, for the algorithms that balance their ranks."""
    shown = _with_unequal_shares(race)
    figure, panels = _panels(race, len(shown), 1.8)
    legend: dict[int, Artist] = {}
    for axes, (label, timelines) in zip(panels, shown, strict=True):
        ends = np.median([[stretch.seconds for stretch in own] for own in timelines.values()], axis=0)
        samples = np.array(
            [[own[0].samples, *(stretch.samples for stretch in own)] for own in timelines.values()]
        )
        shares = 100 * samples / samples.sum(axis=0).clip(min=1)
        bands = axes.stackplot(
            [0, *ends], shares, colors=list(map(colour, timelines)), step="pre", linewidth=0
        )
        legend |= dict(zip(timelines, bands, strict=True))
        axes.set(ylim=(100, 0), ylabel="% of samples")
        axes.set_title(label, loc="left", fontsize=10)
    panels[-1].set_xlim(left=0)
    ranks = sorted(legend)
    handles = [legend[rank] for rank in ranks]
    names = [f"rank {rank}" for rank in ranks]
    figure.legend(handles, names, loc="outside right upper", ncols=math.ceil(len(ranks) / 9))
    return Plot(figure, _stretches(race, shown))


def timelines(race: Race) -> Plot:
    """A row for each rank that shows when it computed, when it did not, and any faults."""
    shown = _with_timelines(race)
    rows = max(len(timelines) for _, timelines in shown)
    figure, panels = _panels(race, len(shown), 0.45 + min(0.14 * rows, 2.5))
    for axes, (label, timelines) in zip(panels, shown, strict=True):
        for rank, own in timelines.items():
            starts = [0.0, *(stretch.seconds for stretch in own)]
            busy = [
                (start, stretch.seconds - start - stretch.blocked)
                for start, stretch in zip(starts, own, strict=False)
            ]
            idle = axes.broken_barh([(0, starts[-1])], (rank - 0.4, 0.8), color=_IDLE, linewidth=0)
            computing = axes.broken_barh(busy, (rank - 0.4, 0.8), color=_PARTS["compute"], linewidth=0)
        axes.set(ylim=(max(timelines) + 0.5, -0.5), ylabel="rank", yticks=[0, max(timelines)])
        axes.set_title(label, loc="left", fontsize=10)
    panels[-1].set_xlim(left=0)
    typical = (
        entrant.typical
        for entrant in race.entrants
        if entrant.typical and len(entrant.typical.result.timelines) > 1
    )
    legend: dict[str, Artist] = {"compute": computing, "transfer or\nwaiting": idle}
    for axes, record in zip(panels, typical, strict=True):
        legend |= mark_faults(axes, record)
    figure.legend(legend.values(), legend.keys(), loc="outside right upper")
    return Plot(figure, _stretches(race, shown))


def scaling(races: list[Race]) -> Plot:
    """The time to the target and the throughput, against the number of workers."""
    figure = Figure(figsize=(WIDTH, 3.2), layout="constrained")
    to_target, throughput = figure.subplots(1, 2)
    series = defaultdict(list)
    entrants = {}
    for race in races:
        for entrant in race.entrants:
            if entrant.typical is not None:
                label = label_of(entrant.typical.run, tuned=False)
                seconds = entrant.seconds if entrant.finished else math.nan
                rate = entrant.at_end(lambda end: end.samples / end.seconds)
                series[label].append((race.workers, seconds, rate))
                entrants[label] = entrant
    lines = []
    labels = sorted(series, key=lambda label: entrants[label].order)
    for label in labels:
        workers, times, rates = zip(*series[label], strict=True)
        lines += to_target.plot(workers, times, "o-", color=entrants[label].colour)
        throughput.plot(workers, rates, "o-", color=entrants[label].colour)
    sizes = [race.workers for race in races]
    timing = races[0].example.spec.timing
    for axes, what in ((to_target, "seconds to target"), (throughput, "samples a second")):
        axes.set_xscale("log", base=2)
        axes.set_xticks(sizes, list(map(str, sizes)))
        axes.set(xlabel="workers", ylabel=f"{what} ({timing})", ylim=(0, 1.05 * axes.get_ylim()[1]))
    figure.legend(lines, labels, loc="outside right upper")
    columns = ("workers", "time_to_target_s", "samples_per_s")
    rows = [
        {"algorithm": label, "timing": timing, **dict(zip(columns, point, strict=True))}
        for label in labels
        for point in series[label]
    ]
    return Plot(figure, rows)


def bytes_sent(race: Race) -> Plot:
    """A bar for each algorithm, of what all its nodes sent together."""
    entrants = [entrant for entrant in race.entrants if entrant.typical]
    shown = [(entrant.label, entrant.at_end(lambda end: end.bytes_sent)) for entrant in entrants]
    figure, axes = canvas(0.9 + 0.3 * len(shown))
    counts = [count for _, count in shown]
    bars = axes.barh(range(len(shown)), counts, 0.65, color=[entrant.colour for entrant in entrants])
    axes.bar_label(bars, [format_bytes(count) for count in counts], padding=4)
    axes.set_yticks(range(len(shown)), [label for label, _ in shown])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(FuncFormatter(lambda count, _: format_bytes(count)))
    axes.set(xlim=(0, 1.12 * max(*counts, 10)), xlabel="sent by all nodes together, to the end of the run")
    return Plot(figure, [{"algorithm": label, "bytes_sent": count} for label, count in shown])
