"""A node of several devices in an elastic job. It is lost, and comes back, as one."""

import json
import os
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._upstream import gloo_on_loopback, nccl_group
from synclab.groups.elastic.membership import LONGEST_WAIT_SECONDS
from synclab.groups.elastic.views import Member, Seat
from synclab.groups.nodes import Nodes

_TIMEOUT = timedelta(seconds=LONGEST_WAIT_SECONDS)
_NOTE_BYTES = 1 << 12


class ElasticNodes(Nodes):
    """This node's devices have process groups that belong to no job, and so outlive every view.

    ``meet`` gives a value of each of those devices, before they have any group.
    """

    def __init__(self, seat: Seat, device: torch.device, meet: Callable[[Any], list[Any]]) -> None:
        self.devices = seat.devices
        self.place = seat.local_rank
        self.members = self.teams = [[0]]
        self.own = self.own_team = [0]
        self.inside = self.team = self._inside_on_host = None
        if seat.devices == 1:
            return
        path = None
        if seat.local_rank == 0:
            descriptor, path = tempfile.mkstemp(prefix="synclab-")
            os.close(descriptor)
        self._connect(seat, device, meet([socket.gethostname(), path]))

    def regroup(self, members: list[Member], rank: int) -> None:
        """``members`` are the group's, in the order of their ranks."""
        ranks: dict[int, list[int]] = {}
        for place, member in enumerate(members):
            ranks.setdefault(member.node, []).append(place)
        self.members = list(ranks.values())
        self.own = ranks[members[rank].node]

    def average_gradients(self, parameters: Sequence[Tensor], *, adopt: bool = True) -> None:
        with _naming_the_cause():
            super().average_gradients(parameters, adopt=adopt)

    def any_device(self, holds: bool) -> bool:
        if self.devices == 1:
            return holds
        with _naming_the_cause():
            return bool(self.gather_inside([holds]).any())

    def gather_members(self, own: Member) -> list[Member]:
        if self.devices == 1:
            return [own]
        text = json.dumps(vars(own)).encode().ljust(_NOTE_BYTES)
        with _naming_the_cause():
            rows = self.gather_inside(list(text))
        return [Member.of(json.loads(row.astype("uint8").tobytes())) for row in rows]

    def close(self) -> None:
        if self.inside is not self._inside_on_host:
            self.inside.abort()  # type: ignore[union-attr]
        self.inside = self._inside_on_host = None

    def _connect(self, seat: Seat, device: torch.device, notes: list[Any]) -> None:
        if len(hosts := {host for host, _ in notes}) > 1:
            raise ValueError(
                f"The {seat.devices} devices of one node are on the hosts {sorted(hosts)}. Give each host's "
                "own count, as LOCAL_WORLD_SIZE or as the Trainer's devices."
            )
        # The last device to let go of it removes the file.
        store = dist.FileStore(notes[0][1], seat.devices)
        place = seat.local_rank, seat.devices
        self.inside = self._inside_on_host = gloo_on_loopback(store, *place, _TIMEOUT)
        if device.type == "cuda":
            self.inside = nccl_group(dist.PrefixStore("nccl", store), *place, _TIMEOUT)
        self.any_device(False)


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError(
            "Another device of this node has stopped, and the job goes on without the node. Start all of "
            "the node's processes again."
        ) from error
