"""Synchronous SGD with backup workers (Chen et al., 2016)."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch.optim import Optimizer

from synclab._checks import is_count, require
from synclab.balance.feeds import Turns
from synclab.server.gradients import DTYPES, Gradients
from synclab.server.node import InteractionNode
from synclab.server.wire import Kind, Message, as_bytes, no_bytes
from synclab.strategies.common.replicas import as_real, shared_tensors
from synclab.strategies.served.engine import Served

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class BackupWorkers(Served):
    """Takes each step on the first gradients to arrive, and drops the late ones.

    Every worker applies every step's mean with its own optimiser, so the replicas stay equal. A late one
    catches up by applying the means that it missed, without computing. If a worker dies or freezes, the
    others go on. If rank 0 does, all stop.

    Args:
        backups: How many gradients a step does not wait for.
        patience: Seconds of silence after which a worker, or the interaction node, counts as frozen.
        dedicated_node: Rank 0 only serves, so that the interaction node has that rank's link to itself.
        **ddp_arguments: Passed on to ``DDPStrategy``. Those that tune DDP's buckets have no effect.
    """

    _engine_name = "backup"

    def __init__(
        self, *, backups: int = 1, patience: float = 20.0, dedicated_node: bool = False, **ddp_arguments: Any
    ) -> None:
        require(backups == 0 or is_count(backups), "backups", backups, "a whole number of 0 or more")
        if "codec" in ddp_arguments:
            raise TypeError(f"{type(self).__name__} takes no codec. BatchOrchestrationStrategy does.")
        super().__init__(patience=patience, dedicated_node=dedicated_node, codec=None, **ddp_arguments)
        self._backups = backups
        self._open_step = self._step = self._used = 0
        self._stepped = self._catching_up = False

    def setup(self, trainer: "Trainer") -> None:
        super().setup(trainer)
        if trainer.state.fn != "fit":
            return
        trainers = self.world_size - self._dedicated
        if 1 < trainers <= self._backups:
            raise ValueError(
                f"backups={self._backups} leaves none of {trainers} gradients. Use fewer backups."
            )
        if not self._module.automatic_optimization or any(
            isinstance(o, torch.optim.LBFGS) for o in self.optimizers
        ):
            raise ValueError(
                "A late worker catches up by replaying one gradient for each step, which manual optimisation "
                "and L-BFGS do not allow. BatchOrchestrationStrategy takes both."
            )

    def on_train_start(self) -> None:
        self._open_step = 0
        super().on_train_start()

    def optimizer_step(
        self, optimizer: Optimizer, closure: Callable[[], Any], *args: Any, **kwargs: Any
    ) -> Any:
        def with_mean_gradient() -> Any:
            loss = closure()
            self._swap_gradients(optimizer, offer=not (self._catching_up or self._only_serves))
            # Without a loss, Lightning would not unscale the gradients.
            return torch.zeros(()) if loss is None else loss

        return super().optimizer_step(optimizer, with_mean_gradient, *args, **kwargs)

    def _offer_services(self, node: InteractionNode) -> None:
        backups = min(self._backups, self.world_size - self._dedicated - 1)
        node.services[Kind.GRADIENT] = Gradients(node.members, backups, self._module.global_step)

    def _moves_samples(self) -> bool:
        return False

    def _deal(self, steps: range, loader_lookahead: int) -> Turns:
        for self._step in steps:
            in_time = self._module.global_step >= self._open_step and not self._only_serves
            # Every rank trains in every epoch, so that all have metrics to reduce at its end.
            if in_time or self._step == steps.start:
                yield self.global_rank
            yield None

    def _after_turns(self, step: int) -> None:
        assert self._loop is not None
        if not self._stepped:
            trainer, self._catching_up = self._module.trainer, True
            with self._loop.own_step(rewind=0):
                index = next(self._spans(step))[-1]
                optimizer = self._module.optimizers()
                self._module.optimizer_step(trainer.current_epoch, index, optimizer, lambda: None)  # type: ignore[arg-type]
        self._stepped = self._catching_up = False
        super()._after_turns(step)

    def _swap_gradients(self, optimizer: Optimizer, *, offer: bool) -> None:
        """A gradient is followed by one flag for each parameter, so that an unused one stays None."""
        assert self._link is not None
        parameters = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
        reals = list(map(as_real, parameters))
        wide = any(each.dtype == torch.float64 for each in reals)
        sizes, payload = [*(each.numel() for each in reals), len(parameters)], no_bytes()
        if offer and any(p.grad is not None for p in parameters):
            flat = torch.zeros(sum(sizes), dtype=DTYPES[wide])
            *parts, flags = flat.split(sizes)
            flags.copy_(torch.tensor([p.grad is not None for p in parameters]))
            for part, parameter in zip(parts, parameters, strict=True):
                if parameter.grad is not None:
                    part.copy_(as_real(parameter.grad.to_dense()).flatten())
            payload = as_bytes(flat)

        numbers = self._module.global_step, wide, self._epochs_begun if self._wants_cut else 0
        answer = self._link.data.ask(Message(Kind.GRADIENT, numbers, payload))
        used, self._open_step, cut, _ = answer.numbers
        self._used, self._stepped = self._used + used, True
        if cut == self._epochs_begun:
            self._last_step = self._step
        mean = answer.payload.view(DTYPES[wide]) if len(answer.payload) else torch.zeros(sum(sizes))
        *parts, flags = mean.split(sizes)
        for part, parameter, real, flag in zip(parts, parameters, reals, flags.tolist(), strict=True):
            gradient = torch.empty_like(real).copy_(part.view(real.shape))
            gradient = torch.view_as_complex(gradient) if parameter.is_complex() else gradient
            parameter.grad = gradient if flag else None

    def _after_epoch(self) -> None:
        super()._after_epoch()
        counts, self._used = self._from_all_ranks(self._used), 0
        self._log(
            {f"backup/used/rank{rank}": count for rank, count in enumerate(counts) if count is not None}
        )

    def _agree(self) -> None:
        # Weights differ too, if a batch hook changes them: a worker that catches up runs none.
        self._average_where_different(shared_tensors(self._module))
