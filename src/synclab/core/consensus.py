"""Swaps a replica's own weights out while the agreed model is in the module, and back in afterwards.

``Agreement`` decides when that happens, such as for a validation or a checkpoint.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from synclab._tensors import digest
from synclab.core.algorithm import Replica
from synclab.core.fingerprint import Fingerprint
from synclab.core.optimizer_modes import Modes, in_modes, modes_of

_VALUES_AT_ONCE = 1 << 20


class Consensus:
    """Holds the replica's own weights while the agreed model is in their place.

    It notices if the user's code edits the agreed model meanwhile. It also caches a validation's mean until
    training goes on, so that a checkpoint or the end of training at the same step needs no second exchange.
    """

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.is_in_place = False
        """Whether the module currently holds the agreed model."""
        self.set_aside: dict[str, Tensor] = {}
        """The replica's own values of the tensors that were replaced."""
        self._caches_mean = False
        self._cached_mean: dict[str, Tensor] | None = None
        self._digests: list[str] = []
        """Digests of the replica's own tensors when the cached mean was taken."""
        self._fingerprint: Fingerprint | None = None
        """Fingerprint of the agreed model, while the user's code may edit it."""
        self._watches_parameters = False
        self._modes: Modes = []
        self._had_edits = False
        """Whether the replica's own weights had been edited when an estimate last took their place."""

    def begin(self, set_aside: dict[str, Tensor], *, keep: bool) -> None:
        """Record that the agreed model has replaced the values ``set_aside``.

        With ``keep``, ``end`` caches the agreed model for ``recall``.
        """
        self.set_aside = set_aside
        self.is_in_place = True
        self._caches_mean = keep

    def begin_alone(self, estimate: Callable[[], dict[str, Tensor]]) -> None:
        """Put this rank's estimate of the agreed model in place. ``estimate`` returns what it replaces."""
        self._had_edits = self.has_edited_weights()
        self.begin(estimate(), keep=False)
        self.watch(parameters=True)

    def recall(self) -> bool:
        """Put the cached mean in place if no rank has changed its weights since. Returns whether it did."""
        if self._cached_mean is None:
            return False
        is_unchanged = self._own_digests() == self._digests
        is_usable = all(self._replica.group.gather(is_unchanged))
        if is_usable:
            self.begin(self._swap(self._cached_mean), keep=True)
        self.forget()
        return is_usable

    def watch(self, *, parameters: bool) -> None:
        """Start watching the agreed model for edits. Without ``parameters``, watch only what was replaced."""
        tensors = self._replica.tensors()
        if not parameters:
            tensors = {name: tensors[name] for name in self.set_aside}
        self._fingerprint = Fingerprint(tensors)
        self._watches_parameters = parameters
        self._modes = modes_of(self._replica.optimizers) if parameters else []

    def is_edited(self, *, alone: bool = False) -> bool:
        """Whether any rank, or this one ``alone``, has changed a parameter of the agreed model."""
        if self._fingerprint is None or not self._watches_parameters:
            return False
        return self._includes_parameter(self._fingerprint.changed(self._replica.tensors()), alone)

    def has_edited_weights(self) -> bool:
        """Whether the loop has changed this rank's weights since the last update.

        A change that it makes at every step, such as a clamp, does not count.
        """
        if self.is_in_place:
            return self.is_edited(alone=True) or self._had_edits
        edits = self._replica.edits
        return bool(edits.pending() - edits.constrained())

    def end(self, *, alone: bool = False) -> bool:
        """Put the replica's own values back, unless the agreed model ``is_edited``. Returns whether it is.

        A buffer that has been changed stays as it is in either case. ``alone``, no other rank is asked.
        """
        # A schedule-free optimiser's eval() or train() may have changed the agreed weights. That is undone
        # here, and then applied to the replica's own weights.
        with in_modes(self._modes):
            self._refuse_removed_tensors()
            changed = (
                set() if self._fingerprint is None else self._fingerprint.changed(self._replica.tensors())
            )
            is_edited = self._watches_parameters and self._includes_parameter(changed, alone)
            own = {name: value for name, value in self.set_aside.items() if name not in changed}
            if not is_edited:
                # A change of mode rounds the mean differently on each rank, so it is then not cached.
                self._put_back(own, keep=self._caches_mean and not self._modes)
                if changed:
                    # This invalidates the cache, but keeps this rank in the gather of ``recall``.
                    self._digests = []
        self._reset()
        return is_edited

    def keep_for_good(self) -> None:
        """Leave the agreed model in the module permanently, and drop the replica's own weights."""
        self._reset()
        self.forget()

    def forget(self) -> None:
        """Drop the cached mean."""
        self._cached_mean = None

    def _refuse_removed_tensors(self) -> None:
        if self.set_aside and (removed := self.set_aside.keys() - self._replica.tensors().keys()):
            self._reset()
            raise RuntimeError(
                f"{min(removed)} was removed while the model held the replicas' mean, so training cannot go "
                "on. Change a copy of the model, or wait until training has finished."
            )

    def _reset(self) -> None:
        self.set_aside = {}
        self.is_in_place = False
        self._caches_mean = False
        self._fingerprint = None
        self._watches_parameters = False
        self._modes = []

    def _includes_parameter(self, names: set[str], alone: bool) -> bool:
        """Whether ``names`` holds a parameter on any rank, or on this one if it is ``alone``."""
        found = not names.isdisjoint(self._replica.named_parameters())
        return found if alone else any(self._replica.group.gather(found))

    def _put_back(self, values: dict[str, Tensor], *, keep: bool) -> None:
        own = self._replica.tensors()
        parameters = self._replica.named_parameters()
        for name in values.keys() - parameters.keys():
            # A running statistic that has become NaN would stay so. It takes the agreed value instead.
            values[name] = own[name].where(values[name].isnan(), values[name])
        if keep:
            self._cached_mean = self._swap(values)
            self._digests = self._own_digests()
        else:
            for name, value in values.items():
                own[name].copy_(value)

    def _own_digests(self) -> list[str]:
        return [digest(tensor) for tensor in self._replica.tensors().values()]

    def _swap(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """Swap the contents of ``values`` with the model's, a few rows at a time to save memory."""
        own = self._replica.tensors()
        for name, value in values.items():
            in_model, outside = torch.atleast_1d(own[name], value)
            row_size = max(math.prod(in_model.shape[1:]), 1)
            rows = max(1, _VALUES_AT_ONCE // row_size)
            for first, second in zip(in_model.split(rows), outside.split(rows), strict=True):
                held = first.clone()
                first.copy_(second)
                second.copy_(held)
        return values
