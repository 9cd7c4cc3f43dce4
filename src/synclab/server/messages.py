"""What workers and the interaction node send each other: a kind, a few whole numbers, and raw bytes."""

import socket
from dataclasses import dataclass, field
from enum import IntEnum

import torch
from torch import Tensor

from synclab.net import wire

_NUMBERS = 4


class Kind(IntEnum):
    """What a message is: an answer, or a request for one of the node's services."""

    ANSWER = 0
    DROPPED = 1
    """The answer to a worker that the others have gone on without."""
    LEAVE = 3
    GATHER = 4
    CLAIM = 5
    FOLLOW = 6
    FUSE = 7
    GRADIENT = 8


def no_bytes() -> Tensor:
    """An empty payload."""
    return torch.empty(0, dtype=torch.uint8)


@dataclass(frozen=True)
class Message:
    """A request or an answer. Each service says what its numbers and its payload of bytes mean."""

    kind: int = Kind.ANSWER
    numbers: tuple[int, ...] = ()
    """Up to four whole numbers. They arrive padded to four with zeros."""
    payload: Tensor = field(default_factory=no_bytes)


def send(connection: socket.socket, message: Message) -> None:
    wire.send(connection, [int(message.kind), *map(int, message.numbers)], message.payload.numpy())


def receive(connection: socket.socket) -> Message:
    (kind, *numbers), data = wire.receive(connection)
    zeros = [0] * _NUMBERS
    padded = tuple(numbers + zeros)[:_NUMBERS]
    return Message(kind, padded, torch.from_numpy(data) if len(data) else no_bytes())
