"""Divides each global batch among the ranks in proportion to their speeds.

To *cut* a batch is to give the ranks unequal parts of it; otherwise each has a *whole* batch of its loader's
size. A *deal* is the assignment of one global batch's samples to the ranks. ``BatchSizes`` works out the
deals. This module decides whether batches may be cut, runs the deals, and weights the losses. Algorithms use
it through the subclass in ``batch_balance``.
"""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from synclab._checks import require
from synclab._piggyback import Piggyback
from synclab.balance.batch_sizes import BatchSizes, CannotCut
from synclab.balance.deals import Deal, Part
from synclab.balance.ledger import Ledger, has_own_iteration, is_seeded
from synclab.balance.memory import batches_that_fit
from synclab.balance.step_counts import REPORT_PERIOD
from synclab.balance.trial import Verdict
from synclab.core.cut_check import CutCheck
from synclab.core.layers import has_batch_norm
from synclab.core.shares import Epoch, Shares
from synclab.groups.base import ReplicaGroup

_WORK_AVERAGE_STEPS = 20
# A first trial of the loss is likely within this many batches, while the devices are being timed.
_FIRST_BATCHES = 16
# Memory is reserved for this many later copies of the trained parameters, by the optimiser and the algorithm.
_RESERVED_COPIES = 6
_OWN_SAMPLER = "The loader has a sampler of its own, so a rank's samples can be known only to that rank."
_OWN_ITERATION = "The loader has an __iter__ of its own, which may fetch any number of batches ahead."
_CHANGES_BATCH_NORM = "Unequal ones would change BatchNorm's statistics."


