"""``max_time`` and checkpoints by time, without a broadcast after every batch."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from synclab.integrations.lightning.patches import checkpoint_interval

_SHARE_OF_TIME_LEFT = 1 / 4
_SHARE_OF_INTERVAL = 1 / 20


class ThinnedHook:
    """Stands in for a callback's ``on_train_batch_end``, and calls it only as often as its clock needs.

    At each call rank 0 names the batch of the next, from the time that batches have taken so far.
    """

    def __init__(self, callback: Any, seconds_to_spare: Callable[[], float]) -> None:
        self._callback = callback
        self._seconds_to_spare = seconds_to_spare
        self.restart()

    def restart(self) -> None:
        """All ranks call this together."""
        self._start = time.monotonic()
        self._batches = 0
        self._due = 1

    def __call__(self, trainer: Any, *arguments: Any, **keywords: Any) -> None:
        self._batches += 1
        if self._batches < self._due:
            return
        type(self._callback).on_train_batch_end(self._callback, trainer, *arguments, **keywords)
        spare = self._seconds_to_spare() * self._batches / max(time.monotonic() - self._start, 1e-6)
        # The first batches say little about the rest, so the gap at most doubles.
        self._due += trainer.strategy.broadcast(max(1, int(min(spare, self._batches))))


def thin_timed_hooks(callbacks: list[Any], *, timers: bool) -> Iterator[tuple[Any, ThinnedHook]]:
    """A subclass with a hook of its own may need every batch, and is left alone."""
    for each in callbacks:
        owner = type(each).on_train_batch_end.__qualname__.partition(".")[0]
        if "on_train_batch_end" in vars(each):
            continue
        if owner == "Timer" and timers and each.time_remaining() is not None:
            yield each, ThinnedHook(each, lambda timer=each: _SHARE_OF_TIME_LEFT * timer.time_remaining())  # type: ignore[misc]
        elif owner == "ModelCheckpoint" and (interval := checkpoint_interval(each)) is not None:
            yield each, ThinnedHook(each, (_SHARE_OF_INTERVAL * interval).total_seconds)
