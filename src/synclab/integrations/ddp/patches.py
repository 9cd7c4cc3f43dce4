"""The changes that ``synclab.enable`` makes to PyTorch. They do next to nothing until a model is wrapped."""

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

from synclab.integrations.ddp import own_loaders
from synclab.integrations.loop.observing import observing
from synclab.net.address import lead_gloo_to_first_host


class Listener(Protocol):
    """Hears what a script does beside calling its wrapped model."""

    def before_eval(self, module: nn.Module) -> None: ...

    def before_state_dict(self, module: nn.Module) -> None: ...

    def before_save(self) -> None: ...

    def position_in(self, loader: DataLoader[Any]) -> int | None: ...

    def watch(self, loader: DataLoader[Any], batches: Iterator[Any]) -> Iterator[Any]: ...

    def leave(self) -> None: ...


listeners: list[Listener] = []
_for_good = ExitStack()


def install(_torch: ModuleType) -> None:
    lead_gloo_to_first_host()
    # Now, since a script may import a collective by its name before it wraps a model.
    _for_good.enter_context(observing(lambda _collective, call: call()))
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


def pickled_as_ddp(wrapper: DistributedDataParallel) -> Any:
    """What ``__reduce_ex__`` returns for this wrapper, which must not be used again."""
    state = wrapper.__getstate__()
    wrapper._remove_autograd_hooks()
    return object.__new__, (DistributedDataParallel,), state


def set_static_graph(wrapper: nn.Module) -> None:
    if isinstance(wrapper, DistributedDataParallel) and not wrapper.static_graph:
        wrapper._set_static_graph()


def _replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    own = getattr(owner, name)

    @wraps(own)
    def replaced(*arguments: Any, **keywords: Any) -> Any:
        return replacement(own, *arguments, **keywords)

    setattr(owner, name, replaced)


def _init_ddp(own: Any, wrapper: DistributedDataParallel, *arguments: Any, **keywords: Any) -> None:
    from synclab.integrations.ddp.stand_in import take_over

    own_loaders.post_counts()
    _, *given = inspect.signature(own).bind(wrapper, *arguments, **keywords).arguments.items()
    if not take_over(wrapper, dict(given)):
        own(wrapper, *arguments, **keywords)


def _init_loader(own: Any, loader: DataLoader[Any], *arguments: Any, **keywords: Any) -> None:
    own(loader, *arguments, **keywords)
    own_loaders.note_new(loader)


def _length(own: Any, loader: DataLoader[Any]) -> int:
    return own_loaders.length_of(loader, own(loader))


def _iterate(own: Any, loader: DataLoader[Any]) -> Any:
    position = listeners[-1].position_in(loader) if listeners else None
    batches = own(own_loaders.for_a_pass(loader, position=position))
    for listener in listeners:
        batches = listener.watch(loader, batches)
    return batches


def _train(own: Any, module: nn.Module, mode: bool = True) -> Any:
    for listener in listeners:
        if not mode:
            listener.before_eval(module)
    return own(module, mode)


def _state_dict(own: Any, module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
    for listener in listeners:
        # A module passes its own on to its children.
        if keywords.get("destination") is None:
            listener.before_state_dict(module)
    return own(module, *arguments, **keywords)


def _save(own: Any, *arguments: Any, **keywords: Any) -> Any:
    for listener in listeners:
        listener.before_save()
    return own(*arguments, **keywords)


def _destroy_process_group(own: Any, group: Any = None) -> None:
    if group is None or group is dist.group.WORLD:
        for listener in list(listeners):
            listener.leave()
    own(group)
