"""The base class of ``Auto``, which forwards the events of training to another algorithm."""

from contextlib import AbstractContextManager

import torch
import torch.distributed as dist
from torch import Tensor
from torch.optim import Optimizer

from synclab.core.algorithm import Algorithm, State


class Delegating(Algorithm):
    """An algorithm that passes events on to ``_delegate``, which a subclass may replace between two steps.

    The subclass itself handles attaching, starting, joining, changes of the view and loading.
    """

    _delegate: Algorithm

    @property
    def syncs_gradients(self) -> bool:
        return self._delegate.syncs_gradients

    @property
    def hears_updates(self) -> bool:
        return self._delegate.hears_updates

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        return self._delegate.average(bucket)

    def after_backward(self) -> None:
        self._delegate.after_backward()

    def before_update(self, optimizer: Optimizer) -> None:
        self._delegate.before_update(optimizer)

    def after_update(self, optimizer: Optimizer) -> None:
        self._delegate.after_update(optimizer)

    def after_batch(self, weight: float) -> None:
        self._delegate.after_batch(weight)

    def after_step(self) -> None:
        self._delegate.after_step()

    def on_load(self) -> None:
        self._delegate.on_load()

    def waiting(self) -> AbstractContextManager[None]:
        return self._delegate.waiting()

    def settle(self) -> None:
        self._delegate.settle()

    def agree(self) -> dict[str, Tensor]:
        return self._delegate.agree()

    def estimate_agreed(self) -> dict[str, Tensor]:
        return self._delegate.estimate_agreed()

    def agree_for_checkpoint(self) -> dict[str, Tensor]:
        return self._delegate.agree_for_checkpoint()

    def agree_closely(self) -> dict[str, Tensor]:
        return self._delegate.agree_closely()

    def finish(self) -> None:
        self._delegate.finish()

    def close(self) -> None:
        self._delegate.close()

    def shared_state(self) -> State:
        return self._delegate.shared_state()

    def local_state(self) -> State:
        return self._delegate.local_state()
