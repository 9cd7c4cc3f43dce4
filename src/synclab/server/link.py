"""A worker's connections to the interaction node."""

import selectors
import socket
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from synclab.net import wire
from synclab.server import messages
from synclab.server.messages import Kind, Message

CHANNELS = 3
"""How many connections a ``Link`` has."""


class Channel:
    """One connection to the interaction node. Answers come in the order of the requests."""

    def __init__(self, connection: socket.socket, cause: Callable[[], object]) -> None:
        """``cause`` returns the interaction node's own error if this process knows it, or else None."""
        self.socket = connection
        self._cause = cause
        self.unanswered = 0
        """How many requests have been sent whose answers have not been read."""

    def send(self, request: Message) -> None:
        with self._explained():
            messages.send(self.socket, request)
        self.unanswered += 1

    def receive(self) -> Message:
        """Wait for the next answer. If the node has dropped this worker, warn and exit with status 0."""
        with self._explained():
            answer = messages.receive(self.socket)
        self.unanswered -= 1
        if answer.kind == Kind.DROPPED:
            warnings.warn(
                "This rank stood still for too long, and the others went on without it.", stacklevel=1
            )
            # Most launchers would answer any other status by killing the others.
            raise SystemExit(0)
        return answer

    @property
    def answer_is_late(self) -> bool:
        """Whether an answer is expected and has not begun to arrive, so that ``receive`` would block."""
        if not self.unanswered:
            return False
        with self._explained(), selectors.DefaultSelector() as selector:
            selector.register(self.socket, selectors.EVENT_READ)
            return not selector.select(0)

    def skip_answers(self) -> None:
        """Wait for all outstanding answers, and discard them."""
        while self.unanswered:
            self.receive()

    def ask(self, request: Message) -> Message:
        """Send a request and wait for its answer. No other answer may be outstanding."""
        self.send(request)
        return self.receive()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a socket error into one that says that the interaction node is gone."""
        try:
            yield
        except OSError:
            symptom = "has closed its connection" if self._cause() is None else f"has failed: {self._cause()}"
            raise RuntimeError(
                f"The interaction node, which runs in rank 0's process, {symptom}. Training cannot go on "
                "without it: see rank 0's output, and resume from the last checkpoint."
            ) from None


class Link:
    """A worker's three channels, so that no kind of request queues behind another.

    ``control`` is for small requests, ``data`` for models and gradients, and ``gathers`` for the group's
    collectives. ``background`` is a thread for exchanges that overlap with training.
    """

    def __init__(self, connections: list[socket.socket], cause: Callable[[], object]) -> None:
        control, data, gathers = connections
        self.control = Channel(control, cause)
        self.data = Channel(data, cause)
        self.gathers = Channel(gathers, cause)
        self.background: Executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="synclab")

    def leave(self) -> None:
        """Tell the node that this worker has finished, so that its hanging up is not taken for a loss."""
        with suppress(RuntimeError, SystemExit):
            self.gathers.ask(Message(Kind.LEAVE))

    def close(self) -> None:
        for channel in (self.control, self.data, self.gathers):
            wire.hang_up(channel.socket)
        self.background.shutdown()
