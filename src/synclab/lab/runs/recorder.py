"""The Lightning callback in each rank of a run.

It paces the rank to its emulated device's speed, records the time and traffic of its steps, and takes the
snapshots of the model that the launcher scores.
"""

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.utilities.data import extract_batch_size
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from synclab.core.spec import Spec, Stats
from synclab.lab.cluster import counters
from synclab.lab.cluster.disturbances import link_factor
from synclab.lab.cluster.meter import Meter
from synclab.lab.cluster.pacing import Pacer
from synclab.lab.cluster.rank_context import RankContext
from synclab.lab.config.components import spec_of
from synclab.lab.config.spec import RunSpec
from synclab.lab.runs.baselines import TorchPostLocalSGD
from synclab.lab.runs.diary import Diary, first_starts
from synclab.lab.runs.provenance import device_name
from synclab.lab.runs.snapshots import Snapshots, in_eval_mode
from synclab.lab.runs.step_clock import StepClock
from synclab.lab.runs.trace import Step, Trace
from synclab.routes.point_to_point import PointToPoint

# The snapshots that may wait for scoring.
_MAX_BACKLOG = 8


def _stats(trainer: Any) -> Stats:
    """The strategy's statistics, or the defaults for Lightning's own strategies, which have none."""
    stats: Stats = trainer.strategy.stats() if hasattr(trainer.strategy, "stats") else Stats()
    return stats


def _is_last_batch(trainer: Trainer) -> bool:
    return trainer.is_last_batch and trainer.current_epoch + 1 == trainer.max_epochs


class _StepEnd(Checkpoint):
    """Tells the recorder that a step of the cluster has ended.

    It is a ``Checkpoint``, since those are called once a step, however many batches this rank ran in it.
    """

    def __init__(self, recorder: "Recorder") -> None:
        self._recorder = recorder

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: object, batch: object, index: int
    ) -> None:
        self._recorder.end_step(trainer, module)


