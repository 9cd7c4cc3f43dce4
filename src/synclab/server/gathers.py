"""Collectives that go on without lost workers."""

import io
import struct
from pathlib import PosixPath
from typing import Any

import torch
from torch import Tensor

from synclab.server.link import Channel
from synclab.server.members import Members
from synclab.server.messages import Kind, Message, no_bytes

EVERYONE = -1


class Gathers:
    """Passes each worker's bytes to the others, or to one of them, without reading them."""

    def __init__(self, members: Members) -> None:
        self._members = members
        self._offers: dict[int, Tensor] = {}

    def __call__(self, rank: int, request: Message) -> Message:
        members = self._members
        with members.changed:
            offers = self._offers
            offers[rank] = request.payload

            def complete() -> bool:
                if offers is self._offers:
                    members.drop_silent(members.present - offers.keys())
                    if members.present <= offers.keys():
                        self._offers = {}
                        members.changed.notify_all()
                return offers is not self._offers

            members.wait_until(complete)
        if request.numbers[0] not in (EVERYONE, rank):
            return Message()
        parts = [offers.get(each, no_bytes()) for each in range(members.workers)]
        sizes = bytearray(struct.pack(f"!{len(parts)}Q", *map(len, parts)))
        return Message(payload=torch.cat([torch.frombuffer(sizes, dtype=torch.uint8), *parts]))


def gather_through_node(channel: Channel, value: Any, workers: int, to: int = EVERYONE) -> dict[int, Any]:
    """The value of each rank that is still there. Only tensors and plain values are read."""
    buffer = io.BytesIO()
    torch.save(value, buffer)
    own = torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)
    payload = channel.ask(Message(Kind.GATHER, (to,), own)).payload
    if not len(payload):
        return {}
    sizes = struct.unpack(f"!{workers}Q", payload[: 8 * workers].numpy().tobytes())
    offers = (offer.numpy().tobytes() for offer in payload[8 * workers :].split(list(sizes)))
    with torch.serialization.safe_globals([PosixPath]):
        return {
            rank: torch.load(io.BytesIO(offer), weights_only=True)
            for rank, offer in enumerate(offers)
            if offer
        }
