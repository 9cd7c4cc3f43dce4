"""Finds the steps that this rank's loop has skipped, and another rank's has taken."""

import weakref
from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor

from synclab._tensors import local
from synclab.core.synchroniser import Synchroniser
from synclab.groups.step_counts import StepCounts

# A batch's backward passes outside no_sync, its steps, and how many such batches had no step before it.
Pattern = tuple[int, int, int]


class SkippedSteps:
    """A step counts on all ranks if any has taken it.

    Under DDP all ranks see one gradient, and so skip a step together. Replicas that train alone decide
    alone, and a skipped step looks just like accumulation. So a rank asks the others after a batch whose
    pattern is new, or whose gradients are missing or not finite. Other batches cost no message.

    Without ``counts`` nobody is asked. A step then counts wherever the loop has been taking one, if the
    gradients are missing or not finite.
    """

    def __init__(self, sync: Synchroniser, counts: StepCounts | None, steps: Callable[[], int]) -> None:
        self._sync = sync
        self._counts = counts
        self._steps = steps
        self._is_open = (sync.group.size > 1 or counts is None) and not sync.has_server
        self._is_unequal = sync.takes_unequal_steps
        """One rank may then leave its loop alone, and would never answer."""
        self._usual: set[Pattern] = {(1, 1, 0)}
        self._batches_without_step = 0
        self._accumulated: weakref.ref[Tensor] | None = None
        """A gradient that the last batch has left for the next."""
        self._steps_before = steps()
        self._batches_in_step = 0
        self._usual_batches = 1
        self._usual_rise: int | None = None
        """By how much the count of steps rises in a batch that has any."""
        self._reset()

    def begin_batch(self) -> None:
        if (rise := self._steps() - self._steps_before) > 0:
            self._usual_rise = min(self._usual_rise or rise, rise)
            self._usual_batches = max(self._usual_batches, self._batches_in_step)
            self._batches_in_step = 0
        self._batches_in_step += 1
        self._reset()

    def _reset(self) -> None:
        self._steps_before = self._steps()
        self._backward_passes = 0
        self._steps_at_backward: int | None = None
        self._output: Tensor | None = None

    def note_output(self, output: object) -> None:
        """A loop that finds its loss to be NaN may skip the backward pass too."""
        telling = output.get("loss") if isinstance(output, Mapping) else output
        if isinstance(telling, Tensor) and self._asks:
            self._output = telling.detach()

    def note_backward(self, *, accumulates: bool) -> None:
        self._backward_passes += not accumulates
        self._steps_at_backward = self._steps()
        self._output = None
        if self._accumulated is not None:
            earlier = self._accumulated()
            self._accumulated = None
            if not any(gradient is earlier for gradient in self._gradients()):
                # What looked like accumulation was a skipped step.
                self._usual.clear()

    def is_skipping(self) -> bool:
        """Within a batch: whether this rank has skipped a step, or is about to, that another takes."""
        if not self._asks or self._steps() != self._steps_before:
            return False
        if self._steps_at_backward is None:
            is_suspect = self._output is not None and bool(self._output.isnan().any())
        else:
            is_suspect = self._backward_passes > 0 and self._lacks_usable_gradients()
        if self._counts is None:
            return is_suspect and self._usual_steps() > self._steps()
        return is_suspect and self._counts.is_behind()

    def pause(self, *, may_lag: bool) -> Iterator[None]:
        """Before the ranks meet. The caller counts one step for each item."""
        if self._counts is None:
            yield from self._catch_up(is_suspect=may_lag and self.is_skipping())
        elif not self._is_unequal:
            self._counts.pass_point()
            if may_lag and self._asks:
                yield from self._catch_up(is_suspect=True)

    def end_batch(self) -> Iterator[None]:
        """The caller counts one step for each item."""
        if self._counts is not None:
            self._counts.pass_point()
        self._output = None
        steps = self._steps() - self._steps_before
        if not self._asks or (self._steps_at_backward is not None and not self._backward_passes + steps):
            return
        pattern = self._backward_passes, steps, self._batches_without_step
        is_unused = self._steps_at_backward == self._steps()
        is_suspect = self._lacks_usable_gradients() if is_unused else not self._backward_passes + steps
        if is_suspect or not (pattern in self._usual or self._is_unequal):
            yield from self._catch_up(is_suspect=is_suspect)
        has_stepped = self._steps() > self._steps_before
        if not is_suspect and self._steps() == self._steps_before + steps:
            self._usual.add(pattern)
            if is_unused and not has_stepped:
                self._accumulated = weakref.ref(self._gradients()[0])
        self._batches_without_step = 0 if has_stepped or is_suspect else self._batches_without_step + 1

    def close(self) -> None:
        """Ask no more."""
        self._is_open = False

    @property
    def _asks(self) -> bool:
        return self._is_open and self._sync.trains_alone

    def _usual_steps(self) -> int:
        """Those that the loop would have taken by the end of this batch."""
        is_due = self._batches_in_step >= self._usual_batches
        return self._steps_before + is_due * (self._usual_rise or 1)

    def _catch_up(self, *, is_suspect: bool) -> Iterator[None]:
        counts = (
            iter([self._usual_steps()] * is_suspect) if self._counts is None else self._counts.most_steps()
        )
        while True:
            with self._sync.stopwatch.paused():
                most = next(counts, None)
            if most is None:
                return
            while self._steps() < most:
                yield

    def _gradients(self) -> list[Tensor]:
        return [each.grad for each in self._sync.module.parameters() if each.grad is not None]

    def _lacks_usable_gradients(self) -> bool:
        """Whether they have been cleared, or are not finite."""
        device = self._sync.group.device
        sums = [local(gradient).sum().abs().to(device, torch.float32) for gradient in self._gradients()]
        return not sums or not 0 < float(torch.stack(sums).sum()) < torch.inf
