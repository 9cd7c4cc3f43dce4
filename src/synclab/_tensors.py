"""A model's tensors, as replicas compare, send and store them."""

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
    return tensor.contiguous().view(-1).view(torch.uint8)


def is_sharded(tensor: Any) -> bool:
    return hasattr(tensor, "to_local")


def local(tensor: Any) -> Tensor:
    """Without autograd: this device's shard, or else the whole."""
    own: Tensor = tensor.detach().to_local() if is_sharded(tensor) else tensor.detach()
    return own


def as_real(tensor: Tensor) -> Tensor:
    """A view of ``local``, in which a complex number is a pair."""
    return torch.view_as_real(local(tensor)) if tensor.is_complex() else local(tensor)


def trained_tensors(module: nn.Module) -> dict[str, Tensor]:
    return {name: as_real(each) for name, each in module.named_parameters() if each.requires_grad}


def shared_buffers(module: nn.Module) -> dict[str, Tensor]:
    """The persistent ones that replicas have in common, tied ones once, as reals."""
    shared = module.state_dict(keep_vars=True).keys() - names_ddp_ignores(module)
    return {name: as_real(buffer) for name, buffer in module.named_buffers() if name in shared}


def shared_tensors(module: nn.Module) -> dict[str, Tensor]:
    """The same with the parameters."""
    buffers = shared_buffers(module)
    ignored = names_ddp_ignores(module)
    parameters = {name: as_real(each) for name, each in module.named_parameters() if name not in ignored}
    return parameters | buffers


def batched(tensors: dict[Key, Tensor], most: int) -> Iterator[dict[Key, Tensor]]:
    """In order, with ``most`` values in each unless one tensor has more."""
    batch: dict[Key, Tensor] = {}
    count = 0
    for key, tensor in tensors.items():
        if count and count + tensor.numel() > most:
            yield batch
            batch = {}
            count = 0
        batch[key] = tensor
        count = count + tensor.numel()
    if batch:
        yield batch


def mapped(function: Callable[[Tensor], Any], state: Any) -> Any:
    """With ``function`` of each tensor in its dictionaries, lists and tuples."""
    if isinstance(state, Tensor):
        return function(state)
    if isinstance(state, np.generic):
        return state.item()
    if isinstance(state, Mapping):
        # A copy keeps what a state_dict carries beside its items.
        twin: Any = copy.copy(state) if isinstance(state, dict) else {}
        for key, value in state.items():
            twin[key] = mapped(function, value)
        return twin
    if isinstance(state, tuple) and hasattr(type(state), "__match_args__"):
        return type(state)(*(mapped(function, each) for each in state))
    if isinstance(state, deque):
        return deque((mapped(function, each) for each in state), state.maxlen)
    return type(state)(mapped(function, each) for each in state) if type(state) in (list, tuple) else state


def bytes_in(state: Any, alignment: int = 1) -> int:
    sizes: list[int] = []
    mapped(lambda tensor: sizes.append(tensor.numel() * tensor.element_size()), state)
    return sum(-(-size // alignment) * alignment for size in sizes)


def copied_to(device: torch.device | str, state: State) -> State:
    """Always a copy, or a view would drag its whole buffer along."""
    twin: State = mapped(lambda tensor: local(tensor).to(device, copy=True), state)
    return twin


def on_device(numbers: Sequence[float], dtype: torch.dtype, device: torch.device) -> Tensor:
    """From pinned memory, since an ordinary copy to a GPU waits for all that is queued there."""
    return torch.tensor(numbers, dtype=dtype, pin_memory=device.type == "cuda").to(device, non_blocking=True)


def start_reading(tensor: Tensor) -> Callable[[], list[Any]]:
    """What it returns gives the values, and waits for no work that was queued after this call."""
    on_host = tensor.to("cpu", non_blocking=True)
    copied = torch.cuda.current_stream(tensor.device).record_event() if tensor.is_cuda else None

    def values() -> list[Any]:
        if copied is not None:
            copied.synchronize()
        return on_host.tolist()

    return values


def digest(tensor: Tensor) -> str:
    """Of a table's row and column sums, which a device takes at the speed of its memory."""
    data = as_bytes(tensor) if tensor.numel() else torch.empty(0, dtype=torch.uint8)
    data = data.clone() if data.storage_offset() % 8 else data
    rows = len(data) // (8 * _DIGEST_COLUMNS)
    table, rest = data.split([8 * _DIGEST_COLUMNS * rows, len(data) % (8 * _DIGEST_COLUMNS)])
    if rows:
        words = table.view(torch.int64).view(rows, _DIGEST_COLUMNS)
        rest = torch.cat([as_bytes(words.sum(0)), as_bytes(words.sum(1)), rest])
    return hashlib.sha256(rest.cpu().numpy().data).hexdigest()[:16]
