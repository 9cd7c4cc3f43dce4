"""Plots the time to DDP's quality against the link's slowness R, with a line for each algorithm."""

import math
from collections import defaultdict
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from synclab.lab.cluster.description import Cluster
from synclab.lab.report import drawing
from synclab.lab.report.races import title_of
from synclab.lab.report.records import label_of
from synclab.lab.report.standings import Standing, Standings

NAMES = {
    "auto": "Auto(lossy=True)",
    "single": "fastest node alone",
    "ddp": "DDP",
    "torch_powersgd": "PowerSGD hook",
    "torch_post_local": "post-local SGD",
    "diloco_published": "DiLoCo",
    "sparse_loco": "SparseLoCo",
    "ddp_lead": "DDP with our lead",
}
LINK_KEYS = ("cluster.network.slowness", "cluster.network.bandwidth")
_TICKS = (0.5, 1, 1.5, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)
_PANELS_IN_A_ROW = 3

Panels = list[list[Standings]]
"""For each panel of a plot, its races in the order of R."""


def series(all_standings: list[Standings]) -> dict[str, Panels]:
    """The panels of each task's plot, by the plot's title. Each cluster has a panel."""
    found: dict[tuple[str, str], dict[str, list[Standings]]] = defaultdict(lambda: defaultdict(list))
    for standings in all_standings:
        if standings.slowness is not None and any(standing.has_time for standing in standings.ranked):
            setting = [
                part for part in standings.race.example.setting if part.partition("=")[0] not in LINK_KEYS
            ]
            found[setting[0], setting[2]][title_of(setting)].append(standings)
    return {
        f"{task}, {timing}": [
            sorted(panel, key=lambda standings: standings.slowness or 0) for panel in panels.values()
        ]
        for (task, timing), panels in found.items()
    }


def devices_in_words(cluster: Cluster) -> str:
    """Such as "4 mixed nodes"."""
    kind = "equal" if len({worker.speed for worker in cluster.workers}) == 1 else "mixed"
    return f"{cluster.nodes} {kind} nodes"


def draw(panels: Panels) -> drawing.Plot:
    """Times as multiples of the ideal, on logarithmic axes that all panels share."""
    columns = min(len(panels), _PANELS_IN_A_ROW)
    lines = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(drawing.WIDTH, 0.9 + 3.3 * lines), layout="constrained")
    grid = figure.subplots(lines, columns, sharex=True, sharey=True, squeeze=False)
    labels = {_label(standing): standing for panel in panels for race in panel for standing in race.ranked}
    order = dict.fromkeys([*NAMES, *sorted(labels, key=lambda label: labels[label].entrant.order)])
    styles = {label: _style(labels[label]) for label in order if label in labels}
    titles = [devices_in_words(panel[0].race.example.spec.cluster) for panel in panels]
    if len(set(titles)) < len(titles):
        titles = [panel[0].title.rpartition(", R = ")[0].replace(", ", "\n") for panel in panels]
    rows: list[dict[str, Any]] = []
    for axes, panel, title in zip(grid.flat, panels, titles, strict=False):
        axes.set(xscale="log", yscale="log", title=title)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.grid(axis="y", color="0.92")
        for label, style in styles.items():
            rows += [
                {"cluster": title, "algorithm": label, **row} for row in _line(axes, panel, label, style)
            ]
    for axes in list(grid.flat)[len(panels) :]:
        axes.set_visible(False)
    _set_scales(grid[0][0], rows)
    figure.supxlabel("R: an fp32 all-reduce, in balanced steps", fontsize=10)
    timing = panels[0][0].race.example.spec.timing
    figure.supylabel(f"time to DDP's quality / ideal ({timing})", fontsize=10)
    keys = [Line2D([], [], marker="o", label=_name(labels[label]), **styles[label]) for label in styles]
    if any(row["lower_bound"] for row in rows):
        keys.append(Line2D([], [], marker="^", color="0.3", mfc="white", ls="", label="more than this"))
    figure.legend(handles=keys, loc="outside upper center", ncols=4)
    return drawing.Plot(figure, rows)


def _label(standing: Standing) -> str:
    """The algorithm's label without its tuned values, which differ with R but lie on one line."""
    return label_of(standing.entrant.records[0].run, tuned=False)


def _name(standing: Standing) -> str:
    """The algorithm's name in the legend."""
    label = _label(standing)
    spec = standing.entrant.records[0].spec
    if label == "single" and max(spec.cluster.devices) > 1:
        return "fastest device alone"
    if label == "auto" and not (spec.algorithm.strategy or {}).get("lossy"):
        return "Auto()"
    return NAMES.get(label, label)


def _style(standing: Standing) -> dict[str, Any]:
    baseline = standing.entrant.baseline
    return {"color": standing.entrant.colour, "ls": "--" if baseline else "-", "lw": 1.2 if baseline else 2.4}


def _line(axes: Axes, panel: list[Standings], label: str, style: dict[str, Any]) -> list[dict[str, Any]]:
    """Draw one algorithm's line in one panel, and return its points as rows."""
    rows: list[dict[str, Any]] = []
    for race in panel:
        for standing in race.ranked:
            if _label(standing) != label or not standing.has_time:
                continue
            slowness = race.slowness or 0
            multiple = standing.multiple
            low, high = multiple.range
            marker: dict[str, Any] = {"marker": "^", "mfc": "white"} if multiple.is_bound else {"marker": "o"}
            axes.vlines(slowness, low, high, color=style["color"], linewidth=1)
            axes.plot(slowness, multiple.median, color=style["color"], zorder=5, **marker)
            row = {"slowness": slowness, "median": multiple.median, "low": low, "high": high}
            facts = {
                "lower_bound": multiple.is_bound,
                "seeds": len(standing.by_seed),
                "training": standing.obtained,
            }
            rows.append(row | facts)
    axes.plot([row["slowness"] for row in rows], [row["median"] for row in rows], **style)
    return rows


def _set_scales(axes: Axes, rows: list[dict[str, Any]]) -> None:
    """Fit the shared axes and their ticks to the points that were drawn."""
    places = sorted({row["slowness"] for row in rows})
    axes.set_xticks(places, [f"{place:.3g}" for place in places])
    axes.set_xlim(places[0] / 1.5, places[-1] * 1.5)
    low = min(1, *(row["low"] for row in rows)) / 1.12
    high = max(2, *(row["high"] for row in rows)) * 1.15
    ticks = [tick for tick in _TICKS if low <= tick <= high]
    axes.set_yticks(ticks, ["ideal" if tick == 1 else f"{tick:g}×" for tick in ticks])
    axes.set_ylim(low, high)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
