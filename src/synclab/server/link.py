"""A worker's connections to the interaction node."""

import math
import socket
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from synclab.server import wire
from synclab.server.wire import Kind, Message

# A step that takes this many times the longest so far, and longer than the patience, counts as frozen.
_STUCK = 10


class Channel:
    """One connection. Answers come in the order of the requests."""

    def __init__(self, address: tuple[str, int], greeting: bytes, link: "Link") -> None:
        self.socket = socket.create_connection(address, timeout=link.patience)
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
        with self._link.waiting(), self._link.explained():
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
    """Small requests, models and meetings each have a connection, so that none queues behind another.

    A heartbeat tells the node that this worker is alive and not stuck in a step. If the node is gone,
    or leaves a beat unanswered for ``patience`` seconds, every call raises.
    """

    def __init__(
        self, address: tuple[str, int], token: bytes, rank: int, patience: float, cause: Callable[[], object]
    ) -> None:
        """``cause`` gives the node's own error, where it is known."""
        self.patience, self._cause = patience, cause
        self._symptom = "has closed its connection"
        self._step_began: float | None = None
        self._longest_step, self._stuck_after = 0.0, math.inf
        self._trainer_thread = threading.current_thread()
        self._closing = threading.Event()
        try:
            self._channels = [Channel(address, wire.GREETING.pack(token, rank), self) for _ in range(4)]
        except OSError as error:
            raise RuntimeError(
                f"Rank {rank} cannot reach the interaction node at {address[0]}:{address[1]} ({error}). "
                "Set GLOO_SOCKET_IFNAME on every host to the interface that joins them."
            ) from None
        self.control, self.data, self.meetings, self._beats = self._channels
        self._heart = threading.Thread(target=self._beat, name="synclab-heart", daemon=True)
        self._heart.start()

    @contextmanager
    def stepping(self) -> Iterator[None]:
        self._step_began = time.monotonic()
        try:
            yield
        finally:
            self._stop_timing()
            # The first step may compile, and has nothing to be compared with.
            self._stuck_after = max(self.patience, _STUCK * self._longest_step)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Waiting for the node within a step is not being stuck."""
        stepping = self._step_began is not None and threading.current_thread() is self._trainer_thread
        if stepping:
            self._stop_timing()
        yield
        if stepping:
            self._step_began = time.monotonic()

    def _stop_timing(self) -> None:
        if self._step_began is not None:
            self._longest_step = max(self._longest_step, time.monotonic() - self._step_began)
        self._step_began = None

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            symptom = self._symptom if self._cause() is None else f"has failed: {self._cause()}"
            raise RuntimeError(
                f"The interaction node, which runs in rank 0's process, {symptom}. Training cannot go on "
                "without it: see rank 0's output, and resume from the last checkpoint."
            ) from None

    def leave(self) -> None:
        with suppress(RuntimeError, SystemExit):
            self.meetings.ask(Message(Kind.LEAVE))

    def close(self) -> None:
        self._closing.set()
        self._hang_up()
        self._heart.join(timeout=1)

    def _hang_up(self) -> None:
        for channel in self._channels:
            wire.hang_up(channel.socket)

    def _beat(self) -> None:
        connection = self._beats.socket
        connection.settimeout(self.patience)
        try:
            while True:
                began = self._step_began
                stuck = began is not None and time.monotonic() - began > self._stuck_after
                wire.send(connection, Message(Kind.BEAT, (not stuck,)))
                wire.receive(connection)
                if self._closing.wait(min(1.0, self.patience / 4)):
                    return
        except OSError as error:
            if isinstance(error, TimeoutError):
                self._symptom = f"has not answered for {self.patience:g} s"
            if not self._closing.is_set():
                self._hang_up()
