"""Shows a plain loop's loss to the synchroniser, while a node is missing and its batch could be cut."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from synclab.core.synchroniser import Synchroniser
from synclab.integrations.loop.recording import RecordedLoss, Recorder
from synclab.integrations.loop.synced_model import SyncedModel


class LossWatch:
    """The ranks vote on each batch that is watched, so each shows its loss exactly once."""

    def __init__(self, sync: Synchroniser, model: SyncedModel) -> None:
        self._sync = sync
        self._model = model
        self._recorder: Recorder | None = None
        self.pass_counts = True
        """False if the batch was cut and should not have been. Whole ones then follow within the step."""

    @contextmanager
    def around_turn(self, batch: Any) -> Iterator[None]:
        """Around the loop's turn with the first micro-batch of a batch."""
        if not self._sync.batches.want_loss:
            yield
            return
        self._recorder = Recorder(batch, self._sync.group.device.type, self._show)
        self._model.is_one_call = True
        try:
            with self._recorder:
                yield
            self.show_unless_shown()
        finally:
            self._recorder = None
            self._model.is_one_call = False
            self.pass_counts = True

    def show_unless_shown(self) -> None:
        """Where a backward pass has begun, or the turn has ended, and the recorder has found no loss."""
        self._show(RecordedLoss(), None)

    def _show(self, recorded: RecordedLoss, loss: Tensor | None) -> None:
        if self._recorder is not None:
            self._recorder.is_recording = False
            self._recorder = None
            self.pass_counts = self._sync.batches.show_loss(recorded, loss)
