"""Plots the validation score over the course of training, with a band over the seeds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter
from numpy.typing import NDArray

from synclab.lab.report.drawing import Plot, canvas
from synclab.lab.report.races import Entrant, Race
from synclab.lab.units import format_bytes

# The field of a point that each horizontal axis shows.
AXES = {"time": "seconds", "steps": "step", "samples": "samples", "bytes": "bytes_sent"}
_MOST_POINTS = 400
Values = NDArray[np.float64]


@dataclass(frozen=True)
class Band:
    """An algorithm's scores at the places ``at`` of an axis: their median and range over its seeds."""

    at: Values
    median: Values
    lowest: Values
    highest: Values
    seeds: int


def band(entrant: Entrant, field: str) -> Band | None:
    """The entrant's scores against a field of its curves' points, or None if it has no score.

    Scores are interpolated between snapshots. A run that has ended keeps its last score until the others end.
    """
    curves = []
    for record in entrant.counted:
        # Where an axis stands still, as one-shot averaging's bytes do, the latest score counts.
        scores = {
            getattr(point, field): point.value for point in record.result.curve if point.value is not None
        }
        if scores:
            curves.append(sorted(scores.items()))
    if not curves:
        return None
    at = np.unique([x for curve in curves for x, _ in curve]).astype(float)
    at = at[at >= max(curve[0][0] for curve in curves)]
    if len(at) > _MOST_POINTS:
        at = np.linspace(at[0], at[-1], _MOST_POINTS)
    values = np.array([np.interp(at, *np.array(curve, float).T) for curve in curves])
    return Band(at, np.median(values, axis=0), values.min(axis=0), values.max(axis=0), len(curves))


def quality(race: Race, against: str) -> Plot:
    """A line for each algorithm, with the target and the ideal time. ``against`` is a key of ``AXES``."""
    figure, axes = canvas(4.2)
    spec = race.example.spec
    field = AXES[against]
    handles = []
    labels = []
    rows = list[dict[str, Any]]()
    for entrant in sorted(race.entrants, key=lambda entrant: entrant.order):
        scores = band(entrant, field)
        if scores is None:
            continue
        hue = entrant.colour
        dashes = "--" if entrant.baseline else "-"
        marker = "D" if len(scores.at) == 1 else None
        handles += axes.plot(scores.at, scores.median, dashes, color=hue, linewidth=1.8, marker=marker)
        labels.append(entrant.label)
        if scores.seeds > 1:
            axes.fill_between(scores.at, scores.lowest, scores.highest, color=hue, alpha=0.18, linewidth=0)
        if entrant.finished and len(scores.at) > 1:
            reached = entrant.to_target(field)
            # The snapshot that first meets the target may lie well beyond it.
            score = np.interp(reached, scores.at, scores.median)
            axes.plot(reached, score, "o", color=hue, markeredgecolor="white", zorder=5)
        shared = {"algorithm": entrant.label, "metric": spec.task.metric, "timing": spec.timing}
        rows += [
            {**shared, "seeds": scores.seeds, field: x, "median": middle, "lowest": low, "highest": high}
            for x, middle, low, high in np.transpose(
                [scores.at, scores.median, scores.lowest, scores.highest]
            ).tolist()
        ]
    handles.append(axes.axhline(spec.task.stated_target, color="black", linewidth=0.8))
    labels.append(f"target, {spec.task.stated_target:g}")
    if against == "time" and race.ideal_seconds is not None:
        handles.append(axes.axvline(race.ideal_seconds, color="black", linewidth=0.8, linestyle=":"))
        labels.append("ideal time")
    if against == "bytes":
        axes.xaxis.set_major_formatter(FuncFormatter(lambda count, _: format_bytes(count)))
    # The first few readings would squeeze the part that decides the race.
    worst_first = sorted((row["median"] for row in rows), reverse=not spec.task.higher_is_better)
    shown = [*worst_first[len(rows) // 20 :], spec.task.stated_target]
    margin = 0.08 * (max(shown) - min(shown)) or 0.01
    axes.set(xlim=(0, None), ylim=(min(shown) - margin, max(shown) + margin))
    words = {"time": f"seconds ({spec.timing})", "bytes": "sent by all nodes together"}
    axes.set(xlabel=words.get(against, against), ylabel=f"validation {spec.task.metric}")
    figure.legend(handles, labels, loc="outside right upper", ncols=math.ceil(len(labels) / 18))
    return Plot(figure, rows)
