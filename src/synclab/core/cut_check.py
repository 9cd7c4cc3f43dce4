"""Finds out, and keeps finding out, whether the user's loss lets a batch be cut. All ranks get one answer."""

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
"""Loads some for a trial, and counts them."""
# Whatever changes no graph is still found, at these steps and ever more rarely.
_FIRST_REPEAT = 256
_LATER = 4
_GATHERS = "all_gather", "all_gather_into_tensor", "all_gather_single"


class CutCheck:
    """``loss_of`` may be the reason why the loss cannot be tried. A given ``reduction`` is trusted."""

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
        """If so, a rank that fails in it cannot wait for their vote."""
        self._known: set[Hashable] = set()
        """The traits of steps that a trial has vouched for. A trial's own graph is not quite a step's."""
        self._tried: set[Hashable] = set()
        self._latest: set[Hashable] = set()
        self._steps = 0
        self._next_repeat = _FIRST_REPEAT
        self._labels_are_uneven = False

    def forget(self) -> None:
        """For a new loader."""
        if self.is_needed:
            self.verdict = None

    def examine(self, samples: Samples) -> Verdict:
        if self.verdict is None:
            self.verdict = self._agreed(self._try(samples))
            self._known |= self._latest
        return self.verdict

    def note_batch(self, batch: Any) -> None:
        def note(tensor: Tensor) -> None:
            if tensor.is_cpu and tensor.dtype == torch.int64 and tensor.dim() and tensor.numel():
                lacking = (tensor == NO_LABEL).reshape(len(tensor), -1).sum(dim=1)
                self._labels_are_uneven |= bool(lacking.min() < lacking.max())

        if not self._labels_are_uneven:
            mapped(note, batch)

    def note_step(self, output: Any) -> None:
        """One on a whole batch, which a trial may follow."""
        self._latest = self._traits_of(output)

    def watch(self, step: Callable[[], Any], samples: Samples) -> list[Any]:
        """Runs a step on a batch that was cut. Gives its output, or nothing if it has been undone.

        That happens on all ranks if one has news, and the ``verdict`` is then made anew.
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
        self._next_repeat *= _LATER if is_due else 1
        has_news = is_due or failure is not None or not traits <= self._known
        if not self._group.start_gather(np.array([has_news], float))().any():
            return outputs
        # The trial needs the room that the step's activations hold.
        outputs.clear()
        before.restore()
        set_rng_state(state, self._group.device)
        tried = len(self._tried)
        verdict = failure or self._try(samples)
        # A term that comes by chance may be missing from the trial.
        is_unexplained = self._known and adds_term(traits, self._known) and len(self._tried) == tried
        if verdict.reduction and (verdict != self.verdict or is_unexplained):
            verdict = Verdict(reason="The loss has changed.")
        self.verdict = self._agreed(verdict)
        self._known |= traits
        return []

    def _try(self, samples: Samples) -> Verdict:
        assert callable(self._loss_of)
        trial = Trial(self._module, self._loss_of, self._labels_are_uneven, self._tried)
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

    def _traits_of(self, output: Any = None) -> set[Hashable]:
        loss = output.get("loss") if isinstance(output, Mapping) else output
        return (traits_of(loss) if isinstance(loss, Tensor) else {None}) | {self._labels_are_uneven}

    def _agreed(self, own: Verdict) -> Verdict:
        if self._group.keeps_errors_private and own.reason.startswith(FAILS):
            own = replace(own, reason=f"{FAILS} in a trial on rank {self._group.job_rank}.")
        verdicts: list[Verdict] = self._group.gather(own)
        worst = max(verdicts, key=lambda each: (each.fatal, each.reduction is None))
        alike = worst.reduction is None or len(set(verdicts)) == 1
        return worst if alike else Verdict(reason="The loss is a mean on some ranks, and a sum on others.")


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise CallsCollective
