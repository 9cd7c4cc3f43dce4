"""What a training loop calls in place of DDP's wrapper."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from synclab.core.synchroniser import Synchroniser


class SyncedModel(nn.Module):
    """Stands where DDP's wrapper would, and stays the same object when the algorithm changes."""

    def __init__(
        self,
        sync: Synchroniser,
        before_forward: Callable[[], None] = lambda: None,
        after_forward: Callable[[Any], None] = lambda _output: None,
    ) -> None:
        super().__init__()
        self._after_forward = after_forward
        self.module, self._sync, self._before_forward = sync.replica.module, sync, before_forward
        self.accumulates = self.in_consensus = False

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        self._before_forward()
        self._sync.group.progress.ticks += 1
        # DDP would share its buffers, for which a rank that validates alone would wait for ever.
        if not torch.is_grad_enabled():
            return self.module(*arguments, **keywords)
        output = self._sync.model(*arguments, **keywords)
        self._after_forward(output)
        return output

    def __getstate__(self) -> Any:
        raise TypeError(
            "sync.model cannot be copied or pickled. Use the bare model, which is sync.model.module."
        )

    @contextmanager
    def consensus(self, *, meets: bool = True) -> Iterator[None]:
        undo = meets and self._sync.agree()
        before, self.in_consensus = self.in_consensus, True
        has_failed = True
        try:
            yield
            has_failed = False
        finally:
            self.in_consensus = before
            if undo:
                self._sync.disagree(alone=has_failed)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        before, self.accumulates = self.accumulates, True
        try:
            with self._sync.no_sync():
                yield
        finally:
            self.accumulates = before
