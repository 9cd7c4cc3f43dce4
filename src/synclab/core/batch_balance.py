"""Keeps the global batch complete when an elastic job loses or gains nodes.

``BatchBalance`` is the ``Shares`` that algorithms install to balance batches. It inherits the sizing by
speed, and the words *cut*, *whole* and *deal*, from ``speed_balance``. In a fixed group it adds nothing.
"""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from torch import Tensor, nn

from synclab.balance.batch_sizes import BatchSizes
from synclab.balance.deals import Deal, Held, Part, Unaveraged, gaps_in
from synclab.balance.trial import CannotTry, LossOf, Verdict
from synclab.core.cut_check import CutCheck
from synclab.core.speed_balance import SpeedBalance
from synclab.groups.base import ReplicaGroup, ViewChange

_OTHER_LOSS = "The loop computes its loss in another way from batch to batch, or from its batch's size."
log = logging.getLogger("synclab")


def needs_balance(group: ReplicaGroup, caps: int | Sequence[int] | None) -> bool:
    """Whether a ``BatchBalance`` has work to do. A single device needs one only to split large batches."""
    return group.size > 1 or group.is_elastic or isinstance(caps, int)


@dataclass
class _ShownLoss:
    """A plain loop's loss, recorded from a whole batch of ``samples``. It is valid until the view changes."""

    loss_of: LossOf
    samples: int
    check: CutCheck
    """Tests the recorded loss."""
    usual_check: CutCheck
    """The check to return to afterwards."""


