"""A node of several devices in an elastic job, whose devices leave and rejoin the job together."""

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
_MEMBER_RECORD_BYTES = 1 << 12


class ElasticNodes(Nodes):
    """``Nodes`` for an elastic job. The process groups inside the node outlive every view.

    Args:
        seat: This device's place in its node.
        device: The device on which this rank trains.
        gather: All-gathers a value among the node's devices, before they have a process group.
    """

    def __init__(self, seat: Seat, device: torch.device, gather: Callable[[Any], list[Any]]) -> None:
        self.devices = seat.devices
        self.place = seat.local_rank
        # Until ``regroup``, this device is alone. Teams are found anew in each attempt, not kept here.
        self.members = [[0]]
        self.teams = [[0]]
        self.own = [0]
        self.own_team = [0]
        self.inside = None
        self.team = None
        self._inside_on_host = None
        if seat.devices == 1:
            return
        path = None
        if seat.local_rank == 0:
            descriptor, path = tempfile.mkstemp(prefix="synclab-")
            os.close(descriptor)
        self._connect(seat, device, gather([socket.gethostname(), path]))

    def regroup(self, members: list[Member], rank: int) -> None:
        """Work out the nodes of a new roster. ``members`` are in rank order, and ``rank`` is this one's."""
        ranks_by_node: dict[int, list[int]] = {}
        for member_rank, member in enumerate(members):
            ranks_by_node.setdefault(member.node, []).append(member_rank)
        self.members = list(ranks_by_node.values())
        self.own = ranks_by_node[members[rank].node]

    def average_gradients(self, parameters: Sequence[Tensor], *, adopt: bool = True) -> None:
        with _naming_the_cause():
            super().average_gradients(parameters, adopt=adopt)

    def any_device(self, holds: bool) -> bool:
        """Whether ``holds`` is true on any device of this node. All of them call this."""
        if self.devices == 1:
            return holds
        with _naming_the_cause():
            return bool(self.gather_inside([holds]).any())

    def gather_members(self, own: Member) -> list[Member]:
        """All-gather the ``Member`` records of this node's devices."""
        if self.devices == 1:
            return [own]
        text = json.dumps(vars(own)).encode().ljust(_MEMBER_RECORD_BYTES)
        with _naming_the_cause():
            rows = self.gather_inside(list(text))
        return [Member.of(json.loads(row.astype("uint8").tobytes())) for row in rows]

    def close(self) -> None:
        if self.inside is not self._inside_on_host:
            self.inside.abort()  # type: ignore[union-attr]
        self.inside = None
        self._inside_on_host = None

    def _connect(self, seat: Seat, device: torch.device, notes: list[Any]) -> None:
        """Create the node's process groups. ``notes`` has each device's host name and store file."""
        hosts = {host for host, _ in notes}
        if len(hosts) > 1:
            raise ValueError(
                f"The {seat.devices} devices of one node are on the hosts {sorted(hosts)}. Give each host's "
                "own count, as LOCAL_WORLD_SIZE or as the Trainer's devices."
            )
        # The last device to let go of it removes the file.
        store = dist.FileStore(notes[0][1], seat.devices)
        self._inside_on_host = gloo_on_loopback(store, seat.local_rank, seat.devices, _TIMEOUT)
        self.inside = self._inside_on_host
        if device.type == "cuda":
            self.inside = nccl_group(dist.PrefixStore("nccl", store), seat.local_rank, seat.devices, _TIMEOUT)
        # A barrier, so that no device goes on before all are connected.
        self.any_device(False)


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    """Turn the failure of a collective inside the node into an error that says what to do."""
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError(
            "Another device of this node has stopped, and the job goes on without the node. Start all of "
            "the node's processes again."
        ) from error
