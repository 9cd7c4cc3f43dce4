"""Finds *shadows*: an optimiser's own copies of the weights, which partial averaging must correct too.

Schedule-free optimisers, Lookahead and fp32 master weights all compute the weights from such a copy. Without
this, their next step would undo the rule's x ← x + d − q.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import as_real, is_plain_tensor, is_sharded
from synclab.core.algorithm import State
from synclab.core.optimizer_states import tensors_in

# A tensor is compared with a parameter on this many of their values.
_COMPARED_VALUES = 1024
# It is a shadow if their distance is below this share of the parameter's norm.
_NEAR = 0.3
# The search runs after each of this many first updates, since a warm-up may leave the first too small to
# tell.
_SEARCHED_UPDATES = 3
# The overwrite trial nudges this many values, by this many times their largest step.
_NUDGED_VALUES = 8
_NUDGE_STEPS = 16


class Shadows:
    """The shadows of some parameters. It is true if any have been found.

    A shadow is a tensor of the optimiser's that stays near its parameter. Where there is none, a trial shows
    whether a change to the weights outlives an update.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = parameters
        self._state_keys: set[str] = set()
        """The keys of ``optimizer.state[parameter]`` that hold shadows."""
        self._in_optimizer: WeakKeyDictionary[Optimizer, dict[int, list[Tensor]]] = WeakKeyDictionary()
        """The shadows in each optimiser's other attributes, by their parameter's index."""
        self._updates: WeakKeyDictionary[Optimizer, int] = WeakKeyDictionary()
        self._known_keys: set[str] = set()
        self._tried: set[str] = set()
        """The names of the optimiser classes whose trial has ended, or is not needed."""
        self._trial: _OverwriteTrial | None = None
        self.are_overwritten = False
        """Whether an optimiser computes the weights from something that could not be found."""

    def __bool__(self) -> bool:
        return bool(self._state_keys or any(self._in_optimizer.values()))

    def of(self, index: int, optimizers: Sequence[Optimizer]) -> list[Tensor]:
        """The shadows of one parameter, in an order that is the same on all ranks."""
        parameter = self._parameters[index]
        found = []
        for optimizer in optimizers:
            state = _state_of(optimizer, parameter)
            found += [
                state[key] for key in sorted(self._state_keys) if _has_shape_of(parameter, state.get(key))
            ]
            found += self._in_optimizer.get(optimizer, {}).get(index, [])
        # SAM makes its saved copy the parameter's memory, which must not be corrected twice.
        return [as_real(tensor) for tensor in found if not _shares_memory(tensor, parameter)]

    def before_update(self, optimizer: Optimizer, indices: Sequence[int]) -> None:
        """Start or continue the overwrite trial of this optimiser's class."""
        kind = type(optimizer).__qualname__
        if self._trial is None and kind not in self._tried:
            largest = max((self._parameters[index] for index in indices), key=_own_count)
            if _own_count(largest) >= _NUDGED_VALUES:
                self._trial = _OverwriteTrial(kind, largest)
            else:
                self._tried.add(kind)
        if self._trial is not None and self._trial.kind == kind:
            self._trial.before_update()

    def after_update(self, optimizer: Optimizer, indices: Sequence[int]) -> None:
        """Continue the trial, and search for shadows if the optimiser is new or its state has new keys."""
        if self._trial is not None and self._trial.kind == type(optimizer).__qualname__:
            overwrites = self._trial.after_update()
            if overwrites is not None:
                self.are_overwritten |= overwrites
                self._end_trial()
        self._updates[optimizer] = self._updates.get(optimizer, 0) + 1
        # Lookahead makes its copy only after some steps.
        keys = set(_state_of(optimizer, self._parameters[indices[0]]))
        if self._updates[optimizer] <= _SEARCHED_UPDATES or not keys <= self._known_keys:
            self._known_keys |= keys
            self._state_keys |= self._keys_in_state(optimizer, indices)
            self._in_optimizer[optimizer] = self._in_attributes(optimizer, indices)
            if self:
                self._end_trial()

    def state_dict(self) -> State:
        return {
            "keys": sorted(self._state_keys),
            "tried": sorted(self._tried),
            "are_overwritten": self.are_overwritten,
        }

    def load_state_dict(self, state: State) -> None:
        self._state_keys = set(state["keys"])
        self._tried = set(state["tried"])
        self.are_overwritten = state["are_overwritten"]

    def _end_trial(self) -> None:
        if self._trial is not None:
            self._tried.add(self._trial.kind)
            self._trial = None

    def _keys_in_state(self, optimizer: Optimizer, indices: Sequence[int]) -> set[str]:
        """The keys of the optimiser's state whose tensors are near their parameters, over all of them."""
        squares: dict[str, Tensor] = {}
        for parameter in (self._parameters[index] for index in indices):
            for key, value in _state_of(optimizer, parameter).items():
                if _has_shape_of(parameter, value):
                    squares[key] = _squares(parameter, value) + squares.get(key, 0)
        return {key for key, pair in squares.items() if _is_near(pair)}

    def _in_attributes(self, optimizer: Optimizer, indices: Sequence[int]) -> dict[int, list[Tensor]]:
        """Match the tensors in the optimiser's attributes with the parameters that they are near."""
        seen = {as_real(parameter).data_ptr() for parameter in self._parameters}
        found: dict[int, list[Tensor]] = {}
        for tensor in tensors_in(optimizer):
            alike = [index for index in indices if _has_shape_of(self._parameters[index], tensor)]
            if not alike or tensor.data_ptr() in seen:
                continue
            seen.add(tensor.data_ptr())
            squares = torch.stack([_squares(self._parameters[index], tensor) for index in alike])
            # Parameters that are still equal, such as the scales of two norms, get their copies in order.
            taken = torch.tensor([len(found.get(index, [])) for index in alike])
            nearest = min(
                range(len(alike)), key=lambda position: (float(squares[position, 0]), int(taken[position]))
            )
            if _is_near(squares[nearest]):
                found.setdefault(alike[nearest], []).append(tensor)
        return found


