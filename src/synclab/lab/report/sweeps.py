"""Time and steps to the target against a swept key, as a plot and as a table."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from synclab.lab.report.drawing import MARKERS, WIDTH, Plot
from synclab.lab.report.races import Entrant, Race, title_of
from synclab.lab.report.records import label_of, quantity
from synclab.lab.units import format_bytes

_LOGARITHMIC_FROM = 8
_MOST_LINES = 16


@dataclass(frozen=True)
class Sweep:
    """The algorithms' results at each value of one swept key, with all other settings alike."""

    key: str
    setting: str
    lines: dict[str, dict[str | None, Entrant]]
    """By label, then by value. An algorithm to which the key does not apply has the one value None."""

    @property
    def name(self) -> str:
        return f"{self.key}: {self.setting}"

    @property
    def values(self) -> list[str]:
        """The key's values, in rising order."""
        return sorted(
            {value for line in self.lines.values() for value in line if value is not None}, key=quantity
        )

    @property
    def timing(self) -> str:
        return self.points[0][2].records[0].spec.timing

    @property
    def points(self) -> list[tuple[str, str | None, Entrant]]:
        """The label, the key's value and the entrant of every point of every line."""
        order = [None, *self.values]
        return [
            (label, value, line[value])
            for label, line in self.lines.items()
            for value in order
            if value in line
        ]

    @property
    def moves_target(self) -> bool:
        """Whether the target is DDP's final loss, and that depends on the key, as on a learning rate."""
        by_value = {value: entrant.ddp_loss for _, value, entrant in self.points if entrant.ddp_loss}
        return not self.key.startswith("algorithm.") and len(set(by_value.values())) > 1

    def table(self) -> list[list[str]]:
        """A header, then a row for each algorithm and value."""
        header = ["algorithm", self.key.rpartition(".")[2], f"time to target ({self.timing})"]
        rows = [[*header, "steps to target", "sent to target", "seeds"]]
        for label, value, entrant in self.points:
            steps = entrant.to_target("step")
            sent = entrant.to_target("bytes_sent")
            counts = [f"{steps:.0f}", format_bytes(sent)] if entrant.finished else ["", ""]
            rows.append([label, value or "", entrant.outcome, *counts, str(len(entrant.counted))])
        if self.moves_target:
            rows[0].append("DDP's loss")
            for row, (_, _, entrant) in zip(rows[1:], self.points, strict=True):
                row.append("" if entrant.ddp_loss is None else f"{entrant.ddp_loss:.4g}")
        return rows


def sweeps(races: list[Race]) -> list[Sweep]:
    """A sweep for each swept key in each setting, if it has several values and some run finished."""
    entrants = sorted(
        (entrant for race in races for entrant in race.entrants), key=lambda entrant: entrant.order
    )
    found: dict[tuple[str, tuple[str, ...]], dict[str, dict[str | None, Entrant]]] = defaultdict(dict)
    for key in dict.fromkeys(key for entrant in entrants for key in entrant.records[0].swept):
        for entrant in entrants:
            record = entrant.records[0]
            rest = replace(
                record.run, swept={other: value for other, value in record.swept.items() if other != key}
            )
            value = str(record.swept[key]) if key in record.swept else None
            lines = found[key, replace(record, run=rest).setting]
            lines.setdefault(label_of(rest, tuned=False), {})[value] = entrant
    every = (Sweep(key, title_of(setting), lines) for (key, setting), lines in found.items())
    return [
        sweep
        for sweep in every
        if len(sweep.values) > 1 and any(entrant.finished for _, _, entrant in sweep.points)
    ]


