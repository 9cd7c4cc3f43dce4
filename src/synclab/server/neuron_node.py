"""The worker's side of mean fusion (a *neuron node*). The server's side is in ``fusion.py``."""

from concurrent.futures import Future

import torch
from torch import Tensor

from synclab._tensors import as_bytes, as_real
from synclab.codecs import Codec, Layout
from synclab.server.link import Link
from synclab.server.messages import Kind, Message
from synclab.server.one_sender import OneWay


class NeuronNode:
    """Exchanges a worker's progress with the interaction node in the background, while it trains on.

    The worker's model θᵢ is always ``base`` minus the progress that it has not sent, where ``base`` is the
    fused model as last received. An exchange sends the progress, and the answer moves the base. Whatever a
    codec left out, and whatever was learnt meanwhile, stays in θᵢ for the next exchange.
    """

    def __init__(self, parameters: dict[str, Tensor], codec: Codec | None, link: Link) -> None:
        self._parameters = parameters
        self._link = link
        parameters = self.parameters
        self._dtypes = {name: parameter.dtype for name, parameter in parameters.items()}
        self.layout = Layout.of(parameters)
        wide = any(parameter.dtype == torch.float64 for parameter in parameters.values())
        dtype = torch.float64 if wide else torch.float32
        self._gpu = next((parameter.device for parameter in parameters.values() if parameter.is_cuda), None)
        self._buffer = torch.empty(self.layout.count, dtype=dtype, pin_memory=self._gpu is not None)
        self._parts = self.layout.views(self._buffer)
        self._up = OneWay(codec, self.layout, dtype)
        self._down = OneWay(codec, self.layout, dtype)
        self._in_flight: Future[None] | None = None
        self._wait(self._copy_parameters())
        self.base = self._buffer.clone()

    @property
    def parameters(self) -> dict[str, Tensor]:
        """The parameters as real tensors. Not cached, since an LSTM on a GPU moves its weights."""
        return {name: as_real(parameter) for name, parameter in self._parameters.items()}

    @property
    def is_exchanging(self) -> bool:
        return self._in_flight is not None

    def start_exchange(self) -> None:
        """Take a snapshot of the parameters, and send their progress in the background."""
        self._in_flight = self._link.background.submit(self._exchange, self._copy_parameters())

    def finish_exchange(self, *, wait: bool) -> bool:
        """Apply the answer to the parameters. Returns False if none is under way, or it has not arrived."""
        if self._in_flight is None or not (wait or self._in_flight.done()):
            return False
        in_flight = self._in_flight
        self._in_flight = None
        in_flight.result()
        for name, parameter in self.parameters.items():
            parameter.add_(self._parts[name].to(parameter.device, non_blocking=True))
        return True

    def send_all_progress(self) -> None:
        """Send the closing delta: all progress so far, without a codec. ``adopt`` must follow."""
        self.finish_exchange(wait=True)
        self._wait(self._copy_parameters())
        self._link.data.ask(Message(Kind.FUSE, (True,), as_bytes(self._rounded_base() - self._buffer)))

    def adopt(self, theta: Tensor) -> None:
        """Make the flat model ``theta`` both the base and this worker's parameters."""
        self.base = theta
        for parameter, value in zip(self.parameters.values(), self.layout.views(theta).values(), strict=True):
            parameter.copy_(value)

    def _exchange(self, copied: torch.cuda.Event | None) -> None:
        """In the background: turn the buffer from a snapshot of θᵢ into the correction to add to θᵢ."""
        self._wait(copied)
        old_base = self._rounded_base()
        delta = torch.sub(old_base, self._buffer, out=self._buffer)
        # Packing rounds the delta in place, to what the server will decode.
        answer = self._link.data.ask(Message(Kind.FUSE, (False,), self._up.pack(delta)))
        update = self._down.unpack(answer.payload)
        # The correction is the delta that was sent, plus the new base, minus the old one.
        delta.sub_(old_base)
        self.base.add_(update)
        delta.add_(self._rounded_base())

    def _rounded_base(self) -> Tensor:
        """The base, rounded to the parameters' dtypes, so that rounding is not mistaken for progress."""
        if set(self._dtypes.values()) == {self.base.dtype}:
            return self.base
        parts = self.layout.views(self.base).items()
        return torch.cat([part.to(self._dtypes[name]).to(part.dtype).flatten() for name, part in parts])

    def _copy_parameters(self) -> torch.cuda.Event | None:
        """Start copying the parameters into the buffer. On a GPU, returns the event to wait for."""
        for name, parameter in self.parameters.items():
            self._parts[name].copy_(parameter, non_blocking=True)
        return None if self._gpu is None else torch.cuda.current_stream(self._gpu).record_event()

    @staticmethod
    def _wait(event: torch.cuda.Event | None) -> None:
        if event is not None:
            event.synchronize()
