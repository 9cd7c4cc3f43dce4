"""Serialises Python values for the elastic group's messages.

A value's structure becomes the message's JSON header, and its tensors become the raw bytes after that.
"""

import hmac
import pickle
from collections import Counter, OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synclab._tensors import as_bytes
from synclab.net.wire import NO_BYTES, Bytes

Packet = tuple[Any, Bytes]
"""A value's structure as JSON can hold it, and the bytes of its tensors."""
Form = tuple[str, list[int]]
"""The name of a tensor's dtype, and its shape."""
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "Size": torch.Size}
_MAPPINGS: dict[str, type] = {"dict": dict, "OrderedDict": OrderedDict, "Counter": Counter}
_NAMES = {kind: name for name, kind in (_SEQUENCES | _MAPPINGS).items()}


def pack(value: object, secret: bytes) -> Packet:
    """Serialise a value. What is neither a tensor nor plain data is pickled, and signed with ``secret``."""
    blocks: list[Bytes] = []

    def structure_of(value: Any) -> object:
        kind = type(value)
        if value is None or kind in (str, int, float, bool):
            return value
        if _NAMES.get(kind) in _SEQUENCES:
            return {_NAMES[kind]: [structure_of(item) for item in value]}
        if _NAMES.get(kind) in _MAPPINGS:
            return {_NAMES[kind]: [[structure_of(key), structure_of(item)] for key, item in value.items()]}
        form = form_of(value)
        if form is not None:
            blocks.append(bytes_of(value))
            return {"tensor": form}
        pickled = pickle.dumps(value)
        blocks.append(np.frombuffer(pickled, np.uint8))
        return {"pickle": [len(pickled), _signature(pickled, secret)]}

    structure = structure_of(value)
    return structure, np.concatenate(blocks) if blocks else NO_BYTES


def unpack(packet: Packet, secret: bytes) -> Any:
    """The inverse of ``pack``, with tensors on the CPU. Only what ``secret`` has signed is unpickled."""
    structure, data = packet
    start = 0

    def next_bytes(count: int) -> Bytes:
        nonlocal start
        start += count
        return data[start - count : start]

    def value_of(structure: Any) -> Any:
        if not isinstance(structure, dict):
            return structure
        ((kind, content),) = structure.items()
        if kind in _SEQUENCES:
            return _SEQUENCES[kind]([value_of(item) for item in content])
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]({value_of(key): value_of(item) for key, item in content})
        if kind == "tensor":
            tensor = empty_tensor(content)
            bytes_of(tensor)[:] = next_bytes(tensor.nbytes)
            return tensor
        size, signature = content
        pickled = next_bytes(size).tobytes()
        if not hmac.compare_digest(signature, _signature(pickled, secret)):
            raise RuntimeError("A message was changed on its way between two nodes. Check the network.")
        return pickle.loads(pickled)

    return value_of(structure)


def form_of(value: Any) -> Form | None:
    """The dtype and shape of a plain dense tensor, or None for any other value."""
    if type(value) not in (Tensor, torch.nn.Parameter) or value.layout != torch.strided:
        return None
    return str(value.dtype).removeprefix("torch."), list(value.shape)


def empty_tensor(form: Form) -> Tensor:
    """An uninitialised CPU tensor of this dtype and shape."""
    dtype, shape = form
    return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")


def bytes_of(tensor: Tensor) -> Bytes:
    """A tensor's bytes in host memory. For a contiguous CPU tensor they are a view, and can be written."""
    return as_bytes(tensor.detach().cpu()).numpy() if tensor.numel() else np.empty(0, np.uint8)


def plain_entries(state: dict[Any, Any]) -> dict[Any, Any]:
    """A ``state_dict`` with only plain data and tensors, and so without, say, a scheduler's function."""
    entries = {key: plain_entries(value) if type(value) is dict else value for key, value in state.items()}
    return {key: value for key, value in entries.items() if _is_plain(value)}


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | Path | Tensor | np.generic | np.ndarray)


def _signature(pickled: bytes, secret: bytes) -> str:
    return hmac.digest(secret, pickled, "sha256").hex()
