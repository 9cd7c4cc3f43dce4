"""Small helpers for tensors and nested state, used wherever replicas compare, send or store them."""

import copy
import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from synclab._upstream import names_ddp_ignores

Key = TypeVar("Key")
State = TypeVar("State")
# A prime, so that no layer's rows line up with it.
_DIGEST_COLUMNS = 1021


def as_bytes(tensor: Tensor) -> Tensor:
    """The tensor's memory as a flat uint8 tensor. It is a copy only if the tensor is not contiguous."""
    return tensor.contiguous().view(-1).view(torch.uint8)


def is_plain_tensor(value: object) -> bool:
    """Whether ``value`` is an ordinary dense tensor, and no subclass such as a quantised one."""
    return isinstance(value, Tensor) and type(value) in (Tensor, nn.Parameter) and not value.is_sparse


def is_sharded(tensor: object) -> bool:
    """Whether it is a DTensor. That class is not imported, which would take a second."""
    return hasattr(tensor, "to_local")


def local(tensor: Any) -> Tensor:
    """A detached view of this device's shard, or of the whole tensor if it is not sharded."""
    own: Tensor = tensor.detach().to_local() if is_sharded(tensor) else tensor.detach()
    return own


def as_real(tensor: Tensor) -> Tensor:
    """As ``local``, but each complex number is viewed as a pair of real ones."""
    return torch.view_as_real(local(tensor)) if tensor.is_complex() else local(tensor)


def trained_tensors(module: nn.Module) -> dict[str, Tensor]:
    """``as_real`` of each parameter that requires a gradient, by name."""
    return {
        name: as_real(parameter) for name, parameter in module.named_parameters() if parameter.requires_grad
    }


def shared_buffers(module: nn.Module) -> dict[str, Tensor]:
    """``as_real`` of each persistent buffer that DDP would synchronise, by name. Tied ones come once."""
    shared = module.state_dict(keep_vars=True).keys() - names_ddp_ignores(module)
    return {name: as_real(buffer) for name, buffer in module.named_buffers() if name in shared}


def shared_tensors(module: nn.Module) -> dict[str, Tensor]:
    """``as_real`` of each parameter and persistent buffer that DDP would synchronise, by name."""
    buffers = shared_buffers(module)
    ignored = names_ddp_ignores(module)
    parameters = {
        name: as_real(parameter) for name, parameter in module.named_parameters() if name not in ignored
    }
    return parameters | buffers


def batched(tensors: dict[Key, Tensor], max_values: int) -> Iterator[dict[Key, Tensor]]:
    """Split into consecutive groups of at most ``max_values`` values.

    A larger tensor is a group by itself.
    """
    batch: dict[Key, Tensor] = {}
    count = 0
    for key, tensor in tensors.items():
        if count and count + tensor.numel() > max_values:
            yield batch
            batch = {}
            count = 0
        batch[key] = tensor
        count += tensor.numel()
    if batch:
        yield batch


def mapped(function: Callable[[Tensor], Any], state: Any) -> Any:
    """A copy of nested dicts, lists and tuples, with ``function`` applied to each tensor in them.

    NumPy scalars become Python's, so that the result loads with ``weights_only=True``.
    """
    if isinstance(state, Tensor):
        return function(state)
    if isinstance(state, np.generic):
        return state.item()
    if isinstance(state, Mapping):
        # A copy keeps what a state_dict carries beside its items.
        result: Any = copy.copy(state) if isinstance(state, dict) else {}
        for key, value in state.items():
            result[key] = mapped(function, value)
        return result
    if isinstance(state, tuple) and hasattr(type(state), "__match_args__"):
        return type(state)(*(mapped(function, item) for item in state))
    if isinstance(state, deque):
        return deque((mapped(function, item) for item in state), state.maxlen)
    if type(state) in (list, tuple):
        return type(state)(mapped(function, item) for item in state)
    return state


def bytes_in(state: object, alignment: int = 1) -> int:
    """The total bytes of the tensors in nested state, each rounded up to a multiple of ``alignment``."""
    sizes: list[int] = []
    mapped(lambda tensor: sizes.append(tensor.numel() * tensor.element_size()), state)
    return sum(size + -size % alignment for size in sizes)


def copied_to(device: torch.device | str, state: State) -> State:
    """Nested state with each tensor copied to ``device``. Even there a view is copied, to free its base."""
    result: State = mapped(lambda tensor: local(tensor).to(device, copy=True), state)
    return result


def on_device(numbers: Sequence[float], dtype: torch.dtype, device: torch.device) -> Tensor:
    """A tensor of these numbers on the device. It is copied from pinned memory, so the host does not wait."""
    return torch.tensor(numbers, dtype=dtype, pin_memory=device.type == "cuda").to(device, non_blocking=True)


def start_reading(tensor: Tensor) -> Callable[[], list[Any]]:
    """Start copying a tensor to the host. Returns a function that waits for just that, and gives a list."""
    on_host = tensor.to("cpu", non_blocking=True)
    copied = torch.cuda.current_stream(tensor.device).record_event() if tensor.is_cuda else None

    def values() -> list[Any]:
        if copied is not None:
            copied.synchronize()
        return on_host.tolist()

    return values


def digest(tensor: Tensor) -> str:
    """A short hash of a tensor's bits, to compare it between ranks.

    The device views the bytes as a table and sums its rows and columns, so that little is copied to the host.
    """
    data = as_bytes(tensor) if tensor.numel() else torch.empty(0, dtype=torch.uint8)
    data = data.clone() if data.storage_offset() % 8 else data
    rows = len(data) // (8 * _DIGEST_COLUMNS)
    table, rest = data.split([8 * _DIGEST_COLUMNS * rows, len(data) % (8 * _DIGEST_COLUMNS)])
    if rows:
        words = table.view(torch.int64).view(rows, _DIGEST_COLUMNS)
        rest = torch.cat([as_bytes(words.sum(0)), as_bytes(words.sum(1)), rest])
    return hashlib.sha256(rest.cpu().numpy().data).hexdigest()[:16]
