"""Detects whether tensors have changed, and by about how much, without keeping a copy of them.

``Edits`` and ``Consensus`` use it to notice that the training loop has changed the weights.
"""

import math
from collections.abc import Callable, Mapping
from itertools import accumulate, compress

import torch
from torch import Tensor

from synclab._tensors import as_real, batched, is_sharded, on_device, start_reading
from synclab.kernels.availability import triton_unavailable_reason
from synclab.kernels.tensor_list import can_list

_BLOCK_SIZE = 256
# A change and its inverse, as SAM and schedule-free optimisers make them, leave a few rounding errors.
_TOLERANCE_IN_EPS = 32
# Small tensors are concatenated up to this size, since a call for each would take longer than the copy.
_VALUES_AT_ONCE = 1 << 18


class Fingerprint:
    """The sum of every block of 256 values in some named tensors, as they are at construction.

    The sums are kept on ``device``, which defaults to that of the first tensor.
    """

    @torch.no_grad()
    def __init__(self, tensors: Mapping[str, Tensor], device: torch.device | None = None) -> None:
        self._tensors = {
            name: as_real(tensor) if tensor.is_complex() or is_sharded(tensor) else tensor
            for name, tensor in tensors.items()
        }
        self._block_counts = {
            name: math.ceil(tensor.numel() / _BLOCK_SIZE) for name, tensor in self._tensors.items()
        }
        self._norms: Tensor | None = None
        """Each block's norm, where the kernel has found it in the same pass."""
        listed = list(self._tensors.values())
        if _can_fuse(listed, device):
            from synclab.kernels.blocks_triton import sums_and_norms

            self._sums, self._norms = sums_and_norms(listed, _BLOCK_SIZE)
        else:
            self._sums = _reduce_blocks(torch.sum, self._tensors, device)
        self.device = self._sums.device

    def distance_to(self, later: "Fingerprint") -> Tensor:
        """Estimate of the Euclidean norm of the change from this fingerprint to ``later``.

        Blocks that are not finite in ``later`` are ignored. One that has become finite again gives infinity.
        """
        names = self._comparable(later)
        new = later._sums_of(names)
        change = (new - self._sums_of(names)).nan_to_num(math.inf, math.inf, math.inf)
        length: Tensor = torch.linalg.vector_norm(change.where(new.isfinite(), 0))
        return length

    @torch.no_grad()
    def start_comparing(self, later: "Fingerprint") -> Callable[[], set[str]]:
        """Start finding the tensors that have changed by more than rounding, without waiting for a GPU.

        Returns a function that waits for the result, and gives those tensors' names.
        """
        resized = {
            name
            for name, blocks in later._block_counts.items()
            if self._block_counts.get(name, blocks) != blocks
        }
        names = self._comparable(later)
        old = self._sums_of(names)
        new = later._sums_of(names)
        # On a CPU, testing for equality first is cheaper than another pass over the tensors.
        if not names or (new.is_cpu and torch.equal(old, new)):
            return lambda: resized
        tensors = {name: later._tensors[name] for name in names}
        if later._norms is None:
            norms = _reduce_blocks(torch.linalg.vector_norm, tensors, new.device)
        else:
            norms = later._select(later._norms, names)
        is_double = all(tensor.dtype == torch.float64 for tensor in tensors.values())
        rounding = _TOLERANCE_IN_EPS * torch.finfo(torch.float64 if is_double else torch.float32).eps
        is_close = (new - old).abs() <= (rounding * (norms + new.abs())).nan_to_num(0.0, 0.0)
        is_same = is_close | (new == old) | (new.isnan() & old.isnan())
        # Count each tensor's changed blocks, as differences of a running count at its last block.
        last_blocks = [end - 1 for end in accumulate(self._block_counts[name] for name in names)]
        changes_so_far = is_same.logical_not().cumsum(0)[on_device(last_blocks, torch.int64, new.device)]
        read = start_reading(changes_so_far.diff(prepend=changes_so_far.new_zeros(1)))
        return lambda: resized | set(compress(names, read()))

    def changed(self, tensors: Mapping[str, Tensor]) -> set[str]:
        """The names of those ``tensors`` that have changed since this fingerprint was taken."""
        known = {name: tensor for name, tensor in tensors.items() if name in self._block_counts}
        return self.start_comparing(Fingerprint(known))()

    def _comparable(self, later: "Fingerprint") -> list[str]:
        """The names of the non-empty tensors that have equally many blocks in both fingerprints."""
        return [
            name
            for name, blocks in later._block_counts.items()
            if blocks and self._block_counts.get(name) == blocks
        ]

    def _sums_of(self, names: list[str]) -> Tensor:
        return self._select(self._sums, names)

    def _select(self, of_blocks: Tensor, names: list[str]) -> Tensor:
        """Out of a number for each block, those of the tensors ``names``."""
        if names == list(self._block_counts):
            return of_blocks
        pieces = of_blocks.split(list(self._block_counts.values()))
        by_name = dict(zip(self._block_counts, pieces, strict=False))
        return torch.cat([of_blocks[:0], *(by_name[name] for name in names)])


def _can_fuse(tensors: list[Tensor], device: torch.device | None) -> bool:
    """Whether the Triton kernel can take all the tensors, and would leave its results on ``device``."""
    if not tensors:
        return False
    device = device or tensors[0].device
    return triton_unavailable_reason(device) is None and all(
        tensor.device == device and tensor.is_contiguous() and can_list(tensor) for tensor in tensors
    )


def _reduce_blocks(
    reduce: Callable[..., Tensor], tensors: dict[str, Tensor], device: torch.device | None
) -> Tensor:
    """Apply ``reduce`` to each block, and return one flat tensor. Last blocks are padded with zeros."""
    if not tensors:
        return torch.zeros(0)
    is_double = any(tensor.dtype == torch.float64 for tensor in tensors.values())
    dtype = torch.float64 if is_double else torch.float32
    zeros = torch.zeros(_BLOCK_SIZE, dtype=dtype, device=device or next(iter(tensors.values())).device)
    reduced = []
    for batch in batched(tensors, _VALUES_AT_ONCE):
        pieces = []
        for tensor in batch.values():
            values = tensor.flatten()
            if not values.is_floating_point() or values.element_size() == 1:
                values = values.to(dtype)
            if values.numel() > _VALUES_AT_ONCE:
                # A large tensor is reduced where it lies. Only its incomplete last block is copied.
                whole_blocks, values = values.tensor_split([values.numel() - values.numel() % _BLOCK_SIZE])
                reduced.append(
                    reduce(whole_blocks.view(-1, _BLOCK_SIZE), dim=1, dtype=dtype).to(zeros.device)
                )
            pieces.append(values if values.device == zeros.device else values.to(zeros.device))
            if missing := -values.numel() % _BLOCK_SIZE:
                pieces.append(zeros[:missing])
        reduced.append(reduce(torch.cat(pieces).view(-1, _BLOCK_SIZE), dim=1, dtype=dtype))
    return torch.cat(reduced)
