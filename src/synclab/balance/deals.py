"""A global batch as it is dealt to the ranks, and the parts in which a rank trains on its share."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from synclab.balance.loaders import Indices

Held = tuple[int, int, int]
"""A deal's number in the step, and a start and a stop among its samples."""


@dataclass
class Deal:
    """The samples of one global batch, rank by rank."""

    samples: Indices
    shares: list[int]
    batch_size: int | None = None
    """Where the loader's batches are dealt whole, their size. Otherwise they are cut."""
    total_work: float | None = None
    """Where the loss is a mean over something else than samples: its count on all ranks, once known."""

    def span(self, rank: int) -> range:
        start = sum(self.shares[:rank])
        return range(start, start + self.shares[rank])

    def samples_in(self, span: range) -> Indices:
        return self.samples[span.start : span.stop]


@dataclass(frozen=True)
class Part:
    """What one forward and backward pass takes. One with an empty span is a filler, of weight 0."""

    deal: Deal
    span: range
    work: float
    batch: Any = None


def gaps_in(deals: Sequence[Deal], held: Collection[Held]) -> list[Held]:
    """The samples of these deals that nobody holds."""
    gaps = []
    for number, deal in enumerate(deals):
        size = len(deal.samples)
        spans = sorted((start, stop) for of_deal, start, stop in held if of_deal == number and stop > start)
        reached = 0
        for start, stop in [*spans, (size, size)]:
            if start < reached:
                raise RuntimeError("Two nodes trained on the same samples of a batch.")
            if start > reached:
                gaps.append((number, reached, start))
            reached = stop
    return gaps


class Unaveraged:
    """The samples that each rank has trained on since its progress last reached the others."""

    def __init__(self) -> None:
        self._steps: deque[dict[int, Indices]] = deque([{}])

    def add(self, deal: Deal, job_ranks: list[int]) -> None:
        for rank, job_rank in enumerate(job_ranks):
            self._steps[-1].setdefault(job_rank, []).extend(deal.samples_in(deal.span(rank)))

    def end_step(self, most_steps: float) -> None:
        while len(self._steps) > most_steps:
            self._steps.popleft()
        self._steps.append({})

    def keep_only(self, job_ranks: Collection[int]) -> None:
        kept = [{rank: step[rank] for rank in job_ranks if rank in step} for step in self._steps]
        self._steps = deque([*filter(None, kept), {}])

    def take(self, job_ranks: Collection[int]) -> Indices:
        return [sample for step in self._steps for rank in job_ranks for sample in step.pop(rank, ())]