class _OverwriteTrial:
    """Finds out whether an optimiser overwrites the weights, or adds its step to them.

    It watches a few values through two updates. Before the third it nudges them, and looks if the nudge
    stays.
    """

    def __init__(self, kind: str, parameter: Tensor) -> None:
        self.kind = kind
        self._parameter = parameter
        weights = self._weights
        # Large values, since zeros that never move, as in a padding row, would get a nudge of zero.
        stride = _sampling_stride(weights)
        positions = stride * weights.reshape(-1)[::stride].abs().topk(_NUDGED_VALUES).indices
        self._places = torch.unravel_index(positions, weights.shape)
        self._steps: list[Tensor] = []
        self._nudge: Tensor | None = None

    @property
    def _weights(self) -> Tensor:
        """The parameter's values, looked up anew since an optimiser may give it new memory at each step."""
        return as_real(self._parameter)

    def before_update(self) -> None:
        self._before = self._weights[self._places]
        if len(self._steps) == 2:
            rounding = torch.finfo(self._before.dtype).eps * self._before.abs().max()
            size = _NUDGE_STEPS * torch.stack([*self._steps, rounding]).max()
            self._nudge = size * (-1) ** torch.arange(_NUDGED_VALUES, device=size.device)
            self._weights[self._places] = self._before + self._nudge

    def after_update(self) -> bool | None:
        """Whether the optimiser overwrites the weights, once that is known."""
        after = self._weights[self._places]
        moved = (after - self._before).abs().max()
        if self._nudge is None:
            self._steps.append(moved)
            return None
        if moved < self._nudge[0] / 4:
            return True
        self._weights[self._places] = after - self._nudge
        return False


def _own_count(parameter: Tensor) -> int:
    """The number of the parameter's real values that this rank holds."""
    return as_real(parameter).numel()


def _state_of(optimizer: Optimizer, parameter: Tensor) -> State:
    state: State = getattr(optimizer, "state", {}).get(parameter, {})
    return state


def _shares_memory(tensor: Tensor, parameter: Tensor) -> bool:
    return _own_count(parameter) > 0 and as_real(tensor).data_ptr() == as_real(parameter).data_ptr()


def _has_shape_of(parameter: Tensor, value: Any) -> bool:
    if not (is_plain_tensor(value) or is_sharded(value)) or value.shape != parameter.shape:
        return False
    return bool(value.is_complex() if parameter.is_complex() else value.is_floating_point())


def _squares(parameter: Tensor, other: Tensor) -> Tensor:
    """On a sample of their values: the two tensors' squared distance, and the parameter's squared norm."""
    own = _sample_of(parameter)
    return torch.stack([(own - _sample_of(other)).square().sum(), own.square().sum()])


def _sample_of(tensor: Tensor) -> Tensor:
    """Values from all over the tensor, since a whole row may be zero."""
    values = as_real(tensor).reshape(-1)
    return values[:: _sampling_stride(values)][:_COMPARED_VALUES].cpu().double()


def _sampling_stride(tensor: Tensor) -> int:
    return max(tensor.numel() // _COMPARED_VALUES, 1)


def _is_near(squares: Tensor) -> bool:
    return bool(squares[0] < _NEAR**2 * squares[1])
