"""One fragment's way: from what a rank offers, to the correction that it gets back."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor

from synclab._tensors import mapped, start_reading
from synclab.balance.stopwatch import Stopwatch
from synclab.core.partial.blocks import WIDTH, Blocks, Change, Fragment
from synclab.core.partial.boost import Boost
from synclab.core.partial.budget import Plan
from synclab.core.partial.quantiser import Quantiser
from synclab.core.partial.report import Summary
from synclab.routes import Route


@dataclass
class Exchange:
    """The sum of one fragment over the ranks. ``run`` makes no host wait for a GPU."""

    fragment: Fragment
    plan: Plan
    due: int
    """The step in which it is to arrive."""
    reported: Plan | None
    """That of the earlier exchange of which its summary tells."""
    time_unit: float
    shortening: float
    """As all ranks knew it when the exchange left."""
    channel: int = 0
    is_swap: bool = False
    arrival: torch.futures.Future[Tensor] | None = None
    is_taken_up: bool = False
    ended: float = 0.0
    """On the host's clock, which tells its arrival only where the route waits for the network."""
    shift: Tensor | None = field(default=None, init=False)
    """Stored until it has been taken up: this rank's offer, and after ``run`` its way to the ranks' mean."""
    mean: Tensor | None = field(default=None, init=False)
    """Stored from ``run`` until it has been taken up."""
    boosts: list[Change] = field(default_factory=list, init=False)
    """Until it has been taken up: those of the matrices whose window it completes."""
    squares: Tensor = field(init=False)
    """For this rank's next report."""
    processor_seconds: float = field(default=0.0, init=False)
    """That its thread has taken from a CPU that also trains."""
    summary: Callable[[], Summary] = field(init=False)
    seconds: Callable[[], float] = field(init=False)

    def run(self, route: Route, weight: float, report: Tensor, theta_square: Tensor) -> None:
        """A part at a time, which bounds the workspace. The ``report`` travels with the last."""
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
        self.summary = lambda: Summary.of(numbers(), self.time_unit, is_swap=self.is_swap)
        self.seconds = cache(stopwatch.busy_seconds)

    def work_out_boosts(self, boost: Boost) -> None:
        """After ``run``, and after the earlier exchanges have had their turn."""
        assert self.mean is not None
        self.boosts = boost.add(self.fragment, self.mean, self.plan.every, self.shortening)

    def release(self) -> None:
        """Once it has been taken up."""
        self.is_taken_up = True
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

    def state_dict(self) -> dict[str, Any]:
        self.wait()
        return {
            "fragment": [self.fragment.first, self.fragment.count],
            "plan": asdict(self.plan),
            "due": self.due,
            "reported": self.reported and asdict(self.reported),
            "shortening": self.shortening,
            "shift": self.shift,
            "mean": self.mean,
            "boosts": [tuple(change) for change in self.boosts],
            "squares": self.squares,
            "summary": asdict(self.summary()),
            "seconds": self.seconds(),
        }

    @classmethod
    def load(cls, blocks: Blocks, state: dict[str, Any]) -> "Exchange":
        plan = Plan(**state["plan"])
        reported = state["reported"] and Plan(**state["reported"])
        fragment = Fragment(blocks, *state["fragment"])
        exchange = cls(fragment, plan, state["due"], reported, 1.0, state["shortening"])
        exchange.shift = mapped(blocks.storage.keep, state["shift"])
        exchange.mean = mapped(blocks.storage.keep, state["mean"])
        exchange.boosts = [Change(*change) for change in mapped(blocks.storage.keep, state["boosts"])]
        exchange.is_taken_up = exchange.mean is None
        exchange.squares = state["squares"].to(blocks.device)
        exchange.summary = lambda: Summary(**state["summary"])
        exchange.seconds = lambda: state["seconds"]
        return exchange

    def _sum(self, route: Route, rows: slice, weight: float, report: Tensor) -> Tensor:
        """Of some of the fragment's rows. Returns the first value of each of the report's summed blocks."""
        assert self.shift is not None and self.mean is not None
        part = self.fragment.within(rows)
        blocks = part.blocks
        storage = blocks.storage
        shift = self.shift[rows]
        sums = report.new_empty(part.count + len(report), WIDTH)
        for own, _ in part.spans():
            sums[own].copy_(storage.fetch(shift[own])).mul_(weight)
        sums[part.count :] = report
        residual = Quantiser(self.plan.bits).sum(route, sums)
        for own, span in part.spans():
            mean = sums[own]
            error = residual[own].div_(weight)
            blocks.clear_filling(mean, span)
            blocks.clear_filling(error, span)
            # What rounding lost stays in the replica, where it still acts, and is offered again.
            sent = storage.fetch(shift[own], blocks.dtype).sub_(error)
            lengths = [torch.linalg.vector_norm(values) for values in (sent, mean, error)]
            self.squares[:3] += torch.stack(lengths).square_()
            storage.store(self.mean[rows][own], mean)
            storage.store(shift[own], mean.sub_(sent))
        return sums[part.count :, 0].clone()
