"""The interaction node's server loop, which serves each of the ranks' connections from its own thread."""

import socket
import threading
from collections.abc import Callable

import torch

from synclab.net import wire
from synclab.server import messages
from synclab.server.gathers import Gathers
from synclab.server.members import Closed, Members
from synclab.server.messages import Kind, Message

Service = Callable[[int, Message], Message]
"""Returns the answer to a rank's request. It may block until other workers have sent theirs."""
_LINGER_SECONDS = 20.0


class InteractionNode:
    """Passes each request to the service for its kind. An algorithm adds its own to ``services``.

    If a service raises, the node keeps the error in ``failure`` and hangs up on all workers.
    """

    def __init__(self, members: Members, connections: list[tuple[int, socket.socket]]) -> None:
        """Each connection comes with the rank at its other end."""
        self.members = members
        self._connections = connections
        self.services: dict[int, Service] = {Kind.GATHER: Gathers(members)}
        self.failure: BaseException | None = None
        self._threads = [
            threading.Thread(target=self._serve, name="synclab-node", args=(rank, connection), daemon=True)
            for rank, connection in connections
        ]
        for thread in self._threads:
            thread.start()

    def close(self, *, linger: bool) -> None:
        """Hang up on all workers. With ``linger``, they first get time to read their answers and leave."""
        seconds = _LINGER_SECONDS if linger else 0
        with self.members.changed:
            self.members.changed.wait_for(lambda: not self.members.present, seconds)
        self._hang_up()
        for thread in self._threads:
            thread.join(timeout=1)

    def _hang_up(self) -> None:
        with self.members.changed:
            self.members.closed = True
            self.members.changed.notify_all()
            for _, connection in self._connections:
                wire.hang_up(connection)

    def _serve(self, rank: int, connection: socket.socket) -> None:
        try:
            while True:
                messages.send(connection, self._answer(rank, messages.receive(connection)))
        except (ConnectionError, Closed):
            pass
        except Exception as error:
            # A socket error loses only this worker. Anything else is the node's own failure.
            is_socket_error = isinstance(error, OSError) and error.errno
            if not self.members.closed and not is_socket_error:
                self.failure = error
                self._hang_up()
        finally:
            with self.members.changed:
                self.members.leave(rank, "has lost its connection")
            wire.hang_up(connection)

    def _answer(self, rank: int, request: Message) -> Message:
        answer = Message()
        if request.kind == Kind.LEAVE:
            with self.members.changed:
                self.members.leave(rank)
        elif rank not in self.members.dropped:
            with torch.no_grad():
                answer = self.services[request.kind](rank, request)
        return Message(Kind.DROPPED) if rank in self.members.dropped else answer
