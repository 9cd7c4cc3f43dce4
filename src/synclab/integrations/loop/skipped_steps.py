"""Finds the steps that this rank's loop has skipped, and another rank's has taken."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from synclab._tensors import local
from synclab.core.synchroniser import Synchroniser
from synclab.groups.step_counts import StepCounts


class Pattern(NamedTuple):
    """What the loop did with one batch."""

    backward_passes: int
    """Those outside ``no_sync``."""
    steps: int
    earlier_batches_without_step: int


class SkippedSteps:
    """Makes a step count on all ranks if any rank has taken it.

    Under DDP all ranks see one gradient, and so skip a step together. Replicas that train alone decide alone,
    and a skipped step looks just like accumulation. So a rank asks the others for their step counts after a
    batch whose pattern is new, or whose gradients are missing or not finite. Other batches cost no message.

    ``steps()`` is this rank's count, and ``counts`` reaches the others'. Without ``counts`` nobody is asked:
    a step then counts wherever the loop usually takes one, if the gradients are missing or not finite.
    """

    def __init__(self, sync: Synchroniser, counts: StepCounts | None, steps: Callable[[], int]) -> None:
        self._sync = sync
        self._counts = counts
        self._steps = steps
        self._is_enabled = (sync.group.size > 1 or counts is None) and not sync.has_server
        self._is_unequal = sync.takes_unequal_steps
        """Whether ranks take unequal steps. One may then leave its loop alone, and would never answer."""
        self._usual: set[Pattern] = {Pattern(1, 1, 0)}
        """The patterns that have proved to be no skipped step."""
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
        """Keep the model's loss or output, since a loop that finds a NaN there may skip the backward pass
        too.
        """
        loss = output.get("loss") if isinstance(output, Mapping) else output
        if isinstance(loss, Tensor) and self._is_active:
            self._output = loss.detach()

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
        """Whether, in the current batch, this rank skips a step that another takes."""
        if not self._is_active or self._steps() != self._steps_before:
            return False
        if self._steps_at_backward is None:
            is_suspect = self._output is not None and bool(self._output.isnan().any())
        else:
            is_suspect = self._backward_passes > 0 and self._gradients_are_unusable()
        if self._counts is None:
            return is_suspect and self._usual_steps() > self._steps()
        return is_suspect and self._counts.is_behind()

    def pause(self, *, may_lag: bool) -> Iterator[None]:
        """Yield once for each step that this rank must count before a collective.

        ``may_lag`` if it may be behind.
        """
        if self._counts is None:
            yield from self._catch_up(is_suspect=may_lag and self.is_skipping())
        elif not self._is_unequal:
            self._counts.pass_point()
            if may_lag and self._is_active:
                yield from self._catch_up(is_suspect=True)

    def end_batch(self) -> Iterator[None]:
        """Yield once for each step that another rank took in this batch, and this one skipped."""
        if self._counts is not None:
            self._counts.pass_point()
        self._output = None
        steps = self._steps() - self._steps_before
        is_idle = self._backward_passes == 0 and steps == 0
        only_accumulated = is_idle and self._steps_at_backward is not None
        if not self._is_active or only_accumulated:
            return
        pattern = Pattern(self._backward_passes, steps, self._batches_without_step)
        gradients_are_unused = self._steps_at_backward == self._steps()
        is_suspect = self._gradients_are_unusable() if gradients_are_unused else is_idle
        if is_suspect or not (pattern in self._usual or self._is_unequal):
            yield from self._catch_up(is_suspect=is_suspect)
        has_stepped = self._steps() > self._steps_before
        if not is_suspect and self._steps() == self._steps_before + steps:
            self._usual.add(pattern)
            if gradients_are_unused and not has_stepped:
                self._accumulated = weakref.ref(self._gradients()[0])
        self._batches_without_step = 0 if has_stepped or is_suspect else self._batches_without_step + 1

    def close(self) -> None:
        """Stop looking for skipped steps."""
        self._is_enabled = False

    @property
    def _is_active(self) -> bool:
        return self._is_enabled and self._sync.trains_alone

    def _usual_steps(self) -> int:
        """The step count that the loop would usually have at the end of this batch."""
        if self._batches_in_step < self._usual_batches:
            return self._steps_before
        return self._steps_before + (self._usual_rise or 1)

    def _catch_up(self, *, is_suspect: bool) -> Iterator[None]:
        """Yield until this rank's count, which the caller raises each time, has reached the highest."""
        if self._counts is not None:
            counts = self._counts.most_steps()
        else:
            counts = iter([self._usual_steps()] if is_suspect else [])
        while True:
            with self._sync.stopwatch.paused():
                most = next(counts, None)
            if most is None:
                return
            while self._steps() < most:
                yield

    def _gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self._sync.module.parameters() if parameter.grad is not None]

    def _gradients_are_unusable(self) -> bool:
        """Whether the gradients have been cleared, or are not finite."""
        device = self._sync.group.device
        sums = [local(gradient).sum().abs().to(device, torch.float32) for gradient in self._gradients()]
        return not sums or not 0 < float(torch.stack(sums).sum()) < torch.inf
