"""Checks the names of network interfaces, and creates gloo process groups that are bound to one."""

import os
import socket
from collections.abc import Sequence
from datetime import timedelta

import torch.distributed as dist

from synclab._checks import require, unknown
from synclab._groups import joined_group

_VARIABLE = "GLOO_SOCKET_IFNAME"


def checked_names(interfaces: Sequence[str]) -> list[str]:
    """The ``interfaces`` argument as a list. Raises unless it is a non-empty sequence of strings."""
    usable = isinstance(interfaces, Sequence) and not isinstance(interfaces, str) and len(interfaces) > 0
    usable = usable and all(isinstance(name, str) for name in interfaces)
    require(usable, "interfaces", interfaces, "a list of names such as ['eth0', 'eth1']")
    return list(interfaces)


def unknown_interface(interfaces: Sequence[str | None]) -> str | None:
    """An error message for the first of these interfaces that this host lacks, or None if it has all."""
    present = [name for _, name in socket.if_nameindex()]
    missing = [name for name in interfaces if name is not None and name not in present]
    return unknown("network interface", missing[0], present) if missing else None


def gloo_group(ranks: list[int], interface: str | None, timeout: timedelta | None) -> dist.ProcessGroup:
    """A gloo group of ``ranks`` on ``interface``, or with None on the one that gloo would choose for DDP.

    All ranks must call this, members or not.
    """
    # gloo takes the interface from this variable alone, when the group is made.
    before = os.environ.get(_VARIABLE)
    if interface is not None:
        os.environ[_VARIABLE] = interface
    try:
        group = joined_group(ranks, timeout=timeout, backend="gloo")
    finally:
        os.environ.pop(_VARIABLE, None)
        if before is not None:
            os.environ[_VARIABLE] = before
    return group
