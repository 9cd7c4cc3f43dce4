"""Checks whether the user's loss gives the same gradient when the ranks' batches are unequal.

That holds if the loss is a mean or a sum of independent terms for the samples. A ``Trial`` tests it, by
comparing a whole batch with its parts. ``SpeedBalance`` asks before it first *cuts* a batch into unequal
parts, and has each later step watched, since a loss may change during training.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from synclab._tensors import mapped
from synclab._upstream import shadowed
from synclab.balance.loss_graph import adds_term, traits_of
from synclab.balance.snapshot import Snapshot
from synclab.balance.trial import (
    FAILS,
    GATHERS,
    NO_LABEL,
    CallsCollective,
    CannotTry,
    LossOf,
    Reduction,
    Trial,
    Verdict,
)
from synclab.core.rng_state import rng_state, set_rng_state
from synclab.faults.halt import RankLost
from synclab.groups.base import ReplicaGroup

Samples = Callable[[], tuple[Callable[[slice], Any], int]]
"""Returns a function that loads slices of some samples for a trial, and the number of those samples."""
# The trial is repeated at steps 256, 1024, 4096 and so on, for changes that do not show in the graph.
_FIRST_REPEAT = 256
_REPEAT_FACTOR = 4
_GATHERS = "all_gather", "all_gather_into_tensor", "all_gather_single"


class CutCheck:
    """Runs trials of the loss, and keeps a ``verdict`` that is the same on all ranks.

    ``loss_of`` computes the loss of a batch, or is a string that says why it cannot be tried. If the user has
    given a ``reduction``, that is trusted and no trial runs.
    """

    def __init__(
        self, group: ReplicaGroup, module: nn.Module, loss_of: LossOf | str, reduction: Reduction | None
    ) -> None:
        self._group = group
        self._module = module
        self._loss_of = loss_of
        self.is_needed = reduction is None and callable(loss_of)
        self.cannot_try = reduction is None and not callable(loss_of)
        self.verdict: Verdict | None = None
        if not self.is_needed:
            self.verdict = Verdict(reduction) if reduction else Verdict(reason=str(loss_of))
        self.is_in_trial = False
        self.step_has_collective = False
        """Whether the step calls collectives. A rank that fails in it then cannot wait for a vote."""
        self._verified_traits: set[Hashable] = set()
        """Traits of the autograd graphs of steps that a trial has covered.

        A trial's own graph differs a little from a step's, so those traits are kept apart.
        """
        self._trial_traits: set[Hashable] = set()
        self._latest_traits: set[Hashable] = set()
        self._steps = 0
        self._next_repeat = _FIRST_REPEAT
        self._labels_are_uneven = False

    def forget(self) -> None:
        """Drop the verdict, since there is a new loader."""
        if self.is_needed:
            self.verdict = None

    def examine(self, samples: Samples) -> Verdict:
        """The verdict. If there is none yet, all ranks run a trial and agree on one."""
        if self.verdict is None:
            self.verdict = self._agree_on(self._run_trial(samples))
            self._verified_traits |= self._latest_traits
        return self.verdict

    def note_batch(self, batch: object) -> None:
        """Note whether the batch's samples have unequal numbers of labels, as padded sequences do."""

        def note(tensor: Tensor) -> None:
            if tensor.is_cpu and tensor.dtype == torch.int64 and tensor.dim() and tensor.numel():
                lacking = (tensor == NO_LABEL).reshape(len(tensor), -1).sum(dim=1)
                self._labels_are_uneven |= bool(lacking.min() < lacking.max())

        if not self._labels_are_uneven:
            mapped(note, batch)

    def note_step(self, output: object) -> None:
        """Note the output of a step on a whole batch, which the next trial is taken to cover."""
        self._latest_traits = self._traits_of(output)

    def watch(self, step: Callable[[], Any], samples: Samples) -> list[Any]:
        """Run a step on a cut batch. Returns ``[output]``, or ``[]`` if the step has been undone.

        All ranks undo the step and renew the ``verdict`` if on any of them it failed, its graph has new
        traits, or a repeated trial is due.
        """
        before = Snapshot(self._module, deep=False)
        outputs = []
        failure = None
        state = rng_state(self._group.device)
        try:
            with shadowed(dist, **dict.fromkeys(_GATHERS, _refuse)):
                outputs.append(step())
        except CallsCollective:
            failure = Verdict(reason=GATHERS, fatal=True)
        except CannotTry as reason:
            failure = Verdict(reason=str(reason))
        except Exception as error:
            if self.step_has_collective or isinstance(error, RankLost):
                raise
            # If the cut is not the cause, the rank's own batch raises it again.
            failure = Verdict.of_error(error, "on an unequal batch", fatal=True)
        self._steps += 1
        is_due = self._steps == self._next_repeat
        traits = self._traits_of(*outputs)
        if is_due:
            self._next_repeat *= _REPEAT_FACTOR
        needs_trial = is_due or failure is not None or not traits <= self._verified_traits
        if not self._group.start_gather(np.array([needs_trial], float))().any():
            return outputs
        # The trial needs the room that the step's activations hold.
        outputs.clear()
        before.restore()
        set_rng_state(state, self._group.device)
        tried = len(self._trial_traits)
        verdict = failure or self._run_trial(samples)
        # A term that the loss adds only at random may be missing from the trial.
        is_unexplained = (
            self._verified_traits
            and adds_term(traits, self._verified_traits)
            and len(self._trial_traits) == tried
        )
        if verdict.reduction and (verdict != self.verdict or is_unexplained):
            verdict = Verdict(reason="The loss has changed.")
        self.verdict = self._agree_on(verdict)
        self._verified_traits |= traits
        return []

    def _run_trial(self, samples: Samples) -> Verdict:
        assert callable(self._loss_of)
        trial = Trial(self._module, self._loss_of, self._labels_are_uneven, self._trial_traits, (RankLost,))
        state = rng_state(self._group.device)
        self.is_in_trial = True
        try:
            return trial.run(*samples())
        except RankLost:
            raise
        except Exception as error:
            return Verdict.of_error(error, "to load samples for a trial", fatal=False)
        finally:
            self.is_in_trial = False
            set_rng_state(state, self._group.device)

    def _traits_of(self, output: object = None) -> set[Hashable]:
        loss = output.get("loss") if isinstance(output, Mapping) else output
        return (traits_of(loss) if isinstance(loss, Tensor) else {None}) | {self._labels_are_uneven}

    def _agree_on(self, own: Verdict) -> Verdict:
        """The most restrictive of the ranks' verdicts."""
        if self._group.keeps_errors_private and own.reason.startswith(FAILS):
            own = replace(own, reason=f"{FAILS} in a trial on rank {self._group.job_rank}.")
        verdicts: list[Verdict] = self._group.gather(own)
        worst = max(verdicts, key=lambda verdict: (verdict.fatal, verdict.reduction is None))
        alike = worst.reduction is None or len(set(verdicts)) == 1
        return worst if alike else Verdict(reason="The loss is a mean on some ranks, and a sum on others.")


def _refuse(*_: object, **__: object) -> NoReturn:
    raise CallsCollective
