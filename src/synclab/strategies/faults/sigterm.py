"""After SIGTERM or SLURM's requeue signal, all ranks stop at one place and save a checkpoint there."""

import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from multiprocessing.util import register_after_fork
from typing import Any

from torch.utils.data import get_worker_info

from synclab._checks import is_a
from synclab._upstream import defer_requeue, end_lockstep, restore_signal_handling, stop_for_sigterm
from synclab.strategies.faults.checkpoints import claim_last
from synclab.watch.gates import Wish
from synclab.watch.halt import say
from synclab.watch.thread import Watch

# Lightning would exit with 0, which a launcher takes for a finished job, and its own spawn waits on for ever.
_STATUS = 128 + signal.SIGTERM


class OrderlyStop:
    """There is a gate after each optimiser step, before each validation batch, and after each epoch."""

    def __init__(self, trainer: Any, watch: Watch) -> None:
        self.has_saved = False
        self._trainer, self._watch = trainer, watch
        self._validates_in_step = False
        self._open = True
        end_lockstep(trainer, on_sigterm=partial(watch.request, Wish.STOP))
        self._requeue = defer_requeue(trainer, partial(watch.request, Wish.REQUEUE))
        fit_loop = trainer.fit_loop
        self._undo = [_follow(fit_loop.epoch_loop, self._after_batch), _follow(fit_loop, self._after_epoch)]
        register_after_fork(self, OrderlyStop._shield_loader_worker)

    def begin_validation(self, from_all_ranks: Callable[[Any], list[Any]]) -> None:
        trainer = self._trainer
        self._validates_in_step = False
        # Such a callback has swapped its average into the module, and would be saved the wrong way round.
        swaps = any(is_a(each, "WeightAveraging") for each in trainer.callbacks)
        if not trainer.sanity_checking and self._between_steps and not swaps:
            counts = {sum(each) for each in from_all_ranks(trainer.num_val_batches) if each is not None}
            self._validates_in_step = len(counts) == 1 and math.isfinite(*counts)

    def before_validation_batch(self) -> None:
        if self._validates_in_step and (wish := self._watch.gates.arrive()):
            # Lightning takes up a validation from its loader's start, but would count on from here.
            self._trainer.fit_loop.epoch_loop.val_loop.batch_progress.current.reset()
            self._stop(wish)

    def after_training(self) -> None:
        if wish := self._watch.gates.arrive():
            self._stop(wish)

    def close(self) -> None:
        self._open = False
        restore_signal_handling(self._trainer)
        for undo in self._undo:
            undo()

    @property
    def _ends_epoch(self) -> bool:
        trainer = self._trainer
        batches = trainer.fit_loop.epoch_loop.batch_progress.current.ready
        return bool(trainer.is_last_batch or batches == trainer.num_training_batches)

    @property
    def _between_steps(self) -> bool:
        """A checkpoint does not hold accumulated gradients."""
        batches = self._trainer.fit_loop.epoch_loop.batch_progress.current.ready
        return batches % self._trainer.accumulate_grad_batches == 0 or self._ends_epoch

    def _after_batch(self) -> None:
        if self._between_steps and not self._ends_epoch and (wish := self._watch.gates.arrive()):
            self._stop(wish)

    def _after_epoch(self) -> None:
        if wish := self._watch.gates.arrive():
            # Under max_steps, Lightning would otherwise resume with one more batch of the finished epoch.
            self._trainer.fit_loop.epoch_loop.batch_progress.reset_on_run()
            self._stop(wish)

    def _stop(self, wish: Wish) -> None:
        trainer = self._trainer
        path = claim_last(trainer)
        trainer.save_checkpoint(path, weights_only=False)
        if trainer.is_global_zero:
            say(f'Stopped by a signal at step {trainer.global_step}. Resume with ckpt_path="last": {path}')
        if Wish.REQUEUE in wish:
            self._requeue()
        trainer.strategy.barrier()
        self.has_saved = True
        stop_for_sigterm(trainer)
        lightning = type(trainer.fit_loop).__module__.removesuffix(".loops.fit_loop")
        raise import_module(f"{lightning}.utilities.exceptions").SIGTERMException(_STATUS)

    def _shield_loader_worker(self) -> None:
        """torchrun and SLURM signal a rank's children too, and a rank fails when a loader's worker dies."""
        if self._open and multiprocessing.current_process().daemon and hasattr(signal, "sigwaitinfo"):
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
            threading.Thread(target=_obey_only_the_parent, daemon=True).start()


def _obey_only_the_parent() -> None:
    parent = os.getppid()
    while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent:
        if get_worker_info() is None or os.getppid() != parent:
            break
    os._exit(_STATUS if get_worker_info() is None else 0)


def _follow(loop: Any, call: Callable[[], None]) -> Callable[[], None]:
    """Call after each turn of one of Lightning's loops. Returns the way to undo that."""
    original = loop.on_advance_end

    def on_advance_end(*arguments: Any) -> None:
        original(*arguments)
        call()

    loop.on_advance_end = on_advance_end
    return lambda: vars(loop).pop("on_advance_end", None)
