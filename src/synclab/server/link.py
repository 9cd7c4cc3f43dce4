"""A worker's connections to the interaction node."""

import socket
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from synclab.server import wire
from synclab.server.wire import Kind, Message

_CONNECT_SECONDS = 20.0


class Channel:
    """One connection. Answers come in the order of the requests."""

    def __init__(self, address: tuple[str, int], greeting: bytes, link: "Link") -> None:
        self.socket = socket.create_connection(address, timeout=_CONNECT_SECONDS)
        self.socket.settimeout(None)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(greeting)
        self._link = link
        self.unanswered = 0

    def send(self, request: Message) -> None:
        with self._link.explained():
            wire.send(self.socket, request)
        self.unanswered += 1

    def receive(self) -> Message:
        with self._link.explained():
            answer = wire.receive(self.socket)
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
        with self._link.explained():
            try:
                self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            except BlockingIOError:
                return True
        return False

    def skip_answers(self) -> None:
        while self.unanswered:
            self.receive()

    def ask(self, request: Message) -> Message:
        self.send(request)
        return self.receive()


class Link:
    """Small requests, models and meetings each have a connection, so that none queues behind another."""

    def __init__(self, address: tuple[str, int], token: bytes, rank: int, cause: Callable[[], object]):
        """``cause`` gives the node's own error, where it is known."""
        self._cause = cause
        try:
            self._channels = [Channel(address, wire.GREETING.pack(token, rank), self) for _ in range(3)]
        except OSError as error:
            raise RuntimeError(
                f"Rank {rank} cannot reach the interaction node at {address[0]}:{address[1]} ({error}). "
                "Set GLOO_SOCKET_IFNAME on every host to the interface that joins them."
            ) from None
        self.control, self.data, self.meetings = self._channels
        self.background: Executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="synclab")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            symptom = "has closed its connection" if self._cause() is None else f"has failed: {self._cause()}"
            raise RuntimeError(
                f"The interaction node, which runs in rank 0's process, {symptom}. Training cannot go on "
                "without it: see rank 0's output, and resume from the last checkpoint."
            ) from None

    def leave(self) -> None:
        with suppress(RuntimeError, SystemExit):
            self.meetings.ask(Message(Kind.LEAVE))

    def close(self) -> None:
        for channel in self._channels:
            wire.hang_up(channel.socket)
        self.background.shutdown()
