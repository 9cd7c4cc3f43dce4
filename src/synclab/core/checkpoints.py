"""synclab's part in the checkpoints that a training loop writes, reads and deletes.

Integrations reach this module as ``Synchroniser.checkpoints``.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from torch import Tensor

from synclab.core.agreement import Agreement
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.consensus import Consensus
from synclab.core.saved_state import SavedState


class Checkpoints(SavedState):
    """A ``SavedState`` that also works out which of this replica's weights the checkpoint lacks.

    The checkpoint holds the agreed model. To resume exactly, each rank also needs its own weights.
    """

    def __init__(
        self, algorithm: Algorithm, replica: Replica, agreement: Agreement, consensus: Consensus
    ) -> None:
        super().__init__(algorithm, replica)
        self._agreement = agreement
        self._consensus = consensus
        self._has_started = False

    def keep_furthest(self, progress: object) -> None:
        """Before loading: in an elastic job, only the ranks with the greatest ``progress`` resume.

        The ranks with an older checkpoint, or with none, join them afterwards.
        """
        self._group.keep_furthest(progress)
        self._replica.shares.regroup()

    def resume(self) -> None:
        super().resume()
        self._has_started = True

    def saving(
        self, path: Path, stored_weights: Mapping[str, object] | None = None
    ) -> AbstractContextManager[State]:
        """Context that yields the checkpoint's entry, as ``SavedState.writing`` does.

        All ranks call it, inside ``Agreement.for_checkpoint``.
        """
        own: dict[str, Tensor] = {}
        is_edited = False
        # With a server, all ranks resume from the checkpoint's weights.
        if self._agreement.is_training and not self._algorithm.spec().has_server:
            tensors = self._replica.tensors()
            own = {name: tensors[name] for name in self._group.differing(tensors)}
            is_edited = self._consensus.is_edited()
            if not is_edited:
                own |= self._consensus.set_aside
        return self.writing(path, own if self._has_started else None, stored_weights, is_edited=is_edited)