def draw(sweep: Sweep) -> Plot:
    """Two panels: the seconds and the steps to the target, against the swept key."""
    figure = Figure(figsize=(WIDTH, 3.6), layout="constrained")
    panels = dict(zip(("seconds", "step"), figure.subplots(1, 2), strict=True))
    places = _places(sweep.values, list(panels.values()))
    fastest = sorted(
        sweep.lines, key=lambda label: min(entrant.seconds for entrant in sweep.lines[label].values())
    )
    shown = [label for label in sweep.lines if label in fastest[:_MOST_LINES]]
    keys = []
    missed = False
    for index, label in enumerate(shown):
        line = sweep.lines[label]
        first = next(iter(line.values()))
        # A line that runs through an algorithm's shades takes the hue that they are shades of.
        hue = (
            first.colour if len({entrant.colour for entrant in line.values()}) == 1 else first.records[0].hue
        )
        style: dict[str, Any] = {"color": hue, "ls": "--" if first.baseline else "-"}
        style["marker"] = "" if list(line) == [None] else MARKERS[index % len(MARKERS)]
        keys.append(Line2D([], [], label=label, **style))
        if list(line) == [None] and not first.finished:
            keys[-1].set_label(f"{label}: {first.outcome}")
        for field, axes in panels.items():
            missed |= _line(axes, line, places, field, style)
    if missed:
        keys.append(Line2D([], [], marker="x", color="0.3", ls="", label="missed the target"))
    titles = {"seconds": f"seconds to target ({sweep.timing})", "step": "steps to target"}
    for field, axes in panels.items():
        axes.set(xlabel=sweep.key, ylabel=titles[field], ylim=(0, 1.08 * axes.get_ylim()[1]))
    figure.legend(handles=keys, loc="outside upper center", ncols=4)
    return Plot(figure, [_row(sweep, *point) for point in sweep.points])


def _places(values: list[str], panels: list[Axes]) -> dict[str, float]:
    """Set the panels' ticks, and return each value's place: to scale for quantities, and else evenly."""
    places = [quantity(value)[0] for value in values]
    if not all(map(math.isfinite, places)) or len(set(places)) < len(places):
        places = [float(index) for index in range(len(values))]
    for axes in panels:
        if places[0] > 0 and places[-1] >= _LOGARITHMIC_FROM * places[0]:
            axes.set_xscale("log")
        slanted: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(values)) > 32 else {}
        axes.set_xticks(places, values, **slanted)
        axes.set_xticks([], minor=True)
        # Without this, a value at which every run missed would fall outside the axis.
        axes.update_datalim([(place, 0) for place in places])
    return dict(zip(values, places, strict=True))


def _line(
    axes: Axes, line: dict[str | None, Entrant], places: dict[str, float], field: str, style: dict[str, Any]
) -> bool:
    """Draw one algorithm's line, with a cross at the top for each miss. Returns whether it drew any."""
    level = line.get(None)
    if level is not None and level.finished:
        axes.axhline(level.to_target(field), **style | {"lw": 1.2})
    points = [(place, line[value]) for value, place in places.items() if value in line]
    medians = [entrant.to_target(field) if entrant.finished else math.nan for _, entrant in points]
    axes.plot([place for place, _ in points], medians, **style)
    for place, entrant in points:
        if entrant.finished:
            axes.vlines(place, *_ends(entrant, field, finite=True), color=style["color"], linewidth=1)
    misses = [place for place, entrant in points if entrant.counted and not entrant.finished]
    along_the_top = {"transform": axes.get_xaxis_transform(), "scaley": False}
    axes.plot(misses, [0.97] * len(misses), "x", color=style["color"], **along_the_top)  # type: ignore[arg-type]
    return bool(misses)


def _ends(entrant: Entrant, field: str, *, finite: bool = False) -> tuple[float, float]:
    """The lowest and the highest value of a field at the target. With ``finite``, misses are left out."""
    values = [record.to_target(field) for record in entrant.counted]
    values = [value for value in values if math.isfinite(value) or not finite]
    return min(values, default=math.nan), max(values, default=math.nan)


def _row(sweep: Sweep, label: str, value: str | None, entrant: Entrant) -> dict[str, object]:
    """One point's row of the exported CSV."""
    row: dict[str, object] = {"algorithm": label, sweep.key: value, "timing": sweep.timing}
    row["seeds"] = len(entrant.counted)
    for field, name in (
        ("seconds", "time_to_target_s"),
        ("step", "steps_to_target"),
        ("bytes_sent", "bytes_to_target"),
    ):
        lowest, highest = _ends(entrant, field)
        row[name] = entrant.to_target(field) if entrant.counted else None
        row |= {f"lowest_{name}": lowest, f"highest_{name}": highest}
    return row
