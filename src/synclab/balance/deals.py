"""Records of who trains on which samples of a global batch, for balancing and for replacing lost nodes."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from synclab.balance.loaders import Batch, Indices

Held = tuple[int, int, int]
"""A run of samples: the number of its deal in the step, and its start and stop among that deal's samples."""


@dataclass
class Deal:
    """One global batch as it is dealt: its samples in rank order, and how many of them each rank gets."""

    samples: Indices
    shares: list[int]
    batch_size: int | None = None
    """The loader's batch size if its batches are dealt whole, and None if they are cut."""
    total_work: float | None = None
    """With ``batch_weight``: the sum of all ranks' weights, such as their tokens, once it is known."""

    def span(self, rank: int) -> range:
        """The positions of the rank's share in ``samples``."""
        start = sum(self.shares[:rank])
        return range(start, start + self.shares[rank])

    def samples_in(self, span: range) -> Indices:
        return self.samples[span.start : span.stop]


@dataclass(frozen=True)
class Part:
    """The samples of one forward and backward pass. With an empty span it is a filler, of weight 0."""

    deal: Deal
    span: range
    work: float
    batch: Batch = None


def gaps_in(deals: Sequence[Deal], held: Collection[Held]) -> list[Held]:
    """The runs of these deals' samples that no run in ``held`` covers, as after the loss of a node."""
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
    """The samples that each rank has trained on since its progress last reached the others.

    If a node is lost, that progress is lost with it, and these samples are dealt again.
    """

    def __init__(self) -> None:
        self._steps: deque[dict[int, Indices]] = deque([{}])

    def add(self, deal: Deal, job_ranks: list[int]) -> None:
        for rank, job_rank in enumerate(job_ranks):
            self._steps[-1].setdefault(job_rank, []).extend(deal.samples_in(deal.span(rank)))

    def end_step(self, most_steps: float) -> None:
        """Begin a new step, and forget all but the last ``most_steps``, whose progress may not have left."""
        while len(self._steps) > most_steps:
            self._steps.popleft()
        self._steps.append({})

    def keep_only(self, job_ranks: Collection[int]) -> None:
        """Forget the samples of all other ranks."""
        kept = [{rank: step[rank] for rank in job_ranks if rank in step} for step in self._steps]
        self._steps = deque([*filter(None, kept), {}])

    def take(self, job_ranks: Collection[int]) -> Indices:
        """Remove these ranks' samples, and return them."""
        return [sample for step in self._steps for rank in job_ranks for sample in step.pop(rank, ())]
