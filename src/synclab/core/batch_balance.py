"""Shares that follow the devices' speeds, where the loader and the loss allow it."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from synclab._checks import require
from synclab._piggyback import Piggyback
from synclab.balance.batch_sizes import BatchSizes, CannotCut
from synclab.balance.deals import Deal, Held, Part, Unaveraged, gaps_in
from synclab.balance.ledger import Ledger, is_seeded
from synclab.balance.memory import batches_that_fit
from synclab.balance.step_counts import REPORT_PERIOD
from synclab.balance.trial import CannotTry, LossOf, Verdict
from synclab.core.cut_check import CutCheck
from synclab.core.layers import has_batch_norm
from synclab.core.shares import Epoch, Shares
from synclab.groups.base import ReplicaGroup, ViewChange

_WEIGHT_MEMORY = 20
_FIRST_BATCHES = 16
# Copies of the trained parameters that may be yet to come: the optimiser's, and an algorithm's.
_RESERVED_COPIES = 6
_OWN_SAMPLER = "The loader has a sampler of its own, so a rank's samples can be known only to that rank."
_KEEPS_NORMS = "Unequal ones would change BatchNorm's statistics."
_OTHER_LOSS = "The loop computes its loss in another way from batch to batch, or from its batch's size."
log = logging.getLogger("synclab")


def needs_balance(group: ReplicaGroup, caps: int | Sequence[int] | None) -> bool:
    """A device alone has nothing to balance, but its batch may still be too large."""
    return group.size > 1 or group.is_elastic or isinstance(caps, int)


@dataclass
class _ShownLoss:
    """A plain loop's loss, as a whole batch of ``samples`` has shown it. It holds until the view changes."""

    loss_of: LossOf
    samples: int
    check: CutCheck
    usual_check: CutCheck


