"""One fragment's way: from what a rank offers, to the correction that it gets back."""

from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from synclab.balance.stopwatch import Stopwatch
from synclab.core.partial.blocks import Blocks, Fragment
from synclab.core.partial.budget import Plan
from synclab.core.partial.observations import Report, Summary
from synclab.core.partial.quantiser import Quantiser
from synclab.routes import Route


@dataclass
class Exchange:
    """``run`` makes no host wait for a GPU. ``conclude`` then reads the numbers."""

    fragment: Fragment
    plan: Plan
    number: int
    """Of the exchanges before it."""
    sent_moments: Tensor | None
    mean: Tensor = field(init=False)
    mean_moments: Tensor = field(init=False)
    shift: Tensor = field(init=False)
    """From this rank's offer to the mean. What rounding lost is left in the replica, where it still acts."""
    summary: Summary = field(init=False)
    next_report: Report = field(init=False)

    def run(self, route: Route, rank: int, offer: Tensor, weight: float, report: Report) -> None:
        self._stopwatch, count = Stopwatch(offer.device), self.fragment.count
        self._stopwatch.resume()
        told, told_extras = report.blocks(rank, route.workers, offer)
        moments = torch.zeros_like(offer[:, :1]) if self.sent_moments is None else weight * self.sent_moments
        values, extras = torch.cat([weight * offer, told]), torch.cat([moments, told_extras])
        values, extras, residual = Quantiser(self.plan.bits).sum(route, values, extras)
        self.mean, self.mean_moments = self.fragment.without_filling(values[:count]), extras[:count].clone()
        drift, error = offer.sub_(self.mean), self.fragment.without_filling(residual[:count]).div_(weight)
        squares = weight * torch.stack([torch.linalg.vector_norm(each) for each in (drift, error)]).square()
        self.shift, self._unread = error.sub_(drift), (values[count:], extras[count:], squares)
        self._stopwatch.lap(1)

    def conclude(self) -> None:
        values, extras, squares = self._unread
        self.summary, (drift, error) = Summary.of(values, extras, self.plan.bits), squares.tolist()
        seconds = sum(lap.busy for lap in self._stopwatch.finished_laps())
        self.next_report = Report(drift_square=drift, error_square=error, exchange_seconds=seconds)
        del self._unread

    def state_dict(self) -> dict[str, Any]:
        tensors = {name: getattr(self, name) for name in ("sent_moments", "mean", "mean_moments", "shift")}
        parts = {name: asdict(getattr(self, name)) for name in ("plan", "summary", "next_report")}
        return {"first": self.fragment.first, "number": self.number, **tensors, **parts}

    @classmethod
    def load(cls, blocks: Blocks, state: dict[str, Any]) -> "Exchange":
        plan = Plan(**state["plan"])
        own = cls(Fragment(blocks, state["first"], plan.blocks), plan, state["number"], state["sent_moments"])
        own.mean, own.mean_moments, own.shift = state["mean"], state["mean_moments"], state["shift"]
        own.summary, own.next_report = Summary(**state["summary"]), Report(**state["next_report"])
        return own
