"""Copies optimiser state between ranks, for an optimiser of any class.

Replicas that have trained alone need that before they go back to synchronising gradients.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import as_real, is_plain_tensor, mapped
from synclab.core.stored_optimizers import set_settings, settings_of
from synclab.groups.base import ReplicaGroup

_SEARCH_DEPTH = 5


def tensors_in(optimizer: Optimizer) -> Iterator[Tensor]:
    """The plain tensors that an optimiser, or one inside it, keeps outside its ``state``."""
    return filter(is_plain_tensor, _nested_values(optimizer, _SEARCH_DEPTH))


def copy_states_from_rank_zero(optimizers: Sequence[Optimizer], group: ReplicaGroup) -> None:
    """Give every rank the first rank's optimiser state. A mean would be wrong for quantised states."""
    members = _nested_values(list(optimizers), _SEARCH_DEPTH)
    for optimizer in dict.fromkeys(member for member in members if isinstance(member, Optimizer)):
        parameters = [parameter for own in optimizer.param_groups for parameter in own["params"]]
        if group.sharded:
            _copy_shards(optimizer, parameters, group)
            continue
        settings, states = group.exchange(partial(_state_of_first, optimizer, parameters, group))
        if group.rank != group.first:
            set_settings(optimizer, settings)
            for parameter, state in zip(parameters, states, strict=True):
                optimizer.state[parameter] = _on_devices(state, optimizer.state.get(parameter, {}), parameter)
    # What is kept outside the state, such as master weights.
    kept = [tensor for optimizer in optimizers for tensor in tensors_in(optimizer)]
    others = {str(number): as_real(tensor) for number, tensor in enumerate(kept)}
    shapes_by_rank = group.gather([tensor.shape for tensor in others.values()])
    if len({str(shapes) for shapes in shapes_by_rank}) == 1:
        group.copy_where_different(others)


def _state_of_first(optimizer: Optimizer, parameters: list[Tensor], group: ReplicaGroup) -> Any:
    """Broadcast the first rank's group settings, and its state for each parameter."""
    payload = None
    if group.rank == group.first:
        settings = settings_of(optimizer)
        payload = (
            settings,
            mapped(Tensor.cpu, [optimizer.state.get(parameter, {}) for parameter in parameters]),
        )
    return group.broadcast(payload, large=True)


def _copy_shards(optimizer: Optimizer, parameters: list[Tensor], group: ReplicaGroup) -> None:
    """Copy each shard's state from the first node's device that holds the same shard.

    A parameter's state that some rank lacks is dropped on all.
    """
    keys = [sorted(optimizer.state.get(parameter, {})) for parameter in parameters]
    settings = settings_of(optimizer)
    numbers = [_scalars_in(optimizer.state.get(parameter, {})) for parameter in parameters]
    gathered = group.gather((keys, settings, numbers))
    _, settings, numbers = gathered[0]
    set_settings(optimizer, settings)
    shards: dict[str, Tensor] = {}
    for index, parameter in enumerate(parameters):
        if any(other[index] != keys[index] for other, *_ in gathered):
            optimizer.state.pop(parameter, None)
        elif keys[index]:
            state = optimizer.state[parameter]
            state.update(_on_devices(numbers[index], state, parameter))
            tensors = {key: state[key] for key in keys[index] if key not in numbers[index]}
            shards |= {
                f"{index} {key}": as_real(value) for key, value in tensors.items() if torch.is_tensor(value)
            }
    group.copy_from_rank_zero(shards)


def _scalars_in(state: dict[str, Any]) -> dict[str, Any]:
    scalars = {key: value.cpu() for key, value in state.items() if is_plain_tensor(value) and not value.dim()}
    return scalars | {key: value for key, value in state.items() if isinstance(value, int | float)}


def _nested_values(value: Any, depth: int) -> Iterator[Any]:
    """Yield ``value`` and all that it holds, down to ``depth``. An optimiser's ``state`` is skipped."""
    yield value
    if isinstance(value, Optimizer):
        value = [member for name, member in vars(value).items() if name != "state"]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple) and depth:
        for member in value:
            yield from _nested_values(member, depth - 1)


def _on_devices(state: dict[str, Any], own: dict[str, Any], parameter: Tensor) -> dict[str, Any]:
    """The state, with each tensor on the device on which this rank's ``own`` is or would be."""
    placed = {}
    for key, value in state.items():
        usual = "cpu" if isinstance(value, Tensor) and value.dim() == 0 else parameter.device
        device = own[key].device if isinstance(own.get(key), Tensor) else usual
        placed[key] = mapped(lambda tensor: tensor.to(device), value)  # noqa: B023
    return placed
