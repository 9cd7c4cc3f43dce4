"""Collectives that go on without lost workers."""

import struct

import torch
from torch import Tensor

from synclab.server.members import Members
from synclab.server.wire import Message, no_bytes

EVERYONE = -1


class Meetings:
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

            members.wait_until(complete, lambda: members.present - offers.keys())
        if request.numbers[0] not in (EVERYONE, rank):
            return Message()
        parts = [offers.get(each, no_bytes()) for each in range(members.workers)]
        sizes = bytearray(struct.pack(f"!{len(parts)}Q", *map(len, parts)))
        return Message(payload=torch.cat([torch.frombuffer(sizes, dtype=torch.uint8), *parts]))


def offers_in(answer: Message, workers: int) -> list[Tensor]:
    """Each rank's bytes: none for a lost one."""
    sizes = struct.unpack(f"!{workers}Q", answer.payload[: 8 * workers].numpy().tobytes())
    return list(answer.payload[8 * workers :].split(list(sizes)))
