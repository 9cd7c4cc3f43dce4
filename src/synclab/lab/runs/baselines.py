"""Strategies that studies compare with: PyTorch's own communication hooks, and DDP with a lead."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from pytorch_lightning.strategies import DDPStrategy
from torch.distributed.algorithms.ddp_comm_hooks.post_localSGD_hook import (
    PostLocalSGDState,
    post_localSGD_hook,
)
from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook import PowerSGDState, powerSGD_hook
from torch.distributed.algorithms.model_averaging.utils import average_parameters
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from synclab._checks import is_count, require, require_count
from synclab.algorithms import GradientSync
from synclab.codecs import PowerSGD
from synclab.core.partial.blocks import Blocks
from synclab.core.partial.budget import Plan
from synclab.core.partial.lead import Lead
from synclab.core.spec import Spec, Stats
from synclab.core.storage import Storage
from synclab.integrations.lightning.strategy import Adapter

_FREE_LINK = Plan(blocks=1, bits=8, every=2)


class _Hooked(DDPStrategy):
    """DDP with a communication hook, on CPUs too."""

    def __init__(self, state: object, hook: Callable[..., Any], **arguments: Any) -> None:
        super().__init__(ddp_comm_state=state, ddp_comm_hook=hook, **arguments)
        self._hook_state = state
        self._hook = hook

    def configure_ddp(self) -> None:
        super().configure_ddp()
        # Lightning registers the hook on CUDA alone, and elsewhere drops it without a word.
        if self.root_device.type != "cuda":
            assert isinstance(self.model, DistributedDataParallel)
            self.model.register_comm_hook(self._hook_state, self._hook)


class TorchPowerSGD(_Hooked):
    """PyTorch's hook for PowerSGD (https://arxiv.org/abs/1905.13727), from step ``start_step`` on."""

    def __init__(self, *, rank: int = 4, start_step: int = 2, **ddp_arguments: Any) -> None:
        require_count("rank", rank)
        require(is_count(start_step) and start_step >= 2, "start_step", start_step, "2 or more")
        state = PowerSGDState(None, matrix_approximation_rank=rank, start_powerSGD_iter=start_step)
        super().__init__(state, powerSGD_hook, **ddp_arguments)
        self.rank = rank
        self.warmup_steps = start_step

    def spec(self) -> Spec:
        return Spec(codec=PowerSGD(rank=self.rank))


class TorchPostLocalSGD(_Hooked):
    """PyTorch's post-local SGD (https://arxiv.org/abs/1808.07217).

    It is DDP for ``warmup_steps``, and then averages the replicas once in ``every`` steps.
    """

    def __init__(self, *, every: int = 32, warmup_steps: int = 0, **ddp_arguments: Any) -> None:
        require_count("every", every)
        require(warmup_steps == 0 or is_count(warmup_steps), "warmup_steps", warmup_steps, "0 or more")
        state = PostLocalSGDState(None, None, warmup_steps, post_local_gradient_allreduce=False)
        super().__init__(state, post_localSGD_hook, model_averaging_period=every, **ddp_arguments)
        self._every = every
        self.warmup_steps = warmup_steps

    def spec(self) -> Spec:
        return Spec("round", every=self._every)

    def stats(self) -> Stats:
        return Stats(agreed=not self._replicas_differ())

    def _replicas_differ(self) -> bool:
        assert self.lightning_module is not None
        local_steps = self.lightning_module.global_step - self.warmup_steps
        # PyTorch averages after the first local step, and every ``every`` steps from there.
        return local_steps > 0 and (local_steps - 1) % self._every != 0

    def average_now(self) -> None:
        """Average the replicas, which PyTorch leaves apart when training ends in mid-round."""
        assert self.lightning_module is not None and dist.group.WORLD is not None
        if self._replicas_differ():
            average_parameters(self.lightning_module.parameters(), dist.group.WORLD)


class _LeadingGradientSync(GradientSync):
    """DDP's updates, with gradients taken as far ahead as partial averaging takes them on a free link."""

    def start(self) -> None:
        self._parameters = [
            parameter for parameter in self.replica.module.parameters() if parameter.requires_grad
        ]
        self._numbers = tuple(range(len(self._parameters)))
        storage = Storage(self.replica.group.device, offload=False)
        self._lead = Lead(self._parameters, Blocks(self._parameters, storage))

    @torch.no_grad()
    def before_update(self, optimizer: Optimizer) -> None:
        self._lead.before_update(self._numbers, list(self._parameters))

    @torch.no_grad()
    def after_update(self, optimizer: Optimizer) -> None:
        self._lead.after_update(self._numbers, list(self._parameters), _FREE_LINK.age, pace=1.0)


class DDPWithLead(Adapter, DDPStrategy):
    """DDP that takes gradients at extrapolated weights, as partial averaging does with its *lead*.

    It shows how much of partial averaging's quality is open to DDP too, on tasks with one optimiser.
    """

    def __init__(self, **ddp_arguments: Any) -> None:
        super().__init__(_LeadingGradientSync(), **ddp_arguments)
