"""Undoes what a trial run of the training step has changed in a model, other than its parameters."""

import copy
import sys
import sysconfig
from collections import deque
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

# The folders of Python's own and of installed code. Classes from elsewhere are the user's.
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
# Containers with more items than this, and tensors with more values, are taken for data and not followed.
_MOST_ITEMS = 256
_MOST_VALUES = 1 << 24


class Snapshot:
    """Records a module's attributes and the containers among them, so that ``restore`` can put them back.

    A ``deep`` one also follows submodules, containers and objects of the user's classes, and copies the
    values of tensors that are not trained.
    """

    def __init__(self, module: nn.Module, *, deep: bool) -> None:
        self._undo: list[Callable[[], object]] = []
        self._seen: set[int] = set()
        self._record(vars(module), sys.maxsize if deep else 1)

    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def _record(self, value: Any, depth: int) -> None:
        if id(value) in self._seen or depth < 0:
            return
        self._seen.add(id(value))
        if isinstance(value, list | dict | set | deque):
            self._undo.append(partial(_refill, value, copy.copy(value)))
        if isinstance(value, dict | list | deque | tuple):
            items = value.values() if isinstance(value, dict) else value
            if len(items) <= _MOST_ITEMS:
                for item in items:
                    self._record(item, depth - 1)
        elif isinstance(value, torch.Generator):
            self._undo.append(partial(value.set_state, value.get_state()))
        elif depth and isinstance(value, Tensor):
            if not (value.requires_grad or isinstance(value, nn.Parameter) or value.numel() > _MOST_VALUES):
                self._undo.append(partial(_put_back, value, value.clone()))
        elif depth and (isinstance(value, nn.Module | SimpleNamespace) or _is_the_users(value)):
            self._record(vars(value), depth)


def _is_the_users(value: Any) -> bool:
    """Whether ``value`` is an instance of one of the user's classes.

    A library's objects, such as a logger, are left alone, since other threads may change them meanwhile.
    """
    package = type(value).__module__
    path = getattr(sys.modules.get(package), "__file__", None) or _LIBRARIES[0]
    ours = package.partition(".")[0] == "synclab"
    return not (ours or path.startswith(_LIBRARIES) or isinstance(value, type)) and hasattr(value, "__dict__")


def _refill(container: Any, contents: Any) -> None:
    """Give a list, dict, set or deque its earlier ``contents`` again, in place."""
    if isinstance(container, dict):
        # The heartbeat thread may be reading a module, so no key that stays is ever missing.
        for key in container.keys() - contents.keys():
            del container[key]
        for key, value in contents.items():
            if key not in container or container[key] is not value:
                container[key] = value
    elif isinstance(container, set):
        container.clear()
        container.update(contents)
    else:
        container.clear()
        container.extend(contents)


def _put_back(tensor: Tensor, values: Tensor) -> None:
    # Only changed tensors are written: some are read-only, and others are saved for a pending backward pass.
    if tensor.layout == torch.strided and not torch.allclose(tensor, values, 0, 0, equal_nan=True):
        tensor.data.copy_(values)
