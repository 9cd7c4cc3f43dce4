"""Repairs and averages the running statistics of norm layers, which gradients do not synchronise."""

import torch
from torch import Tensor, nn

from synclab._tensors import is_sharded
from synclab._upstream import copy_each
from synclab.groups.base import ReplicaGroup

_NAMES = "running_mean", "running_var"


class RunningStatistics:
    """The ``running_mean`` and ``running_var`` buffers of a module's layers.

    DDP overwrites each rank's statistics with rank 0's before every batch. A replica that trains alone would
    instead keep a NaN from one bad batch for ever.
    """

    def __init__(self, module: nn.Module) -> None:
        self._layers = [
            layer for layer in module.modules() if dict(layer.named_buffers(recurse=False)).keys() & _NAMES
        ]
        self._last: dict[torch.device, Tensor] = {}

    def repair(self) -> None:
        """Reset values that are not finite to what they were at the last call. The host does not wait."""
        by_device: dict[torch.device, list[Tensor]] = {}
        for buffer in self._buffers():
            by_device.setdefault(buffer.device, []).append(buffer)
        for device, buffers in by_device.items():
            values = torch.cat(buffers)
            last = self._last.get(device)
            if last is not None and last.shape == values.shape:
                values = values.where(values.isfinite(), last)
                copy_each(buffers, values.split([len(buffer) for buffer in buffers]))
            self._last[device] = values

    def pool(self, group: ReplicaGroup, weight: float) -> None:
        """Replace the statistics with the ranks' mean, in which this rank has ``weight``.

        All ranks call it.
        """
        if not (buffers := self._buffers()):
            return
        own = torch.cat([buffer.cpu() for buffer in buffers])
        gathered = group.gather_present((weight, own)).values()
        finite = [(share, values) for share, values in gathered if values.isfinite().all()]
        if not finite:
            return
        # Average the differences from the first rank, so that equal values, as in a frozen layer, stay exact.
        first = finite[0][1].double()
        shift = sum(share * (values - first) for share, values in finite) / sum(share for share, _ in finite)
        for buffer, mean in zip(buffers, (first + shift).split(list(map(len, buffers))), strict=True):
            buffer.copy_(mean)

    def _buffers(self) -> list[Tensor]:
        """Flat views of the buffers, through ``.data`` since a pending backward pass may have saved them."""
        found = (getattr(layer, name, None) for layer in self._layers for name in _NAMES)
        return [
            buffer.data.view(-1)
            for buffer in found
            if isinstance(buffer, Tensor) and not is_sharded(buffer) and buffer.is_contiguous()
        ]
