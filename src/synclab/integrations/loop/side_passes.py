"""Serves a second loader whose batches join a training pass's own, as in ``zip`` of two ``sync.shard``.

Such a *side pass* gives this rank its equal shard. It is no epoch, and its batches begin no step.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from synclab.balance.loaders import length, set_epoch
from synclab.core.synchroniser import Synchroniser
from synclab.integrations.aliases import Batch, Loader
from synclab.integrations.loop.passes import EqualPasses
from synclab.integrations.loop.sharding import rest_of

_TWO_LOADERS = (
    "The loop trains on two loaders at once, so batches cannot be dealt by speed. They can if you join the "
    "data sets with torch.utils.data.StackDataset."
)


class Start(NamedTuple):
    """Where a side pass stands when it becomes the training pass."""

    batch: int
    epoch: int
    """The epoch whose order of samples it follows."""


class SidePasses:
    """Tells a side pass from a new training pass, and hands out its batches."""

    def __init__(self, sync: Synchroniser, passes: EqualPasses) -> None:
        self._sync = sync
        self._passes = passes
        self._next_epochs: dict[int, int] = {}
        """By the ``id`` of a data set, the first epoch whose order no side pass over it has had."""

    @property
    def may_begin(self) -> bool:
        """Whether the loop holds a whole batch that no step has used, and another loader can keep pace."""
        sync = self._sync
        return self._passes.has_open_batch and sync.ranks_keep_pace and not sync.batches.were_unequal

    def batches(
        self, shard: Loader, epoch: int, skipped: int, as_training_pass: Callable[[Start], Iterator[Batch]]
    ) -> Iterator[Batch]:
        """Yield the batches of this rank's ``shard``, in the order of ``epoch`` or of a later one.

        Args:
            shard: This rank's equal shard of the second loader.
            epoch: The training pass's epoch.
            skipped: The batches that a resumed training pass has skipped. The first side pass does so too.
            as_training_pass: Gives the rest of this pass as a training pass.
        """
        key = id(getattr(shard, "dataset", None))
        first = skipped if key not in self._next_epochs and skipped <= length(shard) else 0
        # A short loader may begin several times in an epoch, and must be shuffled anew each time.
        epoch = max(epoch, self._next_epochs.get(key, 0))
        self._next_epochs[key] = epoch + 1
        set_epoch(shard, epoch)
        handed_out = self._passes.handed_out
        for index, batch in enumerate(rest_of(shard, first), start=first):
            if self._passes.handed_out > handed_out:
                handed_out = self._passes.handed_out
                self._keep_batches_equal()
            elif not self._passes.has_open_batch:
                # The loop goes on without the first loader: it has only had a look, or cycle repeats it.
                yield from as_training_pass(Start(index, epoch))
                return
            yield batch

    def _keep_batches_equal(self) -> None:
        self._sync.batches.return_to_equal(_TWO_LOADERS)
        if self._sync.batches.were_unequal:
            raise RuntimeError(_TWO_LOADERS)
