"""Runs a shared clock inside Lightning's loop, which counts the cluster's steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from synclab.balance.feeds import OwnStream, Turn
from synclab.core.cluster_steps import ClusterSteps
from synclab.groups.base import ReplicaGroup
from synclab.integrations.lightning.collectives import route_metrics
from synclab.integrations.lightning.patches import ClusterLoop, Patches


class UnequalSteps:
    """All ranks validate, save and stop together. Within its turns a rank is ``alone``."""

    def __init__(
        self,
        trainer: Any,
        group: ReplicaGroup,
        steps: ClusterSteps,
        patches: Patches,
        after_batch: Callable[[int, bool], None],
    ) -> None:
        self._trainer = trainer
        self._group = group
        self._steps = steps
        self._patches = patches
        self._after_batch = after_batch
        self._loop = ClusterLoop(trainer)
        self._stream: tuple[Any, OwnStream] | None = None
        self._alone = self._wants_stop = False
        self._steps_in_turn = int(trainer.lightning_module.automatic_optimization)
        patches.instead_of_each_batch(self._advance)
        patches.after_each_epoch(self.agree_to_stop)

    @property
    def alone(self) -> bool:
        # After an exception the other ranks may be anywhere.
        return self._alone or bool(self._trainer.interrupted)

    def start(self) -> None:
        trainer = self._trainer
        module = self._trainer.lightning_module
        cause = "Under this strategy ranks take unequal numbers of steps, so"
        if trainer.val_check_batch is None:
            raise ValueError(f"{cause} each would time val_check_interval alone. Give it in batches.")
        if trainer.lr_scheduler_configs and not module.automatic_optimization:
            fix = "Use automatic optimisation."
            raise ValueError(f"{cause} schedulers that the module steps itself would drift apart. {fix}")
        route_metrics(module, self._patches, lambda: None if self.alone else self._group)

    def stream(self, fetcher: Any) -> OwnStream:
        if self._stream is None or self._stream[0] is not fetcher:
            self._stream = fetcher, OwnStream(lambda: next(fetcher)[0], lambda: iter(fetcher))
        return self._stream[1]

    def replay_step(self, set_gradients: Callable[[], None]) -> None:
        def closure() -> Tensor:
            set_gradients()
            # Without a loss, Lightning would not unscale the gradients.
            return torch.zeros(())

        trainer = self._trainer
        module = self._trainer.lightning_module
        with self._loop.own_step(rewind=0):
            module.optimizer_step(trainer.current_epoch, self._index, module.optimizers(), closure)

    def agree_to_stop(self) -> None:
        self._trainer.should_stop = any(self._group.gather(bool(self._trainer.should_stop)))

    def reduce_epoch_logs(self) -> None:
        """What is logged at some batches only may be missing on a rank, or come in another order."""
        reductions = self._loop.epoch_reductions()
        logged = [keys for keys in self._group.gather(list(reductions)) if keys is not None]
        if any(keys != logged[0] for keys in logged):
            for key in sorted(reductions):
                with self._on_its_own(not all(key in keys for keys in logged)):
                    reductions[key]()

    @contextmanager
    def _on_its_own(self, alone: bool = True) -> Iterator[None]:
        self._alone = alone
        yield
        self._alone = False

    def _advance(self) -> None:
        trainer = self._trainer
        index = self._index = trainer.fit_loop.batch_idx + 1
        stopping = trainer.should_stop
        stepped = index == self._steps.span_of(index)[-1]
        last = index + 1 == trainer.num_training_batches
        idle = True
        if stepped:
            with self._on_its_own(), self._steps.step(index) as step:
                for turn in step.turns:
                    idle = False
                    self._take_turn(turn, step.span)
                self._defer_stop(stopping)
            if step.is_last:
                stop = any(self._group.gather(self._wants_stop))
                self._wants_stop = False
                stopping = trainer.should_stop = stopping or stop
                last |= not (stop and self._loop.may_stop)
        if not self._steps_in_turn:
            # Lightning counts each optimiser's step. All ranks go by the first batch.
            self._steps_in_turn = max([1, *filter(None, self._group.gather(self._loop.own_steps))])
        with self._loop.cluster_batch(steps=stepped * self._steps_in_turn, last=last):
            self._after_batch(index, last)
        self._defer_stop(stopping)
        if stepped and idle:
            self._loop.log_latest()

    def _take_turn(self, turn: Turn, span: range) -> None:
        with self._loop.own_step(rewind=len(span) - 1):
            for number, batch in enumerate(turn.batches, start=1):
                # Lightning steps the optimiser early only for the last batch of an epoch.
                short = span.stop == self._trainer.num_training_batches or turn.count < len(span)
                if not self._loop.run_batch(batch, last=number == turn.count and short):
                    self._steps.ask_to_meet()
                    break

    def _defer_stop(self, stopping: bool) -> None:
        """One rank's ``should_stop`` must wait until all have heard of it."""
        self._wants_stop |= bool(self._trainer.should_stop) and not stopping
        if self._wants_stop and self._loop.may_stop:
            self._steps.ask_to_meet()
        self._trainer.should_stop = stopping
