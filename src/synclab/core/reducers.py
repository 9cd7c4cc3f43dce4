"""Averages gradients after a backward pass where DDP cannot: for sharded models and elastic groups."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from synclab._tensors import as_bytes, batched, digest, shared_buffers
from synclab.balance.deals import Held
from synclab.core.algorithm import Algorithm
from synclab.core.buckets import mean_gradients, set_gradient
from synclab.core.finite_guard import FiniteGuard
from synclab.groups.elastic.group import ElasticGroup

_MAX_SKIPS = 10
# Buffers are compared, and sent, in chunks of about this many values.
_BUFFER_CHUNK_VALUES = 1 << 14


class _Report(TypedDict):
    """What a rank tells the others about its gradient before the all-reduce."""

    finite: bool
    took_over: bool
    """Whether it includes samples that were first dealt to another rank."""
    held: list[Held]
    """The samples that it includes."""
    weight: float
    used: str
    """A bit mask, in hexadecimal, of the parameters that have a gradient."""
    buffers: list[str]
    """A digest of each chunk of buffers."""


_Reports = dict[int, _Report]


class Reducer:
    """Averages a sharded model's gradients across nodes, once FSDP has reduced them within each.

    ``trained`` returns the parameters to average.
    """

    def __init__(self, algorithm: Algorithm, trained: Callable[[], list[Tensor]]) -> None:
        self._algorithm = algorithm
        self._trained = trained

    def begin_pass(self) -> None:
        """Called before a backward pass adds to the gradients."""

    def end_step(self) -> None:
        """Called after each optimiser step."""

    @torch.no_grad()
    def reduce(self) -> bool:
        """Average the gradients. Returns False if this rank must first train on further micro-batches."""
        parameters = self._trained()
        # Find the parameters that any rank has used. This runs on the hosts, which do not wait for a GPU.
        flags = np.array([float(parameter.grad is not None) for parameter in parameters])
        used = self._algorithm.replica.group.start_gather(flags)().any(axis=0)
        used_parameters = [parameters[index] for index in np.flatnonzero(used)]
        for parameter, mean in mean_gradients(self._algorithm, used_parameters):
            set_gradient(parameter, mean)
        return True


@dataclass(frozen=True)
class _Outcome:
    """The result of one attempt at averaging. ``gradients`` is None if no all-reduce took place."""

    reports: _Reports
    gaps: list[Held]
    """The samples that are in no finite gradient yet."""
    gradients: list[tuple[Tensor, Tensor]] | None = None
    buffers: dict[str, Tensor] | None = None

    @property
    def finite_ranks(self) -> list[int]:
        return [rank for rank, report in self.reports.items() if report["finite"]]

    @property
    def should_skip_step(self) -> bool:
        """Whether the data or the loss scale, and not one faulty device, made gradients non-finite."""
        failed = [report for report in self.reports.values() if not report["finite"]]
        return not self.finite_ranks or (len(failed) > 1 and any(report["took_over"] for report in failed))


class ElasticReducer(Reducer):
    """Averages gradients in an elastic group, so that each step still covers the whole global batch.

    The ranks first report which samples their gradients hold. The samples of a rank that is lost, or whose
    gradient is not finite, are dealt to the others. The all-reduce runs once all samples are covered.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        trained: Callable[[], list[Tensor]],
        group: ElasticGroup,
        guard: FiniteGuard,
        shares_buffers: bool,
    ) -> None:
        super().__init__(algorithm, trained)
        self._replica = algorithm.replica
        self._group = group
        self._guard = guard
        self._shares_buffers = shares_buffers
        self._holds_means = False
        self._earlier_means: dict[Tensor, Tensor] = {}
        """The means of this step's earlier passes. Averaged again, they would lose a lost rank's share."""
        self._has_taken_over = False
        self._skips = 0

    def begin_pass(self) -> None:
        if self._holds_means:
            self._holds_means = False
            for parameter in self._trained():
                if parameter.grad is not None:
                    self._earlier_means[parameter] = parameter.grad
                    parameter.grad = None

    def end_step(self) -> None:
        self._holds_means = False
        self._earlier_means = {}

    @torch.no_grad()
    def reduce(self) -> bool:
        shares = self._replica.shares
        parameters = self._trained()
        call = f"a step of {len(parameters)} trained tensors"
        while True:
            work = partial(self._attempt, parameters, self._own_report(parameters))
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
        self._add_earlier_means()
        return True

    def _own_report(self, parameters: list[Tensor]) -> _Report:
        shares = self._replica.shares
        used = sum(1 << index for index, parameter in enumerate(parameters) if parameter.grad is not None)
        weight = shares.held_weight()
        return {
            "finite": self._guard.has_finite_gradients(),
            "took_over": self._has_taken_over,
            "held": list(shares.held),
            "weight": weight,
            "used": f"{used if weight else 0:x}",
            "buffers": [
                digest(torch.cat(list(map(as_bytes, chunk.values())))) for chunk in self._buffer_chunks()
            ],
        }

    def _attempt(self, parameters: list[Tensor], own: _Report) -> _Outcome:
        """Gather the reports, and all-reduce the gradients unless samples are missing."""
        group = self._group
        shares = self._replica.shares
        reports = group.gather_present(own)
        finite = {rank: report for rank, report in reports.items() if report["finite"]}
        redeals = shares.can_redeal and group.is_in
        gaps = shares.gaps([span for report in finite.values() for span in report["held"]]) if redeals else []
        outcome = _Outcome(reports, gaps)
        if gaps or outcome.should_skip_step:
            return outcome
        # The losses were weighted for the whole group, and the algorithm divides by those who are here.
        weight = group.size if redeals else math.fsum(report["weight"] for report in finite.values())
        factor = len(reports) / weight if own["finite"] and weight else 0.0
        masks = [int(report["used"], 16) for report in finite.values()]
        used = [
            parameter
            for index, parameter in enumerate(parameters)
            if any(mask >> index & 1 for mask in masks)
        ]
        gradients = list(mean_gradients(self._algorithm, used, factor))
        return _Outcome(reports, gaps, gradients, self._buffers_of_first(reports, finite))

    def _buffer_chunks(self) -> list[dict[str, Tensor]]:
        module = self._replica.module
        if not self._shares_buffers or next(module.buffers(), None) is None:
            return []
        buffers = {name: buffer for name, buffer in shared_buffers(module).items() if buffer.numel()}
        return list(batched(buffers, _BUFFER_CHUNK_VALUES))

    def _buffers_of_first(self, reports: _Reports, finite: _Reports) -> dict[str, Tensor]:
        """The buffers that differ between ranks, from the first rank with samples. DDP takes rank 0's."""
        columns = list(zip(*(report["buffers"] for report in reports.values()), strict=False))
        differing = [index for index, digests in enumerate(columns) if len(set(digests)) > 1]
        if not differing:
            return {}
        chunks = self._buffer_chunks()
        source = next((rank for rank, report in finite.items() if report["weight"]), min(finite))
        return self._group.copies_from(
            source, {name: buffer for index in differing for name, buffer in chunks[index].items()}
        )

    def _adopt(self, outcome: _Outcome, parameters: list[Tensor]) -> None:
        """Put the mean gradients and the shared buffers into the model."""
        means = dict(outcome.gradients or ())
        for parameter in parameters:
            if parameter not in means:
                # As under DDP, a parameter that no rank has used gets no gradient.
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
        for rank in outcome.reports.keys() - outcome.finite_ranks:
            self._guard.record(self._group.job_ranks[rank])
        self._guard.count(self._group.rank in outcome.finite_ranks)

    def _skip(self, parameters: list[Tensor]) -> None:
        """Make the optimiser skip this step: by infinite gradients for a loss scaler, or else by none."""
        if self._guard.scales_loss:
            for parameter in parameters:
                parameter.grad = torch.full_like(parameter, math.inf)
            return
        self._replica.module.zero_grad()
        self._skips += 1
        text = "no node has a finite update for these samples, so it is skipped"
        self._group.events.record("skipped", -1, text)
        if self._skips >= _MAX_SKIPS:
            raise FloatingPointError(
                f"No node has had a finite update {_MAX_SKIPS} times in a row. Check the data and the rate."
            )

    def _add_earlier_means(self) -> None:
        for parameter, earlier in self._earlier_means.items():
            parameter.grad = earlier if parameter.grad is None else earlier.add_(parameter.grad)
        self._earlier_means = {}
        self._holds_means = True
