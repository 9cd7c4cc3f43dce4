"""The agreed model, while it stands in for a replica's own weights."""

import math

import torch
from torch import Tensor

from synclab._tensors import digest
from synclab.core.algorithm import Replica

_VALUES_AT_ONCE = 1 << 20


class Consensus:
    """A validation's mean is kept until training goes on, for the checkpoint and the end that may follow."""

    def __init__(self, replica: Replica) -> None:
        self._replica, self.is_in_place, self._keeps = replica, False, False
        self.set_aside: dict[str, Tensor] = {}
        self._kept: dict[str, Tensor] | None = None
        self._digests: list[str] = []
        """Of the replica's own values, from which the kept mean was taken."""

    def begin(self, set_aside: dict[str, Tensor], *, keep: bool) -> None:
        self.set_aside, self.is_in_place, self._keeps = set_aside, True, keep

    def recall(self) -> bool:
        """Begin with the kept mean, if no rank has changed its weights since."""
        if self._kept is None:
            return False
        if usable := all(self._replica.group.gather(self._digests_of(self._kept) == self._digests)):
            self.begin(self._swap(self._kept), keep=True)
        self.forget()
        return usable

    def end(self) -> None:
        if self.is_in_place and self._keeps:
            self._kept = self._swap(self.set_aside)
            self._digests = self._digests_of(self._kept)
        elif self.set_aside:
            own = self._replica.tensors()
            for name, value in self.set_aside.items():
                own[name].copy_(value)
        self.set_aside, self.is_in_place = {}, False

    def keep_for_good(self) -> None:
        self.set_aside, self.is_in_place = {}, False
        self.forget()

    def forget(self) -> None:
        self._kept = None

    def _digests_of(self, names: dict[str, Tensor]) -> list[str]:
        return [digest(tensor) for name, tensor in self._replica.tensors().items() if name in names]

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
