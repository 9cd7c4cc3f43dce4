"""Records a hand-written loop's loss, so that the synchroniser can test whether batches may be split.

An elastic job needs that while a node is missing, to share that node's samples among the others.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from synclab.core.synchroniser import Synchroniser
from synclab.integrations.aliases import Batch
from synclab.integrations.loop.recording import RecordedLoss, Recorder
from synclab.integrations.loop.synced_model import SyncedModel


class LossWatch:
    """Reports the loss of each batch that the synchroniser asks for: exactly once, since the ranks vote on
    it.
    """

    def __init__(self, sync: Synchroniser, model: SyncedModel) -> None:
        self._sync = sync
        self._model = model
        self._recorder: Recorder | None = None
        self.pass_counts = True
        """False if the batch was split and should not have been.

        Its gradient is then dropped, and whole batches follow within the step.
        """

    @contextmanager
    def around_turn(self, batch: Batch) -> Iterator[None]:
        """Record what the loop does with ``batch``, the first micro-batch, if the synchroniser wants its
        loss.
        """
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
        """Report that no loss was found, unless one was.

        Called when a backward pass begins or the turn ends.
        """
        self._show(RecordedLoss(), None)

    def _show(self, recorded: RecordedLoss, loss: Tensor | None) -> None:
        if self._recorder is not None:
            self._recorder.is_recording = False
            self._recorder = None
            self.pass_counts = self._sync.batches.show_loss(recorded, loss)