class BatchBalance(SpeedBalance):
    """A ``SpeedBalance`` that also deals the samples of missing ranks to those that are present.

    Where batches cannot be cut, a missing rank's batches move whole. Where the loader's samples cannot move
    at all, they are left out.
    """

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
        super().__init__(group, module, caps, weigh, optional=optional, exact=exact, check=check)
        self._deals: list[Deal] = []
        """The batches that have been dealt since gradients were last averaged."""
        self._unaveraged = Unaveraged()
        """While replicas train alone: each one's samples since the last average, to redo if it is lost."""
        self._has_warned_of_whole_batches = False
        self._shown: _ShownLoss | None = None
        self.regroup()

    @property
    def wants_loss(self) -> bool:
        """Whether a plain loop is to show its loss, so that a missing node's batch can be cut.

        synclab cannot call a plain loop's loss by itself. It needs a recording of it once before it cuts
        batches, and then one of each cut batch to compare with that.
        """
        if self._shown is not None:
            return self.sizes is not None and self.sizes.is_cut(self.next_index - 1)
        verdict = None if self._check is None else self._check.verdict
        # If the missing batches divide evenly among those present, cutting them gains nothing.
        would_gain = self.can_redeal and self.group.job_size % self.group.size > 0
        lacks_only_trial = (
            self.needs_stated_reduction and verdict is not None and self.inexact_reason == verdict.reason
        )
        return (
            would_gain
            and lacks_only_trial
            and not self.unsplittable_reason
            and self._fits_whole(self._loader)
        )

    def show_loss(self, loss_of: LossOf, loss: Tensor | None) -> bool:
        """Keep the first recording of the loss, and check each later one against it.

        Returns whether this pass counts. If not, whole batches are ``waiting`` in its place.
        """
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
        """Begin to cut batches, if the last step has recorded the loop's loss."""
        if self._shown is not None and self._check is not self._shown.check and self.sizes is not None:
            self._check = self._shown.check
            self._verdict = Verdict("mean")
            self.inexact_reason = None
            self.sizes.stays_equal = False
            self._deal_among_those_here(self.sizes, [])

    def settle(self) -> None:
        """Before the view changes: drop the recorded loss, and go back to whole batches."""
        super().settle()
        # A node that joins has no record of the loss, so all go back to whole batches.
        if self._shown is not None and self.sizes is not None:
            self._check = self._shown.usual_check
            self._verdict = self._check.verdict or self._verdict
            self.inexact_reason = self._verdict.reason
            self.rebalancing = False
            self.sizes.return_to_equal(self.next_index)
        self._shown = None

    def total(self, own: float, count: Callable[[Any], float], indices: range) -> float:
        """As in ``Shares``, but each rank also loads and counts the samples of the lost ranks."""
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
        """Load this rank's part of the samples that no finite gradient covers, as further micro-batches."""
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
        """Remember whose samples are not yet in an average. ``agreed`` says that one has just been taken."""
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
        """Deal the coming batches among the new members, with the samples that the lost ones have left."""
        self.regroup()
        self.end_reduction()
        self.waiting.clear()
        self.stopwatch.forget()
        self._since_report = 0
        self._until_report = 0
        if self.sizes is None:
            return
        if change.joined:
            self._knows_memory = self.sizes.caps_are_given
            self.sizes.agree_on_lookahead(self.group.gather)
        backlog = self.sizes.backlog_at(self.next_index) + self._unaveraged.take(change.left)
        # The oldest member knows most of what a lost one had trained on.
        earlier_members = set(range(self.group.size)) - set(change.joined)
        oldest = min(earlier_members, key=lambda rank: rank != self.group.leader)
        self._deal_among_those_here(self.sizes, self.group.broadcast(backlog, oldest))

    def hand_over(self) -> dict[str, Any]:
        checked = self._check and self._check.verdict
        return super().hand_over() | {
            "sizes": self.sizes and self.sizes.hand_over(),
            "reasons": [self.unsplittable_reason, self.inexact_reason],
            "verdicts": [asdict(self._verdict), checked and asdict(checked)],
            "follows": self.rebalancing,
            "times": self.stopwatch.enabled,
            "least_report_period": self.least_report_period,
            "work_per_sample": self._work_per_sample,
        }

    def join(self, state: dict[str, Any]) -> None:
        super().join(state)
        if self.sizes is not None:
            self.sizes.join(state["sizes"])
        self.unsplittable_reason, self.inexact_reason = state["reasons"]
        applied, checked = state["verdicts"]
        self._verdict = Verdict(**applied)
        if self._check is not None:
            self._check.verdict = checked and Verdict(**checked)
        self.rebalancing = state["follows"]
        self.stopwatch.enabled = state["times"]
        self.least_report_period = state["least_report_period"]
        self._work_per_sample = state["work_per_sample"]
        self._unaveraged = Unaveraged()

    @property
    def _makes_up_for_absent(self) -> bool:
        """Whether the samples of a rank that is lost go to the others."""
        return self.group.is_elastic and not self.own_data

    def _deal_among_those_here(self, sizes: BatchSizes, backlog: list[Any]) -> None:
        """Deal the coming batches, and the ``backlog`` of lost samples, among the ranks that are present."""
        is_incomplete = self.group.size != self.group.job_size
        if self.group.is_in and (is_incomplete or backlog):
            self.examine_loss()
        sizes.stays_equal |= bool(self.reason_to_stay_equal) and self._fits_whole(self._loader)
        sizes.deal_anew(self.next_index, backlog)
        if (
            is_incomplete
            and sizes.stays_equal
            and self.group.is_leader
            and not self._has_warned_of_whole_batches
            and not (self._shown is None and self.wants_loss)
        ):
            self._has_warned_of_whole_batches = True
            how = "move whole, which is slower" if sizes.splits else "are left out"
            log.warning("synclab: a missing node's batches %s. %s", how, self.reason_to_stay_equal)

    @property
    def _cuts(self) -> bool:
        return super()._cuts or (self._makes_up_for_absent and self.group.size != self.group.job_size)

    def _after_draw(self, sizes: BatchSizes) -> None:
        if self.group.is_elastic:
            self._deal_among_those_here(sizes, sizes.backlog_at(self.next_index))

    def _begin(self, deal: Deal, parts: list[Part]) -> None:
        super()._begin(deal, parts)
        group = self.group
        if group.is_elastic:
            span = deal.span(group.rank)
            self.held.append((len(self._deals), span.start, span.stop))
            self._deals.append(deal)
        if self._makes_up_for_absent and self._in_rounds:
            self._unaveraged.add(deal, group.job_ranks)

    def _take_back_deal(self) -> None:
        super()._take_back_deal()
        del self.held[-1:]
        del self._deals[-1:]

    def _total_work(self, weigh: Callable[[Any], float | Tensor]) -> float:
        reported = super()._total_work(weigh)
        if not self.can_redeal:
            return reported
        # The reports lack the weight of a lost rank's samples.
        with self.stopwatch.paused():
            indices = range(self.next_index - 1, self.next_index)
            return self.total(self._work, lambda batch: float(weigh(batch)), indices)
