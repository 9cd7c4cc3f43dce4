"""The agreed model, while it stands in for a replica's own weights."""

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
    """A validation's mean is kept until training goes on, for the checkpoint and the end that may follow."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.is_in_place = False
        self.set_aside: dict[str, Tensor] = {}
        self._keeps = False
        self._kept: dict[str, Tensor] | None = None
        self._digests: list[str] = []
        """Of the replica's own values, from which the kept mean was taken."""
        self._shown: Fingerprint | None = None
        """Of the agreed model, while the user's code may edit it."""
        self._watches_parameters = False
        self._modes: Modes = []
        self._had_edits = False
        """Whether the replica's own weights had been edited when an estimate last took their place."""

    def begin(self, set_aside: dict[str, Tensor], *, keep: bool) -> None:
        self.set_aside = set_aside
        self.is_in_place = True
        self._keeps = keep

    def begin_alone(self, estimate: Callable[[], dict[str, Tensor]]) -> None:
        """With this rank's ``estimate`` of the agreed model, which returns what it sets aside."""
        self._had_edits = self.has_edited_weights()
        self.begin(estimate(), keep=False)
        self.watch(parameters=True)

    def recall(self) -> bool:
        """Begin with the kept mean, if no rank has changed its weights since."""
        if self._kept is None:
            return False
        if usable := all(self._replica.group.gather(self._own_digests() == self._digests)):
            self.begin(self._swap(self._kept), keep=True)
        self.forget()
        return usable

    def watch(self, *, parameters: bool) -> None:
        """Before the user's code sees the agreed model. Without ``parameters``, only buffers are watched."""
        tensors = self._replica.tensors()
        self._shown = Fingerprint(tensors if parameters else {name: tensors[name] for name in self.set_aside})
        self._watches_parameters = parameters
        self._modes = modes_of(self._replica.optimizers) if parameters else []

    def is_edited(self, *, alone: bool = False) -> bool:
        """Whether any rank, or this one ``alone``, has changed a parameter of the agreed model."""
        if self._shown is None or not self._watches_parameters:
            return False
        return self._has_parameter(self._shown.changed(self._replica.tensors()), alone)

    def has_edited_weights(self) -> bool:
        """Whether the loop has changed this rank's weights since the last update, other than as usual."""
        if self.is_in_place:
            return self.is_edited(alone=True) or self._had_edits
        edits = self._replica.edits
        return bool(edits.pending() - edits.constrained())

    def end(self, *, alone: bool = False) -> bool:
        """Put the replica's own values back, unless the agreed model ``is_edited``. Returns whether it is.

        A buffer that has been changed stays as it is in either case. ``alone``, no other rank is asked.
        """
        # What an optimiser's eval() or train() has done to the agreed weights, it now does to the own.
        with in_modes(self._modes):
            changed = set() if self._shown is None else self._shown.changed(self._replica.tensors())
            is_edited = self._watches_parameters and self._has_parameter(changed, alone)
            own = {name: value for name, value in self.set_aside.items() if name not in changed}
            if not is_edited:
                # A change of mode rounds the mean differently on each rank.
                self._put_back(own, keep=self._keeps and not self._modes)
                if changed:
                    # No rank may recall its mean then, but all must come to ask.
                    self._digests = []
        self._leave()
        return is_edited

    def keep_for_good(self) -> None:
        self._leave()
        self.forget()

    def forget(self) -> None:
        self._kept = None

    def _leave(self) -> None:
        self.set_aside = {}
        self.is_in_place = False
        self._keeps = False
        self._shown = None
        self._watches_parameters = False
        self._modes = []

    def _has_parameter(self, names: set[str], alone: bool) -> bool:
        found = not names.isdisjoint(self._replica.named_parameters())
        return found if alone else any(self._replica.group.gather(found))

    def _put_back(self, values: dict[str, Tensor], *, keep: bool) -> None:
        own = self._replica.tensors()
        parameters = self._replica.named_parameters()
        for name in values.keys() - parameters.keys():
            # A statistic that one batch has spoilt would never recover by itself.
            values[name] = own[name].where(values[name].isnan(), values[name])
        if keep:
            self._kept = self._swap(values)
            self._digests = self._own_digests()
        else:
            for name, value in values.items():
                own[name].copy_(value)

    def _own_digests(self) -> list[str]:
        return [digest(tensor) for tensor in self._replica.tensors().values()]

    def _swap(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """Exchanges their contents with the model's, a few rows at a time, so that it takes no memory."""
        own = self._replica.tensors()
        for name, value in values.items():
            pair = torch.atleast_1d(own[name], value)
            rows = max(1, _VALUES_AT_ONCE // max(math.prod(pair[0].shape[1:]), 1))
            for first, second in zip(*(each.split(rows) for each in pair), strict=True):
                held = first.clone()
                first.copy_(second)
                second.copy_(held)
        return values