class SpeedBalance(Shares):
    """Sizes the ranks' batches by speed, and weights each loss so that the mean gradient stays the same.

    Args:
        caps: The largest micro-batch, for all ranks or for each. By default it follows the free memory.
        weigh: Gives a batch's weight in the loss, such as its tokens. By default that is its samples.
        optional: Only time the devices until the algorithm turns balancing on, and keep batches whole
            where they cannot be cut. Without it, that raises ``CannotCut``.
        exact: Also keep batches whole where cutting them would change DDP's updates.
        check: Tests whether the loss allows unequal batches.
    """

    can_balance = True
    _sizes_type = BatchSizes

    def __init__(
        self,
        group: ReplicaGroup,
        module: nn.Module,
        caps: int | Sequence[int] | None = None,
        weigh: Callable[[Any], float | Tensor] | None = None,
        *,
        optional: bool = False,
        exact: bool = False,
        check: CutCheck | None = None,
    ) -> None:
        super().__init__(group)
        self.stopwatch.enabled = True
        self.rebalancing = not optional
        """Whether the batch sizes currently follow the devices' speeds."""
        self.optional = optional
        lockstep = group.nodes.members if group.nodes is not None and group.sharded else None
        job_size = group.job_size if group.is_elastic else None
        sizes = self._sizes_type(group.rank, group.size, caps, self.stopwatch, lockstep, job_size)
        """Works out the deals. None once it is clear that the loader's samples cannot move."""
        self.sizes: BatchSizes | None = sizes
        # Only a padded last batch can be shared equally among a node's devices.
        sizes.pads = optional or group.sharded
        self.unsplittable_reason: str | None = None
        """Why batches cannot be cut at all, or None."""
        self.inexact_reason = _CHANGES_BATCH_NORM if exact and has_batch_norm(module) else None
        """Why unequal batches would not give exactly DDP's updates, or None."""
        self._exact = exact
        self._check = check
        self._verdict = Verdict("mean")
        self._is_replaced = False
        """Whether the loop trains on other samples than it fetched, so that the batch's time is unusable."""
        self._weigh = weigh
        self._in_rounds = False
        """Whether the replicas train alone, without synchronising gradients."""
        self.least_report_period = 0
        """The least number of batches between speed reports while replicas train alone.

        An algorithm that fills the link raises it, on all ranks.
        """
        self._since_report = 0
        self._until_report = 0
        self._module = module
        self._knows_memory = caps is not None
        self.next_index = 0
        """The index in the epoch of the batch after the current one."""
        self._batches = 0
        self._samples = 0
        """The size of the current global batch."""
        self._own = 0
        """This rank's number of samples in it."""
        self._replica_samples = 0.0
        """The mean number of samples in it on the devices of this rank's replica."""
        self._work = 0.0
        """The weight of this rank's samples: by ``weigh``, or else their number."""
        self._batch_weight = 0.0
        """What ``weigh`` gave for the batch that the loop has fetched."""
        self._work_per_sample = 0.0
        self._part: Part | None = None
        """The micro-batch that is being trained on."""
        self._deals_in_any_case = False
        """Whether synclab assigns the samples even while batches stay whole, as an elastic job needs."""
        if any(isinstance(layer, nn.SyncBatchNorm) for layer in module.modules()):
            self.unsplittable_reason = (
                "SyncBatchNorm makes all wait for the slowest, and so hides the devices' speeds."
            )
            if not optional:
                warnings.warn(f"{self.unsplittable_reason} Use plain BatchNorm or GroupNorm.", stacklevel=2)

    def allow_single_samples(self, allowed: bool) -> None:
        """Allow a rank a batch of one sample where that gains much, unless the model has BatchNorm."""
        if self.sizes is not None:
            self.sizes.takes_one_sample = allowed and not has_batch_norm(self._module)

    def cannot_cut(self, reason: str) -> None:
        if not self.optional:
            raise CannotCut(reason)
        self.unsplittable_reason = self.unsplittable_reason or reason

    def return_to_equal(self, reason: str) -> None:
        self.cannot_cut(reason)
        if self.sizes is not None and self.rebalancing:
            self.rebalancing = False
            self.sizes.plan_equal_shares(self.next_index)

    @property
    def deals_batches(self) -> bool:
        return self.sizes is not None

    @property
    def needs_stated_reduction(self) -> bool:
        return self.optional and self._exact and self._check is not None and self._check.cannot_try

    def examine_loss(self) -> None:
        """Test whether the loss allows unequal batches, unless that is known. Collective, between batches."""
        if self._check is not None and self.sizes is not None and not self.reason_to_stay_equal:
            with self.stopwatch.paused():
                self._apply_verdict(self._check.examine(lambda: self._samples_to_try(0)))

    @property
    def loss_is_unverified(self) -> bool:
        """Whether the loss was not found to be a mean or a sum over its samples."""
        return self._verdict.reduction is None

    @property
    def reason_to_stay_equal(self) -> str | None:
        """Why an optional balance keeps batches whole, or None."""
        return (self.unsplittable_reason or self.inexact_reason) if self.optional else None

    def wrap(self, loader: Any, *, may_resume: bool, runs_micro_batches: bool = False) -> Any:
        """A loader that follows the deals, or else the user's own if its batches must stay whole."""
        try:
            self._deals_in_any_case = False
            can_stay_whole = self.optional and not self.group.is_elastic and self._fits_whole(loader)
            if can_stay_whole and has_own_iteration(loader):
                raise CannotCut(_OWN_ITERATION)
            if self.sizes is not None and (self.group.is_elastic or not self.reason_to_stay_equal):
                # SyncBatchNorm would pair one rank's second micro-batch with another's next step.
                self.sizes.splits = runs_micro_batches and not self.unsplittable_reason
                recut = self.sizes.recut(loader, self._rest_of_epoch)
                self._deals_in_any_case = self.group.is_elastic
                if not self._exact or is_seeded(loader.batch_sampler.sampler) or not self._fits_whole(loader):
                    return recut
                self.inexact_reason = _OWN_SAMPLER
                if self._deals_in_any_case:
                    return recut
        except CannotCut as error:
            self.cannot_cut(str(error))
        return super().wrap(loader, may_resume=may_resume)

    def begin_epoch(self, epoch: Epoch) -> None:
        """Agree on the epoch's samples. If they cannot move between ranks, give up dealing for good."""
        has_new_loader = self._has_new_loader(epoch)
        if self._check is not None and has_new_loader:
            self._check.forget()
        super().begin_epoch(epoch)
        self.next_index = epoch.first_index
        if self.sizes is None:
            return
        if self.optional and not has_new_loader:
            self.gather_with_reasons(None)
        try:
            if self._deals_in_any_case or not self.reason_to_stay_equal:
                drawn = self.group.exchange(partial(self._draw, epoch))
                self.sizes.begin_epoch(*drawn, epoch.first_index)
                if epoch.held_batches:
                    self.sizes.begin_after(epoch.held_batches)
                self._after_draw(self.sizes)
                return
        except CannotCut as error:
            self.cannot_cut(str(error))
        if not self._fits_whole(epoch.loader):
            whole = "max_batch_size is below the loader's batch size, and batches stay whole."
            raise CannotCut(f"{whole} {self.reason_to_stay_equal}")
        # From here on, each rank trains on its own loader's batches.
        self.sizes.gave_up = True
        self.sizes = None
        self._part = None
        self._own = 1
        self._work = 1.0
        if self.rebalancing:
            self.rebalancing = False
            self.stopwatch.enabled = False

    def gather_with_reasons(self, value: Any) -> list[Any]:
        """Gather ``value``, and in the same message agree on the reasons against cutting batches."""
        with_reasons = Piggyback(self.group.gather, (self.unsplittable_reason, self.inexact_reason))
        values = with_reasons(value)
        unsplittable_reasons, inexact_reasons = zip(*with_reasons.extras, strict=True)
        self.unsplittable_reason = next(filter(None, unsplittable_reasons), None)
        self.inexact_reason = next(filter(None, inexact_reasons), None)
        return values

    def count(self, batch: Any) -> None:
        if self._check is not None and (self._must_watch_steps or self._awaits_trial):
            self._check.note_batch(batch)
        if self._weigh is not None:
            weight = float(self._weigh(batch))
            self._batch_weight = weight
            require(0 <= weight < math.inf, "What batch_weight returns", weight, "a number of 0 or more")

    def begin_batch(self, index: int, *, syncs_gradients: bool) -> None:
        """Take up this batch's deal, and exchange speed reports when they are due."""
        self.next_index = index + 1
        self._batches += 1
        self.stopwatch.resume()
        if self.sizes is None:
            return
        if self.rebalancing or not self._fits_whole(self._loader):
            self.examine_loss()
        self._in_rounds = not syncs_gradients
        if self.reason_to_stay_equal and self.sizes.stays_equal and self.sizes.is_cut(index):
            self._replace_with_whole_batches(self.sizes)
            return
        self._is_replaced = False
        self.sizes.micro_batches.pop(index - 1, None)
        deal = self.sizes.deal(index)
        if loaded := self.sizes.micro_batches.get(index):
            parts = [self._part_of(deal, span, batch) for batch, span in loaded]
        else:
            span = deal.span(self.group.rank)
            work = self._batch_weight if self._weigh and span else len(span)
            parts = [Part(deal, span, work)]
        self._begin(deal, parts)
        self._until_report -= 1
        if self.rebalancing and syncs_gradients:
            self._read_reports()
            if self._weigh or self._until_report <= 0:
                self.speeds.post(weight=self._work)

    def supervise(self, step: Callable[[Any], Any]) -> Any:
        """Run the forward pass. If it shows that the loss forbids cut batches, repeat it on whole ones."""
        sizes = self.sizes
        check = self._check
        index = self.next_index - 1
        if sizes is None or check is None:
            return step(None)
        if self._must_watch_steps and sizes.is_cut(index):

            def timed_step() -> Any:
                output = step(None)
                self.stopwatch.pause()
                return output

            outputs = check.watch(timed_step, lambda: self._samples_to_try(index))
            if outputs:
                self.stopwatch.resume()
                return outputs[0]
            # The check has undone the step on all ranks. It is repeated on whole batches.
            assert check.verdict is not None
            self._apply_verdict(check.verdict)
            self.stopwatch.forget()
            self._take_back_deal()
            self._replace_with_whole_batches(sizes)
        if self._is_replaced and self._part is not None:
            return step(self._part.batch)
        output = step(None)
        if self._exact and self._awaits_trial:
            check.note_step(output)
        return output

    @property
    def is_in_trial(self) -> bool:
        return self._check is not None and self._check.is_in_trial

    def around_loop_collective(self) -> AbstractContextManager[None]:
        if self._check is not None:
            self._check.step_has_collective = True
        return super().around_loop_collective()

    def further(self, index: int) -> list[Any]:
        if self.sizes is None:
            return []
        batches = [batch for batch, _ in self.sizes.micro_batches.get(index, ())]
        return batches[1:]

    def next_micro_batch(self) -> Any:
        assert self._part is not None
        if self.waiting:
            self._part = self.waiting.popleft()
        else:
            # An empty span loads a filler.
            self._part = self._loaded(self._part.deal, range(0))
        return self._part.batch

    def part_weight(self) -> float:
        return 1.0 if self._part is None or not self._work else self._part.work / self._work

    def is_filler(self, index: int) -> bool:
        return self.sizes is not None and not self.sizes.deal(index).shares[self.group.rank]

    def loss_weight(self) -> float:
        if self._part is None:
            return 1.0
        group = self.group
        deal = self._part.deal
        own = len(self._part.span)
        if self._weigh is not None:
            if deal.total_work is None:
                deal.total_work = self._total_work(self._weigh)
            return group.size * self._part.work / deal.total_work if deal.total_work else 1.0
        if not own:
            return 0.0
        if self._verdict.reduction == "sum" and deal.batch_size is None:
            # A replica that trains alone keeps the gradient's size of an equal share.
            share = len(deal.samples) / self._replica_samples if self._in_rounds else group.size
            return share / group.job_size
        equal_share = self._replica_samples if self._in_rounds else len(deal.samples) / group.size
        return own / equal_share

    def fraction(self) -> float:
        if self.sizes is None or not self._samples:
            return super().fraction()
        return self._replica_samples / self._samples

    def end_batch(self) -> float:
        """Record this batch's time, and return this rank's number of samples in it."""
        if self._is_replaced:
            self.stopwatch.forget()
        self.stopwatch.lap(self._work)
        if not self._knows_memory and self.sizes is not None:
            self._limit_to_memory(self.sizes)
        # A report is read a period later, so that ranks may drift that far apart.
        self._since_report += 1
        is_due = self._since_report >= max(REPORT_PERIOD, self.least_report_period)
        if self.rebalancing and self._in_rounds and is_due:
            self._since_report = 0
            self._read_reports()
            self.speeds.post(weight=self._work)
        return self._own

    def state_dict(self) -> dict[str, Any]:
        return {} if self.sizes is None else {"sizes": self.sizes.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.sizes is not None and "sizes" in state:
            self.sizes.load_state_dict(state["sizes"])

    @property
    def _cuts(self) -> bool:
        """Whether the coming batches may be unequal."""
        return self.rebalancing

    @property
    def _awaits_trial(self) -> bool:
        """Whether a first trial of the loss is likely, so that steps are worth inspecting for it.

        On equal devices no trial ever comes.
        """
        is_likely = self._cuts or self._batches < _FIRST_BATCHES
        return self._check is not None and self._check.verdict is None and is_likely

    @property
    def _must_watch_steps(self) -> bool:
        """Whether each step on a cut batch must be checked for a change in the loss."""
        watchable = self._exact and self._check is not None and self._check.is_needed
        # A step is run again on a whole batch, which must fit.
        return watchable and self._cuts and not self.loss_is_unverified and self._fits_whole(self._loader)

    def _gather_before_epoch(self, value: Any) -> list[Any]:
        return self.gather_with_reasons(value)

    def _fits_whole(self, loader: Any) -> bool:
        """Whether a batch of the loader's own size is within the ranks' caps."""
        return self.sizes is None or self.sizes.holds(getattr(loader, "batch_size", None) or 0)

    def _samples_to_try(self, index: int) -> tuple[Callable[[slice], Any], int]:
        """A function that loads slices of some samples for a trial of the loss, and their number."""
        assert self.sizes is not None
        indices = self.sizes.samples_to_try(index)
        return self._loader.load_aside(indices), len(indices)

    def _apply_verdict(self, verdict: Verdict) -> None:
        """If the loss has just turned out not to allow cut batches, return to whole ones or else warn."""
        assert self.sizes is not None
        is_new = verdict != self._verdict
        self._verdict = verdict
        if verdict.reduction is not None or not is_new:
            return
        if self.optional and (self._exact or verdict.fatal) and self._fits_whole(self._loader):
            self.unsplittable_reason = verdict.reason if verdict.fatal else None
            self.inexact_reason = None if verdict.fatal else verdict.reason
            self.sizes.return_to_equal(self.next_index)
            self.rebalancing = False
        elif (self._exact or not self.optional) and self.group.is_leader:
            warnings.warn(
                f"Batches are cut, so the updates may not be DDP's. {verdict.reason} If the loss is a mean "
                "or a sum of the samples' own terms, say so with reduction='mean' or 'sum'. For a mean over "
                "tokens, give batch orchestration a batch_weight.",
                stacklevel=2,
            )

    def _draw(self, epoch: Epoch) -> tuple[Ledger, int]:
        """Agree with the other ranks on the order of this epoch's samples."""
        assert self.sizes is not None
        group = self.group
        return self.sizes.draw(epoch.loader, group.rank == group.first, group.gather, epoch.read_ahead)

    def _after_draw(self, sizes: BatchSizes) -> None:
        """Hook for a subclass, once the order of an epoch's samples is known."""

    def _begin(self, deal: Deal, parts: list[Part]) -> None:
        """Make ``deal`` the current batch. ``parts`` are this rank's micro-batches of it."""
        group = self.group
        self._part, *further = parts
        self.waiting += further
        self._samples = len(deal.samples)
        self.has_cut |= len(set(deal.shares)) > 1
        self._own = deal.shares[group.rank]
        self._work = sum(part.work for part in parts)
        replica = [group.rank] if group.nodes is None else group.nodes.own
        self._replica_samples = sum(deal.shares[rank] for rank in replica) / len(replica)

    def _take_back_deal(self) -> None:
        """Undo ``_begin``, for a batch that is to be dealt again."""
        self.waiting.clear()

    def _replace_with_whole_batches(self, sizes: BatchSizes) -> None:
        """Replace the cut batch that the loop has fetched with the whole ones that DDP would use."""
        sizes.micro_batches.pop(self.next_index - 1, None)
        deal = sizes.whole_deal(self.next_index - 1)
        spans = sizes.parts_of(deal, deal.span(self.group.rank))
        self._begin(deal, [self._loaded(deal, span) for span in spans])
        self._is_replaced = True

    def _part_of(self, deal: Deal, span: range, batch: Any) -> Part:
        work = float(self._weigh(batch)) if self._weigh and span else len(span)
        return Part(deal, span, work, batch)

    def _loaded(self, deal: Deal, span: range) -> Part:
        """Load a span of a deal's samples now, outside the loader's own order."""
        assert self.sizes is not None
        self.group.progress.fetch_began = time.monotonic()
        batch = self._loader.load_batch(self.sizes.indices_of(deal, span))
        self.group.progress.fetch_began = None
        return self._part_of(deal, span, batch)

    def _total_work(self, weigh: Callable[[Any], float | Tensor]) -> float:
        """The weight of the whole global batch. The ranks' reports travelled during the forward pass."""
        return self._read_reports()

    def _limit_to_memory(self, sizes: BatchSizes) -> None:
        """Cap each rank's batch by its free memory. Called after the first batch, before any has grown."""
        values = sum(parameter.numel() for parameter in self._module.parameters() if parameter.requires_grad)
        room = batches_that_fit(self.group.device, 4 * _RESERVED_COPIES * values) * max(self._own, 1)
        sizes.limit(np.maximum(np.floor(self.group.gather(room)), sizes.batch_size))
        self._knows_memory = True

    def _read_reports(self) -> float:
        """Read the ranks' speed reports and adjust the sizes. Returns the sum of their batches' weights."""
        reports = self.speeds.collect()
        if reports is None or self.sizes is None:
            return 0.0
        total = math.fsum(reports.weights)
        if not total:
            return 0.0
        if self._weigh is not None:
            step = 1 / _WORK_AVERAGE_STEPS if self._work_per_sample else 1.0
            self._work_per_sample += step * (total / self._samples - self._work_per_sample)
        self._until_report = self.sizes.consider(reports, self.next_index, self._work_per_sample or 1.0) - 1
        return total
