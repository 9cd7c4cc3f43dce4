"""Follows a loop that draws its batches itself, and never calls ``shard``."""

import math
from collections.abc import Callable

from synclab.core.shares import Epoch
from synclab.core.synchroniser import Synchroniser
from synclab.integrations.loop.passes import EqualPasses

NOT_DEALT = "The loop does not take its batches from sync.shard(loader), so they cannot be dealt by speed."


class UndealtBatches:
    """Infers the batches of such a loop from its forward passes and steps.

    It waits for the first optimiser step, since a backward pass before the first ``shard`` may be a warm-up.
    """

    def __init__(
        self,
        sync: Synchroniser,
        passes: EqualPasses,
        start: Callable[[], None],
        between_steps: Callable[[], None],
        keep_equal: Callable[[], None],
    ) -> None:
        self._sync = sync
        self._passes = passes
        self._start = start
        self._between_steps = between_steps
        self._keep_equal = keep_equal
        self.has_stepped = False

    def before_forward(self) -> None:
        if self.has_stepped:
            self._passes.begin_own_batch(self._between_steps)

    def after_backward(self) -> None:
        self._start()

    def before_step(self) -> None:
        if not self.has_stepped:
            self.has_stepped = True
            self._keep_equal()
            self._sync.begin_epoch(Epoch(None, 0, math.inf))
