"""Balancing by batch size: each global batch is split so that all ranks finish together.

``synclab.core.batch_balance`` drives this from the training loop. A batch is *cut* if the ranks' shares of it
differ from the batches that their own loaders would give, and *whole* otherwise. An *index* is a global
batch's number in the epoch.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np

from synclab._piggyback import Piggyback
from synclab.balance.deals import Deal
from synclab.balance.ledger import Gather, Ledger, unsplittable_reason
from synclab.balance.loaders import Batch, Indices, Redirected
from synclab.balance.share_limits import ShareLimits
from synclab.balance.solver import Floats, split
from synclab.balance.speeds import Reports
from synclab.balance.stopwatch import Stopwatch

# New shares must save more than this share of a step, and more than half the timing noise.
_LEAST_GAIN = 0.01
# They are adopted once the savings missed so far add up to this share of a step: at once for a large gain.
_REGRET = 0.05
# A report of the speeds costs a millisecond or two. While the shares are right, one is sent only after this
# many seconds or this many batches, whichever comes first.
_QUIET_SECONDS = 0.6
_MOST_QUIET_BATCHES = 8
_ADVICE = (
    "Model averaging with balance='steps' takes any loader, and balances by the number of steps instead."
)


class CannotCut(ValueError):
    """The training loader's samples cannot move between ranks."""


@dataclass(frozen=True)
class _Plan:
    """The ranks' shares from the batch ``first_index`` on, and the speeds that they were made for."""

    first_index: int
    shares: list[int]
    slopes: Floats
    overheads: Floats
    cuts: bool
    """Whether the ranks' batches are other than the loader's."""


