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


class Channel:
    """One connection. Answers come in the order of the requests."""

    def __init__(self, connection: socket.socket, cause: Callable[[], object]) -> None:
        """``cause`` gives the node's own error, where it is known."""
        self.socket = connection
        self._cause = cause
        self.unanswered = 0

    def send(self, request: Message) -> None:
        with self._explained():
            messages.send(self.socket, request)
        self.unanswered += 1

    def receive(self) -> Message:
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
        if not self.unanswered:
            return False
        with self._explained(), selectors.DefaultSelector() as selector:
            selector.register(self.socket, selectors.EVENT_READ)
            return not selector.select(0)

    def skip_answers(self) -> None:
        while self.unanswered:
            self.receive()

    def ask(self, request: Message) -> Message:
        self.send(request)
        return self.receive()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            symptom = "has closed its connection" if self._cause() is None else f"has failed: {self._cause()}"
            raise RuntimeError(
                f"The interaction node, which runs in rank 0's process, {symptom}. Training cannot go on "
                "without it: see rank 0's output, and resume from the last checkpoint."
            ) from None


class Link:
    """Small requests, models and meetings each have a connection, so that none queues behind another."""

    def __init__(self, connections: list[socket.socket], cause: Callable[[], object]) -> None:
        self.control, self.data, self.gathers = (Channel(each, cause) for each in connections)
        self.background: Executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="synclab")

    def leave(self) -> None:
        with suppress(RuntimeError, SystemExit):
            self.gathers.ask(Message(Kind.LEAVE))

    def close(self) -> None:
        for channel in (self.control, self.data, self.gathers):
            wire.hang_up(channel.socket)
        self.background.shutdown()
