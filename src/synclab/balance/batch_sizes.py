"""Batch sizes by speed: each global batch is cut so that all workers finish together."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np

from synclab._piggyback import Piggyback
from synclab.balance.deals import Deal
from synclab.balance.ledger import Gather, Ledger, obstacle_to_cutting
from synclab.balance.loaders import Indices, Redirected
from synclab.balance.solver import Floats, split
from synclab.balance.speeds import Reports
from synclab.balance.stopwatch import Stopwatch

# A new cut must promise more than this share of a step, and more than half the timing noise. Beyond
# that, it is adopted once waiting has cost _REGRET of a step: at once for a large gain.
_LEAST_GAIN = 0.01
_REGRET = 0.05
# A report costs a millisecond or two, so they are rarer while the cut is right and steps are short.
_QUIET_SECONDS = 0.6
_MOST_QUIET_BATCHES = 8
# Micro-batches change BatchNorm's statistics, so they must gain this much over shares that fit.
_MICRO_BATCH_GAIN = 1.1
# A careless squeeze() fails on a batch of one sample, so a share of one must gain as much.
_SINGLE_SAMPLE_GAIN = 1.1
_WAY_OUT = (
    "Model averaging with balance='steps' takes any loader, and balances by the number of steps instead."
)


class CannotCut(ValueError):
    """The training loader's samples cannot move between ranks."""


@dataclass(frozen=True)
class _Plan:
    first_index: int
    shares: list[int]
    slopes: Floats
    overheads: Floats
    cuts: bool
    """Whether the ranks' batches are other than the loader's."""


