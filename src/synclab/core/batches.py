"""What an integration may ask about its batches, and report about its loop.

Integrations reach this module as ``Synchroniser.batches``. To *cut* a batch is to give the ranks unequal
parts of it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from synclab.balance.trial import LossOf
from synclab.core.algorithm import Algorithm, Replica
from synclab.core.shares import Shares


class Batches:
    """A narrow interface to the replica's current ``Shares``, which integrations do not touch."""

    def __init__(self, algorithm: Algorithm, replica: Replica) -> None:
        self._algorithm = algorithm
        self._replica = replica
        self._group = replica.group

    def dealt_from(self, loader: Any, *, may_resume: bool, runs_micro_batches: bool = False) -> Any:
        """The loader to train on in place of this rank's own. See ``Shares.wrap``."""
        return self._shares.wrap(loader, may_resume=may_resume, runs_micro_batches=runs_micro_batches)

    @property
    def size(self) -> int | None:
        """The training loader's batch size, if it has one."""
        return self._shares.batch_size

    @property
    def can_balance(self) -> bool:
        """Whether the algorithm may size the batches by the devices' speeds."""
        return self._shares.can_balance

    @property
    def need_stated_reduction(self) -> bool:
        """Whether batches stay equal only because nobody has said how the loss adds up its samples."""
        return self._shares.needs_stated_reduction

    @property
    def are_dealt(self) -> bool:
        """Whether synclab, and not the loader's sampler, chooses the samples of this epoch's batches."""
        return self._shares.deals_batches

    @property
    def were_unequal(self) -> bool:
        """Whether the ranks have had batches of unequal sizes."""
        return self._shares.has_cut

    def cannot_cut(self, reason: str) -> None:
        """Report that this rank needs equal batches. The others learn that at the next gather of reasons."""
        self._shares.cannot_cut(reason)

    def cannot_extend_steps(self) -> None:
        """Report that the loop cannot add a lost node's samples to a step. All ranks do so in one step."""
        if self._group.is_elastic:
            self._shares.cannot_split()

    def return_to_equal(self, reason: str) -> None:
        """As ``cannot_cut``, from the first batch that is yet to be fetched. All ranks call it together."""
        self._shares.return_to_equal(reason)

    def note_gather(self, reason: str, *, needs_equal_sizes: bool = False) -> None:
        """Report that the training step gathers from all ranks, which needs equal batches and passes.

        An algorithm that the user told to cut batches goes on doing so. If the gather ``needs_equal_sizes``,
        it raises with the ``reason`` instead.
        """
        spec = self._algorithm.spec()
        cuts_unasked = spec.auto is not None or (self._group.is_elastic and not spec.balance)
        if cuts_unasked or needs_equal_sizes:
            self.return_to_equal(reason)
        self.cannot_extend_steps()

    @property
    def want_loss(self) -> bool:
        """Whether a plain loop is to call ``show_loss`` for the current batch."""
        return self._shares.wants_loss

    def show_loss(self, loss_of: LossOf, loss: Tensor | None) -> bool:
        """See ``Shares.show_loss``."""
        return self._shares.show_loss(loss_of, loss)

    @property
    def is_in_trial(self) -> bool:
        """Whether the current passes only test if the loss allows cut batches, and are not training."""
        return self._shares.is_in_trial

    def further(self, index: int) -> list[Any]:
        """The micro-batches that follow the one that the loader gave for the batch of this index."""
        return self._shares.further(index)

    def divisor(
        self, batches: Sequence[Any], first_index: int, count: Callable[[list[Any]], Any], *, is_global: bool
    ) -> Any:
        """The divisor for a loss that is normalised by a ``count`` in a step's batches, such as of tokens.

        While gradients are synchronised, it is the mean of the ranks' counts if the loss ``is_global`` or
        samples move between ranks. Otherwise it is this rank's own count. None if nothing can be counted.
        """
        shares = self._shares
        indices = range(first_index, first_index + len(batches))
        real = []
        for index, batch in zip(indices, batches, strict=True):
            if not shares.is_filler(index):
                real += [batch, *shares.further(index)]
        own = count(real or list(batches))
        samples_move = self._algorithm.spec().balance or self._group.size != self._group.job_size
        is_global = is_global or shares.own_data
        if own is None or not self._algorithm.syncs_gradients or not (is_global or samples_move):
            return own
        with shares.stopwatch.paused():
            own_count = float(own) if real else 0.0
            total = shares.total(own_count, lambda part: float(count([part])), indices)
        return total / self._group.size

    def weighted_divisor(self, divisor: Any) -> Any:
        """The step's ``divisor``, adjusted for the current micro-batch.

        synclab multiplies every loss by this rank's share, which is right for a mean. A loss that divides by
        the count must not get that weight. synclab cannot tell which kind it has, so it multiplies the count
        by the same weight, which cancels it.
        """
        shares = self._shares
        is_synced = self._algorithm.syncs_gradients
        covered = shares.loss_weight() / shares.sample_weight() if is_synced else shares.part_weight()
        return divisor if divisor is None or covered in (0, 1) else divisor * covered

    @property
    def _shares(self) -> Shares:
        return self._replica.shares
