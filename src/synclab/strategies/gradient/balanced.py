"""Times the devices and sizes their batches, for gradient sync and for the rounds that build on it."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from synclab._upstream import before_each_epoch
from synclab.balance.batch_sizes import BatchSizes
from synclab.balance.speeds import Speeds
from synclab.strategies.faults.guarded import Guarded

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class Balanced(Guarded):
    _speeds: Speeds | None = None
    _sizes: BatchSizes | None = None

    def process_dataloader(self, dataloader: object) -> object:
        if self._sizes is not None and self._module.trainer.training:
            return self._sizes.recut(dataloader)
        return super().process_dataloader(dataloader)

    def reduce(self, *args: Any, **kwargs: Any) -> Tensor:
        """Logging with ``sync_dist`` waits for the slowest, which is not this rank's work."""
        with nullcontext() if self._speeds is None else self._speeds.stopwatch.paused():
            return super().reduce(*args, **kwargs)

    def on_train_start(self) -> None:
        super().on_train_start()
        if self._sizes is not None and any(
            isinstance(each, nn.SyncBatchNorm) for each in self._module.modules()
        ):
            warnings.warn(
                "SyncBatchNorm makes all ranks wait for the slowest within a batch, so their speeds cannot "
                "be told apart and the batch sizes will hardly move. Use plain BatchNorm or GroupNorm.",
                stacklevel=2,
            )

    def on_validation_end(self) -> None:
        super().on_validation_end()
        if self._speeds is not None:
            self._speeds.stopwatch.forget()

    def on_train_end(self) -> None:
        super().on_train_end()
        if self._speeds is not None:
            self._speeds.collect()

    def teardown(self) -> None:
        if self._speeds is not None:
            self._speeds.close()
        self._speeds = None
        super().teardown()

    def _measure_speeds(self) -> Speeds:
        self._refuse_dataloader_iter()
        self._speeds = Speeds(self.root_device, self._route_timeout)
        return self._speeds

    def _size_batches(self, trainer: "Trainer", caps: int | Sequence[int] | None) -> None:
        if self.world_size == 1:
            return
        self._sizes = BatchSizes(self.global_rank, self.world_size, caps, self._measure_speeds().stopwatch)
        before_each_epoch(trainer, partial(self._draw_epoch, trainer))

    def _draw_epoch(self, trainer: "Trainer", first_index: int) -> None:
        assert self._sizes is not None and self._speeds is not None
        self._sizes.begin_epoch(trainer.train_dataloader, first_index, self._from_all_ranks)
        self._speeds.stopwatch.forget()

    def _metrics(self, steps: int) -> dict[str, float]:
        return {} if self._speeds is None else self._speeds.metrics(steps)

    def _rank_state(self) -> dict[str, Any]:
        sizes = {} if self._sizes is None else {"sizes": self._sizes.state_dict()}
        return {**super()._rank_state(), **sizes}

    def _load_state(self, shared: dict[str, Any], own: dict[str, Any]) -> None:
        super()._load_state(shared, own)
        if self._sizes is not None and "sizes" in own:
            self._sizes.load_state_dict(own["sizes"])
