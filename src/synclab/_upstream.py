"""Every use of a private name of PyTorch or Python. tests/test_upstream.py fails when one changes."""

import copy
import math
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from functools import wraps
from types import FrameType, MethodType
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader
from torch.utils.hooks import RemovableHandle

# One call for a list of tensors, where a loop would spend most of its time in Python.
divide_each = torch._foreach_div_
zero_each = torch._foreach_zero_
copy_each = torch._foreach_copy_


class OperatorMode(TorchDispatchMode):
    """A mode whose ``__torch_dispatch__`` is called for every operator that runs, below autograd."""


def arguments_by_name(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call of an ATen operator, by their names in its schema."""
    return {
        argument.name: value for argument, value in zip(operator._schema.arguments, args, strict=False)
    } | kwargs


def written_by(operator: Any, given: dict[str, Any]) -> list[torch.Tensor]:
    """The tensors among the ``given`` arguments that an ATen operator changes in place."""
    written: list[torch.Tensor] = []
    for argument in operator._schema.arguments:
        if argument.alias_info and argument.alias_info.is_write:
            value = given.get(argument.name)
            tensors = value if isinstance(value, list | tuple) else [value]
            written += [tensor for tensor in tensors if tensor is not None]
    return written


def is_scalar_node(node: Any) -> bool:
    """Whether the operation of this autograd node gave a single number."""
    return all(math.prod(metadata.shape) == 1 for metadata in node._input_metadata)


def next_autograd_number() -> int:
    """The sequence number that autograd will give this thread's next operation."""
    return int(torch.autograd._get_sequence_nr())


def autograd_number_of(node: Any) -> int:
    return int(node._sequence_nr())


def saved_by(node: Any, name: str) -> Any:
    """The value that an autograd node has saved under ``name`` for its backward pass, or None."""
    return getattr(node, f"_saved_{name}", None)


@contextmanager
def shadowed(owner: object, **attributes: object) -> Iterator[None]:
    """Context in which one object has these attributes. Its class stays as it is."""
    before = {name: value for name, value in vars(owner).items() if name in attributes}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            vars(owner).pop(name, None)
        vars(owner).update(before)


def current_frame(thread: int) -> FrameType | None:
    return sys._current_frames().get(thread)


def abort_process_group(group: dist.ProcessGroup | None = None) -> None:
    """As ``destroy_process_group``, without waiting for anyone. None is every group."""
    dist.distributed_c10d._abort_process_group(group)


def collectives_issued() -> int:
    """The number of collectives that this rank has issued on the default group, finished or not."""
    world: Any = dist.group.WORLD
    return 0 if world is None else int(world._get_sequence_number_for_group())


def detach_reducer(wrapper: DistributedDataParallel) -> None:
    """Make a DDP wrapper stop reacting to gradients, so that another can take its place."""
    wrapper._remove_autograd_hooks()


def around_buffer_broadcasts(wrapper: DistributedDataParallel, decorator: Callable[[Any], Any]) -> None:
    """Apply ``decorator`` to the method by which this DDP wrapper broadcasts its buffers."""
    vars(wrapper)["_sync_buffers"] = decorator(wrapper._sync_buffers)


def writes_to(tensor: torch.Tensor) -> int:
    """The tensor's version counter, which grows with each in-place change."""
    return 0 if tensor.is_inference() else tensor._version


def unseen_by_autograd(module: nn.Module) -> AbstractContextManager[None]:
    """Context in which in-place changes to the module's tensors do not fail a pending backward pass."""
    tensors = tuple(
        tensor for tensor in (*module.parameters(), *module.buffers()) if not tensor.is_inference()
    )
    return torch.autograd._unsafe_preserve_version_counter(tensors)


def names_ddp_ignores(module: nn.Module) -> set[str]:
    return set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))


def with_batch_sampler(loader: DataLoader[Any], batch_sampler: Iterable[list[Any]]) -> DataLoader[Any]:
    """A copy of the loader with another batch sampler, which a ``DataLoader`` does not let one assign."""
    copied = copy.copy(loader)
    vars(copied).update(batch_sampler=batch_sampler, in_order=True, _iterator=None)
    return copied


def with_sampler(loader: DataLoader[Any], sampler: Iterable[Any]) -> DataLoader[Any]:
    """As ``with_batch_sampler``, for a loader with ``batch_size=None``, which has only a plain sampler."""
    copied = copy.copy(loader)
    vars(copied).update(sampler=sampler, _iterator=None)
    return copied


def hook_first_after_step(optimizer: Optimizer, hook: Callable[..., None]) -> RemovableHandle:
    """Register a post-hook that runs before those that the optimiser has already."""
    handle = optimizer.register_step_post_hook(hook)
    optimizer._optimizer_step_post_hooks.move_to_end(handle.id, last=False)  # type: ignore[attr-defined]
    return handle


def hook_last_before_step(optimizer: Optimizer, hook: Callable[..., Any]) -> None:
    """Move one of the optimiser's pre-hooks behind the others. A global pre-hook may call this."""
    hooks: Any = optimizer._optimizer_step_pre_hooks
    for key in [key for key, registered in hooks.items() if registered == hook]:
        hooks.move_to_end(key)


def running_step_hooks(optimizer: Optimizer) -> AbstractContextManager[None]:
    """Make a wrapper that never ran ``Optimizer.__init__`` run step hooks, as other optimisers do."""
    names = "_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"
    added: dict[str, Any] = {name: OrderedDict() for name in names if name not in vars(optimizer)}
    if not getattr(type(optimizer).step, "hooked", False):
        own = optimizer.step
        step = wraps(own)(lambda _self, *arguments, **keywords: own(*arguments, **keywords))
        added["step"] = MethodType(Optimizer.profile_hook_step(step), optimizer)
    return shadowed(optimizer, **added)


def can_give_state(optimizer: Optimizer) -> bool:
    """Whether ``state_dict()`` works. The inherited one fails in a wrapper that skipped ``__init__``."""
    has_own = getattr(type(optimizer), "state_dict", None) is not Optimizer.state_dict
    return has_own or hasattr(optimizer, "_optimizer_state_dict_pre_hooks")


def timeout_of_default_group(device: torch.device) -> timedelta:
    group: Any = dist.group.WORLD
    timeout: timedelta = group._get_backend(device).options._timeout
    return timeout


def gloo_on_loopback(store: dist.Store, rank: int, size: int, timeout: timedelta) -> dist.ProcessGroup:
    """A group of one host's processes, which needs no default group and listens on no other interface."""
    group_class: Any = dist.ProcessGroupGloo
    options = group_class._Options()
    options._devices = [group_class.create_device(hostname="127.0.0.1")]
    options._timeout = timeout
    group: dist.ProcessGroup = group_class(store, rank, size, options)
    return group


def nccl_group(store: dist.Store, rank: int, size: int, timeout: timedelta) -> dist.ProcessGroup:
    """An NCCL group that needs no default group."""
    group_class: Any = dist.ProcessGroupNCCL
    options = group_class.Options()
    options._timeout = timeout
    group: dist.ProcessGroup = group_class(store, rank, size, options)
    return group
