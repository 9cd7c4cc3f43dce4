"""The callback that paces a rank, times its steps, and takes the snapshots."""

import threading
import time
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.data import extract_batch_size
from torch import Tensor

from synclab.lab.cluster import counters
from synclab.lab.cluster.launcher import Seat
from synclab.lab.cluster.meter import Meter
from synclab.lab.cluster.pacing import Pacer
from synclab.lab.config.spec import RunSpec
from synclab.lab.runs.baselines import TorchPostLocalSGD
from synclab.lab.runs.snapshots import Snapshots
from synclab.lab.runs.trace import Step, Trace
from synclab.routes.point_to_point import PointToPoint


@dataclass
class _Moments:
    """Times within a step. On a GPU they are events, read after training so that nothing waits."""

    last_gradient: Any = None
    backward_done: Any = None
    optimizer_done: Any = None
    end: Any = None


class Recorder(Callback):
    def __init__(self, spec: RunSpec, seat: Seat, snapshots: Snapshots) -> None:
        self.trace = Trace()
        self._task, self._seat, self._snapshots = spec.task, seat, snapshots
        self._workers = len(seat.cluster.workers)
        self._on_gpu = seat.cluster.accelerator == "gpu"
        self._pacer = Pacer() if spec.timing == "emulated" else None
        self._meter = Meter(seat)
        self._moments: list[_Moments] = []
        self._losses: list[Tensor] = []
        self._samples = self._snapshot_step = self._intervals = 0
        self._metered = (0.0, 0, 0.0)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        for parameter in self._trained:
            parameter.register_hook(self._gradient_ready)
        for optimizer in trainer.optimizers:
            optimizer.register_step_post_hook(self._optimizer_done)
        if isinstance(route := getattr(trainer.strategy, "_route", None), PointToPoint):
            self._meter.watch(route)
        self.trace.ports = self._meter.ports
        self.trace.averages_once = getattr(trainer.strategy, "_every", None) == "end"

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, index: int) -> None:
        if not self._moments:
            self._start_clock()
        self._moments.append(_Moments())
        self._batch_size = extract_batch_size(batch)
        if self._pacer is not None:
            assert self._task.step_time is not None
            duration = self._task.step_time.seconds(self._batch_size, self._seat.worker.speed)
            self._pacer.start_step(duration, len(self._trained))

    def on_after_backward(self, trainer: Trainer, module: LightningModule) -> None:
        self._moments[-1].backward_done = self._now()
        if self._pacer is not None:
            self._pacer.finish_step()
        if type(trainer.strategy) is DDPStrategy:
            # Stock DDP reduces from C++, where the meter cannot see it.
            self._meter.count("all_reduce", sum(parameter.nbytes for parameter in self._trained))

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self._moments[-1].end = self._now()
        differ = getattr(trainer.strategy, "_replicas_differ", None)
        agreed = differ is None or not differ()
        self.trace.steps.append(self._metered_step(self._batch_size, agreed))
        self._samples += self._batch_size * self._workers
        if outputs and "loss" in outputs:
            self._losses.append(outputs["loss"].detach())
        intervals = self._samples // self._task.snapshot_samples
        if intervals > self._intervals and (agreed or self.trace.averages_once):
            self._intervals = intervals
            self._snapshot(trainer, module, agreed)
            if agreed:
                trainer.should_stop |= self._told_to_stop()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if isinstance(trainer.strategy, TorchPostLocalSGD):
            trainer.strategy.average_now()
        self._read_clock(self._now())
        self.trace.messages = self._meter.messages - self._messages_at_start
        queued = counters.queued_seconds_by_thread() if self._pacer is not None else {}
        # Past the barrier, everything sent has left its port.
        dist.barrier(group=self._seat.control)
        if self._snapshot_step != len(self.trace.steps):
            self._snapshot(trainer, module, agreed=not self.trace.averages_once)
        self._count_ports()
        self._snapshots.publish_means(self._seat.control)
        if self._pacer is not None:
            spent = {
                thread: total - self._queued_at_start.get(thread, 0.0) for thread, total in queued.items()
            }
            # The main thread's queueing is refunded by the pacer, or shows as lateness.
            del spent[str(threading.get_native_id())]
            self.trace.queued_seconds = max(spent.values(), default=0.0)
            self.trace.paced_seconds, self.trace.late_seconds = (
                self._pacer.paced_seconds,
                self._pacer.late_seconds,
            )

    def _start_clock(self) -> None:
        dist.barrier(group=self._seat.control)
        if self._pacer is not None:
            self._ports_at_start = sum(counters.port_bytes().values())
            self._queued_at_start = counters.queued_seconds_by_thread()
        self._metered_step(0, agreed=True)
        self._messages_at_start = self._meter.messages
        self._start = self._now()

    def _now(self) -> Any:
        return (
            torch.cuda.current_stream().record_event(torch.cuda.Event(True))
            if self._on_gpu
            else time.monotonic()
        )

    def _between(self, start: Any, end: Any) -> float:
        if start is None or end is None:
            return 0.0
        return float(start.elapsed_time(end) / 1e3 if self._on_gpu else end - start)

    def _gradient_ready(self, _gradient: Tensor) -> None:
        if self._pacer is not None:
            self._pacer.gradient_ready()
        self._moments[-1].last_gradient = self._now()

    def _optimizer_done(self, *_: Any) -> None:
        self._moments[-1].optimizer_done = self._now()

    def _metered_step(self, samples: int, agreed: bool) -> Step:
        """A step with the traffic since the last one. Its times are filled in by ``_read_clock``."""
        payload, hops, broadcasting = self._metered
        meter = self._meter
        self._metered = (meter.bytes, meter.hops, meter.broadcast_seconds)
        blocked = meter.broadcast_seconds - broadcasting
        return Step(0.0, blocked, samples, meter.bytes - payload, meter.hops - hops, agreed)

    def _read_clock(self, finished: Any) -> None:
        if self._on_gpu:
            torch.cuda.synchronize()
        for step, moments in zip(self.trace.steps, self._moments, strict=True):
            step.end = self._between(self._start, moments.end)
            if step.payload:
                step.blocked += self._between(moments.last_gradient, moments.backward_done)
                step.blocked += self._between(moments.optimizer_done, moments.end)
        closing = self.trace.closing = self._metered_step(0, agreed=True)
        closing.end = self._between(self._start, finished)
        closing.blocked = closing.end - self.trace.steps[-1].end

    def _snapshot(self, trainer: Trainer, module: LightningModule, agreed: bool) -> None:
        self._snapshot_step, rank = len(self.trace.steps), self._seat.worker.rank
        self._count_ports()
        if rank == 0 or not agreed:
            self._snapshots.take(
                module,
                of_rank=None if agreed else rank,
                step=self._snapshot_step,
                epoch=trainer.current_epoch,
                samples=self._samples,
                train_loss=float(torch.stack(self._losses).mean()) if self._losses else None,
            )
        self._losses = []

    def _count_ports(self) -> None:
        if self._pacer is not None and self._seat.worker.local_rank == 0:
            sent = sum(counters.port_bytes().values()) - self._ports_at_start
            self.trace.port_bytes[len(self.trace.steps)] = sent

    def _told_to_stop(self) -> bool:
        """The ranks have just met, so this one byte makes none of them wait."""
        stop = torch.tensor([self._snapshots.asked_to_stop()])
        dist.broadcast(stop, src=0, group=self._seat.control)
        return bool(stop)
