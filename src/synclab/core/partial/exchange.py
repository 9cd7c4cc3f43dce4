"""The all-reduce of partial averaging's *average*: d = Σ w q for one fragment, with q = Q(x + r − θ).

``Schedule`` makes an ``Exchange`` for each fragment, and runs it in a background thread.
"""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache

import torch
from torch import Tensor

from synclab._tensors import mapped, start_reading
from synclab.balance.stopwatch import Stopwatch
from synclab.core.algorithm import State
from synclab.core.partial.blocks import WIDTH, Blocks, Change, Fragment
from synclab.core.partial.boost import Boost
from synclab.core.partial.budget import Plan
from synclab.core.partial.quantiser import Quantiser
from synclab.core.partial.report import Summary
from synclab.routes import Route

# A rank whose weight is below this part of an equal share keeps only a part of its rounding error.
_LIGHT_SHARE = 0.1


@dataclass
class Exchange:
    """One fragment's all-reduce, with its input, its results and its timing.

    "In storage" means in ``Blocks.storage``: host memory if the algorithm offloads. ``run`` never makes the
    host wait for a GPU.
    """

    fragment: Fragment
    plan: Plan
    due: int
    """The step in which it is to arrive."""
    reported: Plan | None
    """The plan of the earlier exchange whose time and norms travel with this one."""
    time_unit: float
    """The seconds by which the times in its report are divided."""
    shortening: float
    """The boost's k, as all ranks knew it when the exchange left."""
    channel: int = 0
    is_progress: Tensor | None = None
    """A column with a flag for each block: whether it counts for the boost and the norms. None counts all."""
    arrival: torch.futures.Future[Tensor] | None = None
    is_received: bool = False
    ended: float = 0.0
    """When ``run`` returned. That is the time of arrival only on a route that blocks the host."""
    shift: Tensor | None = field(default=None, init=False)
    """In storage until it is received: x + r − θ before ``run``, and the correction d − q after it."""
    mean: Tensor | None = field(default=None, init=False)
    """In storage from ``run`` until it is received: d."""
    boosts: list[Change] = field(default_factory=list, init=False)
    """The boosts of the matrices whose window it completes, until it is received."""
    squares: Tensor = field(init=False)
    """The squared norms of q, d, the rounding error and θ, for a later report."""
    processor_seconds: float = field(default=0.0, init=False)
    """The time that its thread has taken from a CPU that also trains."""
    summary: Callable[[], Summary] = field(init=False)
    """Returns the sum of the reports that travelled with it."""
    seconds: Callable[[], float] = field(init=False)
    """Returns how long ``run`` took."""

    def run(self, route: Route, weight: float, report: Tensor, theta_square: Tensor) -> None:
        """Sum the fragment, with this rank's ``weight`` w.

        It goes a part at a time, which bounds the workspace. The ``report``'s blocks travel with the last
        part.
        """
        blocks = self.fragment.blocks
        stopwatch = Stopwatch(blocks.device)
        stopwatch.resume()
        self.mean = blocks.storage.empty((self.fragment.count, WIDTH), blocks.move_dtype)
        self.squares = torch.cat([theta_square.new_zeros(3), theta_square[None]])
        *earlier, last = self.fragment.parts(blocks.part)
        for rows in earlier:
            self._sum(route, rows, weight, report[:0])
        numbers = start_reading(self._sum(route, last, weight, report))
        stopwatch.lap(1)
        self.ended = time.monotonic()
        self.summary = lambda: Summary.of(numbers(), self.time_unit)
        self.seconds = cache(stopwatch.busy_seconds)

    def work_out_boosts(self, boost: Boost) -> None:
        """Give d to ``boost``. Call it after ``run``, in the order in which the exchanges left."""
        assert self.mean is not None
        self.boosts = boost.add(self.fragment, self.mean, self.plan.every, self.shortening, self.is_progress)

    def release(self) -> None:
        """Mark it as received, and free its buffers."""
        self.is_received = True
        self.shift = None
        self.mean = None
        self.boosts = []

    @property
    def has_arrived(self) -> bool:
        return self.arrival is None or self.arrival.done()

    def wait(self) -> None:
        arrival = self.arrival
        self.arrival = None
        if arrival is not None:
            arrival.wait()

    def state_dict(self) -> State:
        self.wait()
        return {
            "fragment": [self.fragment.first, self.fragment.count],
            "plan": asdict(self.plan),
            "due": self.due,
            "reported": None if self.reported is None else asdict(self.reported),
            "shortening": self.shortening,
            "shift": self.shift,
            "mean": self.mean,
            "boosts": [tuple(change) for change in self.boosts],
            "squares": self.squares,
            "summary": asdict(self.summary()),
            "seconds": self.seconds(),
        }

    @classmethod
    def load(cls, blocks: Blocks, state: State) -> "Exchange":
        """A finished exchange, from its ``state_dict``."""
        plan = Plan(**state["plan"])
        reported = Plan(**state["reported"]) if state["reported"] else None
        fragment = Fragment(blocks, *state["fragment"])
        exchange = cls(fragment, plan, state["due"], reported, 1.0, state["shortening"])
        exchange.shift = mapped(blocks.storage.keep, state["shift"])
        exchange.mean = mapped(blocks.storage.keep, state["mean"])
        exchange.boosts = [Change(*change) for change in mapped(blocks.storage.keep, state["boosts"])]
        exchange.is_received = exchange.mean is None
        exchange.squares = state["squares"].to(blocks.device)
        exchange.summary = lambda: Summary(**state["summary"])
        exchange.seconds = lambda: state["seconds"]
        return exchange

    def _sum(self, route: Route, rows: slice, weight: float, report: Tensor) -> Tensor:
        """All-reduce some of the fragment's rows, and the ``report``. Returns the report's summed numbers."""
        assert self.shift is not None and self.mean is not None
        part = self.fragment.within(rows)
        blocks = part.blocks
        storage = blocks.storage
        shift = self.shift[rows]
        sums = report.new_empty(part.count + len(report), WIDTH)
        for piece_rows, _ in part.spans():
            sums[piece_rows].copy_(storage.fetch(shift[piece_rows])).mul_(weight)
        sums[part.count :] = report
        residual = Quantiser(self.plan.bits).sum(route, sums)
        for piece_rows, span in part.spans():
            mean = sums[piece_rows]
            error = _as_own_error(residual[piece_rows], weight, route.workers)
            blocks.clear_padding(mean, span)
            blocks.clear_padding(error, span)
            # What rounding lost stays in the replica, where it still acts, and is sent at the next turn.
            sent = storage.fetch(shift[piece_rows], blocks.dtype).sub_(error)
            counted = [sent, mean, error]
            if self.is_progress is not None:
                counted = [values * self.is_progress[rows][piece_rows] for values in counted]
            lengths = [torch.linalg.vector_norm(values) for values in counted]
            self.squares[:3] += torch.stack(lengths).square_()
            storage.store(self.mean[rows][piece_rows], mean)
            storage.store(shift[piece_rows], mean.sub_(sent))
        return sums[part.count :, 0].clone()


def _as_own_error(residual: Tensor, weight: float, workers: int) -> Tensor:
    """Turn a residual of the weighted sum, in place, into the change of this replica that makes up for it.

    Each rank rounds a piece of the whole sum, however small its ``weight``. Divided by a tiny weight, that
    error would throw the replica far off, and inflate the boost's k for all.
    """
    light = _LIGHT_SHARE / workers
    return residual.div_(weight) if weight >= light else residual.mul_(weight / light**2)
