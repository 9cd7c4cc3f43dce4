"""Adapts any codec, which is written for an all-reduce, to a message from one sender to one receiver.

A codec's output depends only on the results of its calls to the route. So the sender runs it as a cluster of
one and records those results, and the receiver runs it again on the recording.
"""

import copy

import torch
from torch import Tensor

from synclab._tensors import as_bytes
from synclab.codecs import Codec, Layout
from synclab.routes.base import Cost, Encoding, Place, Route


class _Tape(Route):
    """A route of one worker that records each result in ``parts``, or replays a ``recording`` of them."""

    workers = 1

    def __init__(self, recording: Tensor | None = None) -> None:
        self._recording = recording
        self.parts: list[Tensor] = []

    def sum(self, flat: Tensor) -> None:
        if self._recording is None:
            self.parts.append(as_bytes(flat).clone())
        else:
            size = flat.numel() * flat.element_size()
            flat.copy_(self._recording[:size].clone().view(flat.dtype).view_as(flat))
            self._recording = self._recording[size:]

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        payload = torch.zeros(encoding.encoded_bytes(flat.numel()), dtype=torch.uint8)
        if self._recording is None:
            encoding.encode(flat, payload, residual)
        self.sum(payload)
        encoding.decode(payload, flat)

    def all_gather(self, flat: Tensor, gathered: Tensor) -> None:
        self.sum(gathered[0].copy_(flat))

    def connect(self, place: Place) -> None:
        pass

    def close(self) -> None:
        pass

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return Cost(nbytes, nbytes, 1)

    gather_cost = sum_cost


class OneWay:
    """One end of one direction of a compressed link.

    It keeps no residual. Both ends send differences from a shared model, so what was left out stays in the
    next.
    """

    def __init__(self, codec: Codec | None, layout: Layout, dtype: torch.dtype) -> None:
        self._codec = copy.deepcopy(codec)
        self._layout = layout
        self._dtype = dtype

    def pack(self, values: Tensor) -> Tensor:
        """The bytes to send. ``values`` are changed in place to what the receiver will decode."""
        if self._codec is None:
            return as_bytes(values)
        tape = _Tape()
        self._codec.exchange(values, torch.zeros_like(values), self._layout, tape)
        return torch.cat(tape.parts)

    def unpack(self, payload: Tensor) -> Tensor:
        """The flat values that the other end's ``pack`` has encoded."""
        if self._codec is None:
            return payload.view(self._dtype)
        values = torch.zeros(self._layout.count, dtype=self._dtype)
        self._codec.exchange(values, torch.zeros_like(values), self._layout, _Tape(payload))
        return values
