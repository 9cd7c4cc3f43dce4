"""Measures the first steps of ``fit``, and goes on with the method that suits the cluster."""

import inspect
import math
import time
import warnings
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from synclab import codecs, routes
from synclab._checks import require
from synclab.balance.batch_sizes import CannotCut
from synclab.balance.speeds import Reports
from synclab.planner import probe
from synclab.planner.choice import MARGIN, Choice, Freedom, choose
from synclab.planner.explanation import explain
from synclab.planner.setting import GPU_HOST_SPEED, Setting
from synclab.routes.base import Place
from synclab.strategies.common.replicas import trained_tensors
from synclab.strategies.rounds.engine import ModelAveraging

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

# Measuring ends at the first of these steps by which it has taken long enough, or else at the last.
_CHANCES, _ENOUGH_SECONDS = (3, 6, 12), 0.6
# One batch size cannot tell these two apart. Balance learns the real share later.
_FIXED_SHARE = 0.1
_MOST_EXTRA_MODELS = 4
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class Auto(ModelAveraging):
    """Trains as DDP for a few steps, measures devices and links, and switches to what suits them.

    It prints what it chose and why. The choice is kept in checkpoints, and made anew on another number
    of ranks.

    Args:
        lossy: Allow methods whose updates are not DDP's: compression, rounds, and unequal batches under
            BatchNorm. It takes the mildest one that the link allows.
        **ddp_arguments: Passed on to ``DDPStrategy``.
    """

    _engine_name = "auto"

    def __init__(self, *, lossy: bool = False, **ddp_arguments: Any) -> None:
        require(isinstance(lossy, bool), "lossy", lossy, "True or False")
        for name in ddp_arguments.keys() & inspect.signature(ModelAveraging).parameters.keys():
            raise TypeError(f"{type(self).__name__} chooses {name} itself. To set it, use another strategy.")
        self._lossy = lossy
        super().__init__(**ddp_arguments)

    def _forget_fit(self) -> None:
        super()._forget_fit()
        self._choice: Choice | None = None
        self._explanation = ""
        self._uncuttable: str | None = None
        self._gathers = False
        self._route, self._codec, self._balance = routes.Native(), None, "batch"
        self._syncs_gradients, self._optimizers_differ, self._overlap = True, False, False

    def setup(self, trainer: "Trainer") -> None:
        super().setup(trainer)
        if trainer.state.fn != "fit":
            return
        if any(isinstance(layer, nn.SyncBatchNorm) for layer in self._module.modules()):
            self._uncuttable = "SyncBatchNorm hides the devices' speeds."
        if self._uncuttable:
            self._sizes = None
        elif self._sizes is not None:
            self._sizes.pads = True

    def all_gather(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        self._gathers |= self._module.trainer.training
        return super().all_gather(*args, **kwargs)

    def process_dataloader(self, dataloader: object) -> object:
        try:
            recut = super().process_dataloader(dataloader)
        except CannotCut as obstacle:
            self._uncuttable = str(obstacle)
            return self._from_where_it_stopped(dataloader)
        return self._from_where_it_stopped(dataloader) if self._keeps_norms else recut

    def on_train_start(self) -> None:
        self._measured_batches = self._steps = 0
        self._seen_step, self._began = self._module.global_step, time.monotonic()
        self._first_step = self._seen_step
        super().on_train_start()
        if self._choice is not None:
            self._module.print(f"synclab goes on with {self._choice.python}, as in the checkpoint.")

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        if self._choice is None and self._speeds is not None:
            self._speeds.stopwatch.resume()

    @property
    def _keeps_norms(self) -> bool:
        """BatchNorm's statistics, and so the updates, depend on how a batch is cut."""
        return not self._lossy and any(isinstance(layer, _NORMS) for layer in self._module.modules())

    @property
    def _warms_up(self) -> bool:
        return self._choice is None or not self._choice.every

    @property
    def _follows_speeds(self) -> bool:
        return self._choice is not None and self._choice.balance

    def _refuse_dataloader_iter(self) -> None:
        try:
            super()._refuse_dataloader_iter()
        except ValueError:
            self._uncuttable = "training_step fetches its own batches."

    def _draw_epoch(self, trainer: "Trainer", first_index: int) -> None:
        if self._sizes is None:
            return
        self._uncuttable = next(filter(None, self._from_all_ranks(self._uncuttable)), None)
        try:
            if not self._uncuttable and not self._keeps_norms:
                super()._draw_epoch(trainer, first_index)
                return
        except CannotCut as obstacle:
            self._uncuttable = str(obstacle)
        self._sizes.give_up(self._from_where_it_stopped)
        self._sizes, self._balance, self._is_filler = None, None, False

    def _after_batch(self, index: int) -> None:
        super()._after_batch(index)
        if self._speeds is None:
            return
        if self._choice is not None or self.world_size == 1:
            if self._sizes is None:
                self._speeds.stopwatch.forget()
            return
        if self._sizes is None:
            self._speeds.stopwatch.lap(1)
        self._measured_batches += 1
        if self._module.global_step == self._seen_step:
            return
        self._seen_step, self._steps = self._module.global_step, self._steps + 1
        if self._steps not in _CHANCES:
            return
        spent = max(self._from_all_ranks(time.monotonic() - self._began))
        if spent >= _ENOUGH_SECONDS or self._steps == _CHANCES[-1]:
            self._decide(index + 1)

    def _decide(self, next_index: int) -> None:
        if self._gathers:
            self._uncuttable = "training_step gathers from all ranks, which needs equal shapes."
        batches = self._measured_batches / (self._seen_step - self._first_step)
        setting, if_lossy = self._measured_setting(batches), self._freedom()
        freedom = replace(
            if_lossy,
            lossy=self._lossy and not self._shards_optimizer,
            balance=if_lossy.balance and self._sizes is not None,
        )
        choice = self._choose_together(setting, freedom)
        if choice.route != "native" and not self._is_really_faster(choice.route, setting):
            freedom, if_lossy = (replace(each, routes=("native",)) for each in (freedom, if_lossy))
            choice = self._choose_together(setting, freedom)
        norms = "Unequal ones would change BatchNorm's statistics." if self._keeps_norms else None
        self._explanation = explain(choice, setting, freedom, if_lossy, self._uncuttable or norms)
        self._module.print(self._explanation)
        self._adopt(choice)
        if choice.balance and self._sizes is not None and setting.caps is not None:
            self._sizes.limit(setting.caps)
            zeros = np.zeros(self.world_size)
            self._sizes.consider(Reports(setting.slopes, setting.overheads, *[zeros] * 5), next_index)
        if choice.every:
            self._begin_rounds()

    def _choose_together(self, setting: Setting, freedom: Freedom) -> Choice:
        """Unlike CPUs might round a close call differently."""
        return Choice(**self.broadcast(asdict(choose(setting, freedom))))

    def _is_really_faster(self, name: str, setting: Setting) -> bool:
        """On a fast link the host's own work looks like latency, which no other route saves."""
        other = self._connected(name)
        size = setting.layout.count, setting.bytes_per_second
        faster = probe.speed_up(other, self._route, self.root_device, *size) > MARGIN
        other.close()
        return bool(self.broadcast(faster))

    def _connected(self, name: str) -> routes.Route:
        route = routes.resolve(name)
        route.connect(Place(self.root_device, self.node_rank, self._route_timeout))
        return route

    def _measured_setting(self, batches_in_step: float) -> Setting:
        assert self._speeds is not None
        trained = trained_tensors(self._module)
        layout = codecs.Layout.of(trained)
        room = probe.batches_that_fit(self.root_device, 4 * _MOST_EXTRA_MODELS * layout.count)
        own = self.node_rank, self._speeds.shortest_lap() * batches_in_step, room
        nodes, seconds, rooms = map(np.array, zip(*self._from_all_ranks(own), strict=True))
        bytes_per_second, hop_seconds = probe.measure_link(self._route, self.root_device, layout.count)
        batch_size = 64 if self._sizes is None else self._sizes.batch_size
        return Setting(
            layout,
            batch_size,
            slopes=(1 - _FIXED_SHARE) * seconds / batch_size,
            overheads=_FIXED_SHARE * seconds,
            devices=tuple(np.unique(nodes, return_counts=True)[1].tolist()),
            bytes_per_second=bytes_per_second,
            hop_seconds=hop_seconds,
            host_speed=GPU_HOST_SPEED
            if self.root_device.type == "cuda"
            else math.sqrt(torch.get_num_threads()),
            value_bytes=max((each.element_size() for each in trained.values()), default=4),
            caps=np.floor(np.minimum(rooms, self.world_size) * batch_size),
        )

    def _freedom(self) -> Freedom:
        sparse = any(getattr(layer, "sparse", False) is True for layer in self._module.modules())
        plain = any(
            isinstance(optimizer, torch.optim.SGD | torch.optim.LBFGS) for optimizer in self.optimizers
        )
        freedom = Freedom(
            True, not self._uncuttable, gradient_codecs=not sparse, adaptive_optimizer=not plain
        )
        one_node = len(set(self._from_all_ranks(self.node_rank))) == 1
        # NCCL finds its own way through the nodes, without passing through the host.
        if sparse or one_node or dist.get_backend() != "gloo":
            return replace(freedom, routes=("native",))
        return freedom

    def _adopt(self, choice: Choice) -> None:
        self._choice, self._codec = choice, codecs.resolve(choice.codec)
        if choice.route != "native":
            self._route.close()
            self._route = self._connected(choice.route)
        if choice.every:
            self._every, self._overlap, self._optimizers_differ = choice.every, True, True
            self._outer_lr, self._outer_momentum = choice.outer_lr, choice.outer_momentum
            self._balance = "batch" if choice.balance else None

    def _shared_state(self) -> dict[str, Any]:
        return {**super()._shared_state(), "choice": self._choice and asdict(self._choice)}

    def _load_state(self, shared: dict[str, Any], own: dict[str, Any]) -> None:
        choice = shared["choice"] and Choice(**shared["choice"])
        if choice and (self._lossy or choice.method.exact):
            self._adopt(choice)
            super()._load_state(shared, own)
            if self._sizes is not None and "sizes" in own:
                self._sizes.limit(np.array(own["sizes"]["caps"]))
            return
        self._resumed_dice = own.get("dice")
        if choice and self.is_global_zero:
            warnings.warn(
                f"The checkpoint's {choice.python} needs lossy=True. Its momentum and codec errors are "
                "dropped, and a method is chosen anew.",
                stacklevel=2,
            )
