"""After SIGTERM or SLURM's requeue signal, all ranks stop at one place and save a checkpoint there."""

from __future__ import annotations

import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from torch.utils.data import get_worker_info

from synclab._checks import is_a
from synclab._upstream import shadowed
from synclab.faults.gates import StopRequest
from synclab.faults.halt import say
from synclab.groups.base import ReplicaGroup
from synclab.integrations.lightning.checkpoints import claim_last_path
from synclab.integrations.lightning.packages import package_of
from synclab.integrations.lightning.patches import Patches, accumulates, callbacks_of, stop_for_sigterm

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

# Lightning would exit with 0, which a launcher takes for a finished job, and its own spawn waits on for ever.
_EXIT_STATUS = 128 + signal.SIGTERM
_WORKER_START_SECONDS = 1.0
_stops: WeakSet[OrderlyStop] = WeakSet()


class OrderlyStop:
    """Stops all ranks at the same gate after a signal, and saves a checkpoint there.

    A gate is a point that all ranks pass in the same order, without waiting for each other. There is one
    after each optimiser step, before each validation batch, and after each epoch.
    """

    def __init__(self, trainer: Trainer, group: ReplicaGroup, patches: Patches) -> None:
        self._trainer = trainer
        self._group = group
        self._monitor = group.monitor
        self.is_stopping = False
        self.has_saved = False
        self._validates_in_step = False
        """Whether all ranks have as many validation batches, and so can stop between them."""
        if self._monitor is None:
            patches.end_lockstep(partial(stop_for_sigterm, trainer))
            return
        patches.end_lockstep(partial(self._monitor.request, StopRequest.STOP))
        self._requeue = patches.defer_requeue(partial(self._monitor.request, StopRequest.REQUEUE))
        patches.after_each_batch(self._after_batch)
        # Under max_steps, Lightning would otherwise resume with one more batch of the finished epoch.
        forget_batches = trainer.fit_loop.epoch_loop.batch_progress.reset_on_run
        patches.after_each_epoch(partial(self.stop_if_agreed, forget_batches))
        _stops.add(self)
        _shield_loader_workers()

    @property
    def is_armed(self) -> bool:
        """Whether a signal would now lead to an orderly stop."""
        return self._monitor is not None

    @property
    def all_have_stopped(self) -> bool:
        """Whether the stop has been saved, with no rank lost."""
        return self.has_saved and self._monitor is not None and not self._monitor.lost

    def begin_validation(self) -> None:
        """Decide whether this validation has gates between its batches."""
        trainer = self._trainer
        self._validates_in_step = False
        # Such a callback has swapped its average into the module, and would be saved the wrong way round.
        swaps = any(is_a(callback, "WeightAveraging") for callback in callbacks_of(trainer))
        if not trainer.sanity_checking and not accumulates(trainer) and not swaps:
            batches_by_rank = self._group.gather(trainer.num_val_batches)
            counts = {sum(batches) for batches in batches_by_rank if batches is not None}
            self._validates_in_step = len(counts) == 1 and math.isfinite(*counts)

    def before_validation_batch(self) -> None:
        if self._validates_in_step:
            # Lightning takes up a validation from its loader's start, but would count on from here.
            self.stop_if_agreed(self._trainer.fit_loop.epoch_loop.val_loop.batch_progress.current.reset)

    def stop_if_agreed(self, before_stopping: Callable[[], None] = lambda: None) -> None:
        """Save a checkpoint and stop, if this is the gate that the ranks have agreed on."""
        if self._monitor is not None and (request := self._monitor.gates.arrive()):
            before_stopping()
            self._stop(request)

    def close(self) -> None:
        self._monitor = None

    def _after_batch(self) -> None:
        trainer = self._trainer
        ends_epoch = trainer.is_last_batch or trainer.fit_loop.batch_idx + 1 == trainer.num_training_batches
        # A checkpoint does not hold accumulated gradients.
        if not ends_epoch and not accumulates(trainer):
            self.stop_if_agreed()

    def _stop(self, request: StopRequest) -> None:
        trainer = self._trainer
        self.is_stopping = True
        path = claim_last_path(trainer)
        trainer.save_checkpoint(path, weights_only=False)
        if trainer.is_global_zero:
            say(f'Stopped by a signal at step {trainer.global_step}. Resume with ckpt_path="last": {path}')
        if StopRequest.REQUEUE in request:
            self._requeue()
        trainer.strategy.barrier()
        self.has_saved = True
        stop_for_sigterm(trainer)
        raise import_module(f"{package_of(type(trainer))}.utilities.exceptions").SIGTERMException(
            _EXIT_STATUS
        )


class _Unblocking:
    """Unblocks SIGTERM in the process that unpickles it, without importing synclab there."""

    def __reduce__(self) -> tuple[Any, ...]:
        return signal.pthread_sigmask, (signal.SIG_UNBLOCK, {signal.SIGTERM})


@cache
def _shield_loader_workers() -> None:
    """Patch ``Process.start`` so that loader workers survive a SIGTERM until their rank has saved.

    torchrun and SLURM signal a rank's children too, and a rank fails when a loader's worker dies. So a worker
    starts with the signal blocked, as does any fork server started for it. That server passes the block on to
    all its children, so the patch stays after training, to unblock other processes.
    """
    start = BaseProcess.start

    def start_shielded(process: BaseProcess) -> None:
        if not (process.daemon and any(stop.is_armed for stop in _stops)):
            with shadowed(process, synclab_unblocking=_Unblocking()):
                return start(process)
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        try:
            with shadowed(process, run=partial(_run_shielded, process)):
                return start(process)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    # macOS and Windows cannot tell who sent a signal.
    if hasattr(signal, "sigwaitinfo"):
        BaseProcess.start = start_shielded  # type: ignore[method-assign, assignment]


def _run_shielded(process: BaseProcess) -> None:
    # A fork server that ran before training has passed on no block.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=_exit_only_if_rank_signals, daemon=True).start()
    type(process).run(process)


def _exit_only_if_rank_signals() -> None:
    """Take this process's SIGTERMs. A loader's worker ignores others' for as long as its rank lives."""
    rank = multiprocessing.parent_process()
    parent = os.getppid()
    assert rank is not None
    while signal.sigwaitinfo({signal.SIGTERM}).si_pid != rank.pid:
        if get_worker_info() is None:
            # The signal may have waited through a worker's imports, and so comes just before its loop.
            time.sleep(_WORKER_START_SECONDS)
        if get_worker_info() is None or os.getppid() != parent or not rank.is_alive():
            break
    os._exit(_EXIT_STATUS if get_worker_info() is None else 0)
