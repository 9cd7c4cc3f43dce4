"""Looks after the running statistics of norm layers, which no gradient keeps right."""

import torch
from torch import Tensor, nn

from synclab._tensors import is_sharded
from synclab._upstream import copy_each
from synclab.groups.base import ReplicaGroup

_NAMES = "running_mean", "running_var"


class RunningStatistics:
    """DDP overwrites a rank's statistics before each batch. A replica that trains alone must mend its own."""

    def __init__(self, module: nn.Module) -> None:
        self._layers = [
            layer for layer in module.modules() if dict(layer.named_buffers(recurse=False)).keys() & _NAMES
        ]
        self._last: dict[torch.device, Tensor] = {}

    def mend(self) -> None:
        """A value that is not finite becomes what it was at the last call. The host does not wait."""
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
        """Replace them with the ranks' mean, in which this one's count by ``weight``. All ranks call it."""
        if not (buffers := self._buffers()):
            return
        own = torch.cat([buffer.cpu() for buffer in buffers])
        offers = [
            offer for offer in group.gather_present((weight, own)).values() if offer[1].isfinite().all()
        ]
        if not offers:
            return
        # From the first rank's, so that those of a frozen layer keep their bits.
        first = offers[0][1].double()
        shift = sum(share * (values - first) for share, values in offers) / sum(share for share, _ in offers)
        for buffer, mean in zip(buffers, (first + shift).split(list(map(len, buffers))), strict=True):
            buffer.copy_(mean)

    def _buffers(self) -> list[Tensor]:
        """Flat, and through ``.data``, since a graph that still awaits its backward pass has saved them."""
        found = (getattr(layer, name, None) for layer in self._layers for name in _NAMES)
        return [
            buffer.data.view(-1)
            for buffer in found
            if isinstance(buffer, Tensor) and not is_sharded(buffer) and buffer.is_contiguous()
        ]
