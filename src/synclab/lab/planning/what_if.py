"""The plots of ``synclab plan``: predictions for the same devices at other bandwidths and node counts."""

from dataclasses import dataclass, replace

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from synclab.lab.planning.candidates import Candidate
from synclab.lab.planning.ranking import Entry, entries_of, fastest
from synclab.lab.report import drawing
from synclab.lab.units import format_bandwidth
from synclab.planner.setting import Setting

NODES = tuple(2**power for power in range(1, 11))
BANDWIDTHS = (1e7, 3e7, 1e8, 3e8, 1e9, 3e9, 1e10, 3e10, 1e11)
_PANELS = {"with DDP's updates": True, "with any method": False}


@dataclass(frozen=True)
class WhatIf:
    """The candidates' predictions at each of ``BANDWIDTHS`` and ``NODES``."""

    nodes: int
    """The cluster's own number of nodes."""
    bandwidth: float
    """The cluster's own bandwidth."""
    grid: list[list[list[Entry]]]
    """The entries by bandwidth, then by number of nodes."""
    own_link: list[list[Entry]]
    """The entries at the cluster's own bandwidth, by number of nodes."""

    @classmethod
    def of(cls, candidates: list[Candidate], setting: Setting, bandwidth: float) -> "WhatIf":
        """Predict the whole grid. ``setting`` must have several nodes, so that its link is the network's."""

        def row(other: float) -> list[list[Entry]]:
            linked = replace(setting, bytes_per_second=setting.bytes_per_second * other / bandwidth)
            return [entries_of(candidates, with_nodes(linked, nodes)) for nodes in NODES]

        return cls(len(setting.devices), bandwidth, [row(other) for other in BANDWIDTHS], row(bandwidth))

    @property
    def has_exact_everywhere(self) -> bool:
        """Whether each cell of the grid has a candidate that makes DDP's updates."""
        cells = [cell for row in self.grid for cell in row]
        return all(any(entry.method.exact for entry in cell) for cell in cells)


def with_nodes(setting: Setting, nodes: int) -> Setting:
    """The setting with its nodes repeated in order up to so many. All get the slowest link."""
    groups = np.split(np.arange(setting.workers), np.cumsum(setting.devices)[:-1])
    chosen = [groups[node % len(groups)] for node in range(nodes)]
    ranks = np.concatenate(chosen)
    return replace(
        setting,
        slopes=setting.slopes[ranks],
        overheads=setting.overheads[ranks],
        devices=tuple(map(len, chosen)),
        sites=(),
    )


def _winner(entries: list[Entry], exact: bool) -> Entry:
    allowed = [entry for entry in entries if entry.method.exact or not exact]
    return fastest(allowed, lambda entry: entry.progress)


def _name(entry: Entry) -> str:
    if not entry.candidate.is_auto:
        return entry.candidate.label
    return f"{entry.candidate.label}: {'exact' if entry.method.exact else 'partial averaging'}"


def _nearest(ticks: tuple[float, ...], value: float) -> int:
    """The index of the tick that is closest to a value on a logarithmic axis."""
    return int(np.abs(np.log(np.divide(ticks, value))).argmin())


def _efficiency(entry: Entry, entries: list[Entry]) -> float:
    """An entry's throughput, as a share of the whole cluster's with a free network and perfect balance."""
    whole = max(entries, key=lambda other: other.workers).prediction
    return entry.prediction.throughput / (whole.samples / whole.compute)


@drawing.svg_plot
def winners(what_if: WhatIf) -> Figure:
    """A map of the fastest algorithm and its efficiency, with a frame around the cluster's own cell."""
    panels = {
        title: [[_winner(cell, exact) for cell in row] for row in what_if.grid]
        for title, exact in _PANELS.items()
        if what_if.has_exact_everywhere or not exact
    }
    figure = Figure(figsize=(9, 4 * len(panels)), layout="constrained")
    all_axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    labels = list(dict.fromkeys(_name(entry) for grid in panels.values() for row in grid for entry in row))
    colours = [colormaps["tab20"](2 * index % 20 + index // 10 % 2) for index in range(len(labels))]
    for axes, (title, grid) in zip(all_axes, panels.items(), strict=True):
        cells = [[labels.index(_name(entry)) for entry in row] for row in grid]
        edges = np.arange(len(NODES) + 1) - 0.5, np.arange(len(BANDWIDTHS) + 1) - 0.5
        shading = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(labels) - 0.5}
        axes.pcolormesh(*edges, cells, alpha=0.55, edgecolors="white", linewidth=0.5, **shading)
        for y, x in np.ndindex(len(BANDWIDTHS), len(NODES)):
            share = _efficiency(grid[y][x], what_if.grid[y][x])
            axes.text(x, y, f"{share:.0%}", ha="center", va="center", fontsize=8, in_layout=False)
        x = _nearest(NODES, what_if.nodes)
        y = _nearest(BANDWIDTHS, what_if.bandwidth)
        axes.fill(x + np.array([-0.5, 0.5, 0.5, -0.5]), y + np.array([-0.5, -0.5, 0.5, 0.5]), fill=False)
        axes.set_yticks(range(len(BANDWIDTHS)), map(format_bandwidth, BANDWIDTHS))
        axes.set_xticks(range(len(NODES)), [f"{nodes:,}" for nodes in NODES])
        axes.set_title(f"Fastest {title} (predicted)", loc="left")
    axes.set_xlabel("nodes")
    keys = [Patch(color=colour, alpha=0.55) for colour in colours]
    figure.legend(keys, labels, loc="outside right upper")
    return figure


@drawing.svg_plot
def scaling(what_if: WhatIf) -> Figure:
    """Each algorithm's throughput over the number of nodes. Lossy ones are dashed."""
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.add_subplot()
    lines = []
    series = list(zip(*what_if.own_link, strict=True))
    for index, entries in enumerate(series):
        dashes = "-" if entries[0].method.exact else "--"
        rates = [entry.prediction.throughput for entry in entries]
        lines += axes.loglog(NODES, rates, dashes, color=drawing.colour(index), marker=".+x"[index // 9 % 3])
    axes.set_xticks(NODES, [f"{nodes:,}" for nodes in NODES])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{rate:,.12g}"))
    axes.set(xlabel=f"nodes at {format_bandwidth(what_if.bandwidth)}", ylabel="samples a second (predicted)")
    figure.legend(lines, [entries[0].candidate.label for entries in series], loc="outside right upper")
    return figure
