"""The changes that ``synclab.enable`` makes to PyTorch. They do next to nothing until a model is wrapped.

Each replacement below gets the function that it replaces as its first argument, ``stock``.
"""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import wraps
from types import ModuleType
from typing import Any, Protocol

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from synclab.integrations.aliases import Batch
from synclab.integrations.ddp import own_loaders
from synclab.integrations.loop.observing import observing
from synclab.net.address import choose_gloo_interface


class Listener(Protocol):
    """The events of a script that these patches report. ``ScriptTraining`` implements it."""

    def before_eval(self, module: nn.Module) -> None: ...

    def before_state_dict(self, module: nn.Module) -> None: ...

    def before_save(self) -> None: ...

    def position_in(self, loader: DataLoader[Any]) -> int | None: ...

    def watch(self, loader: DataLoader[Any], batches: Iterator[Batch]) -> Iterator[Batch]: ...

    def leave(self) -> None: ...


Stock = Callable[..., Any]

listeners: list[Listener] = []
_permanent = ExitStack()


def install(_torch: ModuleType) -> None:
    """Patch PyTorch for the rest of the process."""
    choose_gloo_interface()
    # Wrap the collectives now, since a script may import one by its name before it wraps a model.
    _permanent.enter_context(observing(lambda _collective, call: call()))
    if hasattr(os, "register_at_fork"):
        # A loader's worker may save a file or use a model too, and must not speak for its rank.
        os.register_at_fork(after_in_child=listeners.clear)
    _replace(DistributedDataParallel, "__init__", _init_ddp)
    _replace(DataLoader, "__init__", _init_loader)
    _replace(DataLoader, "__len__", _length)
    _replace(DataLoader, "__iter__", _iterate)
    _replace(nn.Module, "train", _train)
    _replace(nn.Module, "state_dict", _state_dict)
    _replace(torch, "save", _save)
    _replace(dist, "destroy_process_group", _destroy_process_group)


def pickled_as_ddp(wrapper: DistributedDataParallel) -> tuple[object, ...]:
    """A ``__reduce_ex__`` value that rebuilds a stock wrapper. The wrapper cannot be used afterwards."""
    state = wrapper.__getstate__()
    wrapper._remove_autograd_hooks()
    return object.__new__, (DistributedDataParallel,), state


def set_static_graph(wrapper: nn.Module) -> None:
    if isinstance(wrapper, DistributedDataParallel) and not wrapper.static_graph:
        wrapper._set_static_graph()


def _replace(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    stock = getattr(owner, name)

    @wraps(stock)
    def replaced(*arguments: Any, **keywords: Any) -> Any:
        return replacement(stock, *arguments, **keywords)

    setattr(owner, name, replaced)


def _init_ddp(stock: Stock, wrapper: DistributedDataParallel, *arguments: Any, **keywords: Any) -> None:
    from synclab.integrations.ddp.stand_in import take_over

    own_loaders.post_counts()
    _, *given = inspect.signature(stock).bind(wrapper, *arguments, **keywords).arguments.items()
    if not take_over(wrapper, dict(given)):
        stock(wrapper, *arguments, **keywords)


def _init_loader(stock: Stock, loader: DataLoader[Any], *arguments: Any, **keywords: Any) -> None:
    stock(loader, *arguments, **keywords)
    own_loaders.note_new(loader)


def _length(stock: Stock, loader: DataLoader[Any]) -> int:
    return own_loaders.length_of(loader, stock(loader))


def _iterate(stock: Stock, loader: DataLoader[Any]) -> Iterator[Batch]:
    position = listeners[-1].position_in(loader) if listeners else None
    batches: Iterator[Batch] = stock(own_loaders.for_a_pass(loader, position=position))
    for listener in listeners:
        batches = listener.watch(loader, batches)
    return batches


def _train(stock: Stock, module: nn.Module, mode: bool = True) -> Any:
    for listener in listeners:
        if not mode:
            listener.before_eval(module)
    return stock(module, mode)


def _state_dict(stock: Stock, module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
    for listener in listeners:
        # Only the outermost call has no destination.
        if keywords.get("destination") is None:
            listener.before_state_dict(module)
    return stock(module, *arguments, **keywords)


def _save(stock: Stock, *arguments: Any, **keywords: Any) -> Any:
    for listener in listeners:
        listener.before_save()
    return stock(*arguments, **keywords)


def _destroy_process_group(stock: Stock, group: dist.ProcessGroup | None = None) -> None:
    if group is None or group is dist.group.WORLD:
        for listener in list(listeners):
            listener.leave()
    stock(group)