class Recorder(Callback):
    """Keeps a rank's steps in its ``trace``, and takes snapshots on the leader.

    A rank of an elastic run may be killed at any moment, and has no process group. So it writes each
    optimiser step to a diary on the disk instead, and never waits for another rank here.
    """

    def __init__(self, spec: RunSpec, context: RankContext, scratch: Path) -> None:
        self.trace = Trace(rank=context.worker.rank)
        self._spec = spec
        self._task = spec.task
        self._context = context
        self._scratch = scratch
        self._snapshots = Snapshots(scratch)
        self._pacer = Pacer() if spec.timing == "emulated" else None
        self._speed = spec.speeds_over_time()[context.worker.rank]
        self._on_gpu = context.cluster.accelerator == "gpu"
        self._meter = Meter(context)
        if not spec.elastic:
            self._meter.install()
        self._diary: Diary | None = None
        """Only an elastic run has one, from the start of training."""
        self._clock = StepClock(on_gpu=self._on_gpu)
        self._losses: list[Tensor] = []
        self._step = 0
        """The cluster's step, as the curve counts it."""
        self._global_batch = 0
        self._step_samples = 0
        self._snapshot_step = 0
        self._intervals = 0
        """How many times the task's ``snapshot_samples`` had passed at the last snapshot."""
        self._batch_of_pass: object = None
        """What ``training_step`` was last given, within the batch that is under way."""
        self._in_batch = False
        self._has_updated = False
        """Whether an optimiser has stepped since the diary's last entry."""
        self._metered = (0.0, 0, 0.0)
        """The meter's bytes, hops and broadcast seconds at the end of the last step."""
        self._has_unequal_steps = False
        self._awaits_broadcast = False
        self._link_factor = 1.0
        self._fit_began = 0.0

    @property
    def callbacks(self) -> list[Callback]:
        return [self, _StepEnd(self)]

    @property
    def has_trained(self) -> bool:
        """Whether the task gave this rank a batch. A node may join an elastic run after its last step."""
        return bool(self.trace.steps) or self._diary is not None

    def begin_fit(self) -> None:
        """Start the time of ``fit``, on all ranks at once where it is a training's result."""
        if self._task.steps is not None and not self._spec.elastic:
            dist.barrier(group=self._context.control)
        self._fit_began = time.monotonic()

    def end_fit(self, module: LightningModule) -> None:
        """For a task with ``steps``, take its one snapshot: the model that the user holds after ``fit``."""
        if self._diary is not None:
            self._note(step=module.global_step, final=True)
        if self._task.steps is None:
            return
        self.trace.fit_seconds = time.monotonic() - self._fit_began
        # The leader of an elastic run has taken that snapshot already.
        if self._context.worker.rank == 0 and not self._spec.elastic:
            last_tenth = self._losses[-(len(self._losses) // 10 + 1) :]
            loss = float(torch.stack(last_tenth).mean()) if last_tenth else None
            self._snapshots.take(
                module, {}, step=len(self.trace.steps), epoch=module.current_epoch, train_loss=loss
            )
            self._snapshots.flush()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        for parameter in self._trained:
            parameter.register_hook(self._gradient_ready)
        module.register_forward_pre_hook(self._forward_begins)
        for optimizer in trainer.optimizers:
            optimizer.register_step_post_hook(self._optimizer_done)
        strategy: Any = trainer.strategy
        strategy.training_step = partial(self._training_step, strategy.training_step)
        stated = spec_of(strategy) or Spec()
        if self._spec.elastic:
            self._open_diary()
        elif isinstance(stated.route, PointToPoint):
            self._meter.watch(stated.route)
        self.trace.ports = self._meter.ports
        self.trace.device = device_name(module.device)
        self.trace.averages_once = stated.one_shot
        self.trace.has_server = stated.has_server
        self._has_unequal_steps = stated.unequal_steps

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, index: int) -> None:
        samples = extract_batch_size(batch)
        if self._clock.start is None:
            # Not from this batch's size: all ranks must find the same steps for their snapshots.
            self._global_batch = self._spec.batch_size * len(self._context.cluster.workers)
            self._start_clock()
            self._follow_link_changes(trainer)
        # A batch that never ended was dropped with its step, when the others went on without this rank.
        if self._diary is not None and (self._in_batch or not self._step_samples):
            self._begin_diary_step()
        self._in_batch = True
        self._batch_of_pass = None
        self._clock.begin_batch()
        self._begin_pass(samples)
        if self._pacer is not None:
            model = trainer.strategy.model
            self._awaits_broadcast = isinstance(model, DistributedDataParallel) and (
                model.will_sync_module_buffers() or len(self.trace.steps) == 1
            )

    def on_after_backward(self, trainer: Trainer, module: LightningModule) -> None:
        if self._pacer is not None:
            self._pacer.finish_step()
        self._clock.batch.backward_done = self._clock.now()
        strategy: Any = trainer.strategy
        # Stock DDP, of either Lightning package, reduces from C++, where the meter cannot see it.
        if type(strategy).__name__ == "DDPStrategy" and strategy.model.require_backward_grad_sync:
            self._meter.count("all_reduce", sum(parameter.nbytes for parameter in self._trained))

    def on_before_optimizer_step(
        self, trainer: Trainer, module: LightningModule, optimizer: Optimizer
    ) -> None:
        self._clock.batch.optimizer_start = self._clock.now()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self._clock.end_batch()
        self._in_batch = False
        self._batch_of_pass = None
        if outputs and "loss" in outputs:
            # Lightning has divided it by the number of accumulated batches.
            self._losses.append(outputs["loss"].detach() * trainer.accumulate_grad_batches)

    def end_step(self, trainer: Trainer, module: LightningModule) -> None:
        """Record a step of the cluster, and take a snapshot if one is due."""
        self._clock.end_step()
        self.trace.overlaps |= (spec_of(trainer.strategy) or Spec()).overlap
        # An interaction node always holds an agreed model.
        agreed = _stats(trainer).agreed or self.trace.overlaps or self.trace.has_server
        if self._diary is None:
            self.trace.steps.append(self._metered_step(self._step_samples, agreed))
            self._step = len(self.trace.steps)
        elif self._has_updated:
            self._step = trainer.global_step
            self._end_diary_step(agreed)
        else:
            # Until the optimiser steps, the weights do not show whether these samples will count.
            return
        self._step_samples = 0
        if self._pacer is not None and len(self.trace.steps) == 1:
            # PyTorch sets itself up in the first step, as on any device. That stays on the clock.
            self._pacer.late_seconds = 0.0
        if self._task.steps is not None:
            if len(self.trace.steps) == self._task.steps // 2 * self._task.batches_in_a_step:
                self.trace.loss_bound = _stats(trainer).loss_bound
            self._follow_link_changes(trainer)
        else:
            self._snapshot_if_due(trainer, module, agreed)

    def _snapshot_if_due(self, trainer: Trainer, module: LightningModule, agreed: bool) -> None:
        """Take a snapshot after every ``snapshot_samples``, and stop if the launcher has asked for that."""
        if self._diary is not None and _is_last_batch(trainer):
            # The last snapshot must be of the final model, so it waits for the closing exchange.
            return
        intervals = self._step * self._global_batch // self._task.snapshot_samples
        if intervals > self._intervals and (agreed or self.trace.averages_once):
            self._intervals = intervals
            # An interaction node's workers cannot pause together, and a GPU outruns the scoring.
            if not (self.trace.has_server and self._on_gpu and self._snapshots.backlog() >= _MAX_BACKLOG):
                self._snapshot(trainer, module, agreed)
            if agreed and self._diary is None:
                trainer.should_stop |= self._told_to_stop()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if isinstance(trainer.strategy, TorchPostLocalSGD):
            trainer.strategy.average_now()
        self.trace.choice = _stats(trainer).explanation
        if self._diary is None:
            self._complete_trace(trainer, module)
            return
        self.trace.uplink_bytes = self._context.uplink_bytes()
        self._step = trainer.global_step
        if self._snapshot_step != self._step:
            self._snapshot(trainer, module, agreed=True)
        self._snapshots.flush()

    def _complete_trace(self, trainer: Trainer, module: LightningModule) -> None:
        """Read the clock and the counters, and take the last snapshot."""
        self._read_clock()
        self.trace.messages = self._meter.messages - self._messages_at_start
        queued = counters.queued_seconds_by_thread() if self._pacer is not None else {}
        # Past the barrier, everything sent has left its port.
        if self.trace.has_server:
            trainer.strategy.barrier()
        else:
            dist.barrier(group=self._context.control)
        if self._snapshot_step != self._step:
            self.trace.steps[-1].agreed &= not (self.trace.has_server or self.trace.overlaps)
            if self._task.steps is None:
                self._snapshot(trainer, module, agreed=not self.trace.averages_once)
        self._count_ports()
        self._count_uplinks()
        self._snapshots.publish_means(self._context.control)
        if self._pacer is not None:
            spent = {
                thread: total - self._queued_at_start.get(thread, 0.0) for thread, total in queued.items()
            }
            # The main thread's queueing is refunded by the pacer, or shows as lateness.
            del spent[str(threading.get_native_id())]
            self.trace.queued_seconds = max(spent.values(), default=0.0)
            self.trace.paced_seconds = self._pacer.paced_seconds
            self.trace.late_seconds = self._pacer.late_seconds

    def _training_step(
        self, original: Callable[..., object], batch: Any, *arguments: object, **keywords: object
    ) -> object:
        """Wraps the strategy's, to pace micro-batches that have no batch hook, as a lost node's samples."""
        # An optimiser may evaluate its closure on the same batch again, and that brings no new samples.
        if self._batch_of_pass is not None and batch is not self._batch_of_pass:
            self._begin_pass(extract_batch_size(batch))
        self._batch_of_pass = batch
        return original(batch, *arguments, **keywords)

    def _begin_pass(self, samples: int) -> None:
        """Count the samples of a forward and backward pass, and tell the pacer how long it is to take."""
        self._step_samples += samples
        if self._pacer is not None:
            assert self._task.step_time is not None
            elapsed = time.monotonic() - self._clock.start
            duration = self._task.step_time.seconds(samples, [self._speed], elapsed)
            self._pacer.start_step(duration, len(self._trained))

    def _open_diary(self) -> None:
        """Start the diary. The clock and the global batch are the run's, as this rank may have restarted."""
        self._diary = Diary(self._scratch, self._context.worker.rank, self._trained)
        self._clock.start = min(first_starts(self._scratch).values(), default=time.monotonic())
        batches = self._task.batches_in_a_step * len(self._context.cluster.workers)
        self._global_batch = self._spec.batch_size * batches

    def _begin_diary_step(self) -> None:
        """Note the weights that a step starts from, which after a join are not those of the last entry."""
        assert self._pacer is not None
        self._note()
        self._step_samples = 0
        self._pacer.paced_seconds = 0.0
        self._pacer.late_seconds = 0.0

    def _end_diary_step(self, agreed: bool) -> None:
        assert self._pacer is not None
        self._has_updated = False
        busy = self._pacer.paced_seconds
        late = self._pacer.late_seconds
        self._note(samples=self._step_samples, busy=busy, late=late, step=self._step, agreed=agreed)

    def _note(self, **facts: Any) -> None:
        assert self._diary is not None
        self._diary.note(port_bytes=sum(counters.port_bytes().values()), **facts)

    def _start_clock(self) -> None:
        """Start the clock and the counters, on all ranks at once."""
        dist.barrier(group=self._context.control)
        self._uplinks_at_start = self._context.uplink_bytes()
        if self._pacer is not None:
            self._ports_at_start = sum(counters.port_bytes().values())
            self._queued_at_start = counters.queued_seconds_by_thread()
        self._metered_step(0, agreed=True)
        self._messages_at_start = self._meter.messages
        self._clock.start = self._clock.now()

    def _follow_link_changes(self, trainer: Trainer) -> None:
        """On rank 0, set the emulated links to the bandwidth that the cluster's file gives this step."""
        context = self._context
        network = context.cluster.network
        if self._pacer is None or context.worker.rank != 0 or not network.changes:
            return
        assert self._task.steps is not None and context.set_bandwidth is not None
        # The closing exchange travels at the last step's rate.
        share_done = min(trainer.global_step, self._task.steps - 1) / self._task.steps
        factor = link_factor(network.changes, share_done)
        if factor != self._link_factor:
            self._link_factor = factor
            context.set_bandwidth(factor * network.bandwidth)
            self.trace.link_factors.append((self._clock.since_start(self._clock.now()), factor))

    def _forward_begins(self, *_: object) -> None:
        """Count the time so far as DDP's broadcast of its buffers, or in the second step of its buckets."""
        if self._pacer is not None and self._awaits_broadcast:
            self._awaits_broadcast = False
            self._meter.broadcast_seconds += self._pacer.start_computing()

    def _gradient_ready(self, _gradient: Tensor) -> None:
        if self._pacer is not None:
            self._pacer.gradient_ready()
        self._clock.batch.last_gradient = self._clock.now()

    def _optimizer_done(self, *_: object) -> None:
        self._clock.batch.optimizer_done = self._clock.now()
        self._has_updated = True

    def _metered_step(self, samples: int, agreed: bool) -> Step:
        """A step with the traffic since the last one. Its times are filled in by ``_read_clock``."""
        payload, hops, broadcasting = self._metered
        meter = self._meter
        self._metered = (meter.bytes, meter.hops, meter.broadcast_seconds)
        blocked = 0.0 if self._has_unequal_steps else meter.broadcast_seconds - broadcasting
        return Step(0.0, blocked, samples, self._metered[0] - payload, meter.hops - hops, agreed)

    def _read_clock(self) -> None:
        """Fill in the steps' times, and record what followed the last of them."""
        finished = self._clock.now()
        readings = self._clock.read_steps(one_batch_each=not self._has_unequal_steps)
        for step, (end, blocked) in zip(self.trace.steps, readings, strict=True):
            step.end = end
            if step.payload or self._has_unequal_steps:
                step.blocked += blocked
        closing = self._metered_step(0, agreed=True)
        closing.end = self._clock.since_start(finished)
        closing.blocked = closing.end - self.trace.steps[-1].end
        self.trace.closing = closing

    def _snapshot(self, trainer: Trainer, module: LightningModule, agreed: bool) -> None:
        """Copy the leader's model, or each rank's if they differ, to be averaged after the training."""
        self._snapshot_step = self._step
        rank = self._context.worker.rank
        if self._diary is None:
            self._count_ports()
        # Lightning's rank 0 is the leader. In an elastic run that is another rank once rank 0 is lost.
        if trainer.is_global_zero or not agreed:
            self._snapshots.take(
                module,
                in_eval_mode(_stats(trainer).agreed_weights(), trainer.optimizers),
                of_rank=None if agreed else rank,
                step=self._snapshot_step,
                epoch=trainer.current_epoch,
                train_loss=float(torch.stack(self._losses).mean()) if self._losses else None,
            )
        self._losses = []

    def _count_ports(self) -> None:
        if self._pacer is not None and self._context.worker.local_rank == 0:
            sent = sum(counters.port_bytes().values()) - self._ports_at_start
            self.trace.port_bytes[len(self.trace.steps)] = sent

    def _count_uplinks(self) -> None:
        for site, counts in self._context.uplink_bytes().items():
            before = self._uplinks_at_start[site]
            self.trace.uplink_bytes[site] = {way: count - before[way] for way, count in counts.items()}

    def _told_to_stop(self) -> bool:
        """Whether the launcher has asked to stop. All ranks get the same answer, and wait if scoring lags."""
        if self.trace.has_server:
            # The interaction node passes the wish on.
            return self._snapshots.asked_to_stop()
        scoring_lags = self._pacer is None and self._snapshots.backlog() >= _MAX_BACKLOG
        # The ranks have just synchronised, so these two bytes make none of them wait.
        flags = torch.tensor([self._snapshots.asked_to_stop(), scoring_lags])
        dist.broadcast(flags, src=0, group=self._context.control)
        should_stop, should_pause = flags.tolist()
        if should_pause:
            # Scoring has only idle CPU cores. Without this pause the copies would pile up without end.
            with self._clock.stopped():
                if self._context.worker.rank == 0:
                    self._snapshots.await_scoring()
                dist.barrier(group=self._context.control)
        return bool(should_stop)
