"""Takes the timings."""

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

_SECONDS_A_CELL = 4.0
_MOST_REPEATS = 9
CODEC_FLOATS = 10_000_000


def time_cells(cells: list[Cell], interfaces: list[str], counted: bool, context: RankContext) -> list[Timing]:
    """Runs on every rank."""
    device = context.device
    timings = []
    progress = Progress("bench")
    for name, own in groupby(cells, key=lambda cell: cell.route):
        route = make_route(name, interfaces)
        route.connect(Place(device, context.worker.node))
        for cell in own:
            if context.worker.rank == 0:
                progress.update(f"{cell.label}, {cell.nbytes} bytes")
            timings.append(_time_cell(cell, route, device, counted, context))
        route.close()
    if context.worker.rank == 0:
        progress.finish(f"{len(cells)} cells timed")
    return timings


def _time_cell(cell: Cell, route: Route, device: torch.device, counted: bool, context: RankContext) -> Timing:
    codec = make_codec(cell.codec)
    layout = cell.layout
    gradient = torch.randn(layout.count, device=device)
    flat = torch.empty_like(gradient)

    def once() -> float:
        """Until the last rank has the result."""
        flat.copy_(gradient)
        wait_for(device)
        dist.barrier(group=context.control)
        start = time.monotonic()
        route.sum(flat) if codec is None else codec.average(flat, layout, route)
        wait_for(device)
        seconds = torch.tensor(time.monotonic() - start, dtype=torch.float64)
        # Ranks that have finished must not take the cores from those that have not.
        dist.all_reduce(seconds, dist.ReduceOp.MAX, group=context.control)
        return float(seconds)

    repeats = max(1, min(_MOST_REPEATS, int(_SECONDS_A_CELL / once())))
    before = port_bytes() if counted else {}
    seconds = statistics.median(once() for _ in range(repeats))
    sent = {port: (port_bytes()[port] - count) / repeats for port, count in before.items()}
    if not counted:
        # Real hosts would unpickle what the gather below brings.
        return Timing(cell, seconds, [])
    by_rank = [sent] * len(context.cluster.workers)
    dist.all_gather_object(by_rank, sent, group=context.control)
    leaders = (worker.rank for worker in context.cluster.workers if worker.local_rank == 0)
    return Timing(cell, seconds, [by_rank[rank] for rank in leaders])


class _Alone(Native):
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
    """Bytes of fp32 a second on one core, for a whole exchange: error feedback, encoding and decoding."""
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
        exchange = partial(codec.average, flat, layout, _Alone())
        speeds[name] = flat.nbytes / statistics.median([seconds(exchange) for _ in range(8)][1:])
    return speeds
