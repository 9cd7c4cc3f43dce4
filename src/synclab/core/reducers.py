"""Averages the gradients after a backward pass, where DDP cannot: among shards, and in an elastic group."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synclab._tensors import as_bytes, batched, digest, shared_buffers
from synclab.balance.deals import Held
from synclab.core.algorithm import Algorithm
from synclab.core.buckets import mean_gradients, set_gradient
from synclab.core.soundness import Soundness
from synclab.groups.elastic.group import ElasticGroup

_MOST_SKIPS = 10
# Buffers are compared, and sent, in runs of about this many values.
_BUFFER_VALUES = 1 << 14

Notes = dict[int, dict[str, Any]]
"""What each rank that is there says of its gradient."""


class Reducer:
    """Across the nodes, once FSDP has reduced the gradients inside each."""

    def __init__(self, algorithm: Algorithm, trained: Callable[[], list[Tensor]]) -> None:
        self._algorithm = algorithm
        self._trained = trained

    def begin_pass(self) -> None:
        """Before a backward pass adds to the gradients."""

    def end_step(self) -> None:
        pass

    @torch.no_grad()
    def reduce(self) -> bool:
        """False if this rank has first to train on further micro-batches."""
        parameters = self._trained()
        # Between the hosts, which then need not wait for their devices.
        flags = np.array([float(parameter.grad is not None) for parameter in parameters])
        used = self._algorithm.replica.group.start_gather(flags)().any(axis=0)
        for parameter, mean in mean_gradients(self._algorithm, [parameters[i] for i in np.flatnonzero(used)]):
            set_gradient(parameter, mean)
        return True


@dataclass(frozen=True)
class _Outcome:
    notes: Notes
    gaps: list[Held]
    """The samples that are in no finite gradient yet."""
    gradients: list[tuple[Tensor, Tensor]] | None = None
    buffers: dict[str, Tensor] | None = None

    @property
    def finite_ranks(self) -> list[int]:
        return [rank for rank, note in self.notes.items() if note["finite"]]

    @property
    def should_skip_step(self) -> bool:
        """Whether the samples or the loss scale are what is not finite, as against one device."""
        failed = [note for note in self.notes.values() if not note["finite"]]
        return not self.finite_ranks or (len(failed) > 1 and any(note["took_over"] for note in failed))


class ElasticReducer(Reducer):
    """The ranks first tell each other which samples their gradients hold, and sum once those are all.

    The samples of a rank that is lost, or whose gradient is not finite, are dealt to the others.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        trained: Callable[[], list[Tensor]],
        group: ElasticGroup,
        soundness: Soundness,
        shares_buffers: bool,
    ) -> None:
        super().__init__(algorithm, trained)
        self._replica = algorithm.replica
        self._group = group
        self._soundness = soundness
        self._shares_buffers = shares_buffers
        self._holds_means = False
        self._set_aside: dict[Tensor, Tensor] = {}
        """The means of earlier passes of this step. Summed again, they would lack a lost rank's share."""
        self._has_taken_over = False
        self._skips = 0

    def begin_pass(self) -> None:
        if self._holds_means:
            self._holds_means = False
            for parameter in self._trained():
                if parameter.grad is not None:
                    self._set_aside[parameter] = parameter.grad
                    parameter.grad = None

    def end_step(self) -> None:
        self._holds_means = False
        self._set_aside = {}

    @torch.no_grad()
    def reduce(self) -> bool:
        shares = self._replica.shares
        parameters = self._trained()
        call = f"a step of {len(parameters)} trained tensors"
        while True:
            work = partial(self._try, parameters, self._note(parameters))
            outcome = self._group.exchange(work, undo=[self._algorithm.spec().codec], call=call)
            if outcome.gradients is not None or outcome.should_skip_step:
                break
            shares.take_over(outcome.gaps, outcome.finite_ranks)
            if shares.waiting:
                self._has_taken_over = True
                return False
        shares.end_reduction()
        self._has_taken_over = False
        if outcome.gradients is None:
            self._skip(parameters)
        else:
            self._adopt(outcome, parameters)
        self._add_set_aside()
        return True

    def _note(self, parameters: list[Tensor]) -> dict[str, Any]:
        shares = self._replica.shares
        used = sum(1 << place for place, parameter in enumerate(parameters) if parameter.grad is not None)
        weight = shares.held_weight()
        return {
            "finite": self._soundness.has_finite_gradients(),
            "took_over": self._has_taken_over,
            "held": list(shares.held),
            "weight": weight,
            "used": f"{used if weight else 0:x}",
            "buffers": [digest(torch.cat(list(map(as_bytes, run.values())))) for run in self._buffer_runs()],
        }

    def _try(self, parameters: list[Tensor], own: dict[str, Any]) -> _Outcome:
        group = self._group
        shares = self._replica.shares
        notes = group.gather_present(own)
        finite = {rank: note for rank, note in notes.items() if note["finite"]}
        redeals = shares.can_redeal and group.is_in
        gaps = shares.gaps([span for note in finite.values() for span in note["held"]]) if redeals else []
        outcome = _Outcome(notes, gaps)
        if gaps or outcome.should_skip_step:
            return outcome
        # The losses were weighted for the whole group, and the algorithm divides by those who are here.
        weight = group.size if redeals else math.fsum(note["weight"] for note in finite.values())
        factor = len(notes) / weight if own["finite"] and weight else 0.0
        masks = [int(note["used"], 16) for note in finite.values()]
        used = [each for place, each in enumerate(parameters) if any(mask >> place & 1 for mask in masks)]
        gradients = list(mean_gradients(self._algorithm, used, factor))
        return _Outcome(notes, gaps, gradients, self._buffers_of_first(notes, finite))

    def _buffer_runs(self) -> list[dict[str, Tensor]]:
        module = self._replica.module
        if not self._shares_buffers or next(module.buffers(), None) is None:
            return []
        buffers = {name: buffer for name, buffer in shared_buffers(module).items() if buffer.numel()}
        return list(batched(buffers, _BUFFER_VALUES))

    def _buffers_of_first(self, notes: Notes, finite: Notes) -> dict[str, Tensor]:
        """Those that differ, as the first rank with samples has them. DDP takes rank 0's."""
        columns = list(zip(*(note["buffers"] for note in notes.values()), strict=False))
        differing = [place for place, digests in enumerate(columns) if len(set(digests)) > 1]
        if not differing:
            return {}
        runs = self._buffer_runs()
        source = next((rank for rank, note in finite.items() if note["weight"]), min(finite))
        return self._group.copies_from(source, {k: v for place in differing for k, v in runs[place].items()})

    def _adopt(self, outcome: _Outcome, parameters: list[Tensor]) -> None:
        means = dict(outcome.gradients or ())
        for parameter in parameters:
            if parameter not in means:
                # As under DDP, one that no rank's loss has used keeps none.
                parameter.grad = None
                continue
            was_sparse = parameter.grad is not None and parameter.grad.is_sparse
            set_gradient(parameter, means[parameter])
            if was_sparse and parameter.grad is not None:
                parameter.grad = parameter.grad.to_sparse(1)
        if outcome.buffers:
            buffers = shared_buffers(self._replica.module)
            for name, values in outcome.buffers.items():
                # Through .data, since a graph that still awaits its backward pass has saved the buffer.
                buffers[name].data.copy_(values)
        self._skips = 0
        for rank in outcome.notes.keys() - outcome.finite_ranks:
            self._soundness.record(self._group.job_ranks[rank])
        self._soundness.count(self._group.rank in outcome.finite_ranks)

    def _skip(self, parameters: list[Tensor]) -> None:
        """A loss scaler must see the overflow. Without one, an optimiser does nothing without gradients."""
        if self._soundness.scales_loss:
            for parameter in parameters:
                parameter.grad = torch.full_like(parameter, math.inf)
            return
        self._replica.module.zero_grad()
        self._skips += 1
        text = "no node has a finite update for these samples, so it is skipped"
        self._group.events.record("skipped", -1, text)
        if self._skips >= _MOST_SKIPS:
            raise FloatingPointError(
                f"No node has had a finite update {_MOST_SKIPS} times in a row. Check the data and the rate."
            )

    def _add_set_aside(self) -> None:
        for parameter, earlier in self._set_aside.items():
            parameter.grad = earlier if parameter.grad is None else earlier.add_(parameter.grad)
        self._set_aside = {}
        self._holds_means = True