class BatchSizes:
    """All ranks hold the same plans. A new one starts beyond the batches that any loader has prefetched.

    ``lockstep`` lists sets of equally many ranks that meet in every pass, as the devices of a sharded node
    do. Those get equal shares, in equally many micro-batches.

    In an elastic job, a global batch is ``job_size`` of the loader's batches, however many ranks are there.
    """

    _caps: Floats

    def __init__(
        self,
        rank: int,
        workers: int,
        caps: int | Sequence[int] | None,
        stopwatch: Stopwatch,
        lockstep: list[list[int]] | None = None,
        job_size: int | None = None,
    ) -> None:
        if isinstance(caps, Sequence) and len(caps) != workers and job_size is None:
            raise ValueError(
                f"max_batch_size has {len(caps)} entries for {workers} ranks. Give one for each."
            )
        self._stopwatch = stopwatch
        self._job_size = job_size or workers
        self._given_caps = caps
        self._known: dict[int, tuple[float, float, float]] = {}
        """The slope, the overhead and the cap of each rank that has been in the job."""
        self._arrange(rank, list(range(workers)), lockstep)
        self._backlog: Indices = []
        """Samples whose training was lost with a node. From the first index on, each batch takes up some."""
        self._dealings = 0
        """How often all that was named ahead has been dropped."""
        self._ledger: Ledger | None = None
        self._plans: list[_Plan] = []
        self._lookahead = self._first_index = self._furthest = self._held = 0
        self._regret = 0.0
        self.caps_are_given = caps is not None
        self.splits = False
        """``splits``: whether the training loop can run a share as several micro-batches."""
        self.keeps_within_caps = False
        """Whether it does so only where the caps cannot hold the global batch."""
        self.least_fractions: dict[int, float] = {}
        """Of a global batch, by rank in the job. A rank gets at least that, or an equal share."""
        self.takes_one_sample = False
        """Whether the model can train on a single sample, which BatchNorm cannot."""
        self.micro_batches: dict[int, list[tuple[Any, range]]] = {}
        """Of the batches that were loaded in several, with their spans. The loader gives the first alone."""
        self.gave_up = self.pads = False
        """With ``pads``, a global batch is DDP's, repeats included, and so are the ranks' equal shares."""
        self.stays_equal = False
        """Whether the loader's batches are dealt whole from now on."""

    def recut(self, loader: Any, uncut: Callable[[Redirected], Iterator[Any]]) -> Redirected:
        """Once it ``gave_up``, the loader gives the batches of ``uncut``."""
        if (obstacle := obstacle_to_cutting(loader, self._job_size)) is not None:
            raise CannotCut(f"The training loader {obstacle}, so its batches cannot be re-cut. {_WAY_OUT}")
        ledger = Ledger(loader, self._job_size, pads=self.pads)
        self.fit_caps_to(ledger.batch_size)
        return Redirected(loader, lambda own: uncut(own) if self.gave_up else self.batches(own), len(ledger))

    def fit_caps_to(self, batch_size: int) -> None:
        """Raise if the given caps cannot hold a global batch of the loader's batches."""
        if not self.caps_are_given:
            self._caps = np.maximum(self._caps, batch_size)
        if self._caps.sum() < batch_size * self._workers and not self.splits:
            raise ValueError(
                f"max_batch_size allows {self._caps.sum():.0f} samples in all, but the global batch is "
                f"{batch_size} × {self._workers}. Raise max_batch_size, or lower batch_size. "
                "Micro-batches need automatic optimisation in Lightning, and "
                "shard(loader, micro_batches=True) in a loop."
            )

    def draw(self, loader: Any, is_first: bool, gather: Gather, read_ahead: int = 0) -> tuple[Ledger, int]:
        """The next epoch's ledger, and the furthest that any rank's loader reads ahead."""
        if not isinstance(loader, Redirected):
            raise CannotCut(f"Several training loaders cannot be cut into one global batch. {_WAY_OUT}")
        ledger = Ledger(loader.loader, self._job_size, pads=self.pads)
        with_lookahead = Piggyback(gather, loader.lookahead + read_ahead)
        if obstacle := ledger.draw(0 if is_first else 1, with_lookahead):
            raise CannotCut(f"{obstacle}, so samples cannot move. {_WAY_OUT}")
        return ledger, max(with_lookahead.extras)

    def begin_epoch(self, ledger: Ledger, lookahead: int, first_index: int) -> None:
        before = self._ledger
        is_alike = before is not None and before.global_size == ledger.global_size
        backlog = self.backlog_at(len(before)) if before and before.samples == ledger.samples else []
        self._ledger = ledger
        self._held = 0
        self._lookahead = max(self._lookahead, lookahead) if is_alike else lookahead
        self.deal_anew(first_index, backlog, self._plans[-1].shares if is_alike else None)

    def deal_anew(self, first_index: int, backlog: Indices, shares: list[int] | None = None) -> None:
        """From that batch on. A loader that has run ahead starts again there."""
        if self._ledger is None:
            return
        shares = shares or self._split(self._ledger.global_size, *self._speeds)
        self._plans = [self._plan(0, shares)]
        self._backlog = [] if self.stays_equal else backlog
        self._first_index = first_index
        self._furthest = first_index - 1
        self.micro_batches = {}
        self._dealings += 1

    def batches(self, loader: Redirected) -> Iterator[Any]:
        """This rank's, for the rest of the epoch."""
        self._stopwatch.resume()
        dealing = None
        while dealing != self._dealings:
            dealing = self._dealings
            named: deque[tuple[int, list[range]]] = deque()
            loaded = loader.load(self._own_indices(named), in_mid_epoch=self._first_index > 0)
            for batch in loaded:
                index, spans = named.popleft()
                if len(spans) > 1:
                    batches = [batch, *islice(loaded, len(spans) - 1)]
                    self.micro_batches[index] = list(zip(batches, spans, strict=True))
                yield batch
                self._stopwatch.resume()
                if dealing != self._dealings:
                    break

    def begin_after(self, count: int) -> None:
        """The loop holds the epoch's first batches already, which are equal."""
        self._first_index = self._held = count

    def backlog_at(self, index: int) -> Indices:
        return self._backlog[max(index - self._first_index, 0) * self.batch_size :] if self._backlog else []

    def regroup(self, rank: int, job_ranks: list[int]) -> None:
        """For the ranks of another view. One that is new is taken to be as fast as the others on average."""
        self._remember()
        self._arrange(rank, job_ranks, None)
        self._regret = 0.0

    def hand_over(self) -> dict[str, Any]:
        self._remember()
        drawn = self._ledger and self._ledger.drawn
        return {"known": self._known, "drawn": drawn, "stays_equal": self.stays_equal, "splits": self.splits}

    def join(self, state: dict[str, Any]) -> None:
        self._known = state["known"]
        self._arrange(self._rank, self._job_ranks, None)
        self.stays_equal = state["stays_equal"]
        self.splits = state["splits"]
        if self._ledger is not None:
            self._ledger.adopt(state["drawn"])

    def agree_on_lookahead(self, gather: Gather) -> None:
        self._lookahead = max(gather(self._lookahead))

    @property
    def samples(self) -> int:
        return 0 if self._ledger is None else self._ledger.samples

    @property
    def batch_size(self) -> int:
        assert self._ledger is not None
        return self._ledger.batch_size

    @property
    def fitting_batch_size(self) -> int:
        """The loader's batch size, or less if that does not fit this rank's device."""
        return int(min(self.batch_size, self._caps[self._rank]))

    def samples_to_try(self, index: int) -> Indices:
        """Two or more, and otherwise no more than fit this rank's device."""
        assert self._ledger is not None
        own = self._ledger.own_batch(index, self._job_ranks[self._rank] % self._job_size)
        own = own[: self.fitting_batch_size]
        return own if len(own) > 1 else (2 * self._ledger.global_batch(0))[:2]

    def is_cut(self, index: int) -> bool:
        """Whether the ranks' batches are other than the loader's."""
        return index >= self._held and (self._plan_of(index).cuts or bool(self.backlog_at(index)))

    def return_to_equal(self, next_index: int) -> None:
        """For good. The batches that are cut already must be replaced by those of ``whole_deal``."""
        self.stays_equal = True
        self.plan_equal_shares(next_index)

    def plan_equal_shares(self, next_index: int) -> None:
        """From the first batch that no loader can have fetched."""
        self._speeds = np.ones(self._workers), np.zeros(self._workers)
        self._plans.append(self._plan(next_index + self._lookahead, [self.batch_size] * self._workers))

    def limit(self, caps: Floats) -> None:
        """To estimates, unless the user has given the caps."""
        self._caps = self._caps if self.caps_are_given else self._alike(caps, np.min)

    def holds(self, batch_size: int) -> bool:
        return not self.caps_are_given or bool(self._caps.min() >= batch_size)

    def deal(self, index: int) -> Deal:
        assert self._ledger is not None
        if index < self._held or (self.pads and not self.is_cut(index)):
            return self.whole_deal(index)
        plan = self._plan_of(index)
        samples = self._ledger.global_batch(index) + self.backlog_at(index)[: self.batch_size]
        is_usual = len(samples) == self._ledger.global_size
        return Deal(
            samples, plan.shares if is_usual else self._split(len(samples), plan.slopes, plan.overheads)
        )

    def whole_deal(self, index: int) -> Deal:
        """Each rank gets the batch that it would under DDP. Absent ranks' go to the others in turn."""
        assert self._ledger is not None
        absent = list(range(self._job_size))
        slots: list[list[int]] = []
        for job_rank in self._job_ranks:
            slots.append([absent.pop(absent.index(job_rank))] if job_rank in absent else [])
        for turn, slot in enumerate(absent, start=index * len(absent)):
            taker = min(range(self._workers), key=lambda r: (len(slots[r]), (r - turn) % self._workers))
            if self.splits or not slots[taker]:
                slots[taker].append(slot)
        samples = [sample for own in slots for slot in own for sample in self._ledger.own_batch(index, slot)]
        size = len(self._ledger.global_batch(index)) // self._job_size
        return Deal(samples, [size * len(own) for own in slots], size)

    def parts_of(self, deal: Deal, span: range) -> list[range]:
        """The micro-batches in which this rank trains on some of a deal's samples."""
        if not span or not self.splits:
            return [span]
        size = deal.batch_size or len(span)
        count = max(1, math.ceil(size / self._caps[self._rank]))
        edges = [start + size * part // count for start in span[::size] for part in range(count)]
        return [range(start, stop) for start, stop in pairwise([*edges, span.stop])]

    def indices_of(self, deal: Deal, span: range) -> Indices:
        """A rank without a share still has to take the step, and does so on a few samples."""
        filler = deal.batch_size or int(min(2, self.batch_size, self._caps[self._rank]))
        return deal.samples_in(span) or deal.samples[:filler]

    def share_of_gap(self, deal: Deal, gap: range, takers: list[int], turn: int) -> range:
        """This rank's, of samples that were dealt to another first."""
        slopes = self._speeds[0]
        unit = deal.batch_size or 1
        count = len(gap) // unit
        # BatchNorm cannot train on one sample.
        least = 1 if deal.batch_size else min(2, count)
        takers = sorted(takers, key=lambda rank: (slopes[rank], (rank - turn) % self._workers))
        takers = takers[: count // least]
        if self._rank not in takers:
            return range(0)
        counts = split(count, slopes[takers], np.zeros(len(takers)), np.full(len(takers), math.inf), least)
        own = takers.index(self._rank)
        return gap[unit * sum(counts[:own]) :][: unit * counts[own]]

    def consider(self, reports: Reports, next_index: int, work_per_sample: float = 1.0) -> int:
        """Returns the batches for which the next report can wait."""
        if not reports.complete or self.stays_equal:
            return 1
        slopes = self._alike(reports.slopes * work_per_sample, np.max)
        overheads = self._alike(reports.overheads, np.max)
        current = self._plans[-1].shares
        seconds = (slopes * current + overheads).max()
        slack = max(_LEAST_GAIN, math.fsum(reports.noises) / self._workers / 2)
        # No cut beats the one into fractions of samples, which takes no solver.
        bound = (sum(current) + math.fsum(overheads / slopes)) / math.fsum(1 / slopes)
        # No further back than to an equal share, so that all can have theirs.
        floors = self._alike(np.round(reports.floors / work_per_sample), np.max)
        self._floors = np.minimum(floors, self._caps.clip(max=self.batch_size))
        in_vain = bool((current < self._floors).any())
        is_right = 1 - bound / seconds <= slack and not in_vain
        best = current if is_right else self._split(sum(current), slopes, overheads)
        gain = 1 - (slopes * best + overheads).max() / seconds
        self._regret = max(0.0, self._regret + gain - slack)
        if self._regret <= _REGRET and not in_vain:
            return 1 if self._regret else min(math.ceil(_QUIET_SECONDS / seconds), _MOST_QUIET_BATCHES)
        if self._furthest >= next_index + self._lookahead:
            raise RuntimeError(
                f"The training loader reads further ahead than its prefetch_factor says. {_WAY_OUT}"
            )
        self._regret = 0.0
        self._speeds = (slopes, overheads)
        # At most one plan starts in a step, so older ones than these are over.
        del self._plans[: -self._lookahead - 2]
        self._plans.append(self._plan(next_index + self._lookahead, best))
        return 1

    def state_dict(self) -> dict[str, Any]:
        slopes, overheads = self._speeds
        return {"slopes": slopes.tolist(), "overheads": overheads.tolist(), "caps": self._caps.tolist()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._speeds = np.array(state["slopes"]), np.array(state["overheads"])
        self.limit(np.array(state["caps"]))

    def _arrange(self, rank: int, job_ranks: list[int], lockstep: list[list[int]] | None) -> None:
        self._rank = rank
        self._job_ranks = job_ranks
        self._workers = len(job_ranks)
        self._lockstep = np.array(lockstep or [[number] for number in range(self._workers)])
        self._floors = np.zeros(self._workers)
        known = np.array([self._known[key] for key in sorted(self._known)] or [(1.0, 0.0, math.inf)])
        usual = math.fsum(known[:, 0]) / len(known), math.fsum(known[:, 1]) / len(known), known[:, 2].min()
        slopes, overheads, caps = np.array([self._known.get(job_rank, usual) for job_rank in job_ranks]).T
        self._speeds = slopes, overheads
        given = self._given_caps
        if isinstance(given, Sequence):
            # A rank beyond those that are listed gets the smallest.
            caps = np.array(
                [given[place] if place < len(given) else min(given) for place in job_ranks], float
            )
        elif given is not None:
            caps = np.full(self._workers, float(given))
        self._caps = self._alike(caps, np.min)

    def _remember(self) -> None:
        rows = zip(self._speeds[0].tolist(), self._speeds[1].tolist(), self._caps.tolist(), strict=True)
        if (self._speeds[0] != 1).any():
            # Those that were never timed would keep their slope of 1 beside real ones.
            self._known = {rank: row for rank, row in self._known.items() if row[0] != 1}
        self._known |= dict(zip(self._job_ranks, rows, strict=True))

    def _plan(self, first_index: int, shares: list[int]) -> _Plan:
        cuts = not self.stays_equal and (len(set(shares)) > 1 or self._workers != self._job_size)
        return _Plan(first_index, shares, *self._speeds, cuts)

    def _plan_of(self, index: int) -> _Plan:
        return next((plan for plan in reversed(self._plans) if plan.first_index <= index), self._plans[0])

    def _split(self, samples: int, slopes: Floats, overheads: Floats) -> list[int]:
        # BatchNorm cannot train on one sample, so a short last batch goes to fewer ranks.
        takers = np.argsort(slopes + overheads, kind="stable")[: samples // 2]
        if 0 < len(takers) < self._workers and self.batch_size > 1 and self._caps[takers].min() > 2:
            shares = np.zeros(self._workers, int)
            shares[takers] = 2
            shares[takers[0]] += samples % 2
            return list(map(int, shares))
        shares_of_two = self._split_with(2, samples, slopes, overheads)
        if not self.takes_one_sample or min(shares_of_two) != 2:
            return shares_of_two
        shares_of_one = self._split_with(1, samples, slopes, overheads)
        gain = (slopes * shares_of_two + overheads).max() / (slopes * shares_of_one + overheads).max()
        return shares_of_one if gain > _SINGLE_SAMPLE_GAIN else shares_of_two

    def _split_with(self, least_share: int, samples: int, slopes: Floats, overheads: Floats) -> list[int]:
        least = np.full(
            self._workers, int(min(least_share, samples // self._workers, self._caps.min())), float
        )
        wanted = np.array([self.least_fractions.get(rank, 0.0) for rank in self._job_ranks]) * samples
        least = np.maximum(
            least, np.minimum(wanted.round(), np.minimum(samples // self._workers, self._caps))
        )
        if np.maximum(least, self._floors).sum() <= samples:
            least = np.maximum(least, self._floors)
        fitting = None
        if self._caps.sum() >= samples:
            fitting = self._solve(samples, slopes, overheads, self._caps, least)
        if fitting is not None and not (
            self.splits and not self.keeps_within_caps and (fitting >= self._caps).any()
        ):
            return fitting
        free = self._solve(samples, slopes, overheads, np.full(self._workers, math.inf), least)
        seconds = (slopes * free + overheads * np.ceil(free / self._caps)).max()
        if fitting is None or _MICRO_BATCH_GAIN * seconds < (slopes * fitting + overheads).max():
            return free
        return fitting

    def _solve(self, samples: int, *of_each_rank: Floats) -> list[int]:
        """``split``, for the first of each set of ranks in lockstep."""
        firsts = self._lockstep[:, 0]
        shares = np.zeros(self._workers, int)
        of_firsts = split(samples // self._lockstep.shape[1], *(values[firsts] for values in of_each_rank))
        shares[self._lockstep] = np.array(of_firsts)[:, None]
        return list(map(int, shares))

    def _alike(self, values: Floats, reduce: Callable[..., Floats]) -> Floats:
        """With one value for all ranks that are in lockstep."""
        alike = np.empty(self._workers)
        alike[self._lockstep] = reduce(values[self._lockstep], axis=1, keepdims=True)
        return alike

    def _own_indices(self, named: deque[tuple[int, list[range]]]) -> Iterator[Indices]:
        assert self._ledger is not None
        for index in range(self._first_index, len(self._ledger)):
            self._furthest = index
            deal = self.deal(index)
            spans = self.parts_of(deal, deal.span(self._rank))
            named.append((index, spans))
            yield from (self.indices_of(deal, span) for span in spans)
