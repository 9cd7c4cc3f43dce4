"""What every engine does about signals and lost ranks."""

from typing import TYPE_CHECKING, Any

from synclab._upstream import end_lockstep
from synclab.strategies.base import Engine
from synclab.strategies.sigterm import SigtermRelay

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class Guarded(Engine):
    _sigterm: SigtermRelay | None = None

    @property
    def _meets_at_every_step(self) -> bool:
        """The same on all ranks. It may turn false between two steps, as when a warm-up ends."""
        return False

    def setup(self, trainer: "Trainer") -> None:
        if trainer.state.fn == "fit" and self._meets_at_every_step:
            self._sigterm = SigtermRelay(trainer, self._route_timeout)
        elif trainer.state.fn == "fit":
            end_lockstep(trainer)
        super().setup(trainer)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        if self._sigterm is not None and self._meets_at_every_step:
            self._sigterm.poll()

    def on_train_end(self) -> None:
        super().on_train_end()
        if self._sigterm is not None:
            self._sigterm.finish()

    def teardown(self) -> None:
        if self._sigterm is not None:
            self._sigterm.close()
        self._sigterm = None
        super().teardown()
