"""The top-k codec, which sends only the values of largest magnitude."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from synclab._checks import is_number, require
from synclab.codecs.base import CACHED_ELEMENTS, Gathered, stretches


class TopK(Gathered, name="topk"):
    """Sends the largest values of each stretch of 131,072, in 8 bytes each: an index and an fp32 value.

    This is top-k sparsification with error feedback (https://arxiv.org/abs/1809.07599). Payloads are
    gathered, so the traffic grows with the number of workers.

    Args:
        fraction: The share of the values that is sent: above 0, and at most 1.
    """

    seconds_per_value = 10e-9

    def __init__(self, *, fraction: float = 0.01) -> None:
        super().__init__()
        require(is_number(fraction) and 0 < fraction <= 1, "fraction", fraction, "above 0 and at most 1")
        self.fraction = fraction

    def encoded_bytes(self, count: int) -> int:
        return 8 * self._entries(count)

    def encode(self, wanted: Tensor, payload: Tensor) -> None:
        indices, kept = _fields(payload)
        for rows, entries in self._stretches(wanted):
            chosen = largest(rows.abs(), (entries.stop - entries.start) // len(rows))
            indices[entries] = chosen.flatten()
            kept[entries] = rows.gather(1, chosen).flatten()
            rows.scatter_add_(1, chosen, -kept[entries].view_as(chosen).to(rows.dtype))

    def add_decoded(self, payload: Tensor, values: Tensor, weight: float) -> None:
        indices, kept = _fields(payload)
        places = indices.long()
        weighted = kept.to(values.dtype) * weight
        for rows, entries in self._stretches(values):
            rows.scatter_add_(1, places[entries].view(len(rows), -1), weighted[entries].view(len(rows), -1))

    def _stretches(self, values: Tensor) -> Iterator[tuple[Tensor, slice]]:
        """Yield stretches of ``values`` as rows, with their slice of the payload's entries.

        On a GPU, all stretches but a short last one come at once.
        """
        whole = len(values) - len(values) % CACHED_ELEMENTS
        for part in (*stretches(values[:whole]), slice(whole, len(values))):
            count = part.stop - part.start
            if count:
                rows = values[part].view(-1, min(count, CACHED_ELEMENTS))
                yield rows, slice(self._entries(part.start), self._entries(part.stop))

    def _entries(self, count: int) -> int:
        """The number of entries that are sent for ``count`` values."""
        whole, rest = divmod(count, CACHED_ELEMENTS)
        return whole * math.ceil(self.fraction * CACHED_ELEMENTS) + math.ceil(self.fraction * rest)


def _fields(payload: Tensor) -> tuple[Tensor, Tensor]:
    """Views of a payload's int32 indices and fp32 values."""
    half = payload.numel() // 2
    return payload[:half].view(torch.int32), payload[half:].view(torch.float32)


def largest(magnitudes: Tensor, k: int) -> Tensor:
    """The indices of each row's ``k`` largest magnitudes, in no order.

    It is faster than ``topk`` on the whole row: the row is cut into groups, and only the k groups with the
    largest maxima can hold any of them.
    """
    rows, count = magnitudes.shape
    members = math.isqrt(count // k)
    if members < 3:
        return magnitudes.topk(k, sorted=False).indices
    groups = count // members
    maxima = magnitudes[:, : members * groups].unflatten(1, (members, groups)).amax(dim=1)
    best = maxima.topk(k, sorted=False).indices
    offsets = torch.arange(0, members * groups, groups, device=best.device)
    left_over = torch.arange(members * groups, count, device=best.device).expand(rows, -1)
    candidates = torch.cat([(offsets[:, None] + best[:, None]).flatten(1), left_over], dim=1)
    return candidates.gather(1, magnitudes.gather(1, candidates).topk(k, sorted=False).indices)
