"""Sparsification: only the largest values are sent."""

import math

import torch
from torch import Tensor

from synclab._checks import is_number, require
from synclab.codecs.base import CACHED_ELEMENTS, Gathered


class TopK(Gathered, name="topk"):
    """Sends the given fraction of each stretch of 131,072 values: its largest, in 8 bytes each.

    Payloads are gathered, so the traffic grows with the number of workers.
    """

    seconds_per_value = 10e-9

    def __init__(self, *, fraction: float = 0.01) -> None:
        super().__init__()
        require(is_number(fraction) and 0 < fraction <= 1, "fraction", fraction, "above 0 and at most 1")
        self.fraction = fraction

    def encoded_bytes(self, count: int) -> int:
        return 8 * sum(entries.stop - entries.start for _, entries in self._stretches(count))

    def encode(self, wanted: Tensor, payload: Tensor) -> None:
        indices, kept = _fields(payload)
        for part, entries in self._stretches(wanted.numel()):
            chosen = _largest(wanted[part].abs(), entries.stop - entries.start)
            indices[entries], kept[entries] = chosen, wanted[part][chosen]
            wanted[part].index_add_(0, chosen, kept[entries].to(wanted.dtype), alpha=-1)

    def add_decoded(self, payload: Tensor, values: Tensor, weight: float) -> None:
        indices, kept = _fields(payload)
        weighted = kept.to(values.dtype) * weight
        for part, entries in self._stretches(values.numel()):
            values[part].index_add_(0, indices[entries], weighted[entries])

    def _stretches(self, count: int) -> list[tuple[slice, slice]]:
        """Each stretch of the values, with its entries in the payload."""
        stretches, first = [], 0
        for start in range(0, count, CACHED_ELEMENTS):
            stop = min(start + CACHED_ELEMENTS, count)
            kept = math.ceil(self.fraction * (stop - start))
            stretches.append((slice(start, stop), slice(first, first + kept)))
            first += kept
        return stretches


def _fields(payload: Tensor) -> tuple[Tensor, Tensor]:
    half = payload.numel() // 2
    return payload[:half].view(torch.int32), payload[half:].view(torch.float32)


def _largest(magnitudes: Tensor, k: int) -> Tensor:
    """The indices of the k largest, which lie in the k groups with the largest maxima."""
    count = magnitudes.numel()
    members = math.isqrt(count // k)
    if members < 3:
        return magnitudes.topk(k, sorted=False).indices
    groups = count // members
    best = magnitudes[: members * groups].view(members, groups).amax(dim=0).topk(k, sorted=False).indices
    offsets = torch.arange(0, members * groups, groups, device=best.device)
    left_over = torch.arange(members * groups, count, device=best.device)
    candidates = torch.cat([(offsets.unsqueeze(1) + best).flatten(), left_over])
    return candidates[magnitudes.index_select(0, candidates).topk(k, sorted=False).indices]
