"""Making replicas equal, and checking that they are."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from synclab._upstream import names_ddp_ignores
from synclab.server.wire import as_bytes

# Unlike devices round the same sum differently, by far less than this share of a tensor's range.
ROUNDING = 1e-3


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


def gathered(value: Any) -> list[Any]:
    values: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def copy_from_rank_zero(tensors: dict[str, Tensor]) -> None:
    for tensor in tensors.values():
        tensor.copy_(_rank_zeros(tensor))


def differing(tensors: dict[str, Tensor]) -> list[str]:
    """The names whose bits are not the same on all ranks. Only digests travel."""
    digests = gathered({name: digest(tensor) for name, tensor in tensors.items()})
    return [name for name in tensors if len({of_rank[name] for of_rank in digests}) > 1]


def check_agreement(tensors: dict[str, Tensor]) -> None:
    """Raise on all ranks if replicas differ by more than rounding. Otherwise leave them equal."""
    for name in differing(tensors):
        own, reference = tensors[name], _rank_zeros(tensors[name])
        share = max(ROUNDING, torch.finfo(own.dtype).eps) if own.is_floating_point() else 0.0
        allowed = share * float(reference.double().nan_to_num(0.0, 0.0, 0.0).abs().max())
        close = torch.allclose(own.double(), reference.double(), rtol=0, atol=allowed, equal_nan=True)
        verdicts = gathered(close)
        if not all(verdicts):
            raise RuntimeError(
                f"After the last average, {name} on rank {verdicts.index(False)} differs from rank 0's. "
                "Check that all ranks use the same strategy settings, and that no hook changed the "
                "weights on one rank before the first step."
            )
        own.copy_(reference)


def digest(tensor: Tensor) -> str:
    return hashlib.sha256(as_bytes(tensor).cpu().numpy().data).hexdigest() if tensor.numel() else ""


def _rank_zeros(tensor: Tensor) -> Tensor:
    copy = tensor.clone(memory_format=torch.contiguous_format)
    if copy.numel():
        dist.broadcast(as_bytes(copy), src=0)
    return copy


@contextmanager
def host_group() -> Iterator[dist.ProcessGroup | None]:
    """For large objects, which NCCL would pass through the GPU's memory."""
    if dist.get_backend() == "gloo":
        yield None
        return
    group = dist.new_group(backend="gloo")
    try:
        yield group
    finally:
        dist.destroy_process_group(group)
