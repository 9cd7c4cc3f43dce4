"""``synclab bench``: times all-reduces on a cluster, and writes the results as a table, CSV and HTML."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from synclab.lab.bench.cells import EXACT, Timing, choose_cells
from synclab.lab.bench.measure import CODEC_FLOATS, codec_speeds, time_cells
from synclab.lab.cluster.children import RankFailure
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.host import emulation_unavailable_reason
from synclab.lab.cluster.launcher import Job
from synclab.lab.cluster.placement import check_layout
from synclab.lab.cluster.rank_context import LOOPBACK
from synclab.lab.config.resolve import with_devices
from synclab.lab.errors import UsageError
from synclab.lab.files import write_text
from synclab.lab.plain_tables import aligned, as_csv
from synclab.lab.report import drawing
from synclab.lab.report.pages import render
from synclab.lab.units import format_bytes

BENCH_FORMAT = 1
Row = dict[str, Any]


def bench(
    cluster: Cluster, routes: list[str] | None, codecs: list[str] | None, sizes: list[int] | None, out: Path
) -> str:
    """Run the benchmark and write its files into ``out``. Returns the tables, or "" except on node 0."""
    cluster = with_devices(cluster)
    if cluster.launcher == "torchrun":
        check_layout(cluster)
    if len(cluster.workers) < 2:
        raise UsageError(f"The cluster {cluster.name!r} has one device, and a benchmark needs two or more.")
    cells = choose_cells(cluster, routes, codecs, sizes)
    no_emulation_reason = emulation_unavailable_reason() if cluster.launcher == "emulated" else None
    if no_emulation_reason:
        print(f"Measuring loopback instead of the emulated links. {no_emulation_reason}", file=sys.stderr)
    shaped = cluster.launcher == "emulated" and not no_emulation_reason
    interfaces = [LOOPBACK] * cluster.network.ports if no_emulation_reason else cluster.network.port_names
    with tempfile.TemporaryDirectory() as scratch:
        work = partial(time_cells, cells, interfaces, shaped)
        try:
            timings_by_rank = Job(
                cluster, work, shaped=shaped, scratch=Path(scratch), returns=list[Timing]
            ).results()
        except RankFailure as failure:
            raise UsageError(str(failure)) from None
    if not timings_by_rank:
        return ""

    timings = timings_by_rank[0]
    label = "emulated" if shaped else "measured"
    has_link = cluster.nodes > 1 and not no_emulation_reason
    rows = [_row(timing, cluster, label, has_link) for timing in timings]
    speeds = codec_speeds(sorted({cell.codec for cell in cells} - {EXACT}))
    setting = f"{len(cluster.workers)} ranks over loopback" if no_emulation_reason else cluster.in_words()
    title = f"{cluster.name}: {setting}; {label}"
    tables = [_table(rows)]
    if speeds:
        header = [f"codec, {CODEC_FLOATS:,} floats on one core", "encode and decode (measured)"]
        tables.append([header, *([name, f"{speed / 1e6:.0f} MB/s"] for name, speed in speeds.items())])
    write_text(out / "bench.csv", as_csv(rows))
    write_text(
        out / "bench.html", render("bench.html", title=title, tables=tables, plot=_plot(rows, cluster))
    )
    return "\n\n".join(
        [title, *("\n".join(aligned(table)) for table in tables), f"Plot: {out / 'bench.html'}\n"]
    )


def _row(timing: Timing, cluster: Cluster, label: str, has_link: bool) -> Row:
    """A cell's row of bench.csv, with its theoretical bound where the route's cost describes the network."""
    cell = timing.cell
    network = cluster.network
    ranks = len(cluster.workers)
    # On a BCube, the backend's own traffic is forwarded by other nodes, which no route's cost describes.
    bounded = has_link and not (network.topology == "bcube" and cell.route == "native")
    # Nor does a cost know of unequal links, or of packets that are sent again.
    bounded &= not (network.sites or network.loss)
    cost = cell.cost(cluster) if bounded else None
    busiest = {}
    if timing.port_bytes:
        for port in timing.port_bytes[0]:
            busiest[f"{port}_bytes"] = round(max(node[port] for node in timing.port_bytes))
    return {
        "name": cell.label,
        "route": cell.route,
        "codec": cell.codec,
        "bytes": cell.nbytes,
        "timing": label,
        "seconds": timing.seconds,
        "bound_s": cost and cost.seconds(network.bytes_per_second, network.latency),
        # As nccl-tests defines it for an all-reduce.
        "bus_bytes_per_s": cell.nbytes / timing.seconds * 2 * (ranks - 1) / ranks,
        "theory_port_bytes": cost and round(cost.port_bytes),
        **busiest,
        "format": BENCH_FORMAT,
    }


def _table(rows: list[Row]) -> list[list[str]]:
    """The rows as text cells under a header, with each time relative to the native route and the bound."""
    ports = [key for key in rows[0] if key.startswith("eth")]
    native = {row["bytes"]: row["seconds"] for row in rows if row["name"] == "native"}
    table = [["", "size", "time", "bus bandwidth", "time / native", "time / bound", "port, in theory"]]
    table[0] += [port.removesuffix("_bytes") for port in ports]
    for row in rows:
        table.append(
            [
                row["name"],
                format_bytes(row["bytes"]),
                f"{row['seconds'] * 1e3:.2f} ms",
                f"{format_bytes(row['bus_bytes_per_s'])}/s",
                f"{row['seconds'] / native[row['bytes']]:.3f}",
                f"{row['seconds'] / row['bound_s']:.3f}" if row["bound_s"] else "",
                "" if row["theory_port_bytes"] is None else format_bytes(row["theory_port_bytes"]),
                *(format_bytes(row[port]) for port in ports),
            ]
        )
    return table


@drawing.svg_plot
def _plot(rows: list[Row], cluster: Cluster) -> Figure:
    """Plot bus bandwidth and time against message size, with a line for each route and codec."""
    figure = Figure(figsize=(9, 7.5), layout="constrained")
    bandwidth, duration = figure.subplots(2, sharex=True)
    for index, name in enumerate(dict.fromkeys(row["name"] for row in rows)):
        series = [row for row in rows if row["name"] == name]
        sizes = [row["bytes"] for row in series]
        dashes = "-" if series[0]["codec"] == EXACT else "--"
        style = {"color": drawing.colour(index), "linestyle": dashes, "marker": "."}
        bandwidth.loglog(sizes, [row["bus_bytes_per_s"] for row in series], label=name, **style)
        duration.loglog(sizes, [row["seconds"] * 1e3 for row in series], **style)
    if any(row["bound_s"] for row in rows):
        rate = cluster.network.bytes_per_second
        ports = cluster.network.ports
        bandwidth.axhline(rate, color="black", linewidth=0.8, label="link bound, one port")
        if ports > 1:
            bandwidth.axhline(
                rate * ports, color="black", linewidth=0.8, linestyle=":", label=f"{ports} ports"
            )
    bandwidth.yaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{format_bytes(rate)}/s"))
    duration.yaxis.set_major_formatter(FuncFormatter(lambda milliseconds, _: f"{milliseconds:g} ms"))
    duration.xaxis.set_major_formatter(FuncFormatter(lambda size, _: format_bytes(size)))
    for axis in (bandwidth.yaxis, duration.yaxis, duration.xaxis):
        axis.set_minor_formatter("")
    bandwidth.set_ylabel("bus bandwidth")
    duration.set(xlabel="message size", ylabel="time")
    figure.legend(loc="outside right upper")
    return figure
