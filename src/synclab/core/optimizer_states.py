"""What an optimiser holds, found without knowing its class."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import as_real, mapped
from synclab.groups.base import ReplicaGroup

_DEPTH = 5


def is_plain_tensor(value: Any) -> bool:
    """Whether it is a dense tensor of numbers. Quantised states may be subclasses."""
    return type(value) in (Tensor, torch.nn.Parameter) and not value.is_sparse


def tensors_in(optimizer: Optimizer) -> Iterator[Tensor]:
    """The plain tensors that an optimiser, or one inside it, keeps outside its ``state``."""
    return filter(is_plain_tensor, _members(optimizer, _DEPTH))


def copy_states_from_rank_zero(optimizers: Sequence[Optimizer], group: ReplicaGroup) -> None:
    """Leave the ranks' optimisers alike. A mean would not do, since a state may be codes, not numbers."""
    members = _members(list(optimizers), _DEPTH)
    for optimizer in dict.fromkeys(member for member in members if isinstance(member, Optimizer)):
        parameters = [parameter for own in optimizer.param_groups for parameter in own["params"]]
        if group.sharded:
            _copy_shards(optimizer, parameters, group)
            continue
        settings, states = group.exchange(partial(_state_of_first, optimizer, parameters, group))
        if group.rank != group.first:
            for own, numbers in zip(optimizer.param_groups, settings, strict=True):
                own.update(numbers)
            for parameter, state in zip(parameters, states, strict=True):
                optimizer.state[parameter] = _placed(state, optimizer.state.get(parameter, {}), parameter)
    # What is kept outside the state, such as master weights.
    kept = [tensor for optimizer in optimizers for tensor in tensors_in(optimizer)]
    others = {str(number): as_real(tensor) for number, tensor in enumerate(kept)}
    if len(set(map(str, group.gather([each.shape for each in others.values()])))) == 1:
        group.copy_where_different(others)


def _state_of_first(optimizer: Optimizer, parameters: list[Tensor], group: ReplicaGroup) -> Any:
    offer = None
    if group.rank == group.first:
        settings = [_numbers_in(own) for own in optimizer.param_groups]
        offer = settings, mapped(Tensor.cpu, [optimizer.state.get(each, {}) for each in parameters])
    return group.broadcast(offer, large=True)


def _copy_shards(optimizer: Optimizer, parameters: list[Tensor], group: ReplicaGroup) -> None:
    """From the first node's device of the same team, in place. A state that some rank lacks starts afresh."""
    keys = [sorted(optimizer.state.get(parameter, {})) for parameter in parameters]
    settings = [_numbers_in(own) for own in optimizer.param_groups]
    numbers = [_scalars_in(optimizer.state.get(parameter, {})) for parameter in parameters]
    offers = group.gather((keys, settings, numbers))
    _, settings, numbers = offers[0]
    for own, values in zip(optimizer.param_groups, settings, strict=True):
        own.update(values)
    shards: dict[str, Tensor] = {}
    for place, parameter in enumerate(parameters):
        if any(other[place] != keys[place] for other, *_ in offers):
            optimizer.state.pop(parameter, None)
        elif keys[place]:
            state = optimizer.state[parameter]
            state.update(_placed(numbers[place], state, parameter))
            tensors = {key: state[key] for key in keys[place] if key not in numbers[place]}
            shards |= {
                f"{place} {key}": as_real(each) for key, each in tensors.items() if torch.is_tensor(each)
            }
    group.copy_from_rank_zero(shards)


def _scalars_in(state: dict[str, Any]) -> dict[str, Any]:
    scalars = {key: value.cpu() for key, value in state.items() if is_plain_tensor(value) and not value.dim()}
    return scalars | _numbers_in(state)


def _members(value: Any, depth: int) -> Iterator[Any]:
    yield value
    if isinstance(value, Optimizer):
        value = [member for name, member in vars(value).items() if name != "state"]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple) and depth:
        for member in value:
            yield from _members(member, depth - 1)


def _numbers_in(settings: dict[str, Any]) -> dict[str, Any]:
    """Some optimisers keep what they have learnt beside their settings."""
    return {key: value for key, value in settings.items() if isinstance(value, int | float)}


def _placed(state: dict[str, Any], own: dict[str, Any], parameter: Tensor) -> dict[str, Any]:
    """The state, with each tensor on the device on which this rank's ``own`` is or would be."""
    placed = {}
    for key, value in state.items():
        usual = "cpu" if isinstance(value, Tensor) and value.dim() == 0 else parameter.device
        device = own[key].device if isinstance(own.get(key), Tensor) else usual
        placed[key] = mapped(lambda tensor: tensor.to(device), value)  # noqa: B023
    return placed
