"""Lightning's training loop for algorithms under which fast ranks take more steps than slow ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab.balance.feeds import OwnStream, Turn
from synclab.core.cluster_steps import ClusterSteps
from synclab.groups.base import ReplicaGroup
from synclab.integrations.lightning.collectives import route_metrics
from synclab.integrations.lightning.patches import DataFetcher, Patches
from synclab.integrations.lightning.patches.cluster_loop import ClusterLoop

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class UnequalSteps:
    """Replaces Lightning's batch by one of the cluster's, in which this rank takes any number of turns.

    A turn is one of this rank's own optimiser steps, during which it is ``alone``. All ranks still validate,
    save and stop together.
    """

    def __init__(
        self,
        trainer: Trainer,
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
        self._stream: tuple[DataFetcher, OwnStream] | None = None
        self._alone = False
        self._wants_stop = False
        self._steps_in_turn = int(trainer.lightning_module.automatic_optimization)
        """By how much a turn raises ``global_step``. Under manual optimisation, 0 until the first batch."""
        patches.instead_of_each_batch(self._advance)
        patches.after_each_epoch(self.agree_to_stop)

    @property
    def alone(self) -> bool:
        """Whether this rank must do without collectives now."""
        # After an exception the other ranks may be anywhere.
        return self._alone or bool(self._trainer.interrupted)

    def start(self) -> None:
        """Refuse the Trainer's settings that need ranks in step."""
        trainer = self._trainer
        module = self._trainer.lightning_module
        cause = "Under this strategy ranks take unequal numbers of steps, so"
        if trainer.val_check_batch is None:
            raise ValueError(f"{cause} each would time val_check_interval alone. Give it in batches.")
        if trainer.lr_scheduler_configs and not module.automatic_optimization:
            fix = "Use automatic optimisation."
            raise ValueError(f"{cause} schedulers that the module steps itself would drift apart. {fix}")
        route_metrics(module, self._patches, lambda: None if self.alone else self._group)

    def stream(self, fetcher: DataFetcher) -> OwnStream:
        """This rank's own batches as a stream that can restart, and that lasts across epochs."""
        if self._stream is None or self._stream[0] is not fetcher:
            self._stream = fetcher, OwnStream(lambda: next(fetcher)[0], lambda: iter(fetcher))
        return self._stream[1]

    def replay_step(self, set_gradients: Callable[[], None]) -> None:
        """Step the optimiser on the gradients that ``set_gradients`` puts in place, as a late worker must."""

        def closure() -> Tensor:
            set_gradients()
            # Without a loss, Lightning would not unscale the gradients.
            return torch.zeros(())

        trainer = self._trainer
        module = self._trainer.lightning_module
        with self._loop.own_step(rewind=0):
            optimizer = cast(Optimizer, module.optimizers())
            module.optimizer_step(trainer.current_epoch, self._index, optimizer, closure)

    def agree_to_stop(self) -> None:
        """Set ``should_stop`` on all ranks if any has set it."""
        self._trainer.should_stop = any(self._group.gather(bool(self._trainer.should_stop)))

    def reduce_epoch_logs(self) -> None:
        """Reduce the epoch's logs in one order, if ranks logged different keys.

        A key that some lack stays local.
        """
        reductions = self._loop.epoch_reductions()
        logged = [keys for keys in self._group.gather(list(reductions)) if keys is not None]
        if any(keys != logged[0] for keys in logged):
            for key in sorted(reductions):
                with self._without_collectives(not all(key in keys for keys in logged)):
                    reductions[key]()

    @contextmanager
    def _without_collectives(self, alone: bool = True) -> Iterator[None]:
        self._alone = alone
        yield
        self._alone = False

    def _advance(self) -> None:
        """Run one of the cluster's batches. This rank takes its turns in the last batch of each step."""
        trainer = self._trainer
        index = self._index = trainer.fit_loop.batch_idx + 1
        stopping = trainer.should_stop
        ends_step = index == self._steps.span_of(index)[-1]
        last = index + 1 == trainer.num_training_batches
        idle = True
        if ends_step:
            with self._without_collectives(), self._steps.step(index) as step:
                for turn in step.turns:
                    idle = False
                    self._run_turn(turn, step.span)
                self._defer_stop(stopping)
            if step.is_last:
                stop = any(self._group.gather(self._wants_stop))
                self._wants_stop = False
                stopping = trainer.should_stop = stopping or stop
                last |= not (stop and self._loop.may_stop)
        if not self._steps_in_turn:
            # Lightning counts each optimiser's step. All ranks go by the first batch.
            self._steps_in_turn = max([1, *filter(None, self._group.gather(self._loop.own_steps))])
        with self._loop.cluster_batch(steps=self._steps_in_turn if ends_step else 0, last=last):
            self._after_batch(index, last)
        self._defer_stop(stopping)
        if ends_step and idle:
            self._loop.log_latest()

    def _run_turn(self, turn: Turn, span: range) -> None:
        with self._loop.own_step(rewind=len(span) - 1):
            for number, batch in enumerate(turn.batches, start=1):
                # Lightning steps the optimiser early only for the last batch of an epoch.
                short = span.stop == self._trainer.num_training_batches or turn.count < len(span)
                if not self._loop.run_batch(batch, last=number == turn.count and short):
                    self._steps.request_sync()
                    break

    def _defer_stop(self, stopping: bool) -> None:
        """Hold back a new ``should_stop`` until all ranks have heard of it.

        ``stopping`` is the agreed value.
        """
        self._wants_stop |= bool(self._trainer.should_stop) and not stopping
        if self._wants_stop and self._loop.may_stop:
            self._steps.request_sync()
        self._trainer.should_stop = stopping
