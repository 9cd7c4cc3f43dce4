"""Runs an algorithm's exchanges in the background, in the order in which they were submitted."""

from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import copy_context
from functools import partial

import torch
from torch import Tensor
from torch.futures import Future

from synclab._background import Background


class ExchangeThread:
    """Overlaps exchanges with training, by a side stream on a GPU and by a thread if ``threaded``.

    The thread is for routes that block the host while they wait for the network.
    """

    def __init__(self, device: torch.device, *, threaded: bool) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._queued: deque[tuple[torch.cuda.Event, Callable[[], None]]] = deque()
        """Exchanges that the GPU has yet to run. Their tensors must not be freed, and reused by training."""
        self._thread = Background("synclab") if threaded else None
        if self._thread is not None and self._stream is not None:
            # A new thread starts on GPU 0, where every rank would otherwise make a context of its own.
            self._thread.submit(partial(torch.cuda.set_device, self._stream.device))

    def submit(self, exchange: Callable[[], None], result: Tensor) -> Future[Tensor]:
        """Run ``exchange``, which fills ``result``. The future completes with ``result``."""
        stream = self._stream
        done: Future[Tensor] = Future(devices=None if stream is None else [result.device])
        ready = None if stream is None else torch.cuda.current_stream(result.device).record_event()

        def job() -> None:
            try:
                with torch.no_grad(), nullcontext() if stream is None else torch.cuda.stream(stream):
                    if ready is not None:
                        ready.wait()
                    exchange()
                    if stream is not None:
                        while self._queued and self._queued[0][0].query():
                            self._queued.popleft()
                        self._queued.append((stream.record_event(), exchange))
                    done.set_result(result)
            except Exception as error:
                done.set_exception(error)  # type: ignore[arg-type]

        if self._thread is None:
            job()
        else:
            # The caller's context variables say which of the group's exchanges this work belongs to.
            self._thread.submit(partial(copy_context().run, job))
        # DDP's reducer sees an exception only if a callback raises it.
        return done.then(lambda future: future.wait())

    def close(self) -> None:
        if self._thread is not None:
            self._thread.close()
        if self._stream is not None:
            torch.cuda.current_stream(self._stream.device).wait_stream(self._stream)
            self._queued.clear()
