"""Wraps the module in DDP while the algorithm synchronises gradients, and unwraps it when that ends."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from synclab._upstream import around_buffer_broadcasts, detach_reducer
from synclab.core.algorithm import Algorithm, Replica

builds_wrapper = ContextVar("builds_wrapper", default=False)
"""True while synclab builds a ``DistributedDataParallel`` for itself."""


class Wrapper:
    """Manages the DDP wrapper, whose communication hook hands each gradient bucket to the algorithm.

    Args:
        wrap: Builds the DDP wrapper. None if one of synclab's own reducers takes DDP's place.
        shares_buffers: As DDP's ``broadcast_buffers``.
        on_reduction: Called when a step's last bucket is handed over.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        replica: Replica,
        wrap: Callable[[nn.Module], DistributedDataParallel] | None,
        shares_buffers: bool,
        on_reduction: Callable[[], None],
    ) -> None:
        self._algorithm = algorithm
        self._replica = replica
        self._wrap = wrap
        self.shares_buffers = shares_buffers
        self._on_reduction = on_reduction
        self.model: nn.Module = replica.module
        """The module, or DDP around it."""
        self._frozen: list[Tensor] = []

    @property
    def keeps_own_buffers(self) -> bool:
        """Whether the user wants each rank's buffers left as they are."""
        if isinstance(self.model, DistributedDataParallel):
            return not self.model.broadcast_buffers
        return self._replica.group.is_elastic and self._algorithm.syncs_gradients and not self.shares_buffers

    def no_sync(self) -> AbstractContextManager[None]:
        return self.model.no_sync() if isinstance(self.model, DistributedDataParallel) else nullcontext()

    def share_buffers_in_next_pass(self) -> None:
        if isinstance(self.model, DistributedDataParallel):
            self.model.require_forward_param_sync = True

    def fit(self) -> None:
        """Wrap or unwrap the module, as the algorithm needs now. Wrapping also equalises the weights."""
        replica = self._replica
        module = replica.module
        wrap = self._wrap if self._algorithm.syncs_gradients else None
        # DDP fixes its parameters when it wraps the model, and would let an unfrozen layer drift apart.
        if wrap is None or any(parameter.requires_grad for parameter in self._frozen):
            self.remove()
        if wrap is None or self.model is not module:
            return
        self._frozen = [parameter for parameter in module.parameters() if not parameter.requires_grad]
        with building_wrapper():
            wrapper = wrap(module)
        self.model = wrapper
        wrapper.register_comm_hook(None, self._average)
        # In the buffer broadcast a fast rank waits for a slow one's loader, which is not its own work.
        around_buffer_broadcasts(wrapper, replica.shares.stopwatch.paused())
        own = dict(module.named_buffers()) if self.keeps_own_buffers else {}
        replica.group.copy_where_different(
            {name: tensor for name, tensor in replica.tensors().items() if name not in own}
        )

    def remove(self) -> None:
        if isinstance(self.model, DistributedDataParallel):
            detach_reducer(self.model)
        self.model = self._replica.module
        self._frozen = []

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _average(self, _state: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        self._replica.group.progress.buckets += 1
        if bucket.is_last():
            self._on_reduction()
            self._replica.shares.stopwatch.pause()
        return self._algorithm.average(bucket)


@contextmanager
def building_wrapper() -> Iterator[None]:
    """Context in which ``synclab.enable`` does not intercept ``DistributedDataParallel``."""
    token = builds_wrapper.set(True)
    try:
        yield
    finally:
        builds_wrapper.reset(token)
