"""What a training loop may know and say about its batches, however the samples are dealt."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from synclab.balance.trial import LossOf
from synclab.core.algorithm import Algorithm, Replica
from synclab.core.shares import Shares


class Batches:
    """The training loop's side of the replica's ``Shares``."""

    def __init__(self, algorithm: Algorithm, replica: Replica) -> None:
        self._algorithm = algorithm
        self._replica = replica
        self._group = replica.group

    def dealt_from(self, loader: Any, *, resumed: bool, splits: bool = False) -> Any:
        """What to train on in place of this rank's loader. A loop that ``splits`` runs micro-batches."""
        return self._shares.wrap(loader, resumed=resumed, splits=splits)

    @property
    def size(self) -> int | None:
        """The training loader's batch size, if it has one."""
        return self._shares.batch_size

    @property
    def can_balance(self) -> bool:
        """Whether the algorithm may size the batches by the devices' speeds."""
        return self._shares.can_balance

    @property
    def need_reduction(self) -> bool:
        """Whether batches stay equal only because nobody has said how the loss adds up its samples."""
        return self._shares.needs_reduction

    @property
    def are_dealt(self) -> bool:
        """Whether synclab names the samples of this epoch's batches."""
        return self._shares.deals_batches

    @property
    def were_unequal(self) -> bool:
        """Whether the ranks have had batches of unequal sizes."""
        return self._shares.has_cut

    def cannot_cut(self, reason: str) -> None:
        """This rank has met something that needs equal batches. The others hear of it when they next meet."""
        self._shares.cannot_cut(reason)

    def cannot_extend_steps(self) -> None:
        """The loop cannot add a lost node's samples to a step. All ranks find that in the same step."""
        if self._group.is_elastic:
            self._shares.cannot_split()

    def return_to_equal(self, reason: str) -> None:
        """As ``cannot_cut``, from the first batch that is yet to be fetched. All ranks call it together."""
        self._shares.return_to_equal(reason)

    def note_gather(self, reason: str, *, needs_equal_sizes: bool = False) -> None:
        """The training step gathers from all ranks, so they must run equally many passes on equal batches.

        An algorithm that was told to cut batches goes on doing so, unless the gather ``needs_equal_sizes``.
        It then raises with the ``reason``.
        """
        spec = self._algorithm.spec()
        cuts_unasked = spec.auto is not None or (self._group.is_elastic and not spec.balance)
        if cuts_unasked or needs_equal_sizes:
            self.return_to_equal(reason)
        self.cannot_extend_steps()

    @property
    def want_loss(self) -> bool:
        """Whether a loop whose loss could not be tried is to ``show_loss`` for the current batch."""
        return self._shares.wants_loss

    def show_loss(self, loss_of: LossOf, loss: Tensor | None) -> bool:
        """See ``Shares.show_loss``."""
        return self._shares.show_loss(loss_of, loss)

    @property
    def is_in_trial(self) -> bool:
        """Whether the passes that run now are a trial's, and no part of training."""
        return self._shares.is_in_trial

    def further(self, index: int) -> list[Any]:
        """The micro-batches that follow the one that the loader gave for the batch of this index."""
        return self._shares.further(index)

    def divisor(
        self, batches: Sequence[Any], first_index: int, count: Callable[[list[Any]], Any], *, is_global: bool
    ) -> Any:
        """For a loss that divides by a ``count`` in the data, such as of tokens: that of a step's batches.

        It is the mean of the ranks' counts where the loss ``is_global`` or samples move between ranks, as
        long as gradients are synchronised. Otherwise it is this rank's own. None if nothing can be counted.
        """
        shares = self._shares
        indices = range(first_index, first_index + len(batches))
        real = [
            part
            for index, batch in zip(indices, batches, strict=True)
            for part in (batch, *shares.further(index))
            if not shares.is_filler(index)
        ]
        own = count(real or list(batches))
        samples_move = self._algorithm.spec().balance or self._group.size != self._group.job_size
        is_global = is_global or shares.own_data
        if own is None or not self._algorithm.syncs_gradients or not (is_global or samples_move):
            return own
        with shares.stopwatch.paused():
            total = shares.total(float(own) * bool(real), lambda part: float(count([part])), indices)
        return total / self._group.size

    def weighted_divisor(self, divisor: Any) -> Any:
        """The step's ``divisor``, for the current micro-batch.

        A loss is weighted by this rank's share, as a mean needs. One that divides by the count needs no
        weight for what that covers, and nothing tells which it is, so the count grows by as much.
        """
        shares = self._shares
        is_synced = self._algorithm.syncs_gradients
        covered = shares.loss_weight() / shares.sample_weight() if is_synced else shares.part_weight()
        return divisor if divisor is None or covered in (0, 1) else divisor * covered

    @property
    def _shares(self) -> Shares:
        return self._replica.shares
