"""Synchronous SGD with backup workers, the baseline of the paper on batch orchestration."""

import torch
from torch import Tensor

from synclab._checks import is_count, require, require_server
from synclab._tensors import as_bytes, as_real
from synclab.balance.feeds import Turns
from synclab.core.algorithm import Algorithm, Replica
from synclab.core.shared_clock import SharedClock
from synclab.core.spec import Spec, Stats
from synclab.server.gradients import DTYPES, Gradients
from synclab.server.members import Members
from synclab.server.messages import Kind, Message, no_bytes
from synclab.server.node import Service


class BackupWorkers(Algorithm):
    """Takes each step on the first gradients to arrive, and drops the late ones.

    The gradients go to the interaction node, a server in threads of rank 0's process. Every worker applies
    every step's mean with its own optimiser, so the replicas stay equal. A late worker catches up by applying
    the means that it missed, without computing. If a worker dies or freezes, the others go on. If rank 0
    does, all stop.

    From Chen et al., "Revisiting Distributed Synchronous SGD" (https://arxiv.org/abs/1604.00981).

    Args:
        backups: How many gradients a step does not wait for. Of M workers, it uses the first M − ``backups``.
        patience: Seconds of silence after which a worker, or the interaction node, counts as frozen.
        dedicated_node: Rank 0 only serves and does not train, so that the interaction node has its link to
            itself.
        own_data: Must be ``False``: a worker here counts by its speed, not by its share of the data.
    """

    state_name = "backup"

    def __init__(
        self,
        *,
        backups: int = 1,
        patience: float = 20.0,
        dedicated_node: bool = False,
        own_data: bool = False,
    ) -> None:
        require(backups == 0 or is_count(backups), "backups", backups, "a whole number of 0 or more")
        require_server(patience, dedicated_node, own_data)
        self.backups = backups
        self.patience = patience
        self.dedicated_node = dedicated_node
        self._may_differ = False
        self._metrics: dict[str, float] = {}

    def spec(self) -> Spec:
        return Spec("backup", backups=self.backups, patience=self.patience, dedicated=self.dedicated_node)

    def stats(self) -> Stats:
        return Stats(metrics=self._metrics)

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        workers = replica.group.size - 1 if self.dedicated_node else replica.group.size
        if 1 < workers <= self.backups:
            raise ValueError(f"backups={self.backups} leaves none of {workers} gradients. Use fewer backups.")
        self._clock = _OwnShardClock(self)
        replica.shares = self._clock

    def start(self) -> None:
        optimizers = self.replica.optimizers
        if len(optimizers) != 1 or isinstance(optimizers[0], torch.optim.LBFGS):
            raise ValueError(
                "A late worker catches up by replaying one gradient for each step, which several optimisers "
                "and L-BFGS do not allow. Batch orchestration takes both."
            )
        self._optimizer = optimizers[0]
        self._link = self.replica.group.serve(self._offer_services, dedicated=self.dedicated_node)
        self._applied_steps = 0
        """The steps whose mean gradient this worker has applied."""
        self._open_step = 0
        """The step for which the server was collecting gradients when it last answered."""
        self._used_gradients = 0
        """How many of this worker's gradients have arrived in time in this epoch."""
        self._has_mean = False
        """Whether this worker has received the mean gradient of the current step."""

    @property
    def is_in_time(self) -> bool:
        """Whether this worker's next gradient could still count, as far as it knows."""
        return self._applied_steps >= self._open_step and self.replica.group.trains

    def after_backward(self) -> None:
        self._follow_optimizer()
        with self._clock.stopwatch.paused():
            self._exchange_gradients(offer=self.replica.group.trains)

    def catch_up(self) -> None:
        """End one of the cluster's steps. A worker that sat it out fetches and applies its mean."""
        if not self._has_mean:
            self.replica.replay_step(lambda: self._exchange_gradients(offer=False))
        self._has_mean = False
        self._may_differ = True

    def after_epoch(self) -> None:
        counts = enumerate(self.replica.group.gather(self._used_gradients))
        self._used_gradients = 0
        self._metrics = {f"backup/used/rank{rank}": count for rank, count in counts if count is not None}

    def agree(self) -> dict[str, Tensor]:
        # Weights differ too, if a batch hook changes them: a worker that catches up runs none.
        if self._may_differ:
            self._may_differ = False
            self.replica.group.average_where_different(self.replica.tensors())
        return {}

    def _follow_optimizer(self) -> None:
        """Take up an optimiser that the loop has replaced. Raise if some worker may have missed that."""
        optimizers = list(self.replica.optimizers)
        if optimizers == [self._optimizer]:
            return
        if len(optimizers) > 1 or not self._clock.all_have_a_turn:
            raise ValueError(
                "A late worker skips the loop's body, and so would go on with the old optimiser. With backup "
                "workers, keep a single optimiser, and replace it only between epochs."
            )
        self._optimizer = optimizers[0]

    def _offer_services(self, members: Members, services: dict[int, Service]) -> None:
        services[Kind.GRADIENT] = Gradients(members, min(self.backups, len(members.training) - 1))

    def _exchange_gradients(self, *, offer: bool) -> None:
        """Replace the parameters' gradients with the step's mean, from the server. ``offer`` sends the own.

        The flat gradient is followed by one flag for each parameter, so that an unused one's stays None.
        """
        groups = self._optimizer.param_groups
        clock = self._clock
        parameters = [p for group in groups for p in group["params"] if p.requires_grad]
        reals = list(map(as_real, parameters))
        is_fp64 = any(real.dtype == torch.float64 for real in reals)
        sizes = [*(real.numel() for real in reals), len(parameters)]
        payload = no_bytes()
        if offer and any(p.grad is not None for p in parameters):
            flat = torch.zeros(sum(sizes), dtype=DTYPES[is_fp64])
            *parts, flags = flat.split(sizes)
            flags.copy_(torch.tensor([p.grad is not None for p in parameters]))
            for part, parameter in zip(parts, parameters, strict=True):
                if parameter.grad is not None:
                    part.copy_(as_real(parameter.grad.to_dense()).flatten())
            payload = as_bytes(flat)

        epoch_to_cut = clock.epochs_begun if clock.wants_early_sync else 0
        numbers = (self._applied_steps, is_fp64, epoch_to_cut)
        answer = self._link.data.ask(Message(Kind.GRADIENT, numbers, payload))
        used, self._open_step, cut, _ = answer.numbers
        self._applied_steps += 1
        self._used_gradients += used
        self._has_mean = True
        # Some worker has asked for this epoch to end early, and all end it at this step.
        if cut and cut == clock.epochs_begun:
            clock.last_step = clock.step
        mean = answer.payload.view(DTYPES[is_fp64]) if len(answer.payload) else torch.zeros(sum(sizes))
        *parts, flags = mean.split(sizes)
        for part, parameter, real, flag in zip(parts, parameters, reals, flags.tolist(), strict=True):
            gradient = torch.empty_like(real).copy_(part.view(real.shape))
            gradient = torch.view_as_complex(gradient) if parameter.is_complex() else gradient
            parameter.grad = gradient if flag else None


class _OwnShardClock(SharedClock):
    """Gives a worker the batches of its own shard, in those steps for which it is not already late."""

    moves_samples = False
    step = 0
    all_have_a_turn = True
    """Whether every rank trains in the current step. That holds in an epoch's first, so that all have metrics
    to reduce at its end.
    """

    def __init__(self, algorithm: BackupWorkers) -> None:
        super().__init__(algorithm.replica.group)
        self._algorithm = algorithm

    def deal(self, steps: range, lookahead: int) -> Turns:
        for step in steps:
            self.step = step
            self.all_have_a_turn = step == steps.start
            if self._algorithm.is_in_time or self.all_have_a_turn:
                yield self.group.rank
            yield None

    def after_turns(self, step: int) -> None:
        self._algorithm.catch_up()
