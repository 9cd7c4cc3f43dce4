"""An algorithm that passes every event on to another, which it may replace between two steps."""

from contextlib import AbstractContextManager

import torch
import torch.distributed as dist
from torch import Tensor
from torch.optim import Optimizer

from synclab.core.algorithm import Algorithm, State


class Delegating(Algorithm):
    _held: Algorithm

    @property
    def syncs_gradients(self) -> bool:
        return self._held.syncs_gradients

    @property
    def hears_updates(self) -> bool:
        return self._held.hears_updates

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        return self._held.average(bucket)

    def after_backward(self) -> None:
        self._held.after_backward()

    def before_update(self, optimizer: Optimizer) -> None:
        self._held.before_update(optimizer)

    def after_update(self, optimizer: Optimizer) -> None:
        self._held.after_update(optimizer)

    def after_batch(self, weight: float) -> None:
        self._held.after_batch(weight)

    def after_step(self) -> None:
        self._held.after_step()

    def on_load(self) -> None:
        self._held.on_load()

    def waiting(self) -> AbstractContextManager[None]:
        return self._held.waiting()

    def settle(self) -> None:
        self._held.settle()

    def agree(self) -> dict[str, Tensor]:
        return self._held.agree()

    def estimate_agreed(self) -> dict[str, Tensor]:
        return self._held.estimate_agreed()

    def agree_for_checkpoint(self) -> dict[str, Tensor]:
        return self._held.agree_for_checkpoint()

    def agree_closely(self) -> dict[str, Tensor]:
        return self._held.agree_closely()

    def finish(self) -> None:
        self._held.finish()

    def close(self) -> None:
        self._held.close()

    def shared_state(self) -> State:
        return self._held.shared_state()

    def local_state(self) -> State:
        return self._held.local_state()
