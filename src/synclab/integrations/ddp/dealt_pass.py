"""A script's pass over its training loader, once synclab deals the batches."""

import weakref
from typing import Any

from synclab.core.shares import Epoch
from synclab.core.synchroniser import Synchroniser
from synclab.integrations.ddp import own_loaders
from synclab.integrations.ddp.loaders import WatchedPass
from synclab.integrations.loop.passes import EqualPasses


class DealtPass:
    """A batch begins with its first forward pass, since the script may fetch it much earlier.

    All ranks make it together, at the forward pass of the first batch. Those that the script holds by then
    are the loader's own, and it is taken to stay as far ahead.
    """

    def __init__(
        self, sync: Synchroniser, passes: EqualPasses, watched: WatchedPass, dealt: Any, usual_depth: int
    ) -> None:
        """``dealt`` is the loader as ``Shares.wrap`` has returned it, and ``usual_depth`` the last pass's."""
        self._passes = passes
        self._watched = weakref.ref(watched)
        self._progress = watched.progress
        self.depth = watched.progress.fetched - 1
        """How many batches the script has fetched beyond the one that it trains on."""
        self._index = -1
        passes.end_own_batch()
        passes.index = 0
        # A script that resumes may have skipped those batches instead. This pass then stays as it is.
        self._is_sure = all(sync.group.gather(self.depth in (0, usual_depth) or watched.is_first_batch_held))
        if sync.has_own_data and not self._is_sure and not own_loaders.has_jobs_length(watched.loader):
            raise ValueError(
                "With own_data=True, a script that skips batches needs a DistributedSampler on its loader."
            )
        length = len(dealt if sync.has_own_data else watched)
        held = self.depth + 1 if self._is_sure else length
        # One more, for a script that fetches between the forward and the backward pass.
        read_ahead = self.depth + 1 if self._is_sure else 0
        sync.begin_epoch(Epoch(dealt, 0, length, read_ahead=read_ahead, held_batches=held))
        if self._is_sure and sync.batches.are_dealt:
            watched.go_on_with(iter(dealt))

    def has_batch(self, fresh: list[WatchedPass], dealable: list[WatchedPass]) -> bool:
        """Whether the coming forward pass is on one of its batches, by the passes that are in use."""
        watched = self._watched()
        if watched in fresh:
            return True
        has_more = self._index + 1 < self._progress.fetched
        if self._progress.is_exhausted:
            return has_more and (self._is_sure or not dealable)
        return not dealable and (watched is not None or has_more)

    def before_forward(self) -> None:
        progress = self._progress
        index = progress.fetched - 1 - self.depth
        if progress.is_exhausted or self._watched() is None:
            index = max(index, self._index + self._passes.listener.has_gradients)
        # Also those that the script has skipped, so that all ranks count alike.
        while self._index < index:
            self._index += 1
            self._passes.end_own_batch()
            self._passes.begin_batch()

    def after_backward(self) -> None:
        pass

    def before_step(self) -> None:
        pass
