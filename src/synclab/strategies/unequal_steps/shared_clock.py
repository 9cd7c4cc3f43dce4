"""Training in which ranks take unequal numbers of steps, under one count of the cluster's progress."""

import itertools
import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from torch import nn

from synclab._upstream import ClusterLoop
from synclab.balance.feeds import OwnStream, PooledFeed, Turn, Turns
from synclab.balance.ledger import draw_pool, has_indices
from synclab.balance.loaders import Redirected
from synclab.strategies.unequal_steps.collectives import OutOfStep

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class SharedClock(OutOfStep):
    """A step of the cluster is as many batches as there are ranks, whoever trains on them.

    Every rank passes through every such step, and takes any number of turns in it. Lightning counts the
    steps, so all ranks validate, save and stop together. Within its turns a rank is alone.

    A rank that wants to stop or to end the epoch says so through ``_wants_cut``. The engine then names a
    step that no rank has passed as ``_last_step``, where all meet.
    """

    _feed: PooledFeed | OwnStream | None = None
    _stream: OwnStream | None = None
    _stream_source: object = None
    _wants_stop = _wants_next_epoch = False
    _last_step = 0

    def process_dataloader(self, dataloader: Any) -> object:
        if self._loop is not None and self._module.trainer.training and has_indices(dataloader):
            return Redirected(dataloader)
        return super().process_dataloader(dataloader)

    def on_validation_end(self) -> None:
        super().on_validation_end()
        if self._loop is not None:
            self._agree_to_stop()

    def teardown(self) -> None:
        self._feed = self._stream = self._stream_source = None
        super().teardown()

    def _share_the_clock(self, trainer: "Trainer") -> None:
        self._refuse_dataloader_iter()
        self._loop = ClusterLoop(trainer, self._begin_epoch, self._advance)
        self._loop.after_each_epoch(self._agree_to_stop)
        self._alone = self._wants_stop = False

    def _deal(self, steps: range, loader_lookahead: int) -> Turns:
        """This rank's slots in each of the epoch's remaining ``steps``. It must get one in the first."""
        raise NotImplementedError

    def _take_turns(self, span: range) -> int:
        assert self._feed is not None
        turns = 0
        for turn in self._feed.turns_of_step(span):
            self._take_turn(turn, span)
            turns += 1
        return turns

    def _take_turn(self, turn: Turn, span: range) -> None:
        assert self._loop is not None
        with self._loop.own_step(rewind=len(span) - 1):
            for number, batch in enumerate(turn.batches, start=1):
                # Lightning steps the optimiser early only for the last batch of an epoch.
                last = number == turn.count and (span.stop == self._batches or turn.count < len(span))
                if not self._loop.run_batch(batch, last=last):
                    self._wants_next_epoch = True
                    break

    def _after_turns(self, step: int) -> None:
        """Called in every step, whether or not this rank had a turn."""

    def _after_cluster_batch(self, *, ends_epoch: bool) -> None:
        """Called on all ranks, ahead of the checkpoint callbacks."""

    def _moves_samples(self) -> bool:
        return True

    def _takes_pooled_batches(self) -> bool:
        return True

    @property
    def _wants_cut(self) -> bool:
        assert self._loop is not None
        return self._wants_next_epoch or (self._wants_stop and self._loop.may_stop)

    def _refuse_what_needs_lockstep(self) -> None:
        trainer, module = self._module.trainer, self._module
        if any(isinstance(layer, nn.SyncBatchNorm) for layer in module.modules()):
            problem = "SyncBatchNorm would wait for ever. Use plain BatchNorm"
        elif trainer.val_check_batch is None:
            problem = "each would time val_check_interval alone. Give it in batches"
        elif trainer.lr_scheduler_configs and not module.automatic_optimization:
            problem = "schedulers that the module steps itself would drift apart. Use automatic optimisation"
        else:
            return
        raise ValueError(f"Under {type(self).__name__} ranks take unequal numbers of steps, so {problem}.")

    def _begin_epoch(self, first_index: int) -> None:
        assert self._loop is not None
        self._refuse_what_needs_lockstep()
        trainer = self._module.trainer
        self._batches, self._accumulate = trainer.num_training_batches, trainer.accumulate_grad_batches
        sized = math.isfinite(self._batches)
        end = math.ceil(self._batches / self._accumulate) if sized else sys.maxsize // self.world_size
        steps = range(first_index // self._accumulate, end)
        self._last_step, self._wants_next_epoch = end - 1, False

        loader, pool = trainer.train_dataloader, None
        if isinstance(loader, Redirected) and self._moves_samples():
            pool = draw_pool(loader.loader, self.global_rank, self.world_size, self._from_all_ranks)
        turns = self._deal(steps, 0 if pool is None else loader.lookahead)  # type: ignore[union-attr]
        if isinstance(loader, Redirected) and pool is not None and self._takes_pooled_batches():
            self._feed = PooledFeed(loader, pool, turns, self._spans(steps.start))
            return
        fetcher = self._loop.fetcher
        if self._stream is None or self._stream_source is not fetcher:
            self._stream = OwnStream(lambda: next(fetcher)[0], lambda: iter(fetcher))
            self._stream_source = fetcher
        self._stream.begin_epoch(turns, sized=sized)
        self._feed = self._stream

    def _spans(self, first_step: int) -> Iterator[range]:
        """The batch indices of each step from there on."""
        starts = itertools.count(first_step * self._accumulate, self._accumulate)
        for start in itertools.takewhile(lambda start: start < self._batches, starts):
            yield range(start, int(min(start + self._accumulate, self._batches)))

    def _advance(self, index: int) -> None:
        assert self._loop is not None and self._feed is not None
        trainer, step = self._module.trainer, index // self._accumulate
        span, stopping = next(self._spans(step)), trainer.should_stop
        stepped, last = index == span[-1], index + 1 == self._batches
        turns = 0
        if stepped:
            with self._on_its_own():
                turns = self._take_turns(span)
                self._note_wishes(stopping)
                self._after_turns(step)
            if step >= self._last_step:
                stop = any(self._from_all_ranks(self._wants_stop))
                stopping = trainer.should_stop = stopping or stop
                last |= not (stop and self._loop.may_stop)
                self._wants_stop = False
                if self._stream is not None:
                    self._stream.end_epoch()
        with self._loop.cluster_batch(stepped=stepped, last=last):
            self._after_cluster_batch(ends_epoch=last)
            # An average over time must also take in the steps in which this rank had no turn.
            for callback in (*self._averagers, *trainer.checkpoint_callbacks):
                callback.on_train_batch_end(trainer, self._module, None, None, index)
        self._note_wishes(stopping)
        if stepped and not turns:
            self._loop.log_latest()
        self._log_if_due()

    def _agree_to_stop(self) -> None:
        trainer = self._module.trainer
        trainer.should_stop = any(self._from_all_ranks(bool(trainer.should_stop)))

    def _note_wishes(self, stopping: bool) -> None:
        """One rank's ``should_stop`` must wait until all have heard of it."""
        assert self._feed is not None
        trainer = self._module.trainer
        self._wants_stop |= bool(trainer.should_stop) and not stopping
        self._wants_next_epoch |= self._feed.ran_out
        trainer.should_stop = stopping
