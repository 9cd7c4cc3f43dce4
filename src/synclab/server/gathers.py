"""An all-gather through the interaction node, which unlike a process group's survives lost workers.

While an algorithm has an interaction node, the fixed group's gathers and broadcasts use this.
"""

import io
import struct
from pathlib import PosixPath
from typing import Any

import torch
from torch import Tensor

from synclab._tensors import mapped
from synclab.server.link import Channel
from synclab.server.members import Members
from synclab.server.messages import Kind, Message, no_bytes

EVERYONE = -1


class Gathers:
    """The service: it waits for every present worker's bytes, and passes them on without reading them.

    A request's one number is the rank that is to get the result, or ``EVERYONE``. The answer's payload is
    each rank's size as 8 bytes, followed by each rank's bytes. A lost rank's size is 0.
    """

    def __init__(self, members: Members) -> None:
        self._members = members
        self._offers: dict[int, Tensor] = {}

    def __call__(self, rank: int, request: Message) -> Message:
        members = self._members
        with members.changed:
            offers = self._offers
            offers[rank] = request.payload

            def complete() -> bool:
                # The first thread to find the gather complete starts the next one, with a new dict.
                if offers is self._offers:
                    members.drop_silent(members.present - offers.keys())
                    if members.present <= offers.keys():
                        self._offers = {}
                        members.changed.notify_all()
                return offers is not self._offers

            members.wait_until(complete)
        if request.numbers[0] not in (EVERYONE, rank):
            return Message()
        parts = [offers.get(worker, no_bytes()) for worker in range(members.workers)]
        sizes = bytearray(struct.pack(f"!{len(parts)}Q", *map(len, parts)))
        return Message(payload=torch.cat([torch.frombuffer(sizes, dtype=torch.uint8), *parts]))


def gather_through_node(channel: Channel, value: object, workers: int, to: int = EVERYONE) -> dict[int, Any]:
    """The worker's side: return the value of each rank that is still there, by rank.

    With ``to``, all other ranks get an empty dict. Values may hold only tensors, plain data and paths.
    """
    buffer = io.BytesIO()
    # This turns NumPy's scalars into Python's, which a load of weights only accepts.
    torch.save(mapped(lambda tensor: tensor, value), buffer)
    own = torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)
    payload = channel.ask(Message(Kind.GATHER, (to,), own)).payload
    if not len(payload):
        return {}
    sizes = struct.unpack(f"!{workers}Q", payload[: 8 * workers].numpy().tobytes())
    offers = (offer.numpy().tobytes() for offer in payload[8 * workers :].split(list(sizes)))
    # The context ends by removing its classes, so it must not be given one that the user has allowed.
    is_allowed = PosixPath in torch.serialization.get_safe_globals()
    with torch.serialization.safe_globals([] if is_allowed else [PosixPath]):
        return {
            rank: torch.load(io.BytesIO(offer), weights_only=True)
            for rank, offer in enumerate(offers)
            if offer
        }
