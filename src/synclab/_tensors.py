"""A model's tensors, as replicas compare, send and store them."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from synclab._upstream import names_ddp_ignores


def as_bytes(tensor: Tensor) -> Tensor:
    return tensor.contiguous().view(-1).view(torch.uint8)


def as_real(tensor: Tensor) -> Tensor:
    """A view without autograd, in which a complex number is a pair."""
    return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()


def trained_tensors(module: nn.Module) -> dict[str, Tensor]:
    return {name: as_real(each) for name, each in module.named_parameters() if each.requires_grad}


def shared_tensors(module: nn.Module) -> dict[str, Tensor]:
    """The parameters and persistent buffers that replicas have in common, tied ones once, as reals."""
    persistent = module.state_dict(keep_vars=True)
    buffers = ((name, buffer) for name, buffer in module.named_buffers() if name in persistent)
    ignored = names_ddp_ignores(module)
    return {
        name: as_real(tensor)
        for name, tensor in (*module.named_parameters(), *buffers)
        if name not in ignored
    }


def copied_to(device: torch.device | str, state: Any, *, non_blocking: bool = False) -> Any:
    """As tensors and plain values. Always a copy, or a view would drag its whole buffer along."""
    if isinstance(state, Tensor):
        return state.detach().to(device, copy=True, non_blocking=non_blocking)
    if isinstance(state, np.generic):
        return state.item()
    if isinstance(state, Mapping):
        return {key: copied_to(device, value, non_blocking=non_blocking) for key, value in state.items()}
    if isinstance(state, Sequence) and not isinstance(state, str | bytes):
        items = [copied_to(device, value, non_blocking=non_blocking) for value in state]
        return tuple(items) if isinstance(state, tuple) else items
    return state


def digest(tensor: Tensor) -> str:
    return hashlib.sha256(as_bytes(tensor).cpu().numpy().data).hexdigest() if tensor.numel() else ""
