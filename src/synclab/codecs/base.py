"""The interfaces of codecs, and the error feedback that they share.

A codec subclasses one of three classes, by how its payloads can be combined:

- ``Codec`` itself, if an all-reduce can add them, as for fp16 and PowerSGD.
- ``Requantised``, if they must be decoded, added and encoded again on the way, as for int8.
- ``Gathered``, if every rank needs every payload, as for top-k.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from synclab.routes.base import Cost, Route
from synclab.routes.two_level import TwoLevel


@dataclass(frozen=True)
class Layout:
    """The names and shapes of the tensors that lie end to end in one flat tensor."""

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, tensors: dict[str, Tensor]) -> "Layout":
        return cls(tuple(tensors), tuple(tuple(tensor.shape) for tensor in tensors.values()))

    @cached_property
    def count(self) -> int:
        """The number of values in the flat tensor."""
        return sum(math.prod(shape) for shape in self.shapes)

    def views(self, flat: Tensor) -> dict[str, Tensor]:
        """Each tensor as a view of ``flat``, by name."""
        parts = flat.split([math.prod(shape) for shape in self.shapes])
        return {
            name: part.view(shape) for name, part, shape in zip(self.names, parts, self.shapes, strict=True)
        }


class Codec(ABC):
    """Averages a flat tensor over the ranks in fewer bytes. What is not sent now is sent later.

    A subclass implements ``exchange`` and ``cost``. ``class Mine(Codec, name="mine")`` makes ``codec="mine"``
    work. State is keyed by parameter, because DDP rearranges its buckets after the first step.
    """

    by_name: ClassVar[dict[str, type["Codec"]]] = {}
    seconds_per_value: ClassVar[float] = 6e-9
    """For the planner: the time of an exchange's arithmetic for each value, on one CPU core."""
    extra_models: ClassVar[float] = 1.0
    """For the planner: the memory of its error and its workspace, in fp32 copies of the values."""
    dense: ClassVar[bool] = False
    """Whether each exchange sends every value, if rounded. It is false for top-k and PowerSGD."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            Codec.by_name[name] = cls

    def __init__(self) -> None:
        self._errors: dict[str, Tensor] = {}
        self._flat_errors: dict[Layout, Tensor] = {}

    @abstractmethod
    def exchange(self, values: Tensor, error: Tensor, layout: Layout, route: Route) -> None:
        """Put an estimate of the ranks' mean of ``values + error`` in ``values``, and the rest in ``error``.

        Both are fp32 or wider. An infinity or NaN on one rank must show in ``values`` on all.
        """

    @abstractmethod
    def cost(self, layout: Layout, route: Route, workers: int) -> Cost:
        """The traffic of one exchange of fp32 values."""

    def average(self, flat: Tensor, layout: Layout, route: Route, loss_scale: Tensor | None = None) -> None:
        """Replace ``flat`` with an estimate of its mean over the ranks, with error feedback.

        ``loss_scale`` is the factor that a gradient scaler has applied to ``flat``, if there is one.
        """
        values = flat.to(torch.promote_types(flat.dtype, torch.float32))
        error = self._error_for(layout, values)
        # Errors are stored unscaled, since the loss scale changes between steps.
        if loss_scale is not None:
            error.mul_(loss_scale)
        self.exchange(values, error, layout, route)
        if loss_scale is not None:
            error.div_(loss_scale)
        # A step with an overflow is skipped, and must not spoil the following ones.
        # On a CPU, checking first is cheaper than always cleaning. On a GPU it would make the host wait.
        if error.device.type != "cpu" or not error.sum().isfinite():
            error.nan_to_num_(0.0, 0.0, 0.0)
        if values is not flat:
            flat.copy_(values)

    def take_back(self, name: str, mean: Tensor) -> None:
        """Put a parameter's mean back into its error. DDP discards that of one that no rank used."""
        error = self._errors[name]
        error.add_(mean.view_as(error).nan_to_num(0.0, 0.0, 0.0))

    def on_ranks_lost(self) -> None:
        """Called in an elastic job, between two exchanges, when ranks have left with their errors."""

    def state_dict(self) -> dict[str, Any]:
        """This rank's state, as tensors and plain values."""
        return {"errors": dict(self._errors)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a ``state_dict``. An empty one resets the codec."""
        self._errors = dict(state.get("errors", {}))
        self._flat_errors = {}

    def _error_for(self, layout: Layout, like: Tensor) -> Tensor:
        """The flat error for ``layout``. For a new layout, each parameter's error moves into it."""
        if layout not in self._flat_errors:
            flat = torch.zeros_like(like)
            for name, view in layout.views(flat).items():
                if name in self._errors:
                    view.copy_(self._errors[name])
                self._errors[name] = view
            moved = set(layout.names)
            self._flat_errors = {
                other: error for other, error in self._flat_errors.items() if moved.isdisjoint(other.names)
            }
            self._flat_errors[layout] = flat
        return self._flat_errors[layout]


class Requantised(Codec):
    """A codec whose bytes cannot be summed: the route decodes, adds in full precision and encodes again."""

    dense = True
    block: int
    """A route cuts the tensor only at multiples of this many elements."""

    @abstractmethod
    def encoded_bytes(self, count: int) -> int:
        """The size of ``count`` encoded values: a multiple of 4."""

    @abstractmethod
    def encode(self, values: Tensor, payload: Tensor, residual: Tensor) -> None:
        """Write ``values`` into the bytes ``payload``, and what that loses into ``residual``."""

    @abstractmethod
    def decode(self, payload: Tensor, values: Tensor, *, add: bool = False, weight: float = 1.0) -> None:
        """Write ``weight`` times what ``payload`` holds into ``values``, or add it to them."""

    def encode_with_error(self, values: Tensor, payload: Tensor, error: Tensor) -> None:
        """Encode ``values + error``, leaving what that loses in ``error``. ``values`` may be overwritten."""
        self.encode(values.add_(error), payload, error)

    def exchange(self, values: Tensor, error: Tensor, layout: Layout, route: Route) -> None:
        route.sum_encoded(values, error, _WithError(self))
        # This cannot be left to the last decoding: inside one node, a route may sum without encoding.
        values.div_(route.workers)

    def cost(self, layout: Layout, route: Route, workers: int) -> Cost:
        return route.sum_cost(self.encoded_bytes(layout.count), workers)


class _WithError:
    """A codec as a route's ``Encoding``, whose ``encode`` must add the error first."""

    def __init__(self, codec: Requantised) -> None:
        self.block = codec.block
        self.encoded_bytes = codec.encoded_bytes
        self.encode = codec.encode_with_error
        self.decode = codec.decode


class Gathered(Codec):
    """A codec whose payloads, of one size, go whole to every rank, which adds them in rank order."""

    @abstractmethod
    def encoded_bytes(self, count: int) -> int:
        """The size of a payload for ``count`` values: a multiple of 4."""

    @abstractmethod
    def encode(self, wanted: Tensor, payload: Tensor) -> None:
        """Move part of ``wanted`` into the bytes ``payload``, leaving the rest."""

    @abstractmethod
    def add_decoded(self, payload: Tensor, values: Tensor, weight: float) -> None:
        """Add ``weight`` times what ``payload`` holds to ``values``."""

    def exchange(self, values: Tensor, error: Tensor, layout: Layout, route: Route) -> None:
        if isinstance(route, TwoLevel):
            # A node's devices sum exactly, and each compresses one slice of that sum for the network.
            values.add_(error)
            error.zero_()
            route.in_slices(
                values, lambda own: self._gather(values[own], error[own], route.across, route.workers)
            )
        elif values.numel():
            self._gather(values, error, route, route.workers)

    def _gather(self, values: Tensor, error: Tensor, route: Route, divisor: int) -> None:
        payloads = values.new_empty(
            (route.workers + 1, self.encoded_bytes(values.numel())), dtype=torch.uint8
        )
        self.encode(error.add_(values), payloads[-1])
        route.all_gather(payloads[-1], payloads[:-1])
        values.zero_()
        for payload in payloads[:-1]:
            self.add_decoded(payload, values, 1 / divisor)

    def cost(self, layout: Layout, route: Route, workers: int) -> Cost:
        return route.gather_cost(self.encoded_bytes(layout.count), workers)


# Several passes over a stretch of this many elements stay in a CPU's cache.
CACHED_ELEMENTS = 1 << 17


def stretches(values: Tensor) -> list[slice]:
    """Slices that cut ``values`` for work in several passes: cache-sized on a CPU, and one on a GPU."""
    count = values.numel()
    step = CACHED_ELEMENTS if values.device.type == "cpu" else max(count, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
