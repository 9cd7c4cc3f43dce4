"""Records the tensor operations from a loop's batch to its loss, so that they can be replayed.

The trial (``balance/trial.py``) replays them on parts of a batch, to find whether splitting changes the loss.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from synclab._upstream import writes_to
from synclab.balance.trial import CannotTry
from synclab.integrations.aliases import Batch

_CONSTANTS = bool, int, float, str, type(None), type(...), torch.Size, torch.dtype, torch.device
_BACKWARD = Tensor.backward, torch.autograd.backward
_GRADIENTS = "gradient", "grad_tensors", "inputs"
_UNSEEN = "The loop computes its loss in ways that synclab cannot repeat on a cut batch."


@dataclass(frozen=True)
class _Slot:
    """A recorded tensor: the result of call number ``call``, at index ``place`` among its tensors."""

    call: int
    """The batch is the result of call -1."""
    place: int


@dataclass(frozen=True, eq=False)
class _External:
    """A recorded tensor that is older than the batch, such as a parameter or a loss scale."""

    tensor: Tensor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _External) and other.tensor is self.tensor


class _Opaque:
    """A recorded value of unknown origin. A loss that depends on one cannot be replayed."""


@dataclass(frozen=True)
class _Call:
    """A recorded call, with a ``_Slot``, ``_External`` or ``_Opaque`` in place of each tensor argument."""

    function: Callable[..., Any]
    arguments: Any
    keywords: Any
    has_grad: bool
    autocast: torch.dtype | None


@dataclass(frozen=True)
class RecordedLoss:
    """The calls that lead from a batch to its loss. Calling it replays them on another batch.

    Two recordings are equal if they do the same to any batch. Numbers that the loop works out in Python, such
    as ``len(batch)``, are recorded as constants. So a recording holds for a batch of another size only once
    such a batch has given an equal recording.
    """

    device_type: str = "cpu"
    calls: tuple[_Call, ...] = ()
    loss: _Slot | None = None
    """Where the loss is among the results, or None if its computation could not be followed."""

    def __call__(self, batch: Batch) -> Tensor:
        if self.loss is None:
            raise CannotTry(_UNSEEN)
        results = {-1: _tensors_in(batch)}

        def value_of(stand_in: _Slot | _External) -> Tensor:
            if isinstance(stand_in, _External):
                return stand_in.tensor
            return results[stand_in.call][stand_in.place]

        try:
            for number, call in enumerate(self.calls):
                arguments, keywords = _replaced(value_of, (call.arguments, call.keywords))
                autocast = torch.autocast(self.device_type, call.autocast, call.autocast is not None)
                with torch.set_grad_enabled(call.has_grad), autocast:
                    results[number] = _tensors_in(call.function(*arguments, **keywords))
        except (AssertionError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise CannotTry("The loop's loss depends on the size of its batch.") from error
        return value_of(self.loss)


class Recorder(TorchFunctionMode):
    """Records the calls made on one batch, and at ``backward`` gives the recording and the loss to
    ``on_loss``.
    """

    def __init__(
        self, batch: Batch, device_type: str, on_loss: Callable[[RecordedLoss, Tensor], None]
    ) -> None:
        super().__init__()
        self._device_type = device_type
        self._on_loss = on_loss
        self._calls: list[_Call] = []
        self._known = WeakIdKeyDictionary()
        """For each tensor seen so far: its slot, and its write count and ``grad_fn`` at that time."""
        self._external: list[tuple[Tensor, int]] = []
        """The tensors from before the batch, each with its write count when it was first used."""
        self.is_recording = True
        self._note_results(-1, batch)

    def __torch_function__(
        self, function: Callable[..., Any], _types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        keywords = kwargs or {}
        if torch.compiler.is_compiling() or not self.is_recording:
            return function(*args, **keywords)
        if function in _BACKWARD:
            self._end(args, keywords)
            return function(*args, **keywords)
        casts = torch.is_autocast_enabled(self._device_type)
        autocast = torch.get_autocast_dtype(self._device_type) if casts else None
        call = _Call(
            function, self._stand_ins(args), self._stand_ins(keywords), torch.is_grad_enabled(), autocast
        )
        result = function(*args, **keywords)
        self._note_results(len(self._calls), result)
        self._calls.append(call)
        return result

    def _note_results(self, call: int, result: Any) -> None:
        for place, tensor in enumerate(_tensors_in(result)):
            self._known[tensor] = _Slot(call, place), writes_to(tensor), tensor.grad_fn

    def _stand_ins(self, value: Any) -> Any:
        """A copy of nested arguments in which each tensor is replaced by a note of its origin."""
        if isinstance(value, Tensor):
            return self._stand_in(value)
        if type(value) in (list, tuple):
            return type(value)(map(self._stand_ins, value))
        if isinstance(value, Mapping):
            return {key: self._stand_ins(item) for key, item in value.items()}
        parts = (value.start, value.stop, value.step) if isinstance(value, slice) else (value,)
        return value if all(isinstance(part, _CONSTANTS) for part in parts) else _Opaque()

    def _stand_in(self, tensor: Tensor) -> _Slot | _External | _Opaque:
        if tensor not in self._known:
            self._external.append((tensor, writes_to(tensor)))
            return _External(tensor) if tensor.grad_fn is None else _Opaque()
        slot, writes, operation = self._known[tensor]
        # A write through a view, or a custom autograd function, changes a tensor without a recorded call.
        is_as_given = writes_to(tensor) == writes and tensor.grad_fn is operation
        return slot if is_as_given else _Opaque()

    def _end(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Finish at a call of ``backward``, and report the loss if it can be replayed safely."""
        loss, *more = arguments
        self.is_recording = False
        has_own_gradient = any(given is not None for given in (*more, *map(keywords.get, _GRADIENTS)))
        # A replay must not write to what outlives the batch.
        changes_state = any(writes_to(tensor) != writes for tensor, writes in self._external)
        if isinstance(loss, Tensor) and not has_own_gradient and not changes_state:
            self._on_loss(self._leading_to(self._stand_in(loss)), loss)
        self._calls = []
        self._known.clear()

    def _leading_to(self, loss: Any) -> RecordedLoss:
        """The recording without the calls that the loss does not depend on, such as those for a metric."""
        needed: set[int] = set()
        waiting = [loss]
        while waiting:
            stand_in = waiting.pop()
            if isinstance(stand_in, _Opaque):
                return RecordedLoss()
            if isinstance(stand_in, _Slot) and stand_in.call not in needed and stand_in.call >= 0:
                needed.add(stand_in.call)
                call = self._calls[stand_in.call]
                _replaced(waiting.append, (call.arguments, call.keywords))
        numbers = {old: new for new, old in enumerate([-1, *sorted(needed)], start=-1)}

        def renumbered(stand_in: Any) -> Any:
            return _Slot(numbers[stand_in.call], stand_in.place) if isinstance(stand_in, _Slot) else stand_in

        calls = []
        for call in (self._calls[number] for number in sorted(needed)):
            arguments, keywords = _replaced(renumbered, (call.arguments, call.keywords))
            calls.append(_Call(call.function, arguments, keywords, call.has_grad, call.autocast))
        return RecordedLoss(self._device_type, tuple(calls), renumbered(loss))


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def _replaced(value_of: Callable[[Any], Any], value: Any) -> Any:
    """A copy of nested arguments in which each stand-in is replaced by ``value_of(stand_in)``."""
    if isinstance(value, _Slot | _External | _Opaque):
        return value_of(value)
    if type(value) in (list, tuple):
        return type(value)(_replaced(value_of, item) for item in value)
    if isinstance(value, dict):
        return {key: _replaced(value_of, item) for key, item in value.items()}
    return value
