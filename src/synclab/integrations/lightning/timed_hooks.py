"""Makes all ranks agree on what goes by the clock, without a broadcast after every batch.

``Timer`` and ``ModelCheckpoint`` broadcast rank 0's decision whether the time is up. After every batch, that
would make the ranks wait for each other, even under an algorithm that lets them train alone. For a
``val_check_interval`` in seconds, Lightning broadcasts nothing, so ranks would validate at different steps.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from synclab.integrations.lightning.patches import checkpoint_interval, set_validation_due

if TYPE_CHECKING:
    from pytorch_lightning import Trainer
    from pytorch_lightning.callbacks import Timer

# The gap between two calls of a Timer. It shrinks towards the limit, so training stops on time.
_SHARE_OF_TIME_LEFT = 1 / 4
# The gap between two calls of a ModelCheckpoint, and so about how late a checkpoint can be.
# The same holds for a validation.
_SHARE_OF_INTERVAL = 1 / 20


class ThinnedHook:
    """Replaces a callback's ``on_train_batch_end``, and calls the original only after some of the batches.

    The original broadcasts, so all ranks must call it after the same batch. At each call, rank 0 therefore
    picks the batch of the next: about ``seconds_to_spare()`` from now.
    """

    def __init__(self, callback: Any, seconds_to_spare: Callable[[], float]) -> None:
        self._callback = callback
        self._seconds_to_spare = seconds_to_spare
        self.restart()

    def restart(self) -> None:
        """Forget the batch times so far. All ranks call this together, as when a node joins or leaves."""
        self._start = time.monotonic()
        self._batches = 0
        self._due = 1

    def __call__(self, trainer: Trainer, *arguments: Any, **keywords: Any) -> None:
        self._batches += 1
        if self._batches < self._due:
            return
        type(self._callback).on_train_batch_end(self._callback, trainer, *arguments, **keywords)
        # The seconds to spare, as a number of batches at the mean pace so far.
        spare = self._seconds_to_spare() * self._batches / max(time.monotonic() - self._start, 1e-6)
        # The first batches say little about the rest, so the gap at most doubles.
        self._due += trainer.strategy.broadcast(max(1, int(min(spare, self._batches))))


class ValidationClock:
    """Lets rank 0's clock decide for all ranks when a validation is due, once in ``interval`` seconds."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._last_validation = time.monotonic()
        self._is_due = False
        self.hook = ThinnedHook(self, lambda: _SHARE_OF_INTERVAL * interval)

    def after_batch(self, trainer: Trainer) -> None:
        self._is_due = False
        self.hook(trainer)
        set_validation_due(trainer, self._is_due)

    def after_validation(self) -> None:
        self._last_validation = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer) -> None:
        """The part of ``after_batch`` that broadcasts, which ``hook`` calls only now and then."""
        is_due = time.monotonic() - self._last_validation >= self._interval
        self._is_due = trainer.strategy.broadcast(is_due)


def _share_of_time_left(timer: Timer) -> float:
    return _SHARE_OF_TIME_LEFT * (timer.time_remaining() or 0.0)


def thin_timed_hooks(callbacks: list[Any], *, timers: bool) -> Iterator[tuple[Any, ThinnedHook]]:
    """Yield each callback that goes by the clock, with a ``ThinnedHook`` for the caller to set on it.

    These are a ``ModelCheckpoint`` with a ``train_time_interval`` and, if ``timers``, a ``Timer`` with a
    limit. A subclass or instance with a hook of its own may need every batch, and is left alone.
    """
    for callback in callbacks:
        # The name of the class that defines the hook, in either of Lightning's two packages.
        owner = type(callback).on_train_batch_end.__qualname__.partition(".")[0]
        if "on_train_batch_end" in vars(callback):
            continue
        if owner == "Timer" and timers and callback.time_remaining() is not None:
            yield callback, ThinnedHook(callback, partial(_share_of_time_left, callback))
        elif owner == "ModelCheckpoint" and (interval := checkpoint_interval(callback)) is not None:
            yield callback, ThinnedHook(callback, (_SHARE_OF_INTERVAL * interval).total_seconds)
