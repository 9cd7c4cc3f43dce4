"""A worker's side of mean fusion: exchanges that travel while it trains."""

from concurrent.futures import Future

import torch
from torch import Tensor

from synclab._tensors import as_bytes, as_real
from synclab.codecs import Codec, Layout
from synclab.server.link import Link
from synclab.server.messages import Kind, Message
from synclab.server.one_sender import OneWay


class NeuronNode:
    """Keeps θᵢ = view − unsent progress, where the view is the fused model as last heard.

    An exchange sends the progress, and its answer moves the view. Whatever a codec left out, and whatever
    was learnt meanwhile, stays in θᵢ for the next one.
    """

    def __init__(self, parameters: dict[str, Tensor], codec: Codec | None, link: Link) -> None:
        self._parameters = parameters
        self._link = link
        parameters = self.parameters
        self._dtypes = {name: each.dtype for name, each in parameters.items()}
        self.layout = Layout.of(parameters)
        wide = any(each.dtype == torch.float64 for each in parameters.values())
        dtype = torch.float64 if wide else torch.float32
        self._gpu = next((each.device for each in parameters.values() if each.is_cuda), None)
        self._buffer = torch.empty(self.layout.count, dtype=dtype, pin_memory=self._gpu is not None)
        self._parts = self.layout.views(self._buffer)
        self._up, self._down = OneWay(codec, self.layout, dtype), OneWay(codec, self.layout, dtype)
        self._in_flight: Future[None] | None = None
        self._wait(self._copy_parameters())
        self.view = self._buffer.clone()

    @property
    def parameters(self) -> dict[str, Tensor]:
        """Looked up each time, since an LSTM on a GPU moves its weights to new storage."""
        return {name: as_real(parameter) for name, parameter in self._parameters.items()}

    @property
    def is_exchanging(self) -> bool:
        return self._in_flight is not None

    def start_exchange(self) -> None:
        self._in_flight = self._link.background.submit(self._exchange, self._copy_parameters())

    def finish_exchange(self, *, wait: bool) -> bool:
        """Adopt the answer. False if none is under way, or if it is not there yet."""
        if self._in_flight is None or not (wait or self._in_flight.done()):
            return False
        in_flight = self._in_flight
        self._in_flight = None
        in_flight.result()
        for name, parameter in self.parameters.items():
            parameter.add_(self._parts[name].to(parameter.device, non_blocking=True))
        return True

    def send_all_progress(self) -> None:
        self.finish_exchange(wait=True)
        self._wait(self._copy_parameters())
        self._link.data.ask(Message(Kind.FUSE, (True,), as_bytes(self._rounded_view() - self._buffer)))

    def adopt(self, theta: Tensor) -> None:
        self.view = theta
        for parameter, value in zip(self.parameters.values(), self.layout.views(theta).values(), strict=True):
            parameter.copy_(value)

    def _exchange(self, copied: torch.cuda.Event | None) -> None:
        """Turns the buffer from θᵢ as it was into what must be added to θᵢ as it is."""
        self._wait(copied)
        before = self._rounded_view()
        sent = torch.sub(before, self._buffer, out=self._buffer)
        news = self._down.unpack(
            self._link.data.ask(Message(Kind.FUSE, (False,), self._up.pack(sent))).payload
        )
        sent.sub_(before)
        self.view.add_(news)
        sent.add_(self._rounded_view())

    def _rounded_view(self) -> Tensor:
        """As the weights' own dtype holds it, so that rounding is not mistaken for progress."""
        if set(self._dtypes.values()) == {self.view.dtype}:
            return self.view
        parts = self.layout.views(self.view).items()
        return torch.cat([part.to(self._dtypes[name]).to(part.dtype).flatten() for name, part in parts])

    def _copy_parameters(self) -> torch.cuda.Event | None:
        for name, parameter in self.parameters.items():
            self._parts[name].copy_(parameter, non_blocking=True)
        return None if self._gpu is None else torch.cuda.current_stream(self._gpu).record_event()

    @staticmethod
    def _wait(event: torch.cuda.Event | None) -> None:
        if event is not None:
            event.synchronize()
