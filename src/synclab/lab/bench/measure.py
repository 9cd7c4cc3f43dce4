"""The measurements of ``synclab bench``: all-reduces on a cluster's ranks, and codecs on one core."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import groupby

import torch
import torch.distributed as dist
from torch import Tensor

from synclab.codecs import Layout
from synclab.lab.bench.cells import Cell, Timing, make_codec, make_route
from synclab.lab.bench.stopwatch import wait_for
from synclab.lab.cluster.counters import port_bytes
from synclab.lab.cluster.rank_context import RankContext
from synclab.lab.runs.progress import Progress
from synclab.routes import Native, Route
from synclab.routes.base import Encoding, Place

_SECONDS_PER_CELL = 4.0
_MOST_REPEATS = 9
CODEC_FLOATS = 10_000_000


def time_cells(
    cells: list[Cell], interfaces: list[str], counts_bytes: bool, context: RankContext
) -> list[Timing]:
    """Time each cell. Runs on every rank. ``counts_bytes`` also reads the emulated ports' counters."""
    device = context.device
    timings = []
    progress = Progress("bench")
    for name, route_cells in groupby(cells, key=lambda cell: cell.route):
        route = make_route(name, interfaces)
        route.connect(Place(device, context.worker.node))
        for cell in route_cells:
            if context.worker.rank == 0:
                progress.update(f"{cell.label}, {cell.nbytes} bytes")
            timings.append(_time_cell(cell, route, device, counts_bytes, context))
        route.close()
    if context.worker.rank == 0:
        progress.finish(f"{len(cells)} cells timed")
    return timings


def _time_cell(
    cell: Cell, route: Route, device: torch.device, counts_bytes: bool, context: RankContext
) -> Timing:
    """Time a cell several times, after a warm-up that also sets the number of repeats."""
    codec = make_codec(cell.codec)
    layout = cell.layout
    gradient = torch.randn(layout.count, device=device)
    flat = torch.empty_like(gradient)

    def time_exchange() -> float:
        """Run one all-reduce, and return the seconds until the last rank has the result."""
        flat.copy_(gradient)
        wait_for(device)
        dist.barrier(group=context.control)
        start = time.monotonic()
        if codec is None:
            route.sum(flat)
        else:
            codec.average(flat, layout, route)
        wait_for(device)
        seconds = torch.tensor(time.monotonic() - start, dtype=torch.float64)
        # Ranks that have finished must not take the cores from those that have not.
        dist.all_reduce(seconds, dist.ReduceOp.MAX, group=context.control)
        return float(seconds)

    repeats = max(1, min(_MOST_REPEATS, int(_SECONDS_PER_CELL / time_exchange())))
    before = port_bytes() if counts_bytes else {}
    seconds = statistics.median(time_exchange() for _ in range(repeats))
    sent = {port: (port_bytes()[port] - count) / repeats for port, count in before.items()}
    if not counts_bytes:
        # The gather below uses pickle, which is not safe between real hosts.
        return Timing(cell, seconds, [])
    by_rank = [sent] * len(context.cluster.workers)
    dist.all_gather_object(by_rank, sent, group=context.control)
    leaders = (worker.rank for worker in context.cluster.workers if worker.local_rank == 0)
    return Timing(cell, seconds, [by_rank[rank] for rank in leaders])


class _RouteWithoutPeers(Native):
    """A route with no peers and no traffic, which still has every value encoded and decoded."""

    workers = 1

    def __init__(self) -> None:
        self._payload = torch.empty(0, dtype=torch.uint8)

    def sum(self, flat: Tensor) -> None:
        pass

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        payload = self._payload.resize_(encoding.encoded_bytes(flat.numel()))
        encoding.encode(flat, payload, residual)
        encoding.decode(payload, flat)

    def all_gather(self, flat: Tensor, gathered: Tensor) -> None:
        gathered[0] = flat


def codec_speeds(names: list[str]) -> dict[str, float]:
    """Each codec's speed on one core, in fp32 bytes a second, for error feedback, encoding and decoding."""
    layout = Layout(("matrix",), ((2500, CODEC_FLOATS // 2500),))
    gradient = torch.randn(CODEC_FLOATS)
    flat = torch.empty_like(gradient)

    def seconds(exchange: Callable[[], None]) -> float:
        flat.copy_(gradient)
        start = time.monotonic()
        exchange()
        return time.monotonic() - start

    speeds = {}
    for name in names:
        codec = make_codec(name)
        assert codec is not None
        exchange = partial(codec.average, flat, layout, _RouteWithoutPeers())
        speeds[name] = flat.nbytes / statistics.median([seconds(exchange) for _ in range(8)][1:])
    return speeds
