"""Keeps one node's NaN or infinite values from reaching the other nodes of an elastic job."""

from collections.abc import Iterable
from typing import NoReturn

import torch
from torch import Tensor

from synclab._tensors import as_real
from synclab.core.algorithm import Replica
from synclab.groups.elastic.group import ElasticGroup

_MAX_FAILURES = 3


class FiniteGuard:
    """Makes a node leave the job if its weights are not finite, or its gradient several times in a row."""

    def __init__(self, replica: Replica, group: ElasticGroup) -> None:
        self._replica = replica
        self._group = group
        self._failures = 0

    @property
    def scales_loss(self) -> bool:
        return self._replica.scaler is not None and self._replica.scaler.is_enabled()

    def has_finite_gradients(self) -> bool:
        gradients = (parameter.grad for parameter in self._replica.module.parameters())
        return all_finite(gradient for gradient in gradients if gradient is not None)

    def drop_non_finite_gradients(self) -> None:
        """Drop the gradients of a replica that trains alone, if they are not finite.

        A loss scaler skips such a step by itself.
        """
        if not self.scales_loss:
            is_finite = self.has_finite_gradients()
            if not is_finite:
                self._replica.module.zero_grad()
                self.record(self._group.job_rank)
            self.count(is_finite)

    def record(self, job_rank: int) -> None:
        """Log that a rank's update was left out."""
        text = f"rank {job_rank}'s update is not finite, and is left out"
        self._group.events.record("not_finite", job_rank, text)

    def count(self, is_finite: bool) -> None:
        """Count consecutive gradients that are not finite, and leave the job after too many."""
        self._failures = 0 if is_finite else self._failures + 1
        if self._failures >= _MAX_FAILURES:
            self._leave(f"update was not finite {_MAX_FAILURES} times in a row")

    def check_weights(self) -> None:
        if not all_finite(
            parameter for parameter in self._replica.module.parameters() if parameter.requires_grad
        ):
            self._leave("weights are not finite")

    def _leave(self, finding: str) -> NoReturn:
        self._group.step_down(f"its {finding}")
        raise FloatingPointError(
            f"This node's {finding}, so it leaves the job. If the other nodes train on, its device may be "
            "failing. If they do not, check the data and the rate."
        )


def all_finite(tensors: Iterable[Tensor]) -> bool:
    """Whether all values of all these tensors are finite."""
    dense = [as_real(tensor.coalesce().values() if tensor.is_sparse else tensor) for tensor in tensors]
    # A sum of finite values may overflow, so only one that is not finite is looked at closely.
    sums = [tensor.sum(dtype=torch.promote_types(tensor.dtype, torch.float32)).float() for tensor in dense]
    if not sums or torch.stack(sums).isfinite().all():
        return True
    return all(tensor.isfinite().all() for tensor in dense)
