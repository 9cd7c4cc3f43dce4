"""One pass of a DDP script over its training loader, in which synclab chooses each rank's samples."""

import weakref

from synclab.core.shares import Epoch
from synclab.core.synchroniser import Synchroniser
from synclab.integrations.aliases import Loader
from synclab.integrations.ddp import own_loaders
from synclab.integrations.ddp.loaders import WatchedPass
from synclab.integrations.loop.passes import EqualPasses


class DealtPass:
    """Swaps synclab's batches into a pass that the script has begun, and tracks which one it trains on.

    All ranks make this together, at the first forward pass. The batches that the script has fetched by then
    are the loader's own, and it is assumed to keep prefetching as many. A batch therefore begins with its
    first forward pass, not with its fetch.
    """

    def __init__(
        self, sync: Synchroniser, passes: EqualPasses, watched: WatchedPass, dealt: Loader, usual_depth: int
    ) -> None:
        """``dealt`` is synclab's version of the loader, and ``usual_depth`` the last pass's ``depth``."""
        self._passes = passes
        self._watched = weakref.ref(watched)
        self._progress = watched.progress
        self.depth = watched.progress.fetched - 1
        """How many batches the script has fetched beyond the one that it trains on."""
        self._index = -1
        passes.end_own_batch()
        passes.index = 0
        # Fetched batches may also have been skipped, by a script that resumes. If any rank cannot tell, this
        # pass keeps the loader's own batches.
        self._knows_depth = all(
            sync.group.gather(self.depth in (0, usual_depth) or watched.is_first_batch_held)
        )
        if sync.has_own_data and not self._knows_depth and not own_loaders.has_jobs_length(watched.loader):
            raise ValueError(
                "With own_data=True, a script that skips batches needs a DistributedSampler on its loader."
            )
        length = len(dealt if sync.has_own_data else watched)
        held = self.depth + 1 if self._knows_depth else length
        # One more, for a script that fetches between the forward and the backward pass.
        read_ahead = self.depth + 1 if self._knows_depth else 0
        sync.begin_epoch(Epoch(dealt, 0, length, read_ahead=read_ahead, held_batches=held))
        if self._knows_depth and sync.batches.are_dealt:
            watched.switch_to(iter(dealt))

    def has_batch(self, fresh: list[WatchedPass], dealable: list[WatchedPass]) -> bool:
        """Whether the coming forward pass is on a batch of this pass.

        ``fresh`` are the passes that the script has just fetched from, and ``dealable`` those of them that
        synclab could take over.
        """
        watched = self._watched()
        if watched in fresh:
            return True
        has_more = self._index + 1 < self._progress.fetched
        if self._progress.is_exhausted:
            return has_more and (self._knows_depth or not dealable)
        return not dealable and (watched is not None or has_more)

    def before_forward(self) -> None:
        """Move the synchroniser on to the batch that the script is about to train on."""
        progress = self._progress
        index = progress.fetched - 1 - self.depth
        if progress.is_exhausted or self._watched() is None:
            has_trained = self._passes.listener.has_gradients
            index = max(index, self._index + 1 if has_trained else self._index)
        # Count the batches that the script has skipped too, so that all ranks count alike.
        while self._index < index:
            self._index += 1
            self._passes.end_own_batch()
            self._passes.begin_batch()

    def after_backward(self) -> None:
        pass

    def before_step(self) -> None:
        pass