class BatchSizes:
    """Plans the ranks' shares of each global batch, and loads this rank's.

    All ranks hold the same plans. A new plan starts beyond the batches that any loader has prefetched.

    Args:
        rank: This rank's index in the view.
        workers: The number of ranks in the view.
        caps: The user's ``max_batch_size``. With None, ``limit`` may set estimates later.
        stopwatch: Is resumed whenever a batch is loaded, since loading is part of a rank's work.
        lockstep: Sets of equally many ranks that synchronise in every pass, as the devices of a sharded node
            do. Those get equal shares, in equally many micro-batches.
        job_size: In an elastic job, the number of the loader's batches in a global batch, however many ranks
            are present.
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
        self._known_ranks: dict[int, tuple[float, float, float]] = {}
        """The slope, the overhead and the cap of each rank that has been in the job."""
        self._arrange(rank, list(range(workers)), lockstep)
        self._backlog: Indices = []
        """Samples whose training was lost with a node. Each batch from the first index on adds some."""
        self._generation = 0
        """Grows whenever the batches that were requested from the loader in advance become invalid."""
        self._ledger: Ledger | None = None
        self._plans: list[_Plan] = []
        self._lookahead = 0
        """The most batches that any rank's loader prefetches."""
        self._first_index = 0
        self._furthest_requested = 0
        self._batches_held_by_loop = 0
        """The epoch's first batches, which the loop had fetched before balancing began, and so are whole."""
        self._regret = 0.0
        """The time lost by keeping the current shares, in steps."""
        self.caps_are_given = caps is not None
        self.splits = False
        """Whether the training loop can run a share as several micro-batches."""
        self.keeps_within_caps = False
        """Whether micro-batches are used only where the caps cannot hold the global batch."""
        self.least_fractions: dict[int, float] = {}
        """By rank in the job: the fraction of a global batch that it must get, up to an equal share."""
        self.takes_one_sample = False
        """Whether the model can train on a single sample, which BatchNorm cannot."""
        self.micro_batches: dict[int, list[tuple[Batch, range]]] = {}
        """By index: a share's micro-batches and spans, if it has several. ``batches`` yields the first."""
        self.gave_up = False
        """Whether the loader turned out not to allow cutting, so that it gives its own batches again."""
        self.pads = False
        """Whether a global batch is exactly DDP's, with the repeats that fill up the shards."""
        self.stays_equal = False
        """Whether the loader's batches are dealt whole from now on."""

    def recut(self, loader: Any, uncut: Callable[[Redirected], Iterator[Batch]]) -> Redirected:
        """A stand-in for ``loader`` that yields this rank's shares, or raise ``CannotCut``.

        Once ``gave_up`` is set, it yields the batches of ``uncut``.
        """
        reason = unsplittable_reason(loader, self._job_size)
        if reason is not None:
            raise CannotCut(f"The training loader {reason}, so its batches cannot be re-cut. {_ADVICE}")
        ledger = Ledger(loader, self._job_size, pads=self.pads)
        self.fit_caps_to(ledger.batch_size)

        def batches(own: Redirected) -> Iterator[Batch]:
            # Before the first epoch, a callback may look at a batch.
            return uncut(own) if self.gave_up or self._ledger is None else self.batches(own)

        return Redirected(loader, batches, len(ledger))

    def fit_caps_to(self, batch_size: int) -> None:
        """Raise estimated caps to ``batch_size``. Given caps that cannot hold a global batch are an error."""
        if not self.caps_are_given:
            self._caps = np.maximum(self._caps, batch_size)
        if self._caps.sum() < batch_size * self._workers and not self.splits:
            raise ValueError(
                f"max_batch_size allows {self._caps.sum():.0f} samples in all, but the global batch is "
                f"{batch_size} × {self._workers}. Raise max_batch_size, or lower batch_size. "
                "Micro-batches need automatic optimisation in Lightning, and "
                "shard(loader, micro_batches=True) in a loop."
            )

    def draw(self, loader: object, is_first: bool, gather: Gather, read_ahead: int = 0) -> tuple[Ledger, int]:
        """Agree on the next epoch's order. Returns its ledger, and the most that any loader prefetches."""
        if not isinstance(loader, Redirected):
            raise CannotCut(f"Several training loaders cannot be cut into one global batch. {_ADVICE}")
        ledger = Ledger(loader.loader, self._job_size, pads=self.pads)
        with_lookahead = Piggyback(gather, loader.lookahead + read_ahead)
        reason = ledger.draw(0 if is_first else 1, with_lookahead)
        if reason:
            raise CannotCut(f"{reason}, so samples cannot move. {_ADVICE}")
        return ledger, max(with_lookahead.extras)

    def begin_epoch(self, ledger: Ledger, lookahead: int, first_index: int) -> None:
        """Start an epoch at batch ``first_index``, keeping the shares and backlog if they still apply."""
        previous = self._ledger
        has_same_size = previous is not None and previous.global_size == ledger.global_size
        backlog = self.backlog_at(len(previous)) if previous and previous.samples == ledger.samples else []
        self._ledger = ledger
        self._batches_held_by_loop = 0
        self._lookahead = max(self._lookahead, lookahead) if has_same_size else lookahead
        self.deal_anew(first_index, backlog, self._plans[-1].shares if has_same_size else None)

    def deal_anew(self, first_index: int, backlog: Indices, shares: list[int] | None = None) -> None:
        """Drop all plans, and deal with ``shares``, or the best ones, from ``first_index`` on.

        A loader that has prefetched beyond that batch starts again there.
        """
        if self._ledger is None:
            return
        shares = shares or self._split(self._ledger.global_size, *self._speeds)
        self._plans = [self._plan(0, shares)]
        self._backlog = [] if self.stays_equal else backlog
        self._first_index = first_index
        self._furthest_requested = first_index - 1
        self.micro_batches = {}
        self._generation += 1

    def batches(self, loader: Redirected) -> Iterator[Batch]:
        """Yield this rank's share of each remaining batch of the epoch."""
        self._stopwatch.resume()
        generation = None
        while generation != self._generation:
            generation = self._generation
            requested: deque[tuple[int, list[range]]] = deque()
            loaded = loader.load(self._own_indices(requested), in_mid_epoch=self._first_index > 0)
            for batch in loaded:
                index, spans = requested.popleft()
                if len(spans) > 1:
                    batches = [batch, *islice(loaded, len(spans) - 1)]
                    self.micro_batches[index] = list(zip(batches, spans, strict=True))
                yield batch
                self._stopwatch.resume()
                if generation != self._generation:
                    break

    def begin_after(self, count: int) -> None:
        """Leave the epoch's first ``count`` batches whole, since the loop has fetched them already."""
        self._first_index = self._batches_held_by_loop = count

    def backlog_at(self, index: int) -> Indices:
        """The lost samples that are still to be trained on when batch ``index`` begins."""
        return self._backlog[max(index - self._first_index, 0) * self.batch_size :] if self._backlog else []

    def regroup(self, rank: int, job_ranks: list[int]) -> None:
        """Adapt to the ranks of a new view. A new rank is taken to be as fast as the others on average."""
        self._remember_speeds()
        self._arrange(rank, job_ranks, None)
        self._regret = 0.0

    def hand_over(self) -> dict[str, Any]:
        """The state that ``join`` needs on a node that joins."""
        self._remember_speeds()
        drawn = self._ledger.drawn if self._ledger else None
        return {
            "known": self._known_ranks,
            "drawn": drawn,
            "stays_equal": self.stays_equal,
            "splits": self.splits,
        }

    def join(self, state: dict[str, Any]) -> None:
        self._known_ranks = state["known"]
        self._arrange(self._rank, self._job_ranks, None)
        self.stays_equal = state["stays_equal"]
        self.splits = state["splits"]
        if self._ledger is not None:
            self._ledger.adopt(state["drawn"])

    def agree_on_lookahead(self, gather: Gather) -> None:
        self._lookahead = max(gather(self._lookahead))

    @property
    def samples(self) -> int:
        """The samples in an epoch, or 0 before the first."""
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
        """This rank's samples of batch ``index`` for a trial: as many as fit, and at least two."""
        assert self._ledger is not None
        own = self._ledger.own_batch(index, self._job_ranks[self._rank] % self._job_size)
        own = own[: self.fitting_batch_size]
        return own if len(own) > 1 else (2 * self._ledger.global_batch(0))[:2]

    def is_cut(self, index: int) -> bool:
        """Whether the ranks' shares of batch ``index`` differ from their loaders' own batches."""
        return index >= self._batches_held_by_loop and (
            self._plan_of(index).cuts or bool(self.backlog_at(index))
        )

    def return_to_equal(self, next_index: int) -> None:
        """Stop cutting for good. The caller replaces batches that are cut already with ``whole_deal``'s."""
        self.stays_equal = True
        self.plan_equal_shares(next_index)

    def plan_equal_shares(self, next_index: int) -> None:
        """Plan equal shares, from the first batch that no loader can have prefetched."""
        self._speeds = np.ones(self._workers), np.zeros(self._workers)
        self._plans.append(self._plan(next_index + self._lookahead, [self.batch_size] * self._workers))

    def limit(self, caps: Floats) -> None:
        """Use these estimated caps, unless the user has given some."""
        if not self.caps_are_given:
            self._caps = self._equal_in_lockstep(caps, np.min)

    def holds(self, batch_size: int) -> bool:
        """Whether the user's caps, if any, let every rank run ``batch_size`` samples at once."""
        return not self.caps_are_given or bool(self._caps.min() >= batch_size)

    def deal(self, index: int) -> Deal:
        """The samples of batch ``index``, with any from the backlog, and each rank's share of them."""
        assert self._ledger is not None
        if index < self._batches_held_by_loop or (self.pads and not self.is_cut(index)):
            return self.whole_deal(index)
        plan = self._plan_of(index)
        samples = self._ledger.global_batch(index) + self.backlog_at(index)[: self.batch_size]
        is_usual = len(samples) == self._ledger.global_size
        return Deal(
            samples, plan.shares if is_usual else self._split(len(samples), plan.slopes, plan.overheads)
        )

    def whole_deal(self, index: int) -> Deal:
        """Deal batch ``index`` as DDP would. The batches of absent ranks go to the others in turn."""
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
        """Cut ``span`` of a deal's samples into the micro-batches in which this rank trains on them."""
        if not span or not self.splits:
            return [span]
        size = deal.batch_size or len(span)
        count = max(1, math.ceil(size / self._caps[self._rank]))
        edges = [start + size * part // count for start in span[::size] for part in range(count)]
        return [range(start, stop) for start, stop in pairwise([*edges, span.stop])]

    def indices_of(self, deal: Deal, span: range) -> Indices:
        """The samples to load for ``span``. With an empty one, the rank takes the step on a few fillers."""
        filler = deal.batch_size or int(min(2, self.batch_size, self._caps[self._rank]))
        return deal.samples_in(span) or deal.samples[:filler]

    def share_of_gap(self, deal: Deal, gap: range, takers: list[int], turn: int) -> range:
        """This rank's part of ``gap``: samples of a lost rank, which ``takers`` split among them by speed.

        ``turn`` rotates the order among equally fast ranks.
        """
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
        """Plan new shares if ``reports`` show that they pay. Returns the batches until the next report.

        ``next_index`` is the next batch to be trained on. ``work_per_sample`` converts samples to the
        reports' unit of work, such as tokens.
        """
        if not reports.complete or self.stays_equal:
            return 1
        slopes = self._equal_in_lockstep(reports.slopes * work_per_sample, np.max)
        overheads = self._equal_in_lockstep(reports.overheads, np.max)
        current = self._plans[-1].shares
        seconds = (slopes * current + overheads).max()
        slack = max(_LEAST_GAIN, math.fsum(reports.noises) / self._workers / 2)
        # A lower bound on a step's time, without the solver: that of shares that may be fractions of samples.
        bound = (sum(current) + math.fsum(overheads / slopes)) / math.fsum(1 / slopes)
        # A floor is at most an equal share, so that all ranks can have theirs.
        floors = self._equal_in_lockstep(np.round(reports.floors / work_per_sample), np.max)
        self._floors = np.minimum(floors, self._caps.clip(max=self.batch_size))
        is_below_floor = bool((current < self._floors).any())
        is_near_best = 1 - bound / seconds <= slack and not is_below_floor
        best = current if is_near_best else self._split(sum(current), slopes, overheads)
        gain = 1 - (slopes * best + overheads).max() / seconds
        self._regret = max(0.0, self._regret + gain - slack)
        if self._regret <= _REGRET and not is_below_floor:
            return 1 if self._regret else min(math.ceil(_QUIET_SECONDS / seconds), _MOST_QUIET_BATCHES)
        if self._furthest_requested >= next_index + self._lookahead:
            raise RuntimeError(
                f"The training loader reads further ahead than its prefetch_factor says. {_ADVICE}"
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
        """Set the speeds and caps for these ranks, from what is known of each or else of the others."""
        self._rank = rank
        self._job_ranks = job_ranks
        self._workers = len(job_ranks)
        self._lockstep = np.array(lockstep or [[number] for number in range(self._workers)])
        self._floors = np.zeros(self._workers)
        known = np.array(
            [self._known_ranks[key] for key in sorted(self._known_ranks)] or [(1.0, 0.0, math.inf)]
        )
        mean_slope = math.fsum(known[:, 0]) / len(known)
        mean_overhead = math.fsum(known[:, 1]) / len(known)
        usual = (mean_slope, mean_overhead, known[:, 2].min())
        slopes, overheads, caps = np.array(
            [self._known_ranks.get(job_rank, usual) for job_rank in job_ranks]
        ).T
        self._speeds = slopes, overheads
        given = self._given_caps
        if isinstance(given, Sequence):
            # A rank beyond those that are listed gets the smallest.
            caps = np.array(
                [given[place] if place < len(given) else min(given) for place in job_ranks], float
            )
        elif given is not None:
            caps = np.full(self._workers, float(given))
        self._caps = self._equal_in_lockstep(caps, np.min)

    def _remember_speeds(self) -> None:
        rows = zip(self._speeds[0].tolist(), self._speeds[1].tolist(), self._caps.tolist(), strict=True)
        if (self._speeds[0] != 1).any():
            # Ranks that were never timed would keep their slope of 1 beside real ones.
            self._known_ranks = {rank: row for rank, row in self._known_ranks.items() if row[0] != 1}
        self._known_ranks |= dict(zip(self._job_ranks, rows, strict=True))

    def _plan(self, first_index: int, shares: list[int]) -> _Plan:
        cuts = not self.stays_equal and (len(set(shares)) > 1 or self._workers != self._job_size)
        return _Plan(first_index, shares, *self._speeds, cuts)

    def _plan_of(self, index: int) -> _Plan:
        return next((plan for plan in reversed(self._plans) if plan.first_index <= index), self._plans[0])

    def _split(self, samples: int, slopes: Floats, overheads: Floats) -> list[int]:
        limits = ShareLimits(
            batch_size=self.batch_size,
            caps=self._caps,
            floors=self._floors,
            least_fractions=np.array([self.least_fractions.get(rank, 0.0) for rank in self._job_ranks]),
            lockstep=self._lockstep,
            allows_single_samples=self.takes_one_sample,
            may_exceed_caps=self.splits and not self.keeps_within_caps,
        )
        return limits.split(samples, slopes, overheads)

    def _equal_in_lockstep(self, values: Floats, reduce: Callable[..., Floats]) -> Floats:
        """``values``, with those of each lockstep set replaced by their ``reduce``, such as their maximum."""
        alike = np.empty(self._workers)
        alike[self._lockstep] = reduce(values[self._lockstep], axis=1, keepdims=True)
        return alike

    def _own_indices(self, requested: deque[tuple[int, list[range]]]) -> Iterator[Indices]:
        """Yield each of this rank's micro-batches' samples, and note indices and spans in ``requested``."""
        assert self._ledger is not None
        for index in range(self._first_index, len(self._ledger)):
            self._furthest_requested = index
            deal = self.deal(index)
            spans = self.parts_of(deal, deal.span(self._rank))
            requested.append((index, spans))
            yield from (self.indices_of(deal, span) for span in spans)
