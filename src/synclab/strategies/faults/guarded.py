"""Starts the watch for lost ranks, and the orderly stop, around an engine's ``fit``."""

import re
import signal
from contextlib import nullcontext
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch.distributed as dist
from torch import Tensor

from synclab._checks import require
from synclab._upstream import end_lockstep, look_further_for_last
from synclab.strategies.common.engine import Engine
from synclab.strategies.faults.checkpoints import WholeWrites, earlier_last
from synclab.strategies.faults.restarts import forgetting_earlier_attempts
from synclab.strategies.faults.sigterm import OrderlyStop
from synclab.watch import star
from synclab.watch.halt import Halt, RankLost, kill_children_of
from synclab.watch.thread import Watch

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

_LEFT_TO_THE_WATCH = timedelta(days=7)
_LOST_PEER = re.compile(r"Connection (closed|reset)|Broken pipe|gloo|NCCL|The interaction node")
_VERDICT_SECONDS = 2.0


class Guarded(Engine):
    """During ``fit``, a lost rank stops the others, which name it, and SIGTERM leaves a checkpoint."""

    _outlives_workers = False
    _watch: Watch | None = None
    _stop: OrderlyStop | None = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for base in cls.__mro__:
            if base.__module__ in ("pytorch_lightning.strategies.ddp", "lightning.pytorch.strategies.ddp"):
                look_further_for_last(base.__module__.removesuffix(".strategies.ddp"), _earlier_last)

    def __init__(self, **arguments: Any) -> None:
        timeout = arguments.get("timeout")
        usable = timeout is None or (isinstance(timeout, timedelta) and timeout > timedelta(0))
        require(usable, "timeout", timeout, "a timedelta above 0, such as timedelta(minutes=5)")
        super().__init__(**arguments)
        self._given_timeout: timedelta | None = timeout

    def setup_environment(self) -> None:
        with forgetting_earlier_attempts(self._given_timeout or dist.default_pg_timeout):
            super().setup_environment()
        if self._module.trainer.state.fn != "fit":
            return
        assert self.cluster_environment is not None
        rank, timeout = self.global_rank, self._given_timeout or dist.default_pg_timeout
        peers: dict[int, Any] | None = {}
        if self.world_size > 1:
            timeout = self._from_all_ranks(timeout)[0]
            main_address = self.cluster_environment.main_address
            peers = star.connect(rank, self.node_rank, main_address, self._from_all_ranks)
        if peers is None:
            return
        self._watch = Watch(rank, peers, timeout.total_seconds(), Halt(self._kill_launched_ranks))
        if peers and not self._outlives_workers:
            # A group cannot tell slow from lost. But NCCL may hang where the watch sees nothing.
            limit = 2 * timeout if dist.get_backend() == "nccl" else max(2 * timeout, _LEFT_TO_THE_WATCH)
            self._route_timeout = limit
            _limit_default_group(limit)

    def setup(self, trainer: "Trainer") -> None:
        if self._watch is not None:
            self._stop = OrderlyStop(trainer, self._watch)
        elif trainer.state.fn == "fit":
            end_lockstep(trainer)
        super().setup(trainer)

    def on_train_start(self) -> None:
        super().on_train_start()
        if self._watch is not None:
            self._watch.tolerant = self._outlives_workers

    def batch_to_device(self, *args: Any, **kwargs: Any) -> Any:
        if self._watch is not None:
            self._watch.pulse.ticks += 1
        return super().batch_to_device(*args, **kwargs)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        self._note_progress(0)
        super().on_train_batch_start(batch, batch_idx)

    def pre_backward(self, closure_loss: Tensor) -> None:
        self._note_progress(1)
        super().pre_backward(closure_loss)

    def on_validation_start(self) -> None:
        super().on_validation_start()
        if self._stop is not None:
            self._stop.begin_validation(self._from_all_ranks)

    def validation_step(self, *args: Any, **kwargs: Any) -> Any:
        if self._watch is not None and self._stop is not None:
            self._watch.pulse.ticks += 1
            self._stop.before_validation_batch()
        return super().validation_step(*args, **kwargs)

    def on_train_end(self) -> None:
        super().on_train_end()
        if self._stop is not None:
            self._stop.after_training()

    def save_checkpoint(
        self, checkpoint: dict[str, Any], filepath: Any, storage_options: Any | None = None
    ) -> None:
        plugin = self.checkpoint_io
        stand_in: Any = WholeWrites(plugin, nullcontext if self._watch is None else self._watch.pulse.writing)
        self.checkpoint_io = stand_in
        try:
            super().save_checkpoint(checkpoint, filepath, storage_options)
        finally:
            self.checkpoint_io = plugin

    def on_exception(self, exception: BaseException) -> None:
        super().on_exception(exception)
        if self._watch is None or self._stopped_together:
            return
        text = str(exception).strip().partition("\n")[0][:500]
        # The first to fail may only have lost its peer.
        follows = isinstance(exception, RuntimeError) and _LOST_PEER.search(str(exception))
        failure = f"{type(exception).__name__}: {text}".removesuffix(": ").removesuffix(".") + "."
        verdict = self._watch.explain(failure, _VERDICT_SECONDS if follows else 0)
        if verdict is not None and follows and not isinstance(exception, RankLost):
            exception.args = (f"{verdict.text} On rank {self.global_rank} that shows as: {exception}",)

    def teardown(self) -> None:
        watch = self._watch
        try:
            # Still watched, because closing a group waits for its work.
            super().teardown()
        finally:
            if self._stop is not None:
                self._stop.close()
            self._watch = self._stop = None
            if watch is not None:
                watch.close()
                if self._route_timeout != self._given_timeout:
                    self._route_timeout = self._given_timeout
                    _limit_default_group(self._given_timeout or dist.default_pg_timeout)

    @property
    def _stopped_together(self) -> bool:
        return self._stop is not None and self._stop.has_saved

    def _ranks_can_meet(self) -> bool:
        # A callback that saves on any exception would otherwise leave a newer checkpoint that holds less.
        if self._stopped_together and self._watch is not None and not self._watch.lost:
            return dist.is_initialized()
        return super()._ranks_can_meet()

    def _note_progress(self, phase: int) -> None:
        if self._watch is not None:
            pulse = self._watch.pulse
            pulse.ticks += 1
            pulse.place = 2 * self._module.trainer.fit_loop.total_batch_idx + phase

    def _kill_launched_ranks(self) -> None:
        if self.launcher is not None:
            # Their loader workers would take five seconds to notice.
            for rank in getattr(self.launcher, "procs", ()):
                if getattr(rank, "returncode", None) is None and getattr(rank, "exitcode", None) is None:
                    kill_children_of(rank.pid)
            self.launcher.kill(signal.SIGKILL)


def _earlier_last(trainer: Any) -> str | None:
    return earlier_last(trainer) if isinstance(trainer.strategy, Guarded) else None


def _limit_default_group(timeout: timedelta) -> None:
    if dist.group.WORLD is not None:
        dist.group.WORLD.set_timeout(timeout)