class BatchBalance(Shares):
    """Cuts each global batch by speed. While gradients are synchronised, each loss counts by its share.

    An ``optional`` one only times the devices until it is told to follow their speeds, and keeps batches
    equal where they cannot be cut. An ``exact`` one does so too where the cut matters to the loss.

    In an elastic group it also deals the samples of the ranks that are missing, whole where they cannot be
    cut. If the loader's samples cannot move at all, those are left out.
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
        self.follows = not optional
        self.optional = optional
        lockstep = group.nodes.members if group.nodes is not None and group.sharded else None
        job_size = group.job_size if group.is_elastic else None
        sizes = self._sizes_type(group.rank, group.size, caps, self.stopwatch, lockstep, job_size)
        self.sizes: BatchSizes | None = sizes
        # Only a padded last batch can be shared equally among a node's devices.
        sizes.pads = optional or group.sharded
        self.obstacle: str | None = None
        self.doubt = _KEEPS_NORMS if exact and has_batch_norm(module) else None
        """Why unequal batches would not make DDP's updates."""
        self._exact = exact
        self._check = check
        self._verdict = Verdict("mean")
        self._is_replaced = False
        self._weigh = weigh
        self._in_rounds = False
        self.least_report_period = 0
        """In batches, while replicas train alone. An algorithm that fills the link sets it, on all ranks."""
        self._since_report = 0
        self._counted = self._work = self._work_per_sample = 0.0
        self._module = module
        self._of_replica = 0.0
        self._knows_memory = caps is not None
        self.next_index = self._batches = self._samples = self._own = self._until_report = 0
        self._part: Part | None = None
        """The micro-batch that is being trained on."""
        self._deals: list[Deal] = []
        """In an elastic group: those since gradients were last averaged."""
        self._unaveraged = Unaveraged()
        self._deals_in_any_case = False
        """Whether it deals the loader's samples even where batches stay whole."""
        self._has_told_of_whole_batches = False
        self._shown: _ShownLoss | None = None
        self.regroup()
        if any(isinstance(layer, nn.SyncBatchNorm) for layer in module.modules()):
            self.obstacle = "SyncBatchNorm makes all wait for the slowest, and so hides the devices' speeds."
            if not optional:
                warnings.warn(f"{self.obstacle} Use plain BatchNorm or GroupNorm.", stacklevel=2)

    def allow_single_samples(self, allowed: bool) -> None:
        """As shares, where that gains much and the model has no BatchNorm."""
        if self.sizes is not None:
            self.sizes.takes_one_sample = allowed and not has_batch_norm(self._module)

    def cannot_cut(self, reason: str) -> None:
        if not self.optional:
            raise CannotCut(reason)
        self.obstacle = self.obstacle or reason

    def return_to_equal(self, reason: str) -> None:
        self.cannot_cut(reason)
        if self.sizes is not None and self.follows:
            self.follows = False
            self.sizes.plan_equal_shares(self.next_index)

    @property
    def deals_batches(self) -> bool:
        return self.sizes is not None

    @property
    def needs_reduction(self) -> bool:
        return self.optional and self._exact and self._check is not None and self._check.cannot_try

    def examine_loss(self) -> None:
        """Between two batches, on all ranks."""
        if self._check is not None and self.sizes is not None and not self.reason_to_stay_equal:
            with self.stopwatch.paused():
                self._heed(self._check.examine(lambda: self._samples_to_try(0)))

    @property
    def doubts_loss(self) -> bool:
        return self._verdict.reduction is None

    @property
    def reason_to_stay_equal(self) -> str | None:
        return (self.obstacle or self.doubt) if self.optional else None

    def wrap(self, loader: Any, *, resumed: bool, splits: bool = False) -> Any:
        try:
            self._deals_in_any_case = False
            if self.sizes is not None and (self.group.is_elastic or not self.reason_to_stay_equal):
                # SyncBatchNorm would pair one rank's second micro-batch with another's next step.
                self.sizes.splits = splits and not self.obstacle
                recut = self.sizes.recut(loader, self._rest_of_epoch)
                self._deals_in_any_case = self.group.is_elastic
                if not self._exact or is_seeded(loader.batch_sampler.sampler) or not self._fits_whole(loader):
                    return recut
                self.doubt = _OWN_SAMPLER
                if self._deals_in_any_case:
                    return recut
        except CannotCut as obstacle:
            self.cannot_cut(str(obstacle))
        return super().wrap(loader, resumed=resumed)

    def begin_epoch(self, epoch: Epoch) -> None:
        has_new_loader = self._has_new_loader(epoch)
        if self._check is not None and has_new_loader:
            self._check.forget()
        super().begin_epoch(epoch)
        self.next_index = epoch.first_index
        if self.sizes is None:
            return
        if self.optional and not has_new_loader:
            self.gather_with_obstacles(None)
        try:
            if self._deals_in_any_case or not self.reason_to_stay_equal:
                self.sizes.begin_epoch(*self.group.exchange(partial(self._draw, epoch)), epoch.first_index)
                if epoch.held_batches:
                    self.sizes.begin_after(epoch.held_batches)
                if self.group.is_elastic:
                    self._deal_among_those_here(self.sizes, self.sizes.backlog_at(self.next_index))
                return
        except CannotCut as obstacle:
            self.cannot_cut(str(obstacle))
        if not self._fits_whole(epoch.loader):
            whole = "max_batch_size is below the loader's batch size, and batches stay whole."
            raise CannotCut(f"{whole} {self.reason_to_stay_equal}")
        self.sizes.gave_up = True
        self.sizes = self._part = None
        self._own = 1
        self._work = 1.0
        if self.follows:
            self.follows = self.stopwatch.enabled = False

    def gather_with_obstacles(self, value: Any) -> list[Any]:
        """A gather, after which all ranks also know of the same obstacle and doubt."""
        with_obstacles = Piggyback(self.group.gather, (self.obstacle, self.doubt))
        values = with_obstacles(value)
        obstacles, doubts = zip(*with_obstacles.extras, strict=True)
        self.obstacle = next(filter(None, obstacles), None)
        self.doubt = next(filter(None, doubts), None)
        return values

    def count(self, batch: Any) -> None:
        if self._check is not None and (self._watches or self._awaits_trial):
            self._check.note_batch(batch)
        if self._weigh is not None:
            weight = self._counted = float(self._weigh(batch))
            require(0 <= weight < math.inf, "What batch_weight returns", weight, "a number of 0 or more")

    def begin_batch(self, index: int, *, syncs_gradients: bool) -> None:
        self.next_index, self._batches = index + 1, self._batches + 1
        self.stopwatch.resume()
        if self.sizes is None:
            return
        if self.follows or not self._fits_whole(self._loader):
            self.examine_loss()
        self._in_rounds = not syncs_gradients
        if self.reason_to_stay_equal and self.sizes.stays_equal and self.sizes.is_cut(index):
            self._replace_batch(self.sizes)
            return
        self._is_replaced = False
        self.sizes.micro_batches.pop(index - 1, None)
        deal = self.sizes.deal(index)
        if loaded := self.sizes.micro_batches.get(index):
            parts = [self._part_of(deal, span, batch) for batch, span in loaded]
        else:
            span = deal.span(self.group.rank)
            parts = [Part(deal, span, self._counted if self._weigh and span else len(span))]
        self._begin(deal, parts)
        self._until_report -= 1
        if self.follows and syncs_gradients:
            self._hear_reports()
            if self._weigh or self._until_report <= 0:
                self.speeds.post(weight=self._work)

    def supervise(self, step: Callable[[Any], Any]) -> Any:
        sizes = self.sizes
        check = self._check
        index = self.next_index - 1
        if sizes is None or check is None:
            return step(None)
        if self._watches and sizes.is_cut(index):

            def timed_step() -> Any:
                output = step(None)
                self.stopwatch.pause()
                return output

            outputs = check.watch(timed_step, lambda: self._samples_to_try(index))
            if outputs:
                self.stopwatch.resume()
                return outputs[0]
            assert check.verdict is not None
            self._heed(check.verdict)
            self.stopwatch.forget()
            self._take_back_deal()
            self._replace_batch(sizes)
        if self._is_replaced and self._part is not None:
            return step(self._part.batch)
        output = step(None)
        if self._exact and self._awaits_trial:
            check.note_step(output)
        return output

    @property
    def wants_loss(self) -> bool:
        if self._shown is not None:
            return self.sizes is not None and self.sizes.is_cut(self.next_index - 1)
        verdict = None if self._check is None else self._check.verdict
        # Where the missing batches go round, whole ones cost nothing.
        would_gain = self.can_redeal and self.group.job_size % self.group.size > 0
        lacks_only_trial = self.needs_reduction and verdict is not None and self.doubt == verdict.reason
        return would_gain and lacks_only_trial and not self.obstacle and self._fits_whole(self._loader)

    @property
    def is_in_trial(self) -> bool:
        return self._check is not None and self._check.is_in_trial

    def show_loss(self, loss_of: LossOf, loss: Tensor | None) -> bool:
        assert self._check is not None and self._part is not None
        if (shown := self._shown) is None:
            check = CutCheck(self.group, self._module, loss_of, None)
            check.note_step(loss)
            self._shown = _ShownLoss(loss_of, len(self._part.span), check, self._check)
            return True
        # Only a batch of another size shows whether the loop's constants depend on the size.
        is_same = loss_of == shown.loss_of and set(self._part.deal.shares) != {shown.samples}

        def step(whole: Any) -> Any:
            if whole is None and not is_same:
                raise CannotTry(_OTHER_LOSS)
            return loss

        if not self._is_replaced:
            self.supervise(step)
        if self._is_replaced:
            self.waiting.appendleft(self._part)
        return not self._is_replaced

    def between_steps(self) -> None:
        if self._shown is not None and self._check is not self._shown.check and self.sizes is not None:
            self._check = self._shown.check
            self._verdict = Verdict("mean")
            self.doubt = None
            self.sizes.stays_equal = False
            self._deal_among_those_here(self.sizes, [])

    def settle(self) -> None:
        super().settle()
        # A node that joins has no record of the loss, so all go back to whole batches.
        if self._shown is not None and self.sizes is not None:
            self._check = self._shown.usual_check
            self._verdict = self._check.verdict or self._verdict
            self.doubt = self._verdict.reason
            self.follows = False
            self.sizes.return_to_equal(self.next_index)
        self._shown = None

    def around_loop_collective(self) -> AbstractContextManager[None]:
        if self._check is not None:
            self._check.step_meets_others = True
        return super().around_loop_collective()

    def further(self, index: int) -> list[Any]:
        return (
            [] if self.sizes is None else [batch for batch, _ in self.sizes.micro_batches.get(index, ())][1:]
        )

    def next_micro_batch(self) -> Any:
        assert self._part is not None
        self._part = self.waiting.popleft() if self.waiting else self._loaded(self._part.deal, range(0))
        return self._part.batch

    def total(self, own: float, count: Callable[[Any], float], indices: range) -> float:
        group = self.group
        if self.sizes is None or not self.can_redeal:
            return super().total(own, count, indices)
        counts = group.gather(own)
        # The samples of a lost rank are still to be trained on.
        for rank in group.lost:
            deals = map(self.sizes.deal, indices)
            parts = [self._loaded(deal, deal.span(rank)) for deal in deals if deal.shares[rank]]
            counts[rank] = math.fsum(count(part.batch) for part in parts)
        return math.fsum(counts)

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
            share = len(deal.samples) / self._of_replica if self._in_rounds else group.size
            return share / group.job_size
        return own / (self._of_replica if self._in_rounds else len(deal.samples) / group.size)

    @property
    def can_redeal(self) -> bool:
        return self._makes_up_for_absent and self.sizes is not None and self.sizes.splits

    def cannot_split(self) -> None:
        if self.sizes is not None:
            self.sizes.splits = False

    def held_weight(self) -> float:
        if not self._deals:
            return 1.0
        samples = sum(len(deal.samples) for deal in self._deals)
        return sum(stop - start for _, start, stop in self.held) * self.group.size / samples

    def gaps(self, held: Collection[Held]) -> list[Held]:
        return gaps_in(self._deals, held)

    def take_over(self, gaps: list[Held], takers: list[int]) -> None:
        assert self.sizes is not None
        for turn, (number, start, stop) in enumerate(gaps):
            deal = self._deals[number]
            if span := self.sizes.share_of_gap(deal, range(start, stop), takers, turn):
                self.held.append((number, span.start, span.stop))
                self.waiting += [self._loaded(deal, part) for part in self.sizes.parts_of(deal, span)]
                # This batch's time says nothing of the device's speed.
                self._is_replaced = True

    def end_reduction(self) -> None:
        super().end_reduction()
        self._deals = []

    def end_local_step(self, steps_between_averages: float, agreed: bool) -> None:
        self.end_reduction()
        if agreed:
            self._unaveraged.keep_only([self.group.job_ranks[rank] for rank in self.group.lost])
        elif self.sizes is not None:
            # Beyond an epoch, it would only be the same samples again.
            self._unaveraged.end_step(min(steps_between_averages, len(self._loader)))

    def facts(self) -> dict[str, str]:
        return super().facts() | {"the number of samples": str(self.sizes and self.sizes.samples)}

    def regroup(self) -> None:
        super().regroup()
        if self.sizes is not None and self.group.is_elastic:
            self.sizes.regroup(self.group.rank, self.group.job_ranks)
            self.sizes.deal_anew(self.next_index, self.sizes.backlog_at(self.next_index))

    def on_view(self, change: ViewChange) -> None:
        self.regroup()
        self.end_reduction()
        self.waiting.clear()
        self.stopwatch.forget()
        self._since_report = self._until_report = 0
        if self.sizes is None:
            return
        if change.joined:
            self._knows_memory = self.sizes.caps_are_given
            self.sizes.agree_on_lookahead(self.group.gather)
        backlog = self.sizes.backlog_at(self.next_index) + self._unaveraged.take(change.left)
        # The oldest member knows most of what a lost one had trained on.
        oldest = min(set(range(self.group.size)) - set(change.joined), key=lambda r: r != self.group.leader)
        self._deal_among_those_here(self.sizes, self.group.broadcast(backlog, oldest))

    def hand_over(self) -> dict[str, Any]:
        checked = self._check and self._check.verdict
        return super().hand_over() | {
            "sizes": self.sizes and self.sizes.hand_over(),
            "reasons": [self.obstacle, self.doubt],
            "verdicts": [asdict(self._verdict), checked and asdict(checked)],
            "follows": self.follows,
            "times": self.stopwatch.enabled,
            "least_report_period": self.least_report_period,
            "work_per_sample": self._work_per_sample,
        }

    def join(self, state: dict[str, Any]) -> None:
        super().join(state)
        if self.sizes is not None:
            self.sizes.join(state["sizes"])
        self.obstacle, self.doubt = state["reasons"]
        heeded, checked = state["verdicts"]
        self._verdict = Verdict(**heeded)
        if self._check is not None:
            self._check.verdict = checked and Verdict(**checked)
        self.follows = state["follows"]
        self.stopwatch.enabled = state["times"]
        self.least_report_period = state["least_report_period"]
        self._work_per_sample = state["work_per_sample"]
        self._unaveraged = Unaveraged()

    def fraction(self) -> float:
        cuts = self.sizes is not None and self._samples
        return self._of_replica / self._samples if cuts else super().fraction()

    def end_batch(self) -> float:
        if self._is_replaced:
            self.stopwatch.forget()
        self.stopwatch.lap(self._work)
        if not self._knows_memory and self.sizes is not None:
            self._limit_to_memory(self.sizes)
        # A report is read a period later, so that ranks may drift that far apart.
        self._since_report += 1
        is_due = self._since_report >= max(REPORT_PERIOD, self.least_report_period)
        if self.follows and self._in_rounds and is_due:
            self._since_report = 0
            self._hear_reports()
            self.speeds.post(weight=self._work)
        return self._own

    def state_dict(self) -> dict[str, Any]:
        return {} if self.sizes is None else {"sizes": self.sizes.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.sizes is not None and "sizes" in state:
            self.sizes.load_state_dict(state["sizes"])

    @property
    def _cuts(self) -> bool:
        return self.follows or (self._makes_up_for_absent and self.group.size != self.group.job_size)

    @property
    def _makes_up_for_absent(self) -> bool:
        """Whether the samples of a rank that is lost go to the others."""
        return self.group.is_elastic and not self.own_data

    @property
    def _awaits_trial(self) -> bool:
        """On equal devices none ever comes, so steps are looked at only while one is likely."""
        is_likely = self._cuts or self._batches < _FIRST_BATCHES
        return self._check is not None and self._check.verdict is None and is_likely

    @property
    def _watches(self) -> bool:
        watchable = self._exact and self._check is not None and self._check.is_needed
        # A step is run again on a whole batch, which must fit.
        return watchable and self._cuts and not self.doubts_loss and self._fits_whole(self._loader)

    def _gather_before_epoch(self, value: Any) -> list[Any]:
        return self.gather_with_obstacles(value)

    def _fits_whole(self, loader: Any) -> bool:
        return self.sizes is None or self.sizes.holds(getattr(loader, "batch_size", None) or 0)

    def _samples_to_try(self, index: int) -> tuple[Callable[[slice], Any], int]:
        assert self.sizes is not None
        indices = self.sizes.samples_to_try(index)
        return self._loader.load_aside(indices), len(indices)

    def _heed(self, verdict: Verdict) -> None:
        assert self.sizes is not None
        is_news = verdict != self._verdict
        self._verdict = verdict
        if verdict.reduction is not None or not is_news:
            return
        if self.optional and (self._exact or verdict.fatal) and self._fits_whole(self._loader):
            self.obstacle, self.doubt = (verdict.reason, None) if verdict.fatal else (None, verdict.reason)
            self.sizes.return_to_equal(self.next_index)
            self.follows = False
        elif (self._exact or not self.optional) and self.group.is_leader:
            warnings.warn(
                f"Batches are cut, so the updates may not be DDP's. {verdict.reason} If the loss is a mean "
                "or a sum of the samples' own terms, say so with reduction='mean' or 'sum'. For a mean over "
                "tokens, give batch orchestration a batch_weight.",
                stacklevel=2,
            )

    def _draw(self, epoch: Epoch) -> tuple[Ledger, int]:
        assert self.sizes is not None
        group = self.group
        return self.sizes.draw(epoch.loader, group.rank == group.first, group.gather, epoch.read_ahead)

    def _deal_among_those_here(self, sizes: BatchSizes, backlog: list[Any]) -> None:
        is_incomplete = self.group.size != self.group.job_size
        if self.group.is_in and (is_incomplete or backlog):
            self.examine_loss()
        sizes.stays_equal |= bool(self.reason_to_stay_equal) and self._fits_whole(self._loader)
        sizes.deal_anew(self.next_index, backlog)
        if (
            is_incomplete
            and sizes.stays_equal
            and self.group.is_leader
            and not self._has_told_of_whole_batches
            and not (self._shown is None and self.wants_loss)
        ):
            self._has_told_of_whole_batches = True
            how = "move whole, which is slower" if sizes.splits else "are left out"
            log.warning("synclab: a missing node's batches %s. %s", how, self.reason_to_stay_equal)

    def _begin(self, deal: Deal, parts: list[Part]) -> None:
        group = self.group
        self._part, *further = parts
        self.waiting += further
        self._samples = len(deal.samples)
        self.has_cut |= len(set(deal.shares)) > 1
        self._own = deal.shares[group.rank]
        self._work = sum(part.work for part in parts)
        replica = [group.rank] if group.nodes is None else group.nodes.own
        self._of_replica = sum(deal.shares[rank] for rank in replica) / len(replica)
        if group.is_elastic:
            span = deal.span(group.rank)
            self.held.append((len(self._deals), span.start, span.stop))
            self._deals.append(deal)
        if self._makes_up_for_absent and self._in_rounds:
            self._unaveraged.add(deal, group.job_ranks)

    def _take_back_deal(self) -> None:
        self.waiting.clear()
        del self.held[-1:]
        del self._deals[-1:]

    def _replace_batch(self, sizes: BatchSizes) -> None:
        """By whole ones, as under DDP."""
        sizes.micro_batches.pop(self.next_index - 1, None)
        deal = sizes.whole_deal(self.next_index - 1)
        self._begin(
            deal, [self._loaded(deal, span) for span in sizes.parts_of(deal, deal.span(self.group.rank))]
        )
        self._is_replaced = True

    def _part_of(self, deal: Deal, span: range, batch: Any) -> Part:
        return Part(deal, span, float(self._weigh(batch)) if self._weigh and span else len(span), batch)

    def _loaded(self, deal: Deal, span: range) -> Part:
        assert self.sizes is not None
        self.group.progress.fetch_began = time.monotonic()
        batch = self._loader.load_aside(self.sizes.indices_of(deal, span))(slice(None))
        self.group.progress.fetch_began = None
        return self._part_of(deal, span, batch)

    def _total_work(self, weigh: Callable[[Any], float | Tensor]) -> float:
        # The others' weights have travelled during the forward pass.
        total = self._hear_reports()
        if not self.can_redeal:
            return total
        with self.stopwatch.paused():
            indices = range(self.next_index - 1, self.next_index)
            return self.total(self._work, lambda batch: float(weigh(batch)), indices)

    def _limit_to_memory(self, sizes: BatchSizes) -> None:
        """After the first batch, and so before any share has grown."""
        values = sum(each.numel() for each in self._module.parameters() if each.requires_grad)
        room = batches_that_fit(self.group.device, 4 * _RESERVED_COPIES * values) * max(self._own, 1)
        sizes.limit(np.maximum(np.floor(self.group.gather(room)), sizes.batch_size))
        self._knows_memory = True

    def _hear_reports(self) -> float:
        """The sum of their weights."""
        reports = self.speeds.collect()
        if reports is None or self.sizes is None or not (total := math.fsum(reports.weights)):
            return 0.0
        if self._weigh is not None:
            step = 1 / _WEIGHT_MEMORY if self._work_per_sample else 1.0
            self._work_per_sample += step * (total / self._samples - self._work_per_sample)
        self._until_report = self.sizes.consider(reports, self.next_index, self._work_per_sample or 1.0) - 1
        return total
