"""synclab's part in the checkpoints that a training loop writes, reads and deletes."""

from contextlib import AbstractContextManager
from pathlib import Path

from torch import Tensor

from synclab.core.agreement import Agreement
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.consensus import Consensus
from synclab.core.saved_state import SavedState


class Checkpoints(SavedState):
    """Adds to the saved state whatever sets this replica apart from the checkpoint's agreed model."""

    def __init__(
        self, algorithm: Algorithm, replica: Replica, agreement: Agreement, consensus: Consensus
    ) -> None:
        super().__init__(algorithm, replica)
        self._agreement = agreement
        self._consensus = consensus
        self._has_started = False

    def keep_furthest(self, progress: object) -> None:
        """Before a checkpoint is loaded: in an elastic job, ranks with an older one or none will join."""
        self._group.keep_furthest(progress)
        self._replica.shares.regroup()

    def resume(self) -> None:
        super().resume()
        self._has_started = True

    def saving(self, path: Path) -> AbstractContextManager[State]:
        """All ranks call this, under ``Agreement.for_checkpoint``. See ``SavedState.writing``."""
        own: dict[str, Tensor] = {}
        is_edited = False
        # With a server, all go on from the checkpoint's weights.
        if self._agreement.is_training and not self._algorithm.spec().has_server:
            tensors = self._replica.tensors()
            own = {name: tensors[name] for name in self._group.differing(tensors)}
            is_edited = self._consensus.is_edited()
            if not is_edited:
                own |= self._consensus.set_aside
        return self.writing(path, own if self._has_started else None, is_edited=is_edited)
