"""Answers the calls of ``accelerator.gather`` that a Trainer's loss makes, as TRL's do for their metrics."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from synclab._frames import Site, site_outside
from synclab._upstream import autograd_number_of, next_autograd_number, shadowed
from synclab.balance.trial import CallsCollective
from synclab.core.synchroniser import Synchroniser
from synclab.integrations.aliases import ModelOutput

if TYPE_CHECKING:
    from accelerate import Accelerator

_LOSS_GATHERS = "The loss depends on values that it gathers from all ranks, so batches must stay equal."
# These take no other input, so no gathered value can enter a loss through them.
_PLAIN_OPERATIONS = "MeanBackward", "SumBackward", "ToCopyBackward", "ViewBackward"


class LossGathers:
    """Runs a loss with ``accelerator.gather`` replaced, and finds whether the loss depends on a gather.

    A gather that comes after the loss has been computed is only for a metric. While replicas train alone, it
    gets this rank's own value in each rank's place, and costs no message. Other gathers really run, on
    unequal batches too.
    """

    def __init__(self, accelerator: Accelerator, sync: Synchroniser) -> None:
        self._accelerator = accelerator
        self._sync = sync
        self.may_gather = True
        """Whether every rank is computing a loss now, so that a gather would be answered."""
        self._is_metric: dict[Site | None, bool] = {}
        """For each call site, whether all its gathers so far came after the loss."""
        self._calls: list[tuple[Site | None, int]] = []
        """This loss's gathers: the call site, and the sequence number of autograd's next operation."""
        self._has_gathered_rows = False

    def compute(self, loss_of: Callable[[], ModelOutput]) -> ModelOutput:
        """Run a training loss. If it depends on a gather, keep the batches equal from now on."""
        output, needs_others = self._run(loss_of, may_gather=self.may_gather)
        if needs_others and not self.may_gather:
            raise RuntimeError(
                "The loss depends on values that it gathers from all ranks, so these must run equally many "
                "passes. Use Auto or gradient sync, without max_batch_size."
            )
        if needs_others:
            # An algorithm that must cut batches can still do so where the loss gathers single numbers.
            self._sync.batches.note_gather(_LOSS_GATHERS, needs_equal_sizes=self._has_gathered_rows)
        return output

    def try_alone(self, loss_of: Callable[[], ModelOutput]) -> ModelOutput:
        """Run a loss for a trial, with no message. Raises ``CallsCollective`` if it depends on a gather."""
        output, needs_others = self._run(loss_of, may_gather=False)
        if needs_others:
            raise CallsCollective
        return output

    def _run(self, loss_of: Callable[[], ModelOutput], *, may_gather: bool) -> tuple[ModelOutput, bool]:
        """The output, and whether a gather may have entered the loss."""
        if self._accelerator.num_processes == 1:
            return loss_of(), False
        own = self._accelerator.gather
        self._calls = []
        self._has_gathered_rows = False

        def gather(value: Any) -> Any:
            site = site_outside("accelerate", "synclab")
            self._calls.append((site, next_autograd_number()))
            return self._gather(value, site, may_gather) if isinstance(value, Tensor) else own(value)

        with shadowed(self._accelerator, gather=gather):
            output = loss_of()
        completed = _completed_at(output[0] if isinstance(output, tuple) else output)
        for site, number in self._calls:
            self._is_metric[site] = number > completed and self._is_metric.get(site, True)
        return output, any(number <= completed for _, number in self._calls)

    def _gather(self, value: Tensor, site: Site | None, may_gather: bool) -> Tensor:
        group = self._sync.group
        own = torch.atleast_1d(value.detach())
        self._has_gathered_rows |= own.numel() > 1
        if not may_gather or (self._sync.trains_alone and self._is_metric.get(site)):
            return torch.cat([own] * group.size)
        with self._sync.waiting():
            offers = group.gather(own.to("cpu", copy=True))
        return torch.cat(offers).to(value.device)


def _completed_at(loss: object) -> float:
    """Autograd's sequence number of the last operation through which a value could enter the loss."""
    node = getattr(loss, "grad_fn", None)
    while node is not None and node.name().startswith(_PLAIN_OPERATIONS):
        node = node.next_functions[0][0]
    return torch.inf if node is None else autograd_number_of(node)
